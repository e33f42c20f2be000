/* MaxPool and AveragePool. */
#include <math.h>

#include "ops/onnx/windows.h"
#include "ops/pool.h"

/* The zeros of a Pad count. Padding after them that does not count is ceil mode, and padding before
 * them has no spelling. */
static bool count_only_the_pad(const onnx_window *own, pool_settings *s)
{
    s->count_pad = 1;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        if (own->axes[axis].pad_before)
            return false;
        s->window[axis].pad_after -= own->axes[axis].pad_after;
        s->ceil = s->ceil || own->axes[axis].pad_after;
    }
    return true;
}

/* A window may lie in the border of a Pad, but not in a layer's own padding. */
static bool merges_with_pad(const importer *im, const onnx_window *own, node *n)
{
    const tensor_shape padded = im->draft.nodes[n->inputs[0]].shape;
    if (!take_in_pad(im, takes_maxima(n) ? -INFINITY : 0, n) ||
        (!takes_maxima(n) && !pool_of(n)->count_pad && !count_only_the_pad(own, pool_of(n))))
        return false;
    bool alike = n->op->infer(n, &im->draft.nodes[n->inputs[0]].shape, NULL) == PLEAT_OK;
    for (int axis = 0; axis < SPATIAL_AXES && alike; axis++)
        alike = window_count(&own->axes[axis], padded.size[axis], own->ceil) == n->shape.size[axis];
    return alike;
}

static pleat_status import_pool(importer *im, const op *kind, pleat_error *error)
{
    onnx_window w;
    TRY(read_pool_window(im, &w, error));
    node n = window_layer(kind, im->inputs[0], &w);
    pool_of(&n)->ceil = w.ceil;
    if (!takes_maxima(&n))
        pool_of(&n)->count_pad = int_attribute(im, "count_include_pad", 0) != 0;
    node merged = n;
    const bool merges = merges_with_pad(im, &w, &merged);
    if (merges)
        drop_pad(im, im->inputs[0]);
    return add_layer(im, merges ? &merged : &n, im->inputs[0]->shape.rank, error);
}

static pleat_status import_max_pool(importer *im, pleat_error *error)
{
    return import_pool(im, &op_maxpool, error);
}

static pleat_status import_average_pool(importer *im, pleat_error *error)
{
    return import_pool(im, &op_avgpool, error);
}

static pleat_status import_global_max_pool(importer *im, pleat_error *error)
{
    TRY(require_channels(im, im->inputs[0], error));
    node n = layer_on(&op_maxpool, im->inputs[0]);
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        pool_of(&n)->window[axis].taps = im->draft.nodes[n.inputs[0]].shape.size[axis];
    return add_layer(im, &n, im->inputs[0]->shape.rank, error);
}

/* Moves the pads of the windows to a Pad node. */
static void write_explicit_pad(layer_writer *l, axis_window windows[SPATIAL_AXES], float fill)
{
    int64_t sizes[2 * MAX_AXES] = {0};
    for (int axis = 2; axis < l->rank; axis++) {
        axis_window *w = &windows[SPATIAL_AXES - (l->rank - axis)];
        sizes[axis] = w->pad_before;
        sizes[l->rank + axis] = w->pad_after;
        w->pad_before = w->pad_after = 0;
    }
    const char *inputs[] = {l->operands[0],
                            write_integers(l->w, part_name(l, "pads"), sizes, 2 * l->rank),
                            write_scalar(l->w, part_name(l, "fill"), fill)};
    l->operands[0] = write_part(l, "Pad", "padded", inputs, 3);
}

/* Runtimes disagree on two things in ceil mode: whether a window may start in the trailing padding,
 * and whether an average counts the taps that overhang it. Where either would matter, the pool is
 * written in floor mode, with the overhang as padding that is not counted. */
static void write_pool(layer_writer *l, const char *op_type)
{
    pool_settings s = *pool_of(l->n);
    int64_t overhang[SPATIAL_AXES];
    bool drops_window = false, overhangs = false, oversized = false;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const axis_window *w = &s.window[axis];
        const int64_t padded = w->pad_before + l->input.size[axis] + w->pad_after;
        const int64_t end = (l->n->shape.size[axis] - 1) * w->stride + window_reach(w);
        overhang[axis] = max64(end - padded, 0);
        overhangs = overhangs || end > padded;
        drops_window = drops_window || end < padded;
    }
    const bool miscounts = s.count_pad && overhangs, ceil = s.ceil && !drops_window && !miscounts;
    if (miscounts && windows_are_padded(s.window))
        write_explicit_pad(l, s.window, 0);
    /* ONNX Runtime wants less padding than taps, even when they are dilated. */
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const axis_window *w = &s.window[axis];
        oversized = oversized ||
                    max64(w->pad_before, w->pad_after + (ceil ? 0 : overhang[axis])) >= w->taps;
    }
    oversized = oversized && takes_maxima(l->n);
    for (int axis = 0; axis < SPATIAL_AXES && (!ceil || oversized); axis++)
        s.window[axis].pad_after += overhang[axis];
    if (oversized)
        write_explicit_pad(l, s.window, -INFINITY);
    write_window(l, op_type, s.window);
    write_int(l->w, "ceil_mode", ceil && !oversized);
    if (!takes_maxima(l->n))
        write_int(l->w, "count_include_pad", s.count_pad && !miscounts);
    if (!takes_maxima(l->n) && windows_are_dilated(s.window))
        writer_need_opset_19(l->w);
}

const onnx_forms maxpool_in_onnx = {
    (const onnx_operator[]){{"MaxPool", import_max_pool, 1, 1,
                             .attributes = WINDOW_ATTRIBUTES "ceil_mode:i storage_order:i"},
                            {"GlobalMaxPool", import_global_max_pool, 1, 1, .attributes = ""},
                            {0}},
    .written_as = "MaxPool", .rank = NEEDS_IMAGE, .write = write_pool};

const onnx_forms avgpool_in_onnx = {
    (const onnx_operator[]){{"AveragePool", import_average_pool, 1, 1,
                             .attributes = WINDOW_ATTRIBUTES "ceil_mode:i count_include_pad:i"},
                            {0}},
    .written_as = "AveragePool", .rank = NEEDS_IMAGE, .write = write_pool};
