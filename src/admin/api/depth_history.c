#include "api/depth_history.h"

#define POINTS_MAX 64

/* Drops the point that leaves the smallest gap for its age. The two ends stay. */
static void thin(struct depth_history *history, uint32_t now_s) {
    struct depth_point *points = history->points;
    size_t chosen = 0;
    double least = 0;
    for (size_t i = 1; i + 1 < history->count; i++) {
        double gap =
            (double)(points[i + 1].time_s - points[i - 1].time_s) / (now_s - points[i].time_s + 1);
        if (chosen != 0 && gap >= least) continue;
        chosen = i;
        least = gap;
    }
    memmove(points + chosen, points + chosen + 1, (--history->count - chosen) * sizeof *points);
}

void depth_history_add(struct depth_history *history, struct depth_point point) {
    struct depth_point last = depth_history_at(history, point.time_s);
    if (last.ready == point.ready && last.unacked == point.unacked) return;
    if (history->count == POINTS_MAX) thin(history, point.time_s);
    history->points =
        memory_grow(history->points, &history->capacity, history->count + 1, sizeof point);
    history->points[history->count++] = point;
}

struct depth_point depth_history_at(const struct depth_history *history, uint32_t time_s) {
    for (size_t i = history->count; i-- > 0;)
        if (history->points[i].time_s <= time_s) return history->points[i];
    return (struct depth_point){0};
}

void depth_history_deinit(struct depth_history *history) {
    free(history->points);
}
