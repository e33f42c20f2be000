#include "conv/nchw.h"

#include "base/memory.h"
#include "conv/cost.h"
#include "conv/direct/direct.h"
#include "conv/guard/guard.h"
#include "conv/sums.h"

/* Shortens an axis to about one of `parts` bands, if that makes it any shorter. A band's source
 * includes its padding, so that one plan serves every band. */
static void cut_axis(const conv_task *whole, conv_axis *axis, int64_t parts)
{
    conv_axis a = *axis;
    if (is_grad_input(whole)) {
        a.in = round_up(ceil_div(a.in, parts), a.stride);
        a.pad -= floor_div(a.pad + 1 - axis_reach(&a), a.stride) * a.stride;
        a.out = (a.in - 1 + a.pad) / a.stride + 1;
    } else {
        a.out = ceil_div(a.out, parts);
        a.in = (a.out - 1) * a.stride + axis_reach(&a);
        a.pad = 0;
    }
    if (parts > 1 && (a.in < axis->in || a.out < axis->out))
        *axis = a;
}

static int64_t image_bytes(const conv_geometry *g)
{
    return float_bytes(geometry_x_size(g) + geometry_y_size(g));
}

conv_task nchw_slab_task(const conv_task *whole, int64_t bytes)
{
    conv_task slab = *whole;
    conv_geometry *g = &slab.geometry;
    slab.layout = LAYOUT_NHWC;
    bytes = max64(bytes, 1);
    g->n = even_block(g->n, bytes / image_bytes(g));
    /* Bands much thinner than the filter would be mostly halo; the next axis is cut then. */
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        conv_axis *a = &g->axes[axis];
        const int64_t parts = ceil_div(image_bytes(g), axis == AXIS_D ? bytes : bytes + bytes / 4),
                      most = ceil_div(max64(a->in, a->out), 4 * axis_reach(a));
        cut_axis(whole, a, axis == AXIS_W ? parts : min64(parts, most));
    }
    return slab;
}

static int64_t x_buffer_floats(const conv_geometry *g)
{
    return round_up(g->n * geometry_x_size(g), LINE);
}

static int64_t y_buffer_floats(const conv_geometry *g)
{
    return round_up(g->n * geometry_y_size(g), LINE);
}

int64_t nchw_buffer_floats(const conv_task *slab)
{
    const conv_geometry *g = &slab->geometry;
    return x_buffer_floats(g) + y_buffer_floats(g) +
           (slab->pass == PLEAT_GRAD_WEIGHT ? geometry_w_size(g) : 0);
}

double nchw_cycles(const conv_plan *plan)
{
    const conv_geometry *g = &plan->task.geometry;
    const cpu_team *cpu = &plan->cpu;
    double slabs = (double)plan->whole.geometry.n / (double)g->n, each = plan->needs.cycles;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        slabs *=
            (double)ceil_div(results_along(&plan->whole, axis), results_along(&plan->task, axis));
    if (slabs > 1 && plan->needs.packed_floats && !plan->task.packed_once) {
        conv_plan packed = *plan;
        packed.task.packed_once = true;
        each = plan->variant.algorithm->needs(&packed).cycles;
    }
    const double floats = (double)(g->n * (geometry_x_size(g) + geometry_y_size(g))),
                 moving = cost_vectors(cpu, PRICE_TRANSPOSE, floats) +
                          cost_traffic(cpu, PRICE_SWEPT, floats, shared_set(floats)) +
                          cost_traffic(cpu, PRICE_SCATTERED, floats, shared_set(slabs * floats));
    return plan->needs.cycles + (slabs - 1) * each +
           slabs * 2 * cost_shared(cpu, moving / 2, 8 * cpu->threads);
}

/* Moves pixels between a tensor and its slab. Pixels of the slab outside the tensor read as zero.
 */
typedef struct {
    const kernel_table *kernels;
    tensor_side whole, slab;
    int64_t first_image, first_plane, first_row, first_col;
    const float *from; /* the tensor, when loading */
    float *to;         /* the tensor, when storing */
    float *buffer;
} move_job;

enum { MOVE_PIXELS = 128 };

static int64_t image_blocks(const move_job *job)
{
    return job->slab.d * job->slab.h * ceil_div(job->slab.w, MOVE_PIXELS);
}

static void move_pixels(const void *shared, int64_t item, int thread)
{
    const move_job *job = shared;
    const int64_t channels = job->slab.channels, across = ceil_div(job->slab.w, MOVE_PIXELS);
    const int64_t image = item / image_blocks(job), slab_row = item % image_blocks(job) / across,
                  row = job->first_row + slab_row % job->slab.h,
                  plane = job->first_plane + slab_row / job->slab.h;
    const range block = block_range(item % across, MOVE_PIXELS, job->slab.w);
    range real = {clamp64(-job->first_col, block.first, block.end),
                  clamp64(job->whole.w - job->first_col, block.first, block.end)};
    if (row < 0 || row >= job->whole.h || plane < 0 || plane >= job->whole.d)
        real.end = real.first;
    float *pixels = job->buffer + pixel_offset(job->slab, image, slab_row, 0);
    if (job->from && range_size(real) < range_size(block))
        floats_zero(pixels + block.first * channels, range_size(block) * channels);
    if (range_size(real) == 0)
        return;
    const transposition t =
        plain_transposition(channels, range_size(real), side_pixels(job->whole), channels);
    const int64_t offset = pixel_offset(job->whole, job->first_image + image, 0, 0) +
                           (plane * job->whole.h + row) * job->whole.w + job->first_col +
                           real.first;
    if (job->from)
        job->kernels->to_lines(&t, job->from + offset, pixels + real.first * channels);
    else
        job->kernels->from_lines(&t, pixels + real.first * channels, job->to + offset);
}

static void move(const conv_plan *plan, int64_t images, move_job job)
{
    /* Whole rows follow each other in both, and count as one long row. */
    if (job.slab.w == job.whole.w && job.first_col == 0) {
        job.first_col = job.first_row * job.whole.w;
        job.first_row = 0;
        job.whole =
            (tensor_side){.size = {job.whole.d, 1, job.whole.h * job.whole.w}, job.whole.channels};
        job.slab =
            (tensor_side){.size = {job.slab.d, 1, job.slab.h * job.slab.w}, job.slab.channels};
    }
    parallel_for(plan->cpu.threads, images * image_blocks(&job), move_pixels, &job);
}

/* A band along one axis, and where it starts in x and in y. */
typedef struct {
    conv_axis axis;
    int64_t x, y;
} band;

/* The band that starts at this result. It may reach outside the image. */
static band band_at(const conv_plan *plan, int axis, int64_t result)
{
    const conv_axis *whole = &plan->whole.geometry.axes[axis], *a = &plan->task.geometry.axes[axis];
    const int64_t shift = a->pad - whole->pad;
    return is_grad_input(&plan->task) ? (band){*a, result, (result - shift) / whole->stride}
                                      : (band){*a, result * whole->stride + shift, result};
}

/* What is inside the image, or the nearest pixel if none is. */
static range inside(int64_t first, int64_t count, int64_t size)
{
    const int64_t start = clamp64(first, 0, size - 1);
    return (range){start, clamp64(first + count, start + 1, size)};
}

/* The part of a band that is inside the image. The rest becomes its padding. */
static band cropped(const conv_axis *whole, band b)
{
    const range x = inside(b.x, b.axis.in, whole->in), y = inside(b.y, b.axis.out, whole->out);
    b.axis.in = range_size(x);
    b.axis.out = range_size(y);
    b.axis.pad = whole->pad + x.first - y.first * whole->stride;
    return (band){b.axis, x.first, y.first};
}

/* Direct convolution takes any size with one plan, so its bands are cropped. The other algorithms
 * multiply their padding in any case, and theirs are filled up with zeros. */
static bool crops(const conv_plan *plan)
{
    return plan->variant.algorithm == &conv_direct;
}

/* The slab that starts at this pixel of the result (of dy, for the weight gradient). */
static void run_slab(const conv_plan *plan, const conv_call *whole, int64_t image,
                     const int64_t at[SPATIAL_AXES], float *scratch, float *buffers)
{
    const conv_geometry *g = &plan->whole.geometry;
    const pleat_pass pass = plan->task.pass;
    conv_geometry slab = plan->task.geometry;
    float *x = buffers, *y = x + x_buffer_floats(&slab), *dw = y + y_buffer_floats(&slab);
    band bands[SPATIAL_AXES];
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        bands[axis] = band_at(plan, axis, at[axis]);
        if (crops(plan))
            bands[axis] = cropped(&g->axes[axis], bands[axis]);
        slab.axes[axis] = bands[axis].axis;
    }
    const kernel_table *kernels = plan->cpu.kernels;
    const move_job x_move = {
        kernels,         x_side(g),       x_side(&slab), image,     bands[AXIS_D].x,
        bands[AXIS_H].x, bands[AXIS_W].x, whole->x,      whole->dx, x};
    const move_job y_move = {
        kernels,         y_side(g),       y_side(&slab), image,    bands[AXIS_D].y,
        bands[AXIS_H].y, bands[AXIS_W].y, whole->dy,     whole->y, y};
    const bool first = image + at[AXIS_D] + at[AXIS_H] + at[AXIS_W] == 0;
    const conv_call call = {.n = min64(slab.n, whole->n - image),
                            .x = x,
                            .dy = y,
                            .bias = whole->bias,
                            .packed = whole->packed,
                            .y = y,
                            .dx = x,
                            .dw = first ? whole->dw : dw};

    if (pass != PLEAT_GRAD_INPUT)
        move(plan, call.n, x_move);
    if (pass != PLEAT_FORWARD)
        move(plan, call.n, y_move);
    if (crops(plan))
        direct_run_part(plan, &slab, &call, scratch);
    else
        guard_run(plan, whole, &call, first, scratch);
    if (pass != PLEAT_GRAD_WEIGHT)
        move(plan, call.n, pass == PLEAT_FORWARD ? y_move : x_move);
    else if (!first)
        sum_arrays(&plan->cpu, dw, 1, 0, whole->dw, geometry_w_size(g), true);
}

static void run_slabs(const conv_plan *plan, const conv_call *call, float *scratch, float *buffers)
{
    const tensor_side whole = result_side(&plan->whole), slab = result_side(&plan->task);
    for (int64_t image = 0; image < call->n; image += plan->task.geometry.n)
        for (int64_t plane = 0; plane < whole.d; plane += slab.d)
            for (int64_t row = 0; row < whole.h; row += slab.h)
                for (int64_t col = 0; col < whole.w; col += slab.w)
                    run_slab(plan, call, image, (const int64_t[]){plane, row, col}, scratch,
                             buffers);
}

/* The guard takes the zeros around a band for pixels, and zero times an infinity is a NaN. That can
 * happen only if a weight or its gradient is not finite, and then direct convolution takes over. */
void nchw_run(const conv_plan *plan, const conv_call *call, float *scratch, float *buffers)
{
    const conv_geometry *g = &plan->whole.geometry;
    const bool banded = memcmp(g->axes, plan->task.geometry.axes, sizeof g->axes) != 0,
               gradient = plan->task.pass == PLEAT_GRAD_WEIGHT;
    if (gradient)
        run_slabs(plan, call, scratch, buffers);
    if (banded && has_guard(plan) && !guard_weights_are_finite(plan, call)) {
        conv_call again = *call;
        const conv_plan direct = guard_direct_plan(plan, &again, &scratch);
        run_slabs(&direct, &again, scratch, buffers);
    } else if (!gradient) {
        run_slabs(plan, call, scratch, buffers);
    }
}
