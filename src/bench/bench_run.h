#pragma once

#include "bench_options.h"
#include "warren/io.h"

/* Runs the workload on a loop of its own and prints the result. False if the run failed. */
bool bench_run(const struct bench_options *options, struct io_tls *tls);
