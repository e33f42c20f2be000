#include "backend/gpu/product.h"

#include "backend/gpu/arrays.h"

/* Rounding errors grow with the length of a sum in floats. */
#define LONGEST_SUM 16384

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
                       .phases = divisor_of(phases),
                       .tap_step = (int)tap_step,
                       .slots = (int)min64(tap_step, a->taps),
                       .src_step = transposed ? 1 : (int)a->stride,
                       .src_tap =
                           (int)(transposed ? tap_step * a->dilation / a->stride : a->dilation),
                       .positions = divisor_of(ceil_div(results, phases))};
}

tensor_strides strides_of(tensor_layout layout, tensor_shape s)
{
    const int64_t pixel = layout == LAYOUT_NCHW ? 1 : s.c;
    return (tensor_strides){(int)shape_values(s),
                            layout == LAYOUT_NCHW ? (int)shape_pixels(s) : 1,
                            {(int)(s.h * s.w * pixel), (int)(s.w * pixel), (int)pixel}};
}

static int64_t slot_terms(const product_params *p)
{
    int64_t terms = p->channels.value;
    for (const walk_axis *a = p->axes; a < p->axes + WALK_AXES; a++)
        terms *= ceil_div(a->taps, a->tap_step);
    return terms;
}

gpu_product product_of_pass(const conv_geometry *g, pleat_pass pass, tensor_layout layout)
{
    const bool back = pass == PLEAT_GRAD_INPUT;
    const tensor_shape x = geometry_x_shape(g), y = geometry_y_shape(g);
    const tensor_shape source = back ? y : x, result = back ? x : y;
    product_params p = {.source = strides_of(layout, source),
                        .result = strides_of(layout, result),
                        .channels = divisor_of(source.c / g->groups),
                        .groups = divisor_of(g->groups),
                        .width = (int)(result.c / g->groups),
                        .images = (int)g->n,
                        .filter_row = (int)result.c};
    int64_t phases = 1;
    for (int axis = 0; axis < WALK_AXES; axis++) {
        p.axes[axis] = walk_along(&g->axes[axis], back);
        phases *= p.axes[axis].phases.value;
    }
    p.phases = divisor_of(phases);
    p.filter_slot = (int)(slot_terms(&p) * result.c);
    return (gpu_product){.form = pass == PLEAT_GRAD_WEIGHT ? FORM_GRADIENT : FORM_CORRELATE,
                         .params = p,
                         .matrices = 1,
                         .splits = 1,
                         .longest_sum = LONGEST_SUM};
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

void product_make_complex(gpu_product *p)
{
    p->params.is_complex = 1;
    p->params.filter_slot /= 2;
}

static int64_t pixels(const product_params *p)
{
    int64_t count = p->images;
    for (const walk_axis *a = p->axes; a < p->axes + WALK_AXES; a++)
        count *= a->positions.value;
    return count;
}

int64_t product_depth(const gpu_product *p)
{
    return p->form == FORM_GRADIENT ? pixels(&p->params) : slot_terms(&p->params);
}

int64_t product_result_floats(const gpu_product *p)
{
    return p->form == FORM_GRADIENT ? p->params.filter_slot
                                    : (int64_t)p->params.images * p->params.result.image;
}

bool product_takes_vectors(const gpu_product *p)
{
    const product_params *q = &p->params;
    return q->source.channel == 1 && q->result.channel == 1 && q->channels.value % 4 == 0 &&
           q->width % 4 == 0 &&
           (q->source_matrix | q->filter_matrix | q->result_matrix | q->split_stride) % 4 == 0;
}

bool product_has_tile(const gpu_product *p, int tile)
{
    return program_has_variant(PROGRAM_PRODUCT,
                               product_variant(p->form, tile, product_takes_vectors(p), p->type));
}

gpu_grid product_grid(const gpu_product *p)
{
    const product_params *q = &p->params;
    const product_tile *t = &product_tiles[p->tile];
    const int64_t lines = p->form == FORM_GRADIENT ? slot_terms(q) : pixels(q);
    return (gpu_grid){{ceil_div(lines, t->m) * ceil_div(q->width, t->n),
                       p->splits * q->phases.value, p->matrices * q->groups.value},
                      product_threads(t)};
}

void product_run(gpu *g, const gpu_product *planned, const float *source, const float *right,
                 const float *bias, float *result)
{
    gpu_product p = *planned;
    const bool vectors = product_takes_vectors(&p) &&
                         ((uintptr_t)source | (uintptr_t)right | (uintptr_t)result) % 16 == 0;
    while (!program_has_variant(PROGRAM_PRODUCT, product_variant(p.form, p.tile, vectors, p.type)))
        p.tile++;
    const product_tile *t = &product_tiles[p.tile];
    /* Sums that are still too long take several launches, each of which adds to the last. */
    const int64_t depth = product_depth(&p),
                  launches = p.type == VALUES_BF16 ? 1 : ceil_div(depth, p.splits * p.longest_sum);
    p.params.split_depth = (int)round_up(ceil_div(depth, p.splits * launches), t->k);
    p.params.tiles_across = divisor_of(ceil_div(p.params.width, t->n));
    const gpu_kernel kernel = {PROGRAM_PRODUCT, product_variant(p.form, p.tile, vectors, p.type),
                               "product"};
    for (int64_t i = 0; i < launches; i++) {
        const bool is_last = i == launches - 1;
        p.params.first_term = (int)(i * p.splits * p.params.split_depth);
        p.params.accumulate = planned->params.accumulate || i > 0;
        p.params.relu = planned->params.relu && is_last;
        GPU_LAUNCH(g, kernel, product_grid(&p), p.params, source, right, is_last ? bias : NULL,
                   result);
    }
}

int64_t product_scratch_floats(const gpu_product *p)
{
    return p->splits > 1 ? p->splits * p->matrices * product_result_floats(p) : 0;
}

void product_run_whole(gpu *g, const gpu_product *p, const float *source, const float *right,
                       const float *bias, float *result, float *scratch)
{
    if (p->splits == 1) {
        product_run(g, p, source, right, bias, result);
        return;
    }
    gpu_product parts = *p;
    parts.params.split_stride = p->matrices * product_result_floats(p);
    parts.params.relu = parts.params.accumulate = false;
    product_run(g, &parts, source, right, NULL, scratch);
    sum_params sum = plain_sum(p->splits, parts.params.split_stride);
    sum.inner = divisor_of((int64_t)p->params.width * p->params.groups.value);
    sum.to[0] = sum.inner.value;
    sum.to[2] = 1;
    sum.relu = p->params.relu;
    sum.accumulate = p->params.accumulate;
    gpu_sum(g, sum, scratch, bias, result);
}
