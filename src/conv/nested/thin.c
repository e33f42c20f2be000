/* The FFT for *thin* sources, of a few channels, where nearly all the work is transforming results.
 *
 * A block's tiles share the lanes of the sources, which are transformed once. The results take
 * turns, a line of channels at a time, so their strips stay in L2. The sums are too short for a
 * matrix product, and are part of the transform along the row. */
#include "base/bf16.h"
#include "base/memory.h"
#include "conv/nested/nested.h"

static void copy_row(value_type type, const void *from, strided_loop row, float *to)
{
    if (type == VALUES_BF16) {
        for (int64_t i = 0; i < row.count; i++)
            to[i * row.b] = bf16_to_float(((const bf16 *)from)[i * row.a]);
        return;
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < row.count; i++)
        to[i * row.b] = ((const float *)from)[i * row.a];
}

/* Copies a tile's pixels to its lanes of [row][column][lane]. */
static void stage_tile(const nesting *n, const conv_call *call, int64_t strip, int64_t tile,
                       float *lanes)
{
    const conv_task *task = &n->plan->task;
    const side_steps *steps = &n->source.steps;
    strip_place p = place_of_strip(n, true, strip);
    const range rows = p.real[AXIS_H],
                columns = tile_positions(&n->axes[AXIS_W], true, p.tile[AXIS_W] * n->rounds + tile,
                                         0, n->source.side.w, &p.first[AXIS_W]);
    const void *first = value_at(task->type, call_source(task, call), strip_offset(n, true, &p, 0));
    for (int64_t i = 0; i < range_size(p.real[AXIS_D]) * range_size(rows); i++) {
        for (int64_t c = 0; c < n->source.channels; c++) {
            float *to = lanes + (rows.first + i) * n->staged_row + columns.first * n->lanes + c;
            const int64_t at =
                i * n->axes[AXIS_H].dilation * steps->along[AXIS_H] + c * steps->channel;
            copy_row(task->type, value_at(task->type, first, at),
                     (strided_loop){range_size(columns), steps->along[AXIS_W], n->lanes}, to);
        }
    }
}

/* Leaves [folded point][point along the row][lane]. It stages them where the results will be. */
static void transform_sources(const nesting *n, const conv_call *call, range strips, float *scratch)
{
    const int64_t size = n->axes[AXIS_W].size;
    float *staged = scratch + n->at.results;
    floats_zero(staged, n->points * n->staged_row);
    for (int64_t i = 0; i < range_size(strips) * n->rounds; i++)
        stage_tile(n, call, strips.first + i / n->rounds, i % n->rounds,
                   staged + i * n->source.channels);
    const outer_view down = {.real = {{0, 1}, {0, n->points}},
                             .pixel = {0, n->staged_row},
                             .columns = ONCE,
                             .parts = ONCE,
                             .channels = size * n->lanes,
                             .point = n->staged_row};
    transform_outer(n, OF_DATA, &down, staged, staged);
    const axis_view across = {
        .channels = n->lanes,
        .inner = {n->folded_points, 2 * n->staged_row, n->row_points * n->lanes},
        .outer = ONCE,
        .pixel = n->lanes,
        .imaginary = n->staged_row,
        .point = n->lanes,
        .real = {0, size}};
    n->of_floats[AXIS_W]->roles[OF_DATA](&across, staged, scratch + n->at.row_sources);
}

static void multiply_slab(const nesting *n, int64_t tiles, float *spectra, float *scratch)
{
    const tile_axis *across = &n->axes[AXIS_W];
    const int64_t point = n->source.channels * LINE;
    const axis_view view = {
        .channels = LINE,
        .inner = {tiles, across->step * LINE, 0},
        .outer = {n->folded_points, 2 * n->result.point, 2 * across->size * point},
        .pixel = LINE,
        .imaginary = n->result.point,
        .point = point,
        .real = {0, across->step},
        .thin = {scratch + n->at.row_sources, n->source.channels, n->lanes}};
    float *results = scratch + n->at.results;
    if (n->gradient)
        n->of_floats[AXIS_W]->roles[THIN_GRADIENT](&view, results, spectra);
    else
        n->of_floats[AXIS_W]->roles[THIN_OUTPUT](&view, spectra, results);
}

void run_thin_block(const nesting *n, const conv_call *call, range strips,
                    const block_product *product)
{
    float *scratch = product->scratch;
    transform_sources(n, call, strips, scratch);
    if (n->gradient) {
        if (!product->adds)
            floats_zero(product->sums, filter_floats(n));
        survey_strips(n, call, OF_GRADIENT, strips);
    }
    for (int64_t slab = 0; slab < n->panels; slab++) {
        const strip_move move = {call,
                                 n->gradient ? OF_GRADIENT : TO_OUTPUT,
                                 0,
                                 strips,
                                 {slab, slab + 1},
                                 product->results};
        if (n->gradient)
            move_strips(n, &move);
        multiply_slab(n, range_size(strips) * n->rounds,
                      (n->gradient ? product->sums : product->filters) + slab * thin_slab_floats(n),
                      scratch);
        if (!n->gradient)
            move_strips(n, &move);
        parallel_poll();
    }
}

/* A spectrum keeps the last two of the three points of each frequency, and carries the scale. */
void pack_thin_slab(const nesting *n, int64_t slab, const float *w, float *spectra, float *scratch)
{
    const filter_section section = {0, {0, 1}, {slab, slab + 1}};
    const axis_view view = filters_along_row(n, n->source.channels);
    const int64_t size = n->axes[AXIS_W].size, point = view.channels;
    float *cells = scratch + n->at.results, *points = scratch + n->at.row_filters;
    pack_section(n, &section, (range){0, section_pieces(n, &section)}, w, cells, scratch);
    spectra += slab * thin_slab_floats(n);
    for (int64_t row = 0; row < n->points; row += 2) {
        n->of_floats[AXIS_W]->roles[OF_DATA](&view, cells + row * n->filter_point, points);
        for (int64_t i = 0; i < 2 * size; i++, spectra += point)
            n->plan->cpu.kernels->scale_floats(points + (i + i / 2 + 1) * n->matrix,
                                               1 / (float)size, 0, spectra, point);
    }
}

/* The inverse transform takes a frequency as the points 0, im and -re. */
void unpack_thin_slab(const nesting *n, int64_t slab, const float *spectra, float *dw,
                      float *scratch)
{
    const filter_section section = {0, {0, 1}, {slab, slab + 1}};
    const axis_view view = filters_along_row(n, n->source.channels);
    const int64_t size = n->axes[AXIS_W].size, point = view.channels;
    float *cells = scratch + n->at.results, *points = scratch + n->at.row_filters;
    floats_zero(points, n->row_points * n->matrix);
    spectra += slab * thin_slab_floats(n);
    for (int64_t row = 0; row < n->points; row += 2) {
        for (int64_t i = 0; i < 2 * size; i++, spectra += point)
            n->plan->cpu.kernels->scale_floats(spectra, (i % 2 ? 1 : -1) / (float)size, 0,
                                               points + (i / 2 * 3 + 2 - i % 2) * n->matrix, point);
        n->of_floats[AXIS_W]->roles[TO_WEIGHTS](&view, points, cells + row * n->filter_point);
    }
    unpack_section(n, &section, cells, dw, scratch);
}
