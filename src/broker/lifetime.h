#pragma once

#include "state.h"

struct broker *broker_create_empty(void); /* Without the vhost "/" and the user "guest". */
