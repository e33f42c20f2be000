/* Convolution, pooling, and the padding that goes before them. */
#include <math.h>
#include <string.h>

#include "model/onnx/averaging.h"
#include "model/onnx/operators.h"

/* Reads an attribute with `per_axis` entries for each spatial axis into pairs of height and width.
 * A 1-D node sets only the widths. */
static pleat_status read_pairs(importer *im, const char *name, int per_axis, int64_t least,
                               int64_t *pairs, pleat_error *error)
{
    const int axes = im->inputs[0]->shape.rank - 2;
    integer_list list;
    TRY(list_setting(im, name, ATTRIBUTE_ONLY, &list, error));
    if (list.given && list.count != per_axis * axes)
        return MALFORMED(error, "attribute '%s' should have %d entries", name, per_axis * axes);
    for (int i = 0; i < list.count; i++) {
        if (list.at[i] < least || list.at[i] > MAX_DIMENSION)
            return UNSUPPORTED(error, "attribute '%s' is out of range", name);
        pairs[axes == 2 ? i : 2 * i + 1] = list.at[i];
    }
    return PLEAT_OK;
}

/* A node's own window, on its input as ONNX sees that. */
typedef struct {
    int64_t kernel[2], stride[2], dilation[2], pad[4];
    bool ceil;
} window;

static int64_t reach_of(const window *w, int axis)
{
    return w->dilation[axis] * (w->kernel[axis] - 1) + 1;
}

static pleat_status apply_auto_pad(const char *mode, tensor_shape input, window *w,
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
    for (int i = 0; i < 2; i++) {
        const int64_t size = i ? input.w : input.h;
        const int64_t last_start = (ceil_div(size, w->stride[i]) - 1) * w->stride[i];
        /* As in TensorFlow, a stride longer than the window never crops the image. */
        const int64_t total = upper || lower ? max64(last_start + reach_of(w, i) - size, 0) : 0;
        w->pad[i] = (total + lower) / 2;
        w->pad[i + 2] = total - w->pad[i];
    }
    return PLEAT_OK;
}

/* Takes an image, or one that Pad has surrounded with `fill`. `kernel` is the default. */
static pleat_status read_window(importer *im, double fill, const int64_t kernel[2], window *w,
                                pleat_error *error)
{
    value *x = im->inputs[0];
    if (x->kind != VALUE_PADDED)
        TRY(require_layer(im, x, error));
    else if (x->fill != fill)
        return UNSUPPORTED(error, "the Pad before it must fill with %g", fill);
    if (x->shape.rank < 3)
        return MALFORMED(error, "its input, %s, has no spatial axes", format_value(x).chars);
    *w = (window){{kernel[0], kernel[1]}, {1, 1}, {1, 1}, {0}, int_attribute(im, "ceil_mode", 0)};
    TRY(read_pairs(im, "kernel_shape", 1, 1, w->kernel, error));
    TRY(read_pairs(im, "strides", 1, 1, w->stride, error));
    TRY(read_pairs(im, "dilations", 1, 1, w->dilation, error));
    TRY(read_pairs(im, "pads", 2, 0, w->pad, error));
    if (max64(reach_of(w, 0), reach_of(w, 1)) > MAX_DIMENSION)
        return UNSUPPORTED(error, "the window is too large");
    if (w->ceil && strcmp(text_attribute(im, "auto_pad", ""), "VALID") == 0)
        NOTICE(im,
               "%s: with auto_pad VALID, '%.200s' takes only the windows that fit, as ONNX defines "
               "it; "
               "ONNX Runtime lets ceil_mode add one that overhangs",
               im->path, im->node->output[0]);
    return apply_auto_pad(text_attribute(im, "auto_pad", ""), image_of(x), w, error);
}

static node window_layer(const op *kind, const value *x, const window *w)
{
    node n = layer_on(kind, x);
    memcpy(n.attributes.kernel, w->kernel, sizeof w->kernel);
    memcpy(n.attributes.stride, w->stride, sizeof w->stride);
    memcpy(n.attributes.dilation, w->dilation, sizeof w->dilation);
    for (int i = 0; i < 4; i++)
        n.attributes.pad[i] = w->pad[i] + x->pad[i];
    n.attributes.ceil = w->ceil;
    return n;
}

pleat_status import_conv(importer *im, pleat_error *error)
{
    const value *x = im->inputs[0], *filters = im->inputs[1];
    const int rank = filters->shape.rank;
    TRY(require_constant(filters, error));
    if (rank != 3 && rank != 4)
        return UNSUPPORTED(error, "only 1-D and 2-D convolutions are supported");
    const tensor_shape filter = image_of(filters);
    const int64_t kernel[2] = {filter.h, filter.w};
    window w;
    if (x->shape.rank != rank || shape_count(&filters->shape) == 0)
        return MALFORMED(error, "filters of %s do not fit an input of %s",
                         format_value(filters).chars, format_value(x).chars);
    TRY(read_window(im, 0, kernel, &w, error));
    if (memcmp(w.kernel, kernel, sizeof kernel) != 0)
        return MALFORMED(error, "attribute 'kernel_shape' contradicts the filters");
    node n = window_layer(&op_conv, x, &w);
    n.attributes.outputs = filters->shape.dims[0];
    n.attributes.groups = int_attribute(im, "group", 1);
    n.attributes.bias = im->inputs[2] != NULL;
    return add_weighted_layer(im, &n, rank, im->inputs + 1, error);
}

static pleat_status read_pool_window(importer *im, double fill, window *w, pleat_error *error)
{
    if (!find_attribute(im, "kernel_shape"))
        return MALFORMED(error, "attribute 'kernel_shape' is missing");
    return read_window(im, fill, (const int64_t[]){1, 1}, w, error);
}

/* In ceil mode a window may start in the border of a Pad, but not in a layer's own padding. */
static pleat_status add_pool(importer *im, node *n, const window *w, pleat_error *error)
{
    const tensor_shape input = image_of(im->inputs[0]);
    TRY(add_layer(im, n, im->inputs[0]->shape.rank, error));
    const tensor_shape output = image_of(&im->result);
    for (int i = 0; i < 2; i++) {
        const int64_t end = w->pad[i] + (i ? input.w : input.h), stride = w->stride[i];
        const int64_t room = end + w->pad[i + 2] - reach_of(w, i) + (w->ceil ? stride - 1 : 0);
        if (min64(floor_div(room, stride) + 1, ceil_div(end, stride)) != (i ? output.w : output.h))
            return UNSUPPORTED(error, "the Pad before it cannot be merged with its windows");
    }
    return PLEAT_OK;
}

pleat_status import_max_pool(importer *im, pleat_error *error)
{
    window w;
    TRY(read_pool_window(im, -INFINITY, &w, error));
    node n = window_layer(&op_maxpool, im->inputs[0], &w);
    return add_pool(im, &n, &w, error);
}

static bool tiles_evenly(const window *w, tensor_shape input)
{
    return memcmp(w->kernel, w->stride, sizeof w->kernel) == 0 && input.h % w->kernel[0] == 0 &&
           input.w % w->kernel[1] == 0 && !(w->pad[0] || w->pad[1] || w->pad[2] || w->pad[3]);
}

pleat_status import_average_pool(importer *im, pleat_error *error)
{
    const value *x = im->inputs[0];
    window w;
    TRY(read_pool_window(im, 0, &w, error));
    if (w.dilation[0] > 1 || w.dilation[1] > 1)
        return UNSUPPORTED(error, "attribute 'dilations' is not supported");
    const tensor_shape input = image_of(x);
    if (is_marked_as(im, &op_adaptive_avgpool) && x->kind == VALUE_IMAGE &&
        tiles_evenly(&w, input)) {
        node adaptive = layer_on(&op_adaptive_avgpool, x);
        adaptive.attributes.size[0] = input.h / w.kernel[0];
        adaptive.attributes.size[1] = input.w / w.kernel[1];
        return add_layer(im, &adaptive, x->shape.rank, error);
    }
    node n = window_layer(&op_avgpool, x, &w);
    attributes *a = &n.attributes;
    a->count_pad = int_attribute(im, "count_include_pad", 0) != 0;
    if (x->kind == VALUE_PADDED && !a->count_pad) {
        /* The zeros of the Pad count. Padding after them that does not count is ceil mode. */
        if (w.pad[0] || w.pad[1])
            return UNSUPPORTED(error, "the Pad before it needs count_include_pad");
        memcpy(a->pad, x->pad, sizeof a->pad);
        a->count_pad = 1;
        a->ceil = w.ceil || w.pad[2] || w.pad[3];
    }
    return add_pool(im, &n, &w, error);
}

/* A pool of whole channels does not mind how their pixels have been reshaped. */
static pleat_status require_channels(importer *im, value *x, pleat_error *error)
{
    TRY(require_image(x, error));
    if (x->shape.rank < 3 || x->shape.rank > 4)
        return UNSUPPORTED(error, "only 1-D and 2-D images can be pooled");
    return x->shape.dims[1] == im->draft.nodes[x->layer].shape.c ? PLEAT_OK
                                                                 : require_layer(im, x, error);
}

pleat_status import_global_average_pool(importer *im, pleat_error *error)
{
    TRY(require_channels(im, im->inputs[0], error));
    node n = layer_on(&op_global_avgpool, im->inputs[0]);
    return add_layer(im, &n, im->inputs[0]->shape.rank, error);
}

pleat_status import_global_max_pool(importer *im, pleat_error *error)
{
    TRY(require_channels(im, im->inputs[0], error));
    node n = layer_on(&op_maxpool, im->inputs[0]);
    n.attributes.kernel[0] = im->draft.nodes[n.inputs[0]].shape.h;
    n.attributes.kernel[1] = im->draft.nodes[n.inputs[0]].shape.w;
    return add_layer(im, &n, im->inputs[0]->shape.rank, error);
}

pleat_status import_reduce_mean(importer *im, pleat_error *error)
{
    const int rank = im->inputs[0]->shape.rank;
    integer_list list;
    unsigned axes;
    TRY(list_setting(im, "axes", 1, &list, error));
    TRY(resolve_axes(&list, rank, &axes, error));
    if (!axes && int_attribute(im, "noop_with_empty_axes", 0))
        return import_identity(im, error);
    if (!axes || axes != (1U << rank) - 4)
        return UNSUPPORTED(error, "its 'axes' must be height and width");
    TRY(import_global_average_pool(im, error));
    if (!int_attribute(im, "keepdims", 1))
        im->result.shape.rank = 2;
    return PLEAT_OK;
}

/* The form in which export writes adaptive pooling: a matrix on the left averages rows, and one on
 * the right averages columns. */
pleat_status import_averaging_product(importer *im, pleat_error *error)
{
    const int axis = im->inputs[0]->kind != VALUE_CONSTANT;
    value *x = im->inputs[!axis], *matrix = im->inputs[axis];
    TRY(require_numbers(im, matrix, error));
    TRY(require_layer(im, x, error));
    const int64_t in = matrix->shape.dims[!axis], out = matrix->shape.dims[axis];
    bool averages =
        x->shape.rank == 4 && matrix->shape.rank == 2 && out > 0 && in == x->shape.dims[2 + axis];
    for (int64_t i = 0; averages && i < in * out; i++)
        averages = matrix->numbers[i] == averaging_matrix(axis, in, out, i);
    if (!averages)
        return UNSUPPORTED(error, "only a flat input times a constant matrix is supported");

    node n = layer_on(&op_adaptive_avgpool, x);
    const node *before = &im->draft.nodes[x->layer];
    if (axis == 0 && before->op == &op_adaptive_avgpool &&
        im->draft.nodes[before->inputs[0]].shape.h == in)
        n.inputs[0] = before->inputs[0]; /* that one averaged only columns */
    n.attributes.size[axis] = out;
    n.attributes.size[!axis] = x->shape.dims[2 + !axis];
    return add_layer(im, &n, 4, error);
}

/* Sets pads[0] to the sizes of the border before each axis, and pads[1] to those after. */
static pleat_status read_pads(importer *im, int rank, int64_t pads[2][MAX_AXES], pleat_error *error)
{
    integer_list sizes, axes;
    TRY(list_setting(im, "pads", 1, &sizes, error));
    TRY(list_setting(im, NULL, 3, &axes, error));
    const int count = axes.given ? axes.count : rank;
    if (sizes.count != 2 * count)
        return MALFORMED(error, "'pads' should have %d entries", 2 * count);
    for (int i = 0, axis; i < sizes.count; i++) {
        TRY(resolve_axis(axes.given ? axes.at[i % count] : i % count, rank, &axis, error));
        if (sizes.at[i] < 0 || sizes.at[i] > MAX_DIMENSION / 4 || (axis < 2 && sizes.at[i] > 0))
            return UNSUPPORTED(error, "its 'pads' may only add to height and width");
        pads[i / count][axis] = sizes.at[i];
    }
    return PLEAT_OK;
}

pleat_status import_pad(importer *im, pleat_error *error)
{
    value *x = im->inputs[0], *padded = &im->result;
    const int rank = x->shape.rank;
    int64_t pads[2][MAX_AXES] = {{0}};
    TRY(require_layer(im, x, error));
    TRY(read_pads(im, rank, pads, error));
    *padded = *x;
    for (int axis = 2; axis < rank; axis++) {
        for (int end = 0; end < 2; end++) {
            padded->pad[2 * end + (axis == rank - 1)] = pads[end][axis];
            padded->shape.dims[axis] += pads[end][axis];
            padded->kind = pads[end][axis] > 0 ? VALUE_PADDED : padded->kind;
        }
    }
    int64_t size;
    if (!checked_product(padded->shape.dims + 1, rank - 1, &size))
        return UNSUPPORTED(error, "its 'pads' are too large");
    const char *mode = text_attribute(im, "mode", "constant");
    if (padded->kind == VALUE_PADDED && strcmp(mode, "constant") != 0)
        return UNSUPPORTED(error, "mode '%s' is not supported", mode);
    padded->fill = 0;
    return number_setting(im, "value", 2, &padded->fill, error);
}
