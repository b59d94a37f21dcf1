/* `warren serve`: one node and its API in this process, until a signal or a fault ends it. */
#pragma once

#include "command.h"

extern const struct command serve_commands[];
