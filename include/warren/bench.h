/* `warren bench`: a load generator for any AMQP 0-9-1 broker, which checks every message. */
#pragma once

/* `argv[0]` is "bench"; it parses the rest itself, --help included. Returns the exit status: 0, 1
 * if the run failed or a message was lost, doubled, damaged or out of order, 2 for bad usage. */
int bench_main(int argc, char **argv);
