#include "backend/gpu/arrays.h"

#define ARRAYS(entry) kernel_in("arrays", entry)

static array_params run_at(const gpu *g, int64_t first, int64_t count, activation kind,
                           activation_settings s)
{
    return (array_params){.count = (int)min64(g->max_floats, count - first),
                          .kind = (int)kind,
                          .alpha = s.alpha,
                          .beta = s.beta};
}

void gpu_fill(gpu *g, float *to, float value, int64_t count)
{
    for (int64_t at = 0; at < count; at += g->max_floats) {
        array_params p = run_at(g, at, count, ACTIVATION_NONE, NO_SETTINGS);
        p.value = value;
        GPU_LAUNCH(g, ARRAYS("fill"), grid_of_items(p.count), p, to + at);
    }
}

static bool is_other(activation kind)
{
    return kind > ACTIVATION_LAST_INLINE;
}

static gpu_grid grid_of_function(activation kind, int64_t count)
{
    return is_other(kind) ? grid_of_threads(count) : grid_of_items(count);
}

void gpu_activate(gpu *g, activation kind, activation_settings s, const float *x,
                  const float *addend, float *y, int64_t count)
{
    for (int64_t at = 0; at < count; at += g->max_floats) {
        const array_params p = run_at(g, at, count, kind, s);
        GPU_LAUNCH(g, is_other(kind) ? kernel_in("unary", "activate_other") : ARRAYS("activate"),
                   grid_of_function(kind, p.count), p, x + at, addend ? addend + at : NULL, y + at);
    }
}

void gpu_activate_backward(gpu *g, activation kind, activation_settings s, const float *at,
                           const float *dy, float *dx, int64_t count)
{
    for (int64_t first = 0; first < count; first += g->max_floats) {
        const array_params p = run_at(g, first, count, kind, s);
        GPU_LAUNCH(
            g, is_other(kind) ? kernel_in("unary", "derive_other") : ARRAYS("activate_backward"),
            grid_of_function(kind, p.count), p, at + first, dy + first, dx + first);
    }
}

static void transpose(gpu *g, int64_t n, int64_t rows, int64_t cols, const float *from, float *to)
{
    const transpose_params p = {(int)rows, (int)cols};
    const gpu_grid grid = {{ceil_div(cols, TRANSPOSE_TILE), ceil_div(rows, TRANSPOSE_TILE), n},
                           GROUP_THREADS};
    if (rows == 1 || cols == 1)
        gpu_copy(g, from, to, n * rows * cols);
    else
        GPU_LAUNCH(g, ARRAYS("transpose"), grid, p, from, to);
}

void gpu_to_nchw(gpu *g, int64_t n, tensor_shape shape, const float *from, float *nchw)
{
    transpose(g, n, shape_pixels(shape), shape.c, from, nchw);
}

void gpu_from_nchw(gpu *g, int64_t n, tensor_shape shape, const float *nchw, float *to)
{
    transpose(g, n, shape.c, shape_pixels(shape), nchw, to);
}

sum_params plain_sum(int64_t parts, int64_t count)
{
    return (sum_params){.count = (int)count,
                        .parts = (int)parts,
                        .chunk = (int)parts,
                        .run = divisor_of(1),
                        .middle = divisor_of(1),
                        .inner = divisor_of(1),
                        .item_stride = 1,
                        .to = {1},
                        .run_stride = count};
}

/* Threads share a sum while it is long, as far as a warp still reads whole sectors. */
int gpu_lanes_of_sum(int64_t terms, int64_t neighbours)
{
    enum { TERMS_PER_THREAD = 8, SECTOR = 8 };
    int lanes = 1;
    while (lanes < ceil_div(terms, TERMS_PER_THREAD) &&
           GROUP_THREADS / lanes >= 2 * min64(SECTOR, neighbours))
        lanes *= 2;
    return lanes;
}

void gpu_sum(gpu *g, sum_params p, const float *parts, const float *bias, float *sums)
{
    p.lanes = gpu_lanes_of_sum(p.chunk, p.count);
    const gpu_grid grid = {
        {ceil_div(p.count, GROUP_THREADS / p.lanes), ceil_div(p.parts, p.chunk), 1}, GROUP_THREADS};
    GPU_LAUNCH(g, ARRAYS("sum_parts"), grid, p, parts, bias, sums);
}

static int64_t most_chunks(int64_t channels)
{
    return clamp64(16 * KIB / channels, 16, 512);
}

int64_t gpu_channel_sums_scratch(int64_t channels)
{
    return most_chunks(channels) * channels;
}

void gpu_channel_sums(gpu *g, tensor_layout layout, const float *images, int64_t n,
                      tensor_shape shape, channel_sums_kind kind, float *sums, float *scratch)
{
    enum { SHORT_SUM = 1024 };
    const int64_t plane = shape_pixels(shape);
    sum_params p = plain_sum(n * plane, shape.c);
    p.squares = kind == SUMS_OF_SQUARES;
    if (layout == LAYOUT_NCHW) {
        p.run = divisor_of(plane);
        p.run_stride = shape_values(shape);
        p.part_stride = 1;
        p.item_stride = (int)plane;
    }
    if (p.parts > SHORT_SUM) {
        p.chunk = (int)max64(ceil_div(p.parts, most_chunks(shape.c)), SHORT_SUM / 4);
        gpu_sum(g, p, images, NULL, scratch);
        p = plain_sum(ceil_div(p.parts, p.chunk), shape.c);
        images = scratch;
    }
    p.accumulate = kind == SUMS_ADDED_ON;
    gpu_sum(g, p, images, NULL, sums);
}
