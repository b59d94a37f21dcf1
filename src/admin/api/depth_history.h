/* How one depth has moved, in bounded memory: the older a stretch, the fewer of its points stay. */
#pragma once

#include "warren/base.h"

struct depth_point {
    uint32_t time_s, ready, unacked;
};

/* Zeroed, it has always been empty. */
struct depth_history {
    struct depth_point *points; /* The oldest first. Each holds until the next. */
    size_t count, capacity;
};

void depth_history_add(struct depth_history *history, struct depth_point point);
struct depth_point depth_history_at(const struct depth_history *history, uint32_t time_s);
void depth_history_deinit(struct depth_history *history);
