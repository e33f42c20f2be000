/* What algorithms work with: a task, a variant that can do it, their plan, and a run's arrays. */
#pragma once

#include "backend/backend.h"
#include "tensor/geometry.h"
#include "tensor/layout.h"

typedef struct {
    conv_geometry geometry;
    pleat_pass pass;
    tensor_layout layout;
    bool relu;
    value_type arithmetic; /* with bf16, factors may be rounded to it, for an error under 1e-2 */
    bool packed_once;      /* the filters will be packed ahead of time, so packing costs nothing */
    compute_device device; /* holds every array; a plan's has the team that the plan is for */
    value_type type;       /* of x, y, dx and dy; see conv_takes_bf16 */
    bool guarded;       /* no result may suffer from values outside its own window; see guard.h */
    bool transposed;    /* it mirrors a transposed convolution, whose dbias sums x and not dy */
    bool training;      /* other layers run in between, and push its tensors out of the caches */
    double error_limit; /* the most that a variant's rounding.magnification may be; 0 for any */
    bool is_deferred, wants_moments; /* so its calls will be; see deferred.h */
    bool is_joined; /* its calls will have a conv_join, if the plan takes one; never if guarded */
    /* An input gradient that also writes dw and dbias. It has a table of its own, and no guard. */
    bool with_weight_gradient;
} conv_task;

#define KNOBS 5

/* An algorithm with its tile sizes chosen. */
typedef struct {
    const struct conv_algorithm *algorithm;
    char name[48];
    int64_t knobs[KNOBS]; /* their meaning is the algorithm's */
    value_type operands;  /* of its products; those of bf16 go in pairs, see bf16_kernels */
} conv_variant;

/* How a transform shares out its rounding errors. Along each axis, results come in tiles of `step`,
 * the first of which starts at -shift. A result's error depends on all the sources of its tile, and
 * of `margin` more results on either side. With a `spacing` over 1, the results that lie that far
 * apart form a sub-image, each with its own tiles, and the other three count results of that. */
typedef struct {
    int64_t step[SPATIAL_AXES], shift[SPATIAL_AXES], margin[SPATIAL_AXES], spacing[SPATIAL_AXES];
    /* The most that a result is off by, over the root of the sum of its terms' squares, had every
     * source the tile's root mean square. 0 where there is no transform. */
    double error;
    double magnification; /* the tiles' own factor in that: about 4 for F(4x4), 37 for F(6x7) */
    bool grows_outward;   /* as in Winograd, whose inner results have about half of that error */
} conv_rounding;

typedef struct {
    int64_t packed_floats; /* 0 if the algorithm reads the filters as they are */
    int64_t scratch_floats;
    double cycles;       /* the cost model's estimate of one run */
    int64_t kept_floats; /* the transform of all of x; 0 if there is none worth keeping */
    bool reads_kept;     /* of a weight gradient */
    double multiplies; /* in the products of one run; an algorithm that saves none may leave it 0 */
    conv_rounding rounding;
    bool skips_padding; /* it multiplies no padding, and has no errors for the guard to judge */
    bool guards_itself; /* on a GPU, and ordinary data would pass */
    bool ends_results;  /* it applies a call's ending to floats in NHWC; see ending.h */
    bool takes_deferred, takes_join;
    int64_t moment_shares; /* of a sample; 0 if it gathers no moments */
} conv_needs;

/* Another way to do a plan's task. It has no algorithm if there is none. */
typedef struct {
    conv_variant variant;
    conv_needs needs;
    conv_geometry geometry; /* of what its algorithm runs: the whole, or a slab */
    tensor_layout layout;
} conv_standby;

typedef struct {
    conv_task task;  /* what the algorithm runs: the whole, or one slab of it in NHWC */
    conv_task whole; /* what the caller asked for */
    cpu_team cpu;
    conv_variant variant;
    conv_needs needs;
    double cycles;                  /* of the whole: all its slabs, and their conversion */
    conv_standby exact;             /* the guard's direct convolution */
    conv_standby careful;           /* a more accurate transform, for a weight gradient */
    struct filter_survey *w_survey; /* only in a guarded run's own copy of the plan */
} conv_plan;

static inline conv_standby standby_of(const conv_plan *plan)
{
    return (conv_standby){plan->variant, plan->needs, plan->task.geometry, plan->task.layout};
}

/* The plan, with no guard, of one of another's standbys. */
static inline conv_plan standby_plan(const conv_plan *plan, const conv_standby *standby)
{
    conv_plan made = {.task = plan->task,
                      .whole = plan->whole,
                      .cpu = plan->cpu,
                      .variant = standby->variant,
                      .needs = standby->needs};
    made.task.geometry = standby->geometry;
    made.task.layout = standby->layout;
    return made;
}

/* What follows the bias in a task without a ReLU: result = activation(result + residual). */
typedef struct {
    const float *residual; /* optional; laid out as the result, and not the same array */
    activation kind;       /* one of INLINE_ACTIVATIONS, or none */
    activation_settings settings;
} conv_ending;

enum { JOINED_TENSORS = 2 };

/* An x, and its dx, whose channels are those of two tensors of floats. Both are in NHWC, start on a
 * cache line, and have a multiple of LINE channels. */
typedef struct {
    int64_t channels[JOINED_TENSORS];
    const float *x[JOINED_TENSORS];
    float *dx[JOINED_TENSORS];
} conv_join;

/* The arrays of one run. Each pass uses the fields that its formula names. The four tensors hold
 * values of the task's type. */
typedef struct {
    int64_t n; /* at most the plan's */
    const float *x, *dy, *w;
    const float *bias;   /* optional: for each channel of y, or of dx; relu follows it */
    const float *packed; /* from conv_pack, in place of w */
    float *y, *dx, *dw, *dbias;
    conv_ending ending; /* of y or dx */
    float *kept; /* optional: the forward pass leaves x's transform here for the weight gradient */
    bool accumulate;                                  /* for a GPU's algorithms: add to dw */
    const struct tensor_survey *x_survey, *dy_survey; /* the guard's; optional */
    struct deferred_source *deferred; /* optional: x is only room for this; see deferred.h */
    struct result_moments *moments;   /* optional; only if the plan has moment_shares */
    const conv_join *join;            /* optional: in place of x and dx */
} conv_call;

static inline bool gives_weight_gradient(const conv_task *task)
{
    return task->pass == PLEAT_GRAD_WEIGHT || task->with_weight_gradient;
}

/* Whether the task may also be done in NHWC, a converted slab at a time. */
static inline bool conv_takes_slabs(const conv_task *whole)
{
    return whole->layout == LAYOUT_NCHW && !device_traits(&whole->device)->convolves_nchw;
}

static inline bool plan_has_slabs(const conv_plan *plan)
{
    return plan->task.layout != plan->whole.layout;
}
