#include "conv/nchw.h"

#include "base/memory.h"
#include "conv/algorithm.h"
#include "conv/sums.h"

/* The axis of a band of `rows` result rows. Its source rows include their padding, so that one
 * plan serves every band. */
static conv_axis band_axis(const conv_task *whole, int64_t rows)
{
    conv_axis a = whole->geometry.rows;
    if (is_transposed(whole)) {
        a.in = round_up(rows, a.stride);
        a.pad -= floor_div(a.pad + 1 - axis_reach(&a), a.stride) * a.stride;
        a.out = (a.in - 1 + a.pad) / a.stride + 1;
    } else {
        a.out = rows;
        a.in = (rows - 1) * a.stride + axis_reach(&a);
        a.pad = 0;
    }
    return a;
}

conv_task nchw_slab_task(const conv_task *whole, int64_t bytes)
{
    conv_task slab = *whole;
    conv_geometry *g = &slab.geometry;
    slab.layout = LAYOUT_NHWC;
    const int64_t image_bytes = float_bytes(geometry_x_size(g) + geometry_y_size(g));
    g->n = even_block(g->n, bytes / image_bytes);
    if (image_bytes > bytes) {
        const int64_t rows = result_side(whole).h;
        const conv_axis band =
            band_axis(whole, even_block(rows, rows / ceil_div(image_bytes, max64(bytes, 1))));
        if (band.in < g->rows.in || band.out < g->rows.out)
            g->rows = band;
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

/* Moves pixels between a tensor and its slab. Rows of the slab outside the tensor read as zero. */
typedef struct {
    const kernel_table *kernels;
    tensor_side whole, slab;
    int64_t first_image, first_row;
    const float *from; /* the tensor, when loading */
    float *to;         /* the tensor, when storing */
    float *buffer;
} move_job;

enum { MOVE_PIXELS = 128 };

static void move_pixels(const void *shared, int64_t item, int thread)
{
    const move_job *job = shared;
    const int64_t channels = job->slab.channels, plane = job->whole.h * job->whole.w;
    const int64_t slab_plane = job->slab.h * job->slab.w,
                  blocks = ceil_div(slab_plane, MOVE_PIXELS);
    const int64_t image = item / blocks, shift = job->first_row * job->whole.w;
    const range block = block_range(item % blocks, MOVE_PIXELS, slab_plane);
    const range real = {clamp64(-shift, block.first, block.end),
                        clamp64(plane - shift, block.first, block.end)};
    float *pixels = job->buffer + image * slab_plane * channels;
    if (job->from && range_size(real) < range_size(block))
        floats_zero(pixels + block.first * channels, range_size(block) * channels);
    if (range_size(real) == 0)
        return;
    const transposition t = plain_transposition(channels, range_size(real), plane, channels);
    const int64_t offset = (job->first_image + image) * channels * plane + shift + real.first;
    if (job->from)
        job->kernels->to_lines(&t, job->from + offset, pixels + real.first * channels);
    else
        job->kernels->from_lines(&t, pixels + real.first * channels, job->to + offset);
}

static void move(const conv_plan *plan, int64_t images, const move_job *job)
{
    parallel_for(plan->cpu.threads, images * ceil_div(job->slab.h * job->slab.w, MOVE_PIXELS),
                 move_pixels, job);
}

/* The slab that starts at this image and this row of the result (of dy, for the weight gradient).
 */
static void run_slab(const conv_plan *plan, const conv_call *whole, int64_t image, int64_t row,
                     float *scratch, float *buffers)
{
    const conv_geometry *g = &plan->whole.geometry, *slab = &plan->task.geometry;
    const pleat_pass pass = plan->task.pass;
    const int64_t shift = slab->rows.pad - g->rows.pad, stride = g->rows.stride;
    const int64_t x_row = pass == PLEAT_GRAD_INPUT ? row : row * stride + shift;
    const int64_t y_row = pass == PLEAT_GRAD_INPUT ? (row - shift) / stride : row;
    float *x = buffers, *y = x + x_buffer_floats(slab), *dw = y + y_buffer_floats(slab);
    const move_job x_move = {plan->cpu.kernels, x_side(g), x_side(slab), image, x_row, whole->x,
                             whole->dx,         x};
    const move_job y_move = {plan->cpu.kernels, y_side(g), y_side(slab), image, y_row, whole->dy,
                             whole->y,          y};
    const bool first = image == 0 && row == 0;
    const conv_call call = {.n = min64(slab->n, whole->n - image),
                            .x = x,
                            .dy = y,
                            .bias = whole->bias,
                            .packed = whole->packed,
                            .y = y,
                            .dx = x,
                            .dw = first ? whole->dw : dw};

    if (pass != PLEAT_GRAD_INPUT)
        move(plan, call.n, &x_move);
    if (pass != PLEAT_FORWARD)
        move(plan, call.n, &y_move);
    plan->variant.algorithm->run(plan, &call, scratch);
    if (pass != PLEAT_GRAD_WEIGHT)
        move(plan, call.n, pass == PLEAT_FORWARD ? &y_move : &x_move);
    else if (!first)
        sum_arrays(&plan->cpu, dw, 1, 0, whole->dw, geometry_w_size(g), true);
}

void nchw_run(const conv_plan *plan, const conv_call *call, float *scratch, float *buffers)
{
    for (int64_t image = 0; image < call->n; image += plan->task.geometry.n)
        for (int64_t row = 0; row < result_side(&plan->whole).h; row += result_side(&plan->task).h)
            run_slab(plan, call, image, row, scratch, buffers);
}
