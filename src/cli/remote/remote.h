/* The commands that reach a running cluster through its HTTP API. */
#pragma once

#include "command.h"

extern const struct command cluster_commands[], topology_commands[], message_commands[],
    access_commands[], transfer_commands[];
