warren_tests(warren_base)
