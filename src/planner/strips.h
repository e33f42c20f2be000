/* The split of a job that has filters and rows but no batch, such as filtering one image. */
#pragma once

#include "backend/context.h"
#include "comm/grid.h"

typedef struct {
    double seconds; /* of the busiest rank's arithmetic */
    double bytes;   /* that all ranks move */
} job_cost;

/* The grid of filters and strips on which the job ends first; a notice says why. Such jobs are too
 * short to measure the link for, so it has the default figures. */
rank_split choose_strips(const pleat_context *context, int ranks,
                         job_cost (*price)(const void *job, rank_split split), const void *job);
