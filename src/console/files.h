#pragma once

#include "warren/console.h"

/* Written by embed.cmake. The last has no path. */
extern const struct console_file console_files[];
