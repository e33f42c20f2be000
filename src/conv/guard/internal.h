/* What the parts of the guard share. */
#pragma once

#include <float.h>
#include <math.h>

#include "conv/algorithm.h"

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

static inline conv_plan standby_plan(const conv_plan *plan, const conv_standby *standby)
{
    return (conv_plan){.task = plan->task,
                       .whole = plan->task,
                       .cpu = plan->cpu,
                       .variant = standby->variant,
                       .needs = standby->needs};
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

/* median.c. From a sample of the results of a call in the caller's layout, a value that is very
 * likely under the median of their non-zero S. A thorough one is closer to it. */
double low_median(const conv_plan *plan, const conv_call *whole, const float *w, bool thorough);

/* strips.c. The forward pass and the input gradient, judged a row of tiles at a time. */
typedef struct {
    const conv_plan *plan;
    const conv_call *call;
    const filter_profile *profile;
    const tensor_survey *survey;
    double median;
} correlation_check;

/* Whether the error is tolerable by the median alone. */
bool all_stretches_are_tame(const correlation_check *check);

enum { LISTED_PIXELS = 125 };

/* The pixels of results that are in doubt in one strip. */
typedef struct {
    range rows; /* that hold them all */
    int64_t count;
    int64_t pixels[LISTED_PIXELS]; /* of their image; of no use if there are more */
} strip_verdict;

/* Strips are counted through all images. The scratch is for each thread. */
void judge_strips(const correlation_check *check, range strips, strip_verdict *verdicts,
                  float *scratch);
int64_t judge_strips_scratch(const conv_plan *plan);

/* The tiles along one axis of an image. Those down the rows are its strips. */
static inline int64_t tiles_along(const conv_plan *plan, int axis)
{
    const conv_rounding *r = &plan->needs.rounding;
    return ceil_div(results_along(&plan->task, axis) + r->shift[axis], r->step[axis]);
}

/* redo.c. Direct convolution, whose filters are packed when it is first needed. */
typedef struct {
    const conv_plan *plan;
    const conv_call *call;
    const float *w, *packed;
    float *scratch;
} fallback;

conv_variant exact_variant(const conv_task *task);
void redo_all(fallback *f);
void redo_doubtful(fallback *f, const correlation_check *check);
int64_t redo_doubtful_scratch(const conv_plan *plan);

/* gradient.c. The call must have both surveys, and they must be finished. */

/* Finds the channels that are in doubt under a transform with this error, and returns the cost of
 * redoing them, as a share of direct convolution's. `findings` gets them. If `again`, it holds
 * those of the same call for another error. */
double judge_weight_gradient(const conv_plan *plan, const conv_call *call, double error, bool again,
                             float *findings);
int64_t weight_gradient_findings(const conv_plan *plan);

void mend_weight_gradient(const conv_plan *plan, const conv_call *call, float *findings,
                          float *scratch);
int64_t mend_weight_gradient_scratch(const conv_plan *plan);
