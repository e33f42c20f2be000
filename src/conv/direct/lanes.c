/* Direct convolution with 16 images in the vector lanes, for layers with few channels. A block of
 * images is [channel][row][column][16], so a row of pixels is one contiguous matmul operand, and
 * the KCRS filters are the other just as they are. NHWC blocks are transposed on the way in and
 * out. */
#include "base/memory.h"
#include "conv/algorithm.h"
#include "conv/cost.h"
#include "conv/filters.h"
#include "conv/sums.h"
#include "tensor/span.h"

/* One block of x or y. Its planes may have a border of zeros around the h x w real pixels. */
typedef struct {
    tensor_side side;
    int64_t top, left;
    int64_t row, plane; /* strides */
    bool padded;
    bool in_place; /* the caller's memory already has this form */
} block_shape;

static int64_t padded_size(const conv_axis *a)
{
    return max64(a->pad + a->in, (a->out - 1) * a->stride + axis_reach(a));
}

static block_shape x_block(const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    const int64_t h = padded_size(&g->rows), w = padded_size(&g->cols);
    const bool padded = h != g->rows.in || w != g->cols.in;
    const bool in_place = task->layout == LAYOUT_LANES && !padded;
    /* An odd number of lines to a plane keeps a transposition from reusing one cache set. */
    return (block_shape){x_side(g),
                         g->rows.pad,
                         g->cols.pad,
                         w * LANE_IMAGES,
                         (in_place ? h * w : h * w | 1) * LANE_IMAGES,
                         padded,
                         in_place};
}

static block_shape y_block(const conv_task *task)
{
    const tensor_side side = y_side(&task->geometry);
    const bool native = task->layout == LAYOUT_LANES;
    return (block_shape){
        side, 0, 0, side.w * LANE_IMAGES, (side.h * side.w | !native) * LANE_IMAGES, false, native};
}

static int64_t buffer_floats(const block_shape *shape)
{
    return shape->in_place ? 0 : shape->side.channels * shape->plane;
}

typedef struct {
    const conv_plan *plan;
    const conv_call *call;
    block_shape x, y;
    int64_t slots; /* of the weight gradient */
    float *partials, *buffers;
} lanes_job;

static int64_t thread_floats(const lanes_job *job)
{
    const conv_geometry *g = &job->plan->task.geometry;
    const int64_t offsets =
        job->plan->task.pass == PLEAT_GRAD_WEIGHT ? g->c / g->groups * geometry_taps(g) : 0;
    return buffer_floats(&job->x) + buffer_floats(&job->y) + round_up(offsets, LINE);
}

static int64_t block_offset(const block_shape *shape, int64_t block)
{
    return pixel_offset(shape->side, block * LANE_IMAGES, 0, 0);
}

/* Copies the real pixels of a block from a tensor into `buffer`, or from `buffer` into a tensor. */
static void move_block(const lanes_job *job, const block_shape *shape, int64_t block,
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
            if (from)
                kernels->to_lines(&t, from + at, lines);
            else
                kernels->from_lines(&t, lines, to + at);
            continue;
        }
        for (int64_t c = 0; c < side.channels; c++, lines += shape->plane) {
            const int64_t at = block_offset(shape, block) + (c * rows + row) * cols * LANE_IMAGES;
            floats_copy(from ? lines : to + at, from ? from + at : lines, cols * LANE_IMAGES);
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
    move_block(job, shape, block, tensor, buffer, NULL);
    return buffer;
}

static void forward_block(const void *shared, int64_t block, int thread)
{
    const lanes_job *job = shared;
    const conv_geometry *g = &job->plan->task.geometry;
    const int64_t sources = g->c / g->groups, results = g->k / g->groups, taps = geometry_taps(g);
    float *x_buffer = job->buffers + thread * thread_floats(job);
    const float *x = load_block(job, &job->x, block, job->call->x, x_buffer);
    float *y = job->y.in_place ? job->call->y + block_offset(&job->y, block)
                               : x_buffer + buffer_floats(&job->x);

    for (int64_t group = 0; group < g->groups; group++) {
        matmul m = {
            .rows = results,
            .cols = job->y.row,
            .inner = {g->cols.taps, 1, g->cols.dilation * LANE_IMAGES},
            .middle = {g->rows.taps, g->cols.taps, g->rows.dilation * job->x.row},
            .outer = {sources, taps, job->x.plane},
            .a = job->call->packed + group * results * sources * taps,
            .b = x + group * sources * job->x.plane,
            .c = y + group * results * job->y.plane,
            .a_row = sources * taps,
            .c_row = job->y.plane,
            .repeat = {g->rows.out - 1, 0, g->rows.stride * job->x.row, job->y.row},
            .row_bias = job->call->bias ? job->call->bias + group * results : NULL,
            .relu = job->plan->task.relu,
        };
        matmul_join_loops(&m);
        job->plan->cpu.kernels->matmul(&m);
    }
    if (!job->y.in_place)
        move_block(job, &job->y, block, NULL, y, job->call->y);
}

/* Each row of dx gathers from its rows of dy, and each column of taps adds to it at its own shift.
 * Nothing is spent on the zeros that a padded dy would have. */
static void grad_input_block(const void *shared, int64_t block, int thread)
{
    const lanes_job *job = shared;
    const conv_geometry *g = &job->plan->task.geometry;
    const int64_t sources = g->k / g->groups, results = g->c / g->groups, taps = geometry_taps(g);
    float *x_buffer = job->buffers + thread * thread_floats(job);
    const float *dy =
        load_block(job, &job->y, block, job->call->dy, x_buffer + buffer_floats(&job->x));
    float *dx = job->x.in_place ? job->call->dx + block_offset(&job->x, block) : x_buffer;
    floats_zero(dx, g->c * job->x.plane);

    for (span rows = {0}; span_next(&g->rows, true, (range){0, g->rows.in}, &rows);) {
        for (int64_t i = 0; i < rows.count * g->groups && rows.taps > 0; i++) {
            const int64_t row = i % rows.count, group = i / rows.count;
            matmul m = {
                .rows = results,
                .cols = job->y.row,
                .inner = {sources, results * taps, job->y.plane},
                .middle = {rows.taps, rows.tap_step * g->cols.taps, rows.src_tap * job->y.row},
                .outer = ONCE,
                .a = job->call->packed + group * sources * results * taps + rows.tap * g->cols.taps,
                .b = dy + group * sources * job->y.plane + (rows.src + row) * job->y.row,
                .c = dx + group * results * job->x.plane +
                     (job->x.top + rows.dst + row * rows.dst_step) * job->x.row,
                .a_row = taps,
                .c_row = job->x.plane,
                .repeat = {g->cols.taps - 1, 1, 0, g->cols.dilation * LANE_IMAGES},
                .accumulate = true,
            };
            matmul_join_loops(&m);
            job->plan->cpu.kernels->matmul(&m);
        }
    }
    if (!job->x.in_place)
        move_block(job, &job->x, block, NULL, dx, job->call->dx);
}

static void grad_weight_slot(const void *shared, int64_t slot, int thread)
{
    const lanes_job *job = shared;
    const conv_geometry *g = &job->plan->task.geometry;
    const int64_t sources = g->c / g->groups, results = g->k / g->groups,
                  filter = sources * geometry_taps(g);
    float *x_buffer = job->buffers + thread * thread_floats(job),
          *y_buffer = x_buffer + buffer_floats(&job->x);
    int32_t *offsets = (int32_t *)(y_buffer + buffer_floats(&job->y)), *next = offsets;
    for (int64_t c = 0; c < sources; c++)
        for (int64_t r = 0; r < g->rows.taps; r++)
            for (int64_t s = 0; s < g->cols.taps; s++)
                *next++ = (int32_t)(c * job->x.plane + r * g->rows.dilation * job->x.row +
                                    s * g->cols.dilation * LANE_IMAGES);

    float *dw = job->slots == 1 ? job->call->dw : job->partials + slot * partial_gradient_floats(g);
    const range blocks = share_range(slot, job->slots, ceil_div(job->call->n, LANE_IMAGES));
    for (int64_t block = blocks.first; block < blocks.end; block++) {
        const float *x = load_block(job, &job->x, block, job->call->x, x_buffer);
        const float *dy = load_block(job, &job->y, block, job->call->dy, y_buffer);
        for (int64_t group = 0; group < g->groups; group++) {
            const dot_products d = {
                .rows = results,
                .cols = filter,
                .length = job->y.row,
                .runs = {g->rows.out, job->y.row, g->rows.stride * job->x.row},
                .a = dy + group * results * job->y.plane,
                .b = x + group * sources * job->x.plane,
                .c = dw + group * results * filter,
                .a_row = job->y.plane,
                .c_row = filter,
                .b_offsets = offsets,
                .accumulate = block > blocks.first,
            };
            job->plan->cpu.kernels->dot_products(&d);
        }
    }
}

static lanes_job job_of(const conv_plan *plan, int64_t n)
{
    const int64_t slots = min64(ceil_div(n, LANE_IMAGES), max64(32, plan->cpu.workers));
    return (lanes_job){
        .plan = plan, .x = x_block(&plan->task), .y = y_block(&plan->task), .slots = slots};
}

static int64_t partials_floats(const lanes_job *job)
{
    const conv_task *task = &job->plan->task;
    return task->pass == PLEAT_GRAD_WEIGHT && job->slots > 1
               ? job->slots * partial_gradient_floats(&task->geometry)
               : 0;
}

static void lanes_run(const conv_plan *plan, const conv_call *call, float *scratch)
{
    const conv_geometry *g = &plan->task.geometry;
    lanes_job job = job_of(plan, call->n);
    job.call = call;
    job.partials = scratch;
    job.buffers = scratch + partials_floats(&job);
    if (plan->task.pass != PLEAT_GRAD_WEIGHT) {
        parallel_for(plan->cpu.threads, ceil_div(call->n, LANE_IMAGES),
                     plan->task.pass == PLEAT_FORWARD ? forward_block : grad_input_block, &job);
        return;
    }
    parallel_for(plan->cpu.threads, job.slots, grad_weight_slot, &job);
    if (job.slots > 1)
        sum_arrays(&plan->cpu, job.partials, job.slots, partial_gradient_floats(g), call->dw,
                   geometry_w_size(g), false);
}

static conv_needs lanes_needs(const conv_plan *plan)
{
    const conv_geometry *g = &plan->task.geometry;
    const cpu_team *cpu = &plan->cpu;
    const lanes_job job = job_of(plan, g->n);
    const int64_t blocks = ceil_div(g->n, LANE_IMAGES), sources = g->c / g->groups,
                  results = g->k / g->groups;
    const double lines = (double)(g->groups * g->rows.out), taps = (double)geometry_taps(g);
    const double moved = (double)(LANE_IMAGES * (geometry_x_size(g) + geometry_y_size(g)));
    double work = cost_transpose(cpu, moved) + cost_traffic(cpu, moved, moved * (double)blocks) +
                  3 * cost_traffic(cpu, moved, moved);
    if (plan->task.pass == PLEAT_GRAD_INPUT)
        work += lines * (double)g->cols.taps *
                cost_matmul(cpu, (double)sources, job.y.row, (double)(results * g->rows.taps));
    else
        work += lines * cost_matmul(cpu, (double)results, job.y.row, (double)sources * taps);
    if (plan->task.pass == PLEAT_GRAD_WEIGHT)
        work += 8.0 * (double)geometry_w_size(g);
    return (conv_needs){0, partials_floats(&job) + cpu->threads * thread_floats(&job),
                        cost_shared(cpu, work * (double)blocks, blocks)};
}

static const char *lanes_declines(const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    if (g->cols.stride != 1)
        return "it needs a horizontal stride of 1";
    const int64_t padded = padded_size(&g->rows) * padded_size(&g->cols) * g->c;
    return float_bytes(padded + geometry_y_size(g)) * LANE_IMAGES > 8 * MIB
               ? "16 of these images do not fit in cache"
               : NULL;
}

static void lanes_variants(const conv_task *task, const cpu_team *cpu, variant_list *list)
{
    variant_add(list, &conv_lanes, (int64_t[3]){0}, "%d", LANE_IMAGES);
}

const conv_algorithm conv_lanes = {"direct-lanes", lanes_declines, lanes_variants,
                                   lanes_needs,    NULL,           lanes_run};
