#include "backend/gpu/product.h"

#include <math.h>

#include "backend/gpu/arrays.h"

/* Rounding errors grow with the length of a sum in floats. */
#define LONGEST_SUM 16384
#define MAX_PARTIAL_FLOATS (16 * MIB)

static walk_axis walk_along(const conv_axis *a, bool transposed)
{
    const int64_t phases = transposed ? min64(a->stride, a->in) : 1;
    const int64_t tap_step =
        transposed ? a->stride / greatest_common_divisor(a->stride, a->dilation) : 1;
    const int64_t results = transposed ? a->in : a->out;
    return (walk_axis){.sources = (int)(transposed ? a->out : a->in),
                       .results = (int)results,
                       .taps = (int)a->taps,
                       .stride = (int)a->stride,
                       .dilation = (int)a->dilation,
                       .pad = (int)a->pad,
                       .transposed = transposed,
                       .phases = (int)phases,
                       .tap_step = (int)tap_step,
                       .slots = (int)min64(tap_step, a->taps),
                       .src_step = transposed ? 1 : (int)a->stride,
                       .src_tap =
                           (int)(transposed ? tap_step * a->dilation / a->stride : a->dilation),
                       .positions = divisor_of(ceil_div(results, phases))};
}

tensor_strides strides_of(tensor_layout layout, tensor_shape s)
{
    const int image = (int)shape_values(s);
    return layout == LAYOUT_NCHW ? (tensor_strides){image, (int)s.w, 1, (int)(shape_pixels(s))}
                                 : (tensor_strides){image, (int)(s.w * s.c), (int)s.c, 1};
}

static int64_t slot_terms(const product_params *p)
{
    return ceil_div(p->rows.taps, p->rows.tap_step) * ceil_div(p->cols.taps, p->cols.tap_step) *
           p->channels.value;
}

gpu_product product_of_pass(const conv_geometry *g, pleat_pass pass, tensor_layout layout)
{
    const bool back = pass == PLEAT_GRAD_INPUT;
    const tensor_shape x = image_shape(g->c, g->rows.in, g->cols.in),
                       y = image_shape(g->k, g->rows.out, g->cols.out);
    const tensor_shape source = back ? y : x, result = back ? x : y;
    product_params p = {.rows = walk_along(&g->rows, back),
                        .cols = walk_along(&g->cols, back),
                        .source = strides_of(layout, source),
                        .result = strides_of(layout, result),
                        .channels = divisor_of(source.c / g->groups),
                        .width = (int)(result.c / g->groups),
                        .groups = (int)g->groups,
                        .images = (int)g->n,
                        .filter_row = (int)result.c};
    p.filter_slot = (int)(slot_terms(&p) * result.c);
    return (gpu_product){pass == PLEAT_GRAD_WEIGHT ? FORM_GRADIENT : FORM_CORRELATE,
                         p,
                         1,
                         0,
                         1,
                         .type = VALUES_FP32};
}

gpu_product product_of_matrices(product_form form, int64_t rows, int64_t left, int64_t right,
                                int64_t groups)
{
    const conv_geometry g = geometry_of_vectors(rows, left * groups, right * groups, groups);
    gpu_product p = product_of_pass(&g, PLEAT_FORWARD, LAYOUT_NHWC);
    p.form = form;
    p.params.filter_row = form == FORM_DENSE ? (int)left : p.params.filter_row;
    return p;
}

static int64_t pixels(const product_params *p)
{
    return (int64_t)p->images * p->rows.positions.value * p->cols.positions.value;
}

static int64_t depth(const gpu_product *p)
{
    return p->form == FORM_GRADIENT ? pixels(&p->params) : slot_terms(&p->params);
}

int64_t product_result_floats(const gpu_product *p)
{
    return p->form == FORM_GRADIENT ? p->params.filter_slot
                                    : (int64_t)p->params.images * p->params.result.image;
}

static bool takes_vectors(const gpu_product *p)
{
    const product_params *q = &p->params;
    return q->source.channel == 1 && q->result.channel == 1 && q->channels.value % 4 == 0 &&
           q->width % 4 == 0 &&
           (q->source_plane | q->filter_plane | q->result_plane | q->split_stride) % 4 == 0;
}

bool product_has_tile(const gpu_product *p, int tile)
{
    return program_has_variant(PROGRAM_PRODUCT,
                               product_variant(p->form, tile, takes_vectors(p), p->type));
}

static gpu_grid grid_of(const gpu_product *p)
{
    const product_params *q = &p->params;
    const product_tile *t = &product_tiles[p->tile];
    const int64_t lines = p->form == FORM_GRADIENT ? slot_terms(q) : pixels(q);
    return (gpu_grid){{ceil_div(lines, t->m) * ceil_div(q->width, t->n),
                       p->splits * q->rows.phases * q->cols.phases, p->planes * q->groups},
                      product_threads(t)};
}

static double group_count(const gpu_product *p)
{
    const gpu_grid grid = grid_of(p);
    return (double)grid.groups[0] * (double)grid.groups[1] * (double)grid.groups[2];
}

/* Threads that keep one multiprocessor busy. */
static double busy_threads(const gpu *g)
{
    return g->facts.is_cpu ? 1 : 512;
}

int64_t product_splits(const gpu *g, const gpu_product *p, int64_t most)
{
    enum { SHORTEST_SUM = 96 };
    gpu_product whole = *p;
    whole.splits = 1;
    const double wanted = fmax(2, busy_threads(g) / product_threads(&product_tiles[p->tile])) *
                          (double)g->facts.units / group_count(&whole);
    const int64_t splits =
        max64(min64((int64_t)wanted, depth(p) / SHORTEST_SUM), ceil_div(depth(p), LONGEST_SUM));
    const int64_t room = MAX_PARTIAL_FLOATS / (p->planes * product_result_floats(p));
    return max64(min64(splits, min64(most, room)), 1);
}

double gpu_multiply_seconds(const gpu *g, double multiplies)
{
    return multiplies / ((double)g->facts.units * (g->facts.is_cpu ? 1e10 : 2.2e11));
}

double gpu_sweep_seconds(const gpu *g, double floats)
{
    return 3e-6 + floats / ((double)g->facts.units * (g->facts.is_cpu ? 5e8 : 4.5e9));
}

double product_seconds(const gpu *g, const gpu_product *p)
{
    const product_tile *t = &product_tiles[p->tile];
    /* The multiprocessor with the most groups sets the time. Its first fetch and its stores cost
     * about as much as this many terms. */
    const double ends = 32, units = (double)g->facts.units, groups = ceil(group_count(p) / units);
    const double terms = (double)round_up(ceil_div(depth(p), p->splits), t->k) + ends;
    const double busy = fmin(1, sqrt(groups * product_threads(t) / busy_threads(g)));
    const double speed = t->speed * busy * (takes_vectors(p) ? 1 : 0.7);
    const double results = (double)(p->planes * product_result_floats(p));
    const double operands =
        (double)p->planes *
        ((double)p->params.images * (p->params.source.image + (double)p->params.result.image) +
         p->params.filter_slot);
    return fmax(gpu_sweep_seconds(g, 0) +
                    gpu_multiply_seconds(g, groups * units * t->m * t->n * terms) / speed,
                gpu_sweep_seconds(g, p->type == VALUES_BF16 ? operands / 2 : operands)) +
           (p->splits > 1 ? gpu_sweep_seconds(g, 2 * results * (double)p->splits) : 0);
}

void product_choose(const gpu *g, gpu_product *p, int64_t most_splits)
{
    double best = INFINITY;
    gpu_product trial = *p;
    for (trial.tile = 0; trial.tile < PRODUCT_TILES; trial.tile++) {
        trial.splits = product_splits(g, &trial, most_splits);
        if (product_has_tile(&trial, trial.tile) && product_seconds(g, &trial) < best) {
            best = product_seconds(g, &trial);
            *p = trial;
        }
    }
}

void product_run(gpu *g, const gpu_product *planned, const float *source, const float *right,
                 const float *bias, float *result)
{
    gpu_product p = *planned;
    const bool vectors =
        takes_vectors(&p) && ((uintptr_t)source | (uintptr_t)right | (uintptr_t)result) % 16 == 0;
    while (!program_has_variant(PROGRAM_PRODUCT, product_variant(p.form, p.tile, vectors, p.type)))
        p.tile++;
    p.params.split_depth = (int)round_up(ceil_div(depth(&p), p.splits), product_tiles[p.tile].k);
    const gpu_kernel kernel = {PROGRAM_PRODUCT, product_variant(p.form, p.tile, vectors, p.type),
                               "product"};
    GPU_LAUNCH(g, kernel, grid_of(&p), p.params, source, right, bias, result);
}

int64_t product_scratch_floats(const gpu_product *p)
{
    return p->splits > 1 ? p->splits * p->planes * product_result_floats(p) : 0;
}

void product_run_whole(gpu *g, const gpu_product *p, const float *source, const float *right,
                       const float *bias, float *result, float *scratch)
{
    if (p->splits == 1) {
        product_run(g, p, source, right, bias, result);
        return;
    }
    gpu_product parts = *p;
    parts.params.split_stride = p->planes * product_result_floats(p);
    parts.params.relu = parts.params.accumulate = false;
    product_run(g, &parts, source, right, NULL, scratch);
    sum_params sum = plain_sum(p->splits, parts.params.split_stride);
    sum.inner = divisor_of((int64_t)p->params.width * p->params.groups);
    sum.to[0] = sum.inner.value;
    sum.to[2] = 1;
    sum.relu = p->params.relu;
    sum.accumulate = p->params.accumulate;
    gpu_sum(g, sum, scratch, bias, result);
}
