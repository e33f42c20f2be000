#include "ops/onnx/windows.h"

#include <string.h>

#include "ops/onnx/order.h"
#include "ops/pad.h"

/* The attributes that list numbers by axis. Pads list those before each axis, then those after. */
typedef enum { KERNEL_SHAPE, STRIDES, PADS, DILATIONS, LIST_COUNT } window_list;

static const char *const list_names[] = {"kernel_shape", "strides", "pads", "dilations"};

static int list_length(window_list list, int axes)
{
    return list == PADS ? 2 * axes : axes;
}

/* A node of fewer than three axes has the last ones. */
static int64_t *list_entry(axis_window *windows, window_list list, int axes, int index)
{
    axis_window *w = &windows[SPATIAL_AXES - axes + index % axes];
    int64_t *const members[] = {&w->taps, &w->stride, index < axes ? &w->pad_before : &w->pad_after,
                                &w->dilation};
    return members[list];
}

static pleat_status read_list(importer *im, window_list list, onnx_window *w, pleat_error *error)
{
    const int axes = im->inputs[0]->shape.rank - 2;
    const char *name = list_names[list];
    integer_list given;
    TRY(list_setting(im, name, ATTRIBUTE_ONLY, &given, error));
    if (given.given && given.count != list_length(list, axes))
        return MALFORMED(error, "attribute '%s' should have %d entries", name,
                         list_length(list, axes));
    for (int i = 0; i < given.count; i++) {
        if (given.at[i] < (list == PADS ? 0 : 1) || given.at[i] > MAX_DIMENSION)
            return UNSUPPORTED(error, "attribute '%s' is out of range", name);
        *list_entry(w->axes, list, axes, i) = given.at[i];
    }
    return PLEAT_OK;
}

pleat_status read_auto_pad(const importer *im, auto_pad *mode, pleat_error *error)
{
    static const char *const names[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"};
    const char *name = text_attribute(im, "auto_pad", "");
    for (*mode = PADS_AS_GIVEN; *mode < COUNT_OF(names); ++*mode)
        if (!name[0] || strcmp(name, names[*mode]) == 0)
            return PLEAT_OK;
    return UNSUPPORTED(error, "auto_pad '%s' is not supported", name);
}

pleat_status apply_auto_pad(importer *im, onnx_window *w, pleat_error *error)
{
    const tensor_shape input = image_of(im->inputs[0]);
    auto_pad mode;
    TRY(read_auto_pad(im, &mode, error));
    const bool upper = mode == PADS_SAME_UPPER, lower = mode == PADS_SAME_LOWER;
    if (mode == PADS_AS_GIVEN)
        return PLEAT_OK;
    if (w->ceil && mode == PADS_VALID)
        NOTICE(im,
               "%s: with auto_pad VALID, '%.200s' takes only the windows that fit, as ONNX defines "
               "it; ONNX Runtime lets ceil_mode add one that overhangs",
               im->path, im->node->output[0]);
    /* The operator's text gives one size with ceil_mode or without: for VALID, that of the windows
     * that fit. */
    w->ceil = false;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        axis_window *a = &w->axes[axis];
        const int64_t size = input.size[axis],
                      last_start = (ceil_div(size, a->stride) - 1) * a->stride;
        /* As in TensorFlow, a stride longer than the window never crops the image. */
        const int64_t total = upper || lower ? max64(last_start + window_reach(a) - size, 0) : 0;
        a->pad_before = (total + lower) / 2;
        a->pad_after = total - a->pad_before;
    }
    return PLEAT_OK;
}

/* `kernel` has the taps if the node gives none. */
static pleat_status read_window(importer *im, tensor_shape kernel, onnx_window *w,
                                pleat_error *error)
{
    value *x = im->inputs[0];
    TRY(require_layer(im, x, error));
    if (x->shape.rank < 3)
        return MALFORMED(error, "its input, %s, has no spatial axes", format_value(x).chars);
    w->ceil = int_attribute(im, "ceil_mode", 0);
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        w->axes[axis] = (axis_window){.taps = kernel.size[axis], .stride = 1, .dilation = 1};
    for (window_list list = 0; list < LIST_COUNT; list++)
        TRY(read_list(im, list, w, error));
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        if (window_reach(&w->axes[axis]) > MAX_DIMENSION)
            return UNSUPPORTED(error, "the window is too large");
    return PLEAT_OK;
}

pleat_status read_filter_window(importer *im, onnx_window *w, pleat_error *error)
{
    const value *x = im->inputs[0], *filters = im->inputs[1];
    TRY(require_constant(filters, error));
    if (filters->shape.rank < 3 || filters->shape.rank > 2 + SPATIAL_AXES)
        return UNSUPPORTED(error, "only 1-D, 2-D and 3-D convolutions are supported");
    if (x->shape.rank != filters->shape.rank || shape_count(&filters->shape) == 0 ||
        filters->shape.dims[1] > MAX_DIMENSION)
        return MALFORMED(error, "filters of %s do not fit an input of %s",
                         format_value(filters).chars, format_value(x).chars);
    const tensor_shape filter = image_of(filters);
    if (max64(filter.d, max64(filter.h, filter.w)) > MAX_DIMENSION)
        return UNSUPPORTED(error, "the window is too large");
    TRY(read_window(im, filter, w, error));
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        if (w->axes[axis].taps != filter.size[axis])
            return MALFORMED(error, "attribute 'kernel_shape' contradicts the filters");
    return PLEAT_OK;
}

pleat_status read_pool_window(importer *im, onnx_window *w, pleat_error *error)
{
    if (!find_attribute(im, "kernel_shape"))
        return MALFORMED(error, "attribute 'kernel_shape' is missing");
    TRY(read_window(im, vector_shape(1), w, error));
    return apply_auto_pad(im, w, error);
}

node window_layer(const op *kind, const value *x, const onnx_window *w)
{
    node n = layer_on(kind, x);
    memcpy(node_windows(&n), w->axes, sizeof w->axes);
    return n;
}

bool take_in_pad(const importer *im, double fill, node *n)
{
    const node *pad = &im->draft.nodes[n->inputs[0]];
    const axis_margins *margins = margins_filled_with(pad, fill);
    if (!margins)
        return false;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        node_windows(n)[axis].pad_before += margins[axis].before;
        node_windows(n)[axis].pad_after += margins[axis].after;
    }
    n->inputs[0] = pad->inputs[0];
    return true;
}

/* Later layers are then numbered as if the pad had never been one. */
void drop_pad(importer *im, const value *padded)
{
    im->draft.count -= padded->exclusive && padded->layer == im->draft.count - 1;
}

pleat_status require_channels(importer *im, value *x, pleat_error *error)
{
    TRY(require_image(x, error));
    if (x->shape.rank < 3 || x->shape.rank > 2 + SPATIAL_AXES)
        return UNSUPPORTED(error, "only signals, images and volumes can be pooled");
    return is_plain_view(x) && x->shape.dims[0] == im->batch &&
                   x->shape.dims[1] == im->draft.nodes[x->layer].shape.c
               ? PLEAT_OK
               : require_layer(im, x, error);
}

void write_window(const layer_writer *l, const char *op_type,
                  const axis_window windows[SPATIAL_AXES])
{
    const int axes = l->rank - 2;
    axis_window copy[SPATIAL_AXES];
    memcpy(copy, windows, sizeof copy);
    write_main(l, op_type);
    for (window_list list = 0; list < LIST_COUNT; list++) {
        int64_t numbers[2 * SPATIAL_AXES];
        for (int i = 0; i < list_length(list, axes); i++)
            numbers[i] = *list_entry(copy, list, axes, i);
        if (list != DILATIONS || windows_are_dilated(windows))
            write_ints(l->w, list_names[list], numbers, list_length(list, axes));
    }
}
