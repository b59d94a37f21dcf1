/* Which request goes where, and what it needs. */
#pragma once

#include "api/call.h"
#include "http/server.h"

struct server_handlers routes_of_api(struct api *api);
struct server_handlers routes_of_metrics(struct api *api); /* For a listener of their own. */
