/* A whole filtering job, on one process or many. */
#pragma once

#include "filter/passes.h"
#include "filter/plan.h"
#include "filter/sink.h"

typedef struct {
    const pleat_context *context;
    const pleat_filter_options *options;
    const pleat_filter_bank *bank; /* rank 0's */
    const char *image_path;        /* or NULL, and `image` is rank 0's array */
    raster image;
    filter_passes passes; /* over that, on the ranks that read it */
    sink out;
} filter_request;

/* Collective. Closes request->image and request->out. */
pleat_status filter_run(filter_request *request, pleat_filter_report *report, pleat_error *error);

/* sweep.c. Collective. Computes and delivers this rank's results with its filters, `weights`. */
typedef struct {
    double file_seconds; /* reading, writing, and waiting for other ranks to do so */
    bool met_outliers;
} sweep_record;

pleat_status filter_sweep(const filter_request *request, const filter_plan *plan,
                          const double *weights, sweep_record *record, pleat_error *error);

/* verify.c. For rank 0, once the result is in its place. */
pleat_status filter_verify(const filter_request *request, const filter_plan *plan,
                           pleat_filter_report *report, pleat_error *error);
