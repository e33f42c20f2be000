#include "ops/onnx/windows.h"

#include <string.h>

#include "ops/onnx/order.h"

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

static pleat_status apply_auto_pad(const char *mode, tensor_shape input, onnx_window *w,
                                   pleat_error *error)
{
    const bool upper = strcmp(mode, "SAME_UPPER") == 0, lower = strcmp(mode, "SAME_LOWER") == 0;
    if (!mode[0] || strcmp(mode, "NOTSET") == 0)
        return PLEAT_OK;
    if (!upper && !lower && strcmp(mode, "VALID") != 0)
        return UNSUPPORTED(error, "auto_pad '%s' is not supported", mode);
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

pleat_status read_window(importer *im, double fill, tensor_shape kernel, onnx_window *w,
                         pleat_error *error)
{
    value *x = im->inputs[0];
    if (x->kind != VALUE_PADDED)
        TRY(require_layer(im, x, error));
    else if (x->fill != fill)
        return UNSUPPORTED(error, "the Pad before it must fill with %g", fill);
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
    if (w->ceil && strcmp(text_attribute(im, "auto_pad", ""), "VALID") == 0)
        NOTICE(im,
               "%s: with auto_pad VALID, '%.200s' takes only the windows that fit, as ONNX defines "
               "it; "
               "ONNX Runtime lets ceil_mode add one that overhangs",
               im->path, im->node->output[0]);
    return apply_auto_pad(text_attribute(im, "auto_pad", ""), image_of(x), w, error);
}

pleat_status read_pool_window(importer *im, double fill, onnx_window *w, pleat_error *error)
{
    if (!find_attribute(im, "kernel_shape"))
        return MALFORMED(error, "attribute 'kernel_shape' is missing");
    if (im->inputs[0]->shape.rank > 4)
        return UNSUPPORTED(error, "only 1-D and 2-D images can be pooled");
    return read_window(im, fill, vector_shape(1), w, error);
}

node window_layer(const op *kind, const value *x, const onnx_window *w)
{
    node n = layer_on(kind, x);
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        axis_window *own = &node_windows(&n)[axis];
        *own = w->axes[axis];
        own->pad_before += x->pad_before[axis];
        own->pad_after += x->pad_after[axis];
    }
    return n;
}

pleat_status require_channels(importer *im, value *x, pleat_error *error)
{
    TRY(require_image(x, error));
    if (x->shape.rank < 3 || x->shape.rank > 4)
        return UNSUPPORTED(error, "only 1-D and 2-D images can be pooled");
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
