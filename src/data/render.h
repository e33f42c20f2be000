/* Samples of any source, including those that must be decoded or scaled. */
#pragma once

#include "data/samples.h"
#include "data/scale.h"

/* Lists `count` of `n` samples. Files are in order of class, so this takes a fair share of each. */
static inline void sample_evenly(int64_t n, int64_t count, int64_t *order)
{
    for (int64_t i = 0; i < count; i++)
        order[i] = i * n / count;
}

/* Start from {0}. */
typedef struct {
    scratch_block filters;
    scratch_block colours; /* of an image on its way to grey */
} render_scratch;

void render_scratch_free(render_scratch *scratch);

/* Makes a sample from an image of any size, or from its random crop. */
pleat_status render_view(const kernel_table *kernels, const sample_source *source, int64_t index,
                         int64_t epoch, const sample_view *image, render_scratch *scratch,
                         float *to, pleat_error *error);

/* Writes one sample as CDHW floats. */
pleat_status sample_render(const kernel_table *kernels, const sample_source *source, int64_t index,
                           int64_t epoch, float *to, pleat_error *error);

/* Writes a run as NCDHW on all the team's threads, but for the places that `done`, which may be
 * NULL, marks. The error is that of the first bad sample in the run. The targets of
 * patches follow the last of them. */
pleat_status samples_render(const cpu_team *cpu, const sample_source *source, const sample_run *run,
                            const bool *done, float *to, pleat_error *error);
