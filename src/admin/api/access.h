/* Who may make a request. What is false here has answered the request, unless it says otherwise. */
#pragma once

#include "api/call.h"

/* On the request's thread. */
bool access_check_origin(struct call *call);
bool access_log_in(struct call *call);
void access_catch_up(struct call *call); /* So that what was written anywhere is seen here. */

/* On the loop: the user as it is now, its tags, and the vhost in the path. */
bool access_authorize(struct call *call);
bool access_require(struct call *call, enum access access, struct bytes resource);

/* On the loop. These only tell. */
bool access_sees_vhost(const struct call *call, struct bytes vhost);
bool access_sees_connection(const struct call *call, const struct connection_view *connection);
