#include "conv/nchw.h"

#include <math.h>

#include "base/memory.h"
#include "conv/algorithm.h"
#include "conv/guard/guard.h"
#include "conv/sums.h"

/* Shortens an axis to about one of `parts` bands, if that makes it any shorter. A band's source
 * includes its padding, so that one plan serves every band. */
static void cut_axis(const conv_task *whole, conv_axis *axis, int64_t parts)
{
    conv_axis a = *axis;
    if (is_transposed(whole)) {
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
    /* Bands much thinner than the filter would be mostly halo; narrower ones are better then. */
    const int64_t most_bands = ceil_div(max64(g->rows.in, g->rows.out), 4 * axis_reach(&g->rows));
    cut_axis(whole, &g->rows, min64(ceil_div(image_bytes(g), bytes), most_bands));
    cut_axis(whole, &g->cols, ceil_div(image_bytes(g), bytes + bytes / 4));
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

/* Moves pixels between a tensor and its slab. Pixels of the slab outside the tensor read as zero.
 */
typedef struct {
    const kernel_table *kernels;
    tensor_side whole, slab;
    int64_t first_image, first_row, first_col;
    const float *from; /* the tensor, when loading */
    float *to;         /* the tensor, when storing */
    float *buffer;
} move_job;

enum { MOVE_PIXELS = 128 };

static int64_t image_blocks(const move_job *job)
{
    return job->slab.h * ceil_div(job->slab.w, MOVE_PIXELS);
}

static void move_pixels(const void *shared, int64_t item, int thread)
{
    const move_job *job = shared;
    const int64_t channels = job->slab.channels, across = ceil_div(job->slab.w, MOVE_PIXELS);
    const int64_t image = item / image_blocks(job), slab_row = item % image_blocks(job) / across,
                  row = job->first_row + slab_row;
    const range block = block_range(item % across, MOVE_PIXELS, job->slab.w);
    range real = {clamp64(-job->first_col, block.first, block.end),
                  clamp64(job->whole.w - job->first_col, block.first, block.end)};
    if (row < 0 || row >= job->whole.h)
        real.end = real.first;
    float *pixels = job->buffer + pixel_offset(job->slab, image, slab_row, 0);
    if (job->from && range_size(real) < range_size(block))
        floats_zero(pixels + block.first * channels, range_size(block) * channels);
    if (range_size(real) == 0)
        return;
    const transposition t =
        plain_transposition(channels, range_size(real), job->whole.h * job->whole.w, channels);
    const int64_t offset = pixel_offset(job->whole, job->first_image + image, 0, 0) +
                           row * job->whole.w + job->first_col + real.first;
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
        job.whole = (tensor_side){1, job.whole.h * job.whole.w, job.whole.channels};
        job.slab = (tensor_side){1, job.slab.h * job.slab.w, job.slab.channels};
    }
    parallel_for(plan->cpu.threads, images * image_blocks(&job), move_pixels, &job);
}

/* Where a band starts in x and in y. */
typedef struct {
    int64_t x, y;
} band_start;

static band_start band_at(pleat_pass pass, const conv_axis *whole, const conv_axis *band,
                          int64_t result)
{
    const int64_t shift = band->pad - whole->pad;
    return pass == PLEAT_GRAD_INPUT ? (band_start){result, (result - shift) / whole->stride}
                                    : (band_start){result * whole->stride + shift, result};
}

/* The slab that starts at this pixel of the result (of dy, for the weight gradient). */
static void run_slab(const conv_plan *plan, const conv_call *whole, int64_t image, int64_t row,
                     int64_t col, float *scratch, float *buffers)
{
    const conv_geometry *g = &plan->whole.geometry, *slab = &plan->task.geometry;
    const pleat_pass pass = plan->task.pass;
    const band_start top = band_at(pass, &g->rows, &slab->rows, row),
                     left = band_at(pass, &g->cols, &slab->cols, col);
    float *x = buffers, *y = x + x_buffer_floats(slab), *dw = y + y_buffer_floats(slab);
    const move_job x_move = {
        plan->cpu.kernels, x_side(g), x_side(slab), image, top.x, left.x, whole->x, whole->dx, x};
    const move_job y_move = {
        plan->cpu.kernels, y_side(g), y_side(slab), image, top.y, left.y, whole->dy, whole->y, y};
    const bool first = image == 0 && row == 0 && col == 0;
    const conv_call call = {.n = min64(slab->n, whole->n - image),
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
    guard_run(plan, whole, &call, first, scratch);
    if (pass != PLEAT_GRAD_WEIGHT)
        move(plan, call.n, pass == PLEAT_FORWARD ? y_move : x_move);
    else if (!first)
        sum_arrays(&plan->cpu, dw, 1, 0, whole->dw, geometry_w_size(g), true);
}

typedef struct {
    const conv_geometry *g;
    const conv_call *call;
} gradient_job;

/* The plain sum for one weight. It stops at a NaN. */
static float weight_gradient(const gradient_job *job, int64_t k, int64_t c, int64_t r, int64_t s)
{
    const conv_geometry *g = job->g;
    const range rows = axis_outputs_of_tap(&g->rows, r), cols = axis_outputs_of_tap(&g->cols, s);
    double sum = 0;
    for (int64_t i = 0; i < job->call->n * range_size(rows) && !isnan(sum); i++) {
        const int64_t image = i / range_size(rows), row = rows.first + i % range_size(rows);
        const float *x = job->call->x +
                         ((image * g->c + c) * g->rows.in + axis_input(&g->rows, row, r)) *
                             g->cols.in,
                    *dy = job->call->dy + ((image * g->k + k) * g->rows.out + row) * g->cols.out;
#pragma omp simd reduction(+ : sum)
        for (int64_t col = cols.first; col < cols.end; col++)
            sum += (double)x[axis_input(&g->cols, col, s)] * dy[col];
    }
    return (float)sum;
}

/* The zeros around a band turn a NaN or an infinity that they meet into a NaN of other taps. */
static void redo_nans_of_filter(const void *shared, int64_t k, int thread)
{
    const gradient_job *job = shared;
    const conv_geometry *g = job->g;
    const int64_t sources = g->c / g->groups, taps = geometry_taps(g),
                  first = k / (g->k / g->groups) * sources;
    float *dw = job->call->dw + k * sources * taps;
    for (int64_t i = 0; i < sources * taps; i++)
        if (isnan(dw[i]))
            dw[i] = weight_gradient(job, k, first + i / taps, i % taps / g->cols.taps,
                                    i % g->cols.taps);
}

void nchw_run(const conv_plan *plan, const conv_call *call, float *scratch, float *buffers)
{
    for (int64_t image = 0; image < call->n; image += plan->task.geometry.n)
        for (int64_t row = 0; row < result_side(&plan->whole).h; row += result_side(&plan->task).h)
            for (int64_t col = 0; col < result_side(&plan->whole).w;
                 col += result_side(&plan->task).w)
                run_slab(plan, call, image, row, col, scratch, buffers);
    const conv_geometry *g = &plan->whole.geometry, *slab = &plan->task.geometry;
    const bool banded = memcmp(&g->rows, &slab->rows, sizeof g->rows) != 0 ||
                        memcmp(&g->cols, &slab->cols, sizeof g->cols) != 0;
    if (banded && plan->task.pass == PLEAT_GRAD_WEIGHT)
        parallel_for(plan->cpu.threads, g->k, redo_nans_of_filter, &(gradient_job){g, call});
}
