/* A factored kernel that is 3-D or very wide is applied in passes, an axis or two at a time, so
 * that no band has halos along all of them. Each pass but the last is an image to the next: reading
 * its rows computes them, on the host. The last is the job that the ranks plan and run. */
#pragma once

#include "filter/band.h"
#include "filter/engine.h"

enum { MOST_EARLY_PASSES = 2 };

typedef struct {
    raster result; /* first, since reading it must find the rest */
    const raster *image;
    filter_problem problem;
    band in;
    int64_t band_rows;
    int threads;
    double *weights;
    filter_engine *engine;
} early_pass;

/* It points into itself, and so cannot be moved. */
typedef struct {
    early_pass early[MOST_EARLY_PASSES];
    int count; /* of those */
    pleat_filter_bank *last;
} filter_passes;

bool takes_passes(const pleat_filter_bank *bank, const pleat_filter_options *options);

/* `passes` starts as {0}. Destroy it even on failure. */
pleat_status passes_create(const cpu_team *cpu, const raster *image, const pleat_filter_bank *bank,
                           const pleat_filter_options *options, filter_passes *passes,
                           pleat_error *error);
void passes_destroy(filter_passes *passes);

/* What the last pass filters. */
static inline const raster *passes_image(const filter_passes *passes, const raster *image)
{
    return passes->count ? &passes->early[passes->count - 1].result : image;
}

static inline double passes_file_seconds(const filter_passes *passes)
{
    return passes->early[0].in.file_seconds;
}
