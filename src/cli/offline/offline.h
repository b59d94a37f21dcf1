/* The commands that work on a data directory while no node uses it. */
#pragma once

#include "command.h"

extern const struct command offline_commands[];
