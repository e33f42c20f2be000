/* Follows each stage through the schedule that it would run, by the rules of runtime/step.c. */
#pragma once

#include "comm/timeline.h"
#include "planner/planner.h"

typedef struct {
    int64_t micro_batches; /* those of the step in hand, or fewer of their mean size */
    bool links_are_free;
    timeline *lines; /* one for each stage; optional */
} simulation_setup;

typedef struct {
    double seconds;
    double summing; /* of those, what the stage that ends last spends on gradients' messages */
} simulated_step;

pleat_status simulate(const pleat_planner *p, const simulation_setup *setup, simulated_step *step,
                      pleat_error *error);
