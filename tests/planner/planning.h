/* Making planners, and asking them. */
#pragma once

#include "data_files.h"
#include "shell.h"

#define QUICK " --tune-seconds 0 --threads 1 --json "

static inline pleat_planner *planner_of(const char *model, int64_t batch, pleat_hardware hardware)
{
    hardware.size = sizeof hardware;
    const pleat_planner_options options = {sizeof options, &hardware, .batch = batch};
    pleat_planner *planner;
    ASSERT_OK(pleat_planner_create(plain_context(), model, &options, &planner, &last_error));
    return planner;
}

static inline pleat_step_estimate estimate(pleat_planner *planner, int64_t ranks, const char *split)
{
    pleat_step_estimate *e;
    ASSERT_OK(pleat_planner_estimate(planner, ranks, split, &e, &last_error));
    const pleat_step_estimate copy = *e;
    double sent = 0;
    for (int64_t i = 0; i < pleat_planner_get_info(planner)->layer_count; i++)
        sent += e->layer_bytes_sent[i];
    if (pleat_planner_get_info(planner)->layer_count > 0)
        ASSERT_NEAR(sent, e->bytes_sent, 0);
    pleat_free(e);
    return copy;
}
