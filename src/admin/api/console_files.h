/* The console's files hold no data, so they need no login. */
#pragma once

#include "http/request.h"

/* Answers if the request asks for one of them, and says whether it did. */
bool respond_console_file(struct request *request);
