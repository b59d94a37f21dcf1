"""Fault injection on real processes.

`scenarios` puts `faults` on a `stage`, where the `workload` of `clients` runs. All of them write to
one `history`, and the `checker` judges that alone.
"""
