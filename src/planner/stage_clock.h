/* The busiest rank of one stage and its link, as they go through the passes of a simulated step. */
#pragma once

#include "comm/timeline.h"
#include "planner/planner.h"

/* Times are seconds since the start of the step. */
typedef struct {
    const pleat_planner *p;
    int stage;
    bool links_are_free; /* messages take no time */
    timeline *line;      /* optional */
    double now;
    /* When the link will have sent all that it has been given. A rate limit saves up for a while as
     * the link is idle, so this may lie in the past. */
    double link_free;
    double summing; /* spent on gradients' messages */
} stage_clock;

void clock_spend(stage_clock *c, pleat_activity activity, double seconds);

/* Gives a link `seconds` of sending at the time `ready`, and returns when that is through. */
double queue_on_link(const pleat_planner *p, double *link_free, double ready, double seconds);

/* `size` is the micro-batch's, as a share of the one that is priced. With `sums`, each gradient is
 * sent as the pass leaves it. */
void pass_forward(stage_clock *c, double size);
void pass_backward(stage_clock *c, double size, bool sums);
void take_put_off(stage_clock *c, int64_t number, double size, bool sums);

/* Waits for the sum of the gradients, which it sends first unless a pass has. */
void finish_sums(stage_clock *c, bool are_sent);
