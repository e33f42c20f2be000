/* The algorithm table. The tuner and the tests walk the same rows. */
#pragma once

#include "conv/survey.h"
#include "conv/types.h"

#define MAX_VARIANTS 600

/* Terms that a guarded task may add in a row: each addition can lose 3e-8 of the sum. */
#define LONGEST_GUARDED_SUM 3072

/* A knob of every algorithm: which transform or loop order it uses. The others are sizes. */
enum { KNOB_KIND = 2 };

typedef struct {
    int count;
    conv_variant items[MAX_VARIANTS];
} variant_list;

typedef struct conv_algorithm {
    const char *name;
    /* Why the algorithm cannot do this task, or NULL if it can. One that declines a task in NCHW
     * is still offered slabs of it in NHWC. */
    const char *(*declines)(const conv_task *task);
    void (*list_variants)(const conv_task *task, const cpu_team *cpu, variant_list *list);
    conv_needs (*needs)(const conv_plan *plan);
    /* Called only when needs.packed_floats is not 0. */
    void (*pack)(const conv_plan *plan, const float *w, float *packed, float *scratch);
    void (*run)(const conv_plan *plan, const conv_call *call, float *scratch);
} conv_algorithm;

/* How an algorithm for images declines a volume. */
#define NEEDS_DEPTH_1 "it needs an input and a filter of depth 1, with no padding in depth"

/* And one that has no loops for NCHW. */
#define NEEDS_NHWC "it needs channels in the vector lanes"

extern const conv_algorithm conv_direct_matrix, conv_trios, conv_direct_bands, conv_direct_spread,
    conv_winograd_taps;
extern const conv_algorithm conv_direct, conv_direct_lanes, conv_direct_narrow, conv_winograd,
    conv_winograd_lanes, conv_winograd_phases, conv_winograd_rows, conv_fft, conv_fft_phases;
extern const conv_algorithm conv_direct_thin, conv_direct_unrolled, conv_direct_planes,
    conv_winograd_line, conv_fft_line, conv_winograd_both;

/* Row `index` of the table of the task's device, or NULL past its end. */
const conv_algorithm *conv_algorithm_at(const conv_task *task, int index);

/* Adds a variant named "ALGORITHM-SUFFIX". */
PRINTF_LIKE(4)
void variant_add(variant_list *list, const conv_algorithm *algorithm, const int64_t knobs[KNOBS],
                 const char *suffix, ...);

/* Makes the variants from `first` on multiply bf16, and renames them "ALGORITHM-bf16-SUFFIX". */
void variants_use_bf16(variant_list *list, int first);

static inline bool variants_of_a_kind(const conv_variant *a, const conv_variant *b)
{
    return a->algorithm == b->algorithm && a->knobs[KNOB_KIND] == b->knobs[KNOB_KIND] &&
           a->operands == b->operands;
}

static inline bool is_plain_direct(const conv_plan *plan)
{
    return plan->variant.algorithm == &conv_direct && plan->needs.rounding.error == 0;
}

/* An algorithm that packs nothing is given a plain copy. */
static inline int64_t algorithm_packed_floats(const conv_plan *plan)
{
    return plan->needs.packed_floats ? plan->needs.packed_floats
                                     : geometry_w_size(&plan->task.geometry);
}

static inline bool multiplies_bf16(const conv_plan *plan)
{
    return plan->variant.operands == VALUES_BF16;
}

/* Operands that a product finds in the room of one float. */
static inline int64_t operands_per_float(value_type operands)
{
    return operands == VALUES_BF16 ? 2 : 1;
}

/* The forward pass and the input gradient are the same kind of sum, from a source tensor to a
 * result. This describes one sample of either. */
typedef struct {
    union {
        int64_t size[SPATIAL_AXES];
        struct {
            int64_t d, h, w;
        };
    };
    int64_t channels; /* of all groups */
} tensor_side;

static inline tensor_side image_side(int64_t h, int64_t w, int64_t channels)
{
    return (tensor_side){.size = {1, h, w}, channels};
}

/* Pixels, or voxels. */
static inline int64_t side_pixels(tensor_side side)
{
    return side.d * side.h * side.w;
}

static inline tensor_side x_side(const conv_geometry *g)
{
    return (tensor_side){.size = {g->planes.in, g->rows.in, g->cols.in}, g->c};
}

static inline tensor_side y_side(const conv_geometry *g)
{
    return (tensor_side){.size = {g->planes.out, g->rows.out, g->cols.out}, g->k};
}

static inline bool is_grad_input(const conv_task *task)
{
    return task->pass == PLEAT_GRAD_INPUT;
}

static inline bool is_grad_weight(const conv_task *task)
{
    return task->pass == PLEAT_GRAD_WEIGHT;
}

static inline tensor_side source_side(const conv_task *task)
{
    return is_grad_input(task) ? y_side(&task->geometry) : x_side(&task->geometry);
}

static inline tensor_side result_side(const conv_task *task)
{
    return is_grad_input(task) ? x_side(&task->geometry) : y_side(&task->geometry);
}

static inline int64_t results_along(const conv_task *task, int axis)
{
    const conv_axis *a = &task->geometry.axes[axis];
    return is_grad_input(task) ? a->in : a->out;
}

static inline int64_t sources_along(const conv_task *task, int axis)
{
    const conv_axis *a = &task->geometry.axes[axis];
    return is_grad_input(task) ? a->out : a->in;
}

/* The sources that the windows of some results span, clipped to the tensor. */
static inline range sources_of_results(const conv_task *task, int axis, range results)
{
    const conv_axis *a = &task->geometry.axes[axis];
    return is_grad_input(task) ? axis_outputs(a, results) : axis_inputs(a, results);
}

/* One sample of the tensor that dbias sums. */
static inline tensor_shape bias_summed_shape(const conv_task *task)
{
    return task->transposed ? geometry_x_shape(&task->geometry) : geometry_y_shape(&task->geometry);
}

static inline const float *call_source(const conv_task *task, const conv_call *call)
{
    return is_grad_input(task) ? call->dy : call->x;
}

static inline const tensor_survey *call_source_survey(const conv_task *task, const conv_call *call)
{
    return is_grad_input(task) ? call->dy_survey : call->x_survey;
}

static inline float *call_result(const conv_task *task, const conv_call *call)
{
    return is_grad_input(task) ? call->dx : call->y;
}

static inline const tensor_kernels *plan_tensor_kernels(const conv_plan *plan)
{
    return plan->cpu.kernels->tensors[plan->task.type];
}

typedef void matmul_function(const matmul *m);

static inline matmul_function *plan_matmul(const conv_plan *plan)
{
    const kernel_table *kernels = plan->cpu.kernels;
    return multiplies_bf16(plan)                         ? kernels->bf16->matmul
           : geometry_is_depthwise(&plan->task.geometry) ? kernels->matmul_columnwise
                                                         : kernels->matmul;
}

/* Fetches values `a` of tensor `first` and `b` of `second`; see prefetcher_of. */
static inline prefetcher tensor_prefetcher(value_type type, const void *first, range a,
                                           const void *second, range b, int64_t steps)
{
    return prefetcher_of(value_at(type, first, a.first), floats_holding(type, range_size(a)),
                         value_at(type, second, b.first), floats_holding(type, range_size(b)),
                         steps);
}

/* In NHWC. The rows of a volume are counted through its planes. */
static inline int64_t pixel_offset(tensor_side side, int64_t image, int64_t row, int64_t col)
{
    return ((image * side.d * side.h + row) * side.w + col) * side.channels;
}

static inline int64_t voxel_offset(tensor_side side, int64_t image, int64_t plane, int64_t row,
                                   int64_t col)
{
    return pixel_offset(side, image, plane * side.h + row, col);
}

/* The steps, in values, through a tensor in NHWC or NCHW. */
typedef struct {
    int64_t image, channel, along[SPATIAL_AXES];
} side_steps;

static inline side_steps steps_of_side(tensor_side side, tensor_layout layout)
{
    const int64_t pixel = layout == LAYOUT_NCHW ? 1 : side.channels;
    return (side_steps){side_pixels(side) * side.channels,
                        layout == LAYOUT_NCHW ? side_pixels(side) : 1,
                        {side.h * side.w * pixel, side.w * pixel, pixel}};
}
