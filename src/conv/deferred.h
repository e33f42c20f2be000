/* A convolution's part in the norms around it, in the forward pass on the CPU.
 *
 * Its input may be *deferred*: x is still to be made, by normalising one or two other tensors and
 * setting their channels side by side. An algorithm that can does that as it reads them, and x is
 * then only made if the guard has doubts. In a transposed layer that is dy. It may also gather the
 * *moments* of its result, which spares the norm after it a sweep. */
#pragma once

#include <stdatomic.h>

#include "conv/types.h"
#include "kernels/norm_transforms.h"

typedef struct {
    const float *values;
    int64_t channels;     /* a multiple of LINE */
    channel_norms norms;  /* of the first sample */
    int64_t sample_norms; /* floats from there to those of the next */
} deferred_tensor;

enum { MOST_DEFERRED = 2 };

typedef struct deferred_source {
    int count;
    deferred_tensor tensors[MOST_DEFERRED];
    /* Both start as 0. */
    bool is_made;
    atomic_uint_least32_t peak_bits;
} deferred_source;

/* The call's source, if that has yet to be made. */
static inline deferred_source *still_deferred(const conv_call *call)
{
    return call->deferred && !call->deferred->is_made ? call->deferred : NULL;
}

/* Writes the call's source, if it is still deferred. */
void make_source(const conv_plan *plan, const conv_call *call);

/* The first tensor's share of some channels of x, from one pixel on. Pixels are counted through all
 * samples, which have `sample_pixels` each. */
deferred_tensor deferred_at(const deferred_source *source, int64_t sample_pixels, int64_t pixel,
                            range channels, int64_t *pixel_step);

/* Up to LINE values of x, from a multiple of LINE on. */
void deferred_values(const conv_task *task, const deferred_source *source, int64_t first,
                     int64_t count, float *values);

/* Makes a run of pixels of one sample: loop.a pixels apart in x, and loop.b floats apart in `to`.
 * Returns their peak. */
float make_pixels(const conv_plan *plan, const deferred_source *source, int64_t first,
                  strided_loop loop, float *to);

/* In place of a survey, an algorithm tells of the greatest mean, over a few neighbouring pixels, of
 * a pixel's sum of squares. It must have seen every pixel that it reads. */
void raise_source_peak(deferred_source *source, float peak);
float source_peak(const deferred_source *source);

/* A *share* of a sample's pixels has a line that starts with their count, and then the three rows
 * of running_moments. */
typedef struct result_moments {
    int64_t shares; /* of each sample; 0 if they were not gathered */
    _Alignas(LINE * sizeof(float)) float rows[];
} result_moments;

static inline int64_t share_floats(int64_t channels)
{
    return LINE + 3 * channels;
}

static inline float *share_pixels(const result_moments *m, int64_t channels, int64_t share)
{
    return (float *)m->rows + share * share_floats(channels);
}

/* From one channel on. Shares are counted through all samples. */
static inline running_moments share_moments(const result_moments *m, int64_t channels,
                                            int64_t share, int64_t channel)
{
    float *origin = share_pixels(m, channels, share) + LINE + channel;
    return (running_moments){origin, origin + channels, origin + 2 * channels, false};
}

/* Of call->moments; 0 if the plan gathers none. */
int64_t conv_moment_floats(const conv_plan *plan);

/* Adds a run of results to a share, as it stores them with their bias at `to`. They are run.a
 * floats apart there, and run.b in `from`. */
void gather_pixels(const conv_plan *plan, const conv_call *call, int64_t share, const float *from,
                   strided_loop run, float *to, bool streams);

/* Whether any algorithm could do these two for the task. */
bool may_take_deferred(const conv_task *task);
bool may_gather_moments(const conv_task *task);

/* Of the sweeps that the plan's algorithm leaves to others, those for a conv_join included. */
double cycles_of_norm_sweeps(const conv_plan *plan);
