#include "base/memory.h"
#include "conv/cost.h"
#include "conv/filters.h"
#include "conv/lanes/lanes.h"
#include "conv/sums.h"

static int64_t padded_size(const conv_axis *a)
{
    return max64(a->pad + a->in, (a->out - 1) * a->stride + axis_reach(a));
}

block_shape x_block(const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    const int64_t h = padded_size(&g->rows), w = padded_size(&g->cols);
    const bool padded = h != g->rows.in || w != g->cols.in;
    const bool in_place = task->layout == LAYOUT_LANES && !padded;
    /* An odd number of lines to a plane keeps a transposition from reusing one cache set. */
    return (block_shape){x_side(g), g->rows.pad,     g->cols.pad,
                         h,         w * LANE_IMAGES, (in_place ? h * w : h * w | 1) * LANE_IMAGES,
                         padded,    in_place};
}

block_shape y_block(const conv_task *task)
{
    const tensor_side side = y_side(&task->geometry);
    const bool native = task->layout == LAYOUT_LANES;
    return (block_shape){
        side,  0,     0, side.h, side.w * LANE_IMAGES, (side.h * side.w | !native) * LANE_IMAGES,
        false, native};
}

static int64_t buffer_floats(const block_shape *shape)
{
    return shape->in_place ? 0 : shape->side.channels * shape->plane;
}

typedef struct {
    const conv_plan *plan;
    const lanes_method *method;
    const conv_call *call;
    block_shape x, y;
    int64_t slots; /* of the weight gradient */
    float *partials;
    float *buffers; /* for each thread: a block of x, one of y, and the method's scratch */
    int64_t thread_floats;
} lanes_job;

static int64_t block_offset(const block_shape *shape, int64_t block)
{
    return pixel_offset(shape->side, block * LANE_IMAGES, 0, 0);
}

/* Copies the real pixels of a block from a tensor into `buffer`, or from `buffer` into a tensor. */
static void move_block(const lanes_job *job, const block_shape *shape, int64_t block, bool loading,
                       const float *from, float *buffer, float *to)
{
    const kernel_table *kernels = job->plan->cpu.kernels;
    const tensor_side side = shape->side;
    const bool bordered = shape->row != side.w * LANE_IMAGES;
    const int64_t rows = bordered ? side.h : 1, cols = side.h * side.w / rows;
    const transposition t = {min64(LANE_IMAGES, job->call->n - block * LANE_IMAGES),
                             cols * side.channels,
                             pixel_offset(side, 1, 0, 0),
                             side.channels,
                             LANE_IMAGES,
                             shape->plane,
                             LANE_IMAGES};
    for (int64_t row = 0; row < rows; row++) {
        float *lines = buffer + (shape->top + row) * shape->row + shape->left * LANE_IMAGES;
        if (job->plan->task.layout == LAYOUT_NHWC) {
            const int64_t at = block_offset(shape, block) + row * t.cols;
            if (loading)
                kernels->to_lines(&t, from + at, lines);
            else
                kernels->from_lines(&t, lines, to + at);
            continue;
        }
        for (int64_t c = 0; c < side.channels; c++, lines += shape->plane) {
            const int64_t at = block_offset(shape, block) + (c * rows + row) * cols * LANE_IMAGES;
            if (!loading)
                floats_copy(to + at, lines, cols * LANE_IMAGES);
            else
                floats_copy(lines, from + at, cols * LANE_IMAGES);
        }
    }
}

static const float *load_block(const lanes_job *job, const block_shape *shape, int64_t block,
                               const float *tensor, float *buffer)
{
    if (shape->in_place)
        return tensor + block_offset(shape, block);
    if (shape->padded)
        floats_zero(buffer, buffer_floats(shape));
    move_block(job, shape, block, true, tensor, buffer, NULL);
    return buffer;
}

/* The input gradient's products only add, so its bias and ReLU come after them. */
static void finish_gradient(const lanes_job *job, float *dx)
{
    const kernel_table *kernels = job->plan->cpu.kernels;
    const int64_t plane = job->x.plane;
    for (int64_t c = 0; c < job->plan->task.geometry.c; c++, dx += plane) {
        if (job->call->bias)
            kernels->scale_floats(dx, 1, job->call->bias[c], dx, plane);
        if (job->plan->task.relu)
            kernels->activate(ACTIVATION_RELU, NO_SETTINGS, dx, dx, plane);
    }
}

static void run_block(const lanes_job *job, int64_t block, float *dw, bool accumulate, int thread)
{
    const conv_call *call = job->call;
    float *x = job->buffers + thread * job->thread_floats, *y = x + buffer_floats(&job->x);
    const block_job work = {job->plan, call, job->x, job->y, y + buffer_floats(&job->y)};
    if (job->plan->task.pass == PLEAT_GRAD_WEIGHT) {
        job->method->grad_weight(&work, load_block(job, &job->x, block, call->x, x),
                                 load_block(job, &job->y, block, call->dy, y), dw, accumulate);
        return;
    }
    const bool forward = job->plan->task.pass == PLEAT_FORWARD;
    const block_shape *shape = forward ? &job->y : &job->x;
    float *tensor = call_result(&job->plan->task, call);
    float *result = shape->in_place ? tensor + block_offset(shape, block) : forward ? y : x;
    if (forward) {
        job->method->forward(&work, load_block(job, &job->x, block, call->x, x), result);
    } else {
        floats_zero(result, shape->side.channels * shape->plane);
        job->method->grad_input(&work, load_block(job, &job->y, block, call->dy, y), result);
        finish_gradient(job, result);
    }
    if (!shape->in_place)
        move_block(job, shape, block, false, NULL, result, tensor);
}

static void run_slot(const void *shared, int64_t slot, int thread)
{
    const lanes_job *job = shared;
    float *dw = job->partials
                    ? job->partials + slot * partial_gradient_floats(&job->plan->task.geometry)
                    : job->call->dw;
    const range blocks = share_range(slot, job->slots, ceil_div(job->call->n, LANE_IMAGES));
    for (int64_t block = blocks.first; block < blocks.end; block++) {
        const range images = block_range(block, LANE_IMAGES, job->call->n);
        run_block(job, block, dw, block > blocks.first, thread);
        survey_parts(job->call->x_survey, images, 1);
        survey_parts(job->call->dy_survey, images, 1);
    }
}

static int64_t slot_count(const conv_plan *plan, int64_t n)
{
    const int64_t blocks = ceil_div(n, LANE_IMAGES);
    return plan->task.pass == PLEAT_GRAD_WEIGHT ? min64(blocks, max64(32, plan->cpu.workers))
                                                : blocks;
}

static int64_t partials_floats(const conv_plan *plan)
{
    const conv_geometry *g = &plan->task.geometry;
    const int64_t slots = slot_count(plan, g->n);
    return plan->task.pass == PLEAT_GRAD_WEIGHT && slots > 1 ? slots * partial_gradient_floats(g)
                                                             : 0;
}

void lanes_run(const conv_plan *plan, const lanes_method *method, const conv_call *call,
               float *scratch)
{
    const conv_geometry *g = &plan->task.geometry;
    const int64_t partials = partials_floats(plan);
    const lanes_job job = {plan,
                           method,
                           call,
                           x_block(&plan->task),
                           y_block(&plan->task),
                           slot_count(plan, call->n),
                           partials ? scratch : NULL,
                           scratch + partials,
                           (plan->needs.scratch_floats - partials) / plan->cpu.threads};
    parallel_for(plan->cpu.threads, job.slots, run_slot, &job);
    if (partials)
        sum_arrays(&plan->cpu, scratch, job.slots, partial_gradient_floats(g), call->dw,
                   geometry_w_size(g), false);
}

conv_needs lanes_needs(const conv_plan *plan, conv_needs per_block)
{
    const conv_geometry *g = &plan->task.geometry;
    const cpu_team *cpu = &plan->cpu;
    const block_shape x = x_block(&plan->task), y = y_block(&plan->task);
    const int64_t blocks = ceil_div(g->n, LANE_IMAGES);
    const int64_t thread_floats =
        buffer_floats(&x) + buffer_floats(&y) + round_up(per_block.scratch_floats, LINE);
    const double moved = (double)(LANE_IMAGES * (geometry_x_size(g) + geometry_y_size(g)));
    double work = per_block.cycles + cost_traffic(cpu, PRICE_SPILLED, moved,
                                                  private_set(cpu, moved + (double)thread_floats));
    /* Each column of taps adds to all of dx. */
    if (is_grad_input(&plan->task))
        work += cost_vectors(cpu, PRICE_COPY,
                             (double)(LANE_IMAGES * geometry_x_size(g) * g->cols.taps) / 3);
    if (plan->task.layout == LAYOUT_NHWC)
        work += cost_vectors(cpu, PRICE_TRANSPOSE, moved) +
                cost_tensors(plan, PRICE_SCATTERED) / (double)blocks;
    return (conv_needs){.packed_floats = per_block.packed_floats,
                        .scratch_floats = partials_floats(plan) + cpu->threads * thread_floats,
                        .cycles = cost_shared(cpu, work * (double)blocks, blocks),
                        .multiplies = per_block.multiplies,
                        .rounding = per_block.rounding};
}

const char *lanes_declines(const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    if (task->layout == LAYOUT_NCHW)
        return NEEDS_NHWC;
    if (task->type != VALUES_FP32)
        return "it needs tensors of floats";
    if (g->cols.stride != 1)
        return "it needs a horizontal stride of 1";
    const int64_t padded = padded_size(&g->rows) * padded_size(&g->cols) * g->c;
    return float_bytes(padded + geometry_y_size(g)) * LANE_IMAGES > 8 * MIB
               ? "16 of these images do not fit in cache"
               : NULL;
}

void list_tap_offsets(const conv_geometry *g, int64_t channels, int64_t rows, int64_t plane,
                      int64_t row, int32_t *offsets)
{
    for (int64_t c = 0; c < channels; c++)
        for (int64_t r = 0; r < rows; r++)
            for (int64_t s = 0; s < g->cols.taps; s++)
                *offsets++ = (int32_t)(c * plane + r * g->rows.dilation * row +
                                       s * g->cols.dilation * LANE_IMAGES);
}
