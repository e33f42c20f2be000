/* What the parts of the guard share. */
#pragma once

#include <float.h>
#include <math.h>

#include "base/memory.h"
#include "conv/deferred.h"
#include "conv/guard/window.h"
#include "conv/nchw.h"
#include "tensor/region.h"

static inline double guard_tolerance(const conv_task *task)
{
    return task->arithmetic == VALUES_BF16 ? 1e-2 : 1e-4;
}

/* Whether an error is within its allowance. A NaN is not, nor an error so large that the points of
 * a transform may have overflowed. */
static inline bool is_tolerable(double error, double allowance)
{
    return error <= allowance && error < 1e26;
}

/* Squares that are too small for a float count as this much. */
#define LEAST_SQUARE ((double)FLT_MIN)

/* The value that `share` of the others are under, or 0 if there are none. Sorts them. */
double quantile(double *values, int64_t count, double share);

static inline int64_t standby_scratch(const conv_plan *plan, const conv_standby *standby)
{
    const conv_plan made = standby_plan(plan, standby);
    return standby->variant.algorithm ? scratch_with_slabs(&made) : 0;
}

static inline void run_unguarded(const conv_plan *plan, const conv_call *call, float *scratch)
{
    if (plan_has_slabs(plan))
        nchw_run(plan, call, all_results(&plan->whole, call->n), scratch);
    else
        plan->variant.algorithm->run(plan, call, scratch);
}

/* Smaller tasks are not searched for spikes before they run. */
static inline bool may_look_first(const conv_task *task)
{
    return task->type == VALUES_FP32 && geometry_multiplies(&task->geometry) >= 1 << 28;
}

/* For the channels of a pixel, in either layout. */
static inline void copy_spaced(float *to, int64_t to_step, const float *from, int64_t from_step,
                               int64_t count)
{
    if (to_step == 1 && from_step == 1)
        floats_copy(to, from, count);
    else
        for (int64_t i = 0; i < count; i++)
            to[i * to_step] = from[i * from_step];
}

static inline int64_t box_pixels(const result_box *box)
{
    int64_t pixels = 1;
    for (int axis = 0; axis < BOX_AXES; axis++)
        pixels *= range_size(box->along[axis]);
    return pixels;
}

/* profile.c. The filters, as seen from the forward pass or the input gradient: a filter is all that
 * makes one result channel. Its |weight| is taken to be (tap's factor) x (source's scale). */
typedef struct {
    /* A result's error is this, times conv_rounding's, times the root of a pixel's sum of squares.
     * It is the greatest of the filters' gains; NaN if a weight is not finite, or out of range. */
    float gain;
    /* The deviation of S over its filter's gain, for each unit of a window's scaled pixels. */
    float deviation;
    float whole_share; /* the least sum of a filter's factors, over its gain */
    float heaviest;    /* the greatest square of a source's scale, over its group's mean */
    /* The most terms of any one filter that are far under that product, as in a pruned block.
     * Negative until profile_find_blind_spots has run. */
    float blind_terms;
    float values[]; /* for the two functions below */
} filter_profile;

/* [source channel], at most 1. */
static inline float *profile_scales(const conv_task *task, const filter_profile *p)
{
    return (float *)p->values;
}

/* [tap]: the least of any filter's factor over its gain. */
static inline float *profile_shares(const conv_task *task, const filter_profile *p)
{
    return profile_scales(task, p) + source_side(task).channels;
}

int64_t profile_floats(const conv_task *task);
int64_t profile_scratch(const conv_plan *plan);
void profile_filters(const conv_plan *plan, const float *w, filter_profile *profile,
                     float *scratch);

void profile_find_blind_spots(const conv_plan *plan, const float *w, filter_profile *profile,
                              float *scratch);

/* median.c. From a sample of the results of a call, a value that is very likely under the median of
 * their non-zero S. A thorough one is closer to it. No sum is followed further than to `enough`. */
double low_median(const conv_plan *plan, const conv_call *call, const float *w, bool thorough,
                  double enough);

/* The same for a weight gradient, and always thorough. */
double low_weight_median(const conv_plan *plan, const conv_call *call);

/* Whether most non-zero values in a sample of the source are far under its root mean square. */
bool source_is_spiky(const conv_plan *plan, const conv_call *call);

/* strips.c. The forward pass and the input gradient, judged a row of tiles at a time. */
typedef struct {
    const conv_plan *plan;
    const conv_call *call;
    const filter_profile *profile;
    const tensor_survey *survey;
    double median;
} correlation_check;

/* The error of a tile whose pixels' squares add up to this on average, over a filter's gain. */
double relative_error(const conv_plan *plan, double square);

/* Whether the median alone makes that error tolerable. */
bool is_tame(const correlation_check *check, double square);

enum { LISTED_PIXELS = 375 };

/* The pixels of results that are in doubt in one strip. */
typedef struct {
    result_box box; /* that holds them all */
    int64_t count;
    int64_t pixels[LISTED_PIXELS]; /* counted through all images; of no use if there are more */
} strip_verdict;

/* Strips are counted through all images. The scratch is for each thread. */
void judge_strips(const correlation_check *check, range strips, strip_verdict *verdicts,
                  float *scratch);
int64_t judge_strips_scratch(const conv_plan *plan);

/* exact.c. Direct convolution, whose filters are packed when it is first needed. */
typedef struct {
    const conv_plan *plan;
    const conv_call *call;
    const float *w, *packed;
    float *scratch;
} fallback;

/* It has no algorithm if direct convolution cannot do the task. */
conv_standby exact_standby(const conv_plan *plan);

/* Its packed filters and its scratch, which start the guard's. */
int64_t exact_floats(const conv_plan *plan);

void redo_all(fallback *f);
void redo_box(fallback *f, const result_box *box);

enum { MOST_WINDOWS = 192 };

/* The most that exact_windows takes; 0 if the task has no use for it. */
int64_t windows_together(const conv_task *task);

/* From windows as [window][tap][channel] to [window][channel]. An input gradient's taps go
 * backward.
 */
void exact_windows(fallback *f, int64_t count, const float *windows, float *results);

/* redo.c */
void redo_doubtful(fallback *f, const correlation_check *check);
int64_t redo_doubtful_scratch(const conv_plan *plan);

/* What redo_doubtful would cost, as a share of redo_all, from a few strips. */
double sampled_redoing(const fallback *f, const correlation_check *check);

/* spikes.c. An input gradient whose source has a few pixels that are far larger than the others. */

/* Runs the transform without those pixels, and adds their plain products. Nothing is left in doubt.
 */
void run_around_spikes(const correlation_check *check, const float *w, float *scratch);
int64_t spikes_scratch(const conv_plan *plan);

/* What that adds to the transform's cost, as a share of direct convolution's, from a sample.
 * Infinite if the task cannot be done so. */
double spikes_cost(const correlation_check *check);

/* gradient.c and factors.c. The call must have both surveys, and they must be finished. */

/* Finds the channels that are in doubt under a transform with this error, and returns the cost of
 * redoing them, as a share of direct convolution's. `findings` gets them. If `again`, it holds
 * those of the same call for another error. */
double judge_weight_gradient(const conv_plan *plan, const conv_call *call, double error, bool again,
                             float *findings);
int64_t weight_gradient_findings(const conv_plan *plan);

/* For each channel of X or of DY. */
const bool *doubtful_channels(const conv_plan *plan, float *findings, int which);

/* Whether the surveys of a judged call show that no value is a NaN, infinite or huge. */
bool inputs_are_finite(const conv_plan *plan, float *findings);

/* mend.c. Redoes the weights of the channels that are in doubt. */
void mend_weight_gradient(const conv_plan *plan, const conv_call *call, float *findings,
                          float *scratch);
int64_t mend_weight_gradient_scratch(const conv_plan *plan);

/* For so many channels of X and of DY, as a share of direct convolution's. */
double mending_cost(const conv_plan *plan, const int64_t marked[2], bool finite);

/* lists.c. Redoes the weights of the picked channels of X or DY, or if that is NULL all weights. */
void redo_from_lists(const conv_plan *plan, const conv_call *call, int own, const bool *picked,
                     float *scratch);
int64_t lists_scratch(const conv_plan *plan);

/* As a share of direct convolution's, for channels with this share of non-zero values. Infinite if
 * the task cannot be done so. */
double lists_cost(const conv_plan *plan, int own, int64_t channels, double density);
double sampled_density(const conv_plan *plan, const conv_call *call, int which);
