/* Convolution plans. A plan is a plain value: copy it freely, and run it from any thread. */
#pragma once

#include "backend/context.h"
#include "tensor/geometry.h"
#include "tensor/layout.h"

typedef struct {
    conv_geometry geometry;
    pleat_pass pass;
    tensor_layout layout;
    bool relu;
    value_type
        arithmetic;   /* operands and spectra may have 16 bits, for a relative error under 1e-2 */
    bool packed_once; /* the filters will be packed ahead of time, so packing costs nothing */
    gpu *gpu;         /* whose memory holds every array, and where runs are only queued; or NULL */
    value_type type;  /* of x, y, dx and dy; see conv_takes_bf16 */
    bool guarded;     /* no result may suffer from values outside its own window; see guard.h */
} conv_task;

#define KNOBS 5

/* An algorithm with its tile sizes chosen. */
typedef struct {
    const struct conv_algorithm *algorithm;
    char name[48];
    int64_t knobs[KNOBS]; /* their meaning is the algorithm's */
    bool pairs;           /* it multiplies pairs of bf16 values; see bf16_kernels */
} conv_variant;

/* How a transform shares out its rounding errors. Along the rows [0] and the columns [1], results
 * come in tiles of `step`, the first of which starts at -shift. Each feels all that its tile,
 * widened by `margin` results, reads. */
typedef struct {
    int64_t step[2], shift[2], margin[2];
    /* The most that a result is off by, over the root of the sum of its terms' squares, had every
     * source the tile's root mean square. 0 where there is no transform. */
    double error;
} conv_rounding;

typedef struct {
    int64_t packed_floats; /* 0 if the algorithm reads the filters as they are */
    int64_t scratch_floats;
    double cycles;       /* the cost model's estimate of one run */
    int64_t kept_floats; /* the transform of all of x; 0 if there is none worth keeping */
    bool reads_kept;     /* of a weight gradient */
    double multiplies; /* in the products of one run; an algorithm that saves none may leave it 0 */
    conv_rounding rounding;
} conv_needs;

/* Another way to do a plan's task. It has no algorithm if there is none. */
typedef struct {
    conv_variant variant;
    conv_needs needs;
} conv_standby;

typedef struct {
    conv_task task;  /* what the algorithm runs: for NCHW, one slab in NHWC */
    conv_task whole; /* what the caller asked for */
    cpu_team cpu;
    conv_variant variant;
    conv_needs needs;
    conv_standby exact;   /* the guard's direct convolution */
    conv_standby careful; /* a more accurate transform, for a weight gradient */
} conv_plan;

/* The arrays of one run. Each pass uses the fields that its formula names. The four tensors hold
 * values of the task's type. */
typedef struct {
    int64_t n; /* at most the plan's */
    const float *x, *dy, *w, *bias;
    const float *packed; /* from conv_pack, in place of w */
    float *y, *dx, *dw, *dbias;
    float *kept; /* optional: the forward pass leaves x's transform here for the weight gradient */
    bool accumulate;                                  /* for a GPU's algorithms: add to dw */
    const struct tensor_survey *x_survey, *dy_survey; /* the guard's; optional */
} conv_call;

/* Chooses among the variants whose names start with `algo`, or among all if it is NULL, that need
 * no more than `limit` bytes of workspace. */
pleat_status conv_plan_create(pleat_context *context, const cpu_team *cpu, const conv_task *task,
                              const char *algo, int64_t limit, conv_plan *plan, pleat_error *error);

/* The same, by the cost model alone. */
pleat_status conv_plan_estimate(pleat_context *context, const cpu_team *cpu, const conv_task *task,
                                const char *algo, int64_t limit, conv_plan *plan,
                                pleat_error *error);

/* The plan of the variant with exactly this name, for NHWC or lanes. False if the task has no such
 * variant within the limit. */
bool conv_plan_named(const cpu_team *cpu, const conv_task *task, const char *name, int64_t limit,
                     conv_plan *plan);

/* The plan of one variant, for a task that its algorithm accepts. */
conv_plan conv_plan_of(const cpu_team *cpu, const conv_task *whole, const conv_task *task,
                       const conv_variant *variant);

/* Whether a reduced task of this geometry, in NHWC on the CPU, is fast with tensors of bf16. */
bool conv_takes_bf16(const cpu_team *cpu, const conv_geometry *g);

/* Whether the plan converts slabs to NHWC. A GPU reads NCHW as it is. */
static inline bool conv_takes_slabs(const conv_task *whole)
{
    return whole->layout == LAYOUT_NCHW && !whole->gpu;
}

/* Workspaces and packed filters are aligned to a cache line. */
int64_t conv_workspace_floats(const conv_plan *plan);
int64_t conv_workspace_bytes(const conv_plan *plan); /* with room to align it */
int64_t conv_packed_floats(const conv_plan *plan);
void conv_pack(const conv_plan *plan, const float *w, float *packed, float *workspace);
void conv_run(const conv_plan *plan, const conv_call *call, float *workspace);

/* Floats of conv_call.kept if the two plans transform x alike, else 0. */
int64_t conv_kept_floats(const conv_plan *forward, const conv_plan *grad_weight);

const char *conv_pass_name(pleat_pass pass);
