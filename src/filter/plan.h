/* The method of a job, its split, and the pieces in which it fits in memory. */
#pragma once

#include "filter/choice.h"
#include "filter/split.h"

/* A plain value, which rank 0 makes and sends to the others. Each rank takes its filters a set at
 * a time, and for each set goes down its strip of every volume a band at a time, and through the
 * depth of each band a few planes at a time. */
typedef struct {
    filter_problem problem;
    rank_split split;
    filter_method method;
    int64_t strip_unit; /* strips start at multiples of this many rows */
    int64_t set_filters, band_rows;
    int threads;
    bool reads_in_place; /* the engine takes its pixels from an array, with no band between */
} filter_plan;

/* `threads` is the most that any rank has. `in_memory` is whether only rank 0 can read the image.
 */
pleat_status filter_plan_create(const pleat_context *context, int threads, const raster *image,
                                bool in_memory, const pleat_filter_bank *bank,
                                const pleat_filter_options *options, filter_plan *plan,
                                pleat_error *error);

range filter_plan_filters(const filter_plan *plan, int rank);
range filter_plan_strip(const filter_plan *plan, int rank);
