/* Resize, and the Upsample of older opsets. */
#include <math.h>

#include "ops/onnx/order.h"
#include "ops/resize.h"

/* The settings that are words in ONNX too. */
static const struct {
    const char *key, *attribute;
} worded[] = {{"mode", "mode"},
              {"coordinates", "coordinate_transformation_mode"},
              {"rounding", "nearest_mode"},
              {"aspect", "keep_aspect_ratio_policy"}};

static const setting *worded_setting(int index)
{
    return setting_named(op_resize.settings, slice_of(worded[index].key));
}

/* What a node asks of one of ONNX's axes. */
typedef struct {
    int64_t size; /* 0 if it gives none */
    double scale, crop_start, crop_end;
} axis_request;

static bool is_given(const value *v)
{
    return v && !(v->kind == VALUE_CONSTANT && shape_count(&v->shape) == 0);
}

/* From input `index`, or from the attribute of that name. */
static pleat_status read_reals(importer *im, const char *name, int index, int count, double *reals,
                               pleat_error *error)
{
    const Onnx__Attribute *list = find_attribute(im, name);
    value *v = im->inputs[index];
    if (!list && is_given(v))
        TRY(require_numbers(im, v, error));
    if (count != (list ? (int64_t)list->n_floats : v ? shape_count(&v->shape) : 0))
        return MALFORMED(error, "'%s' should have %d entries", name, count);
    for (int i = 0; i < count; i++) {
        reals[i] = decimal_of(list ? list->floats[i] : v->numbers[i]);
        if (!isfinite(reals[i]))
            return MALFORMED(error, "'%s' should hold finite numbers", name);
    }
    return PLEAT_OK;
}

static pleat_status read_requests(importer *im, const resize_settings *s, axis_request *requests,
                                  pleat_error *error)
{
    const onnx_shape *shape = &im->inputs[0]->shape;
    integer_list axes, sizes = {0};
    unsigned listed;
    double scales[MAX_AXES] = {0}, crop[2 * MAX_AXES] = {0};
    TRY(list_setting(im, "axes", ATTRIBUTE_ONLY, &axes, error));
    TRY(resolve_axes(&axes, shape->rank, &listed, error));
    const int count = axes.given ? axes.count : shape->rank;
    if (is_given(im->inputs[3]))
        TRY(list_setting(im, NULL, 3, &sizes, error));
    else
        TRY(read_reals(im, "scales", im->opset < 11 ? 1 : 2, count, scales, error));
    if (sizes.given && sizes.count != count)
        return MALFORMED(error, "'sizes' should have %d entries", count);
    const bool crops = s->coordinates == CROP_AND_RESIZE && is_given(im->inputs[1]);
    if (crops)
        TRY(read_reals(im, "roi", 1, 2 * count, crop, error));
    for (int i = 0, axis; i < count; i++) {
        TRY(resolve_axis(axes.given ? axes.at[i] : i, shape->rank, &axis, error));
        if (sizes.given && sizes.at[i] != shape->dims[axis] &&
            (sizes.at[i] < 1 || sizes.at[i] > MAX_DIMENSION))
            return UNSUPPORTED(error, "'sizes' is out of range");
        requests[axis] = (axis_request){sizes.given ? sizes.at[i] : 0, sizes.given ? 1 : scales[i],
                                        crop[i], crops ? crop[count + i] : 1};
    }
    return PLEAT_OK;
}

static unsigned changed_axes(const onnx_shape *shape, const resize_settings *s,
                             const axis_request *requests)
{
    unsigned axes = 0;
    for (int i = 0; i < shape->rank; i++) {
        const axis_request *r = &requests[i];
        if ((r->size && (r->size != shape->dims[i] || s->aspect != STRETCH)) || r->scale != 1 ||
            r->crop_start != 0 || r->crop_end != 1)
            axes |= 1U << i;
    }
    return axes;
}

/* The layer's channels must be an axis that stays as it is. */
static pleat_status require_pixels_on(importer *im, value *x, unsigned axes, axis_order *order,
                                      pleat_error *error)
{
    TRY(require_any_order(im, x, axes, order, error));
    if (!(layer_axes_of(order, axes) >> LAYER_CHANNELS & 1))
        return PLEAT_OK;
    for (int i = x->shape.rank - 1; i >= !im->is_one_sample; i--)
        if (!(axes >> i & 1))
            return require_channels_on(im, x, i, axes, order, error);
    return UNSUPPORTED(error, "it resizes every axis of a sample; one must stay as it is");
}

static pleat_status read_method(importer *im, node *n, pleat_error *error)
{
    resize_settings *s = resize_of(n);
    if (im->opset < 11) {
        s->coordinates = ASYMMETRIC;
        s->rounding = ROUND_DOWN;
    }
    for (int i = 0; i < COUNT_OF(worded); i++) {
        const char *word = text_attribute(im, worded[i].attribute, NULL);
        if (word && setting_parse(worded_setting(i), slice_of(word), 0, 0, n, NULL) != PLEAT_OK)
            return UNSUPPORTED(error, "%s '%s' is not supported", worded[i].attribute, word);
    }
    s->antialias = int_attribute(im, "antialias", 0) != 0;
    s->exclude_outside = int_attribute(im, "exclude_outside", 0) != 0;
    s->cubic_a = decimal_of(float_attribute(im, "cubic_coeff_a", (float)s->cubic_a));
    s->outside = decimal_of(float_attribute(im, "extrapolation_value", 0));
    return isnan(s->cubic_a) ? MALFORMED(error, "'cubic_coeff_a' is no number") : PLEAT_OK;
}

/* Up to opset 13, ONNX's own tests align the corners of a result whose size is not rounded down.
 * That is a crop. Later opsets round first, and PyTorch always has. */
static void align_unrounded_corners(importer *im, tensor_shape input, resize_settings *s)
{
    if (s->coordinates != ALIGN_CORNERS || resizes_by_size(s) || im->opset > 13 || im->is_pytorchs)
        return;
    resize_settings crop = *s;
    bool differs = false;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const double size = (float)input.size[axis] * (float)s->scale[axis];
        if (!(size >= 1 && size <= 0x1p24))
            return;
        crop.scale[axis] = 1;
        crop.size[axis] = s->scale[axis] == 1 ? 0 : (int64_t)size;
        crop.crop_end[axis] = size == floor(size) ? 1 : (floor(size) - 1) / (size - 1);
        differs |= size != floor(size);
    }
    crop.coordinates = CROP_AND_RESIZE;
    if (!differs)
        return;
    *s = crop;
    NOTICE(im,
           "%s: '%.200s' aligns the corners before it rounds its size, as opset 13 does; ONNX "
           "Runtime rounds first",
           im->path, im->node->output[0]);
}

static pleat_status import_resize(importer *im, pleat_error *error)
{
    value *x = im->inputs[0];
    node n = node_of(&op_resize, 0);
    resize_settings *s = resize_of(&n);
    axis_request requests[MAX_AXES];
    axis_order order;
    for (int i = 0; i < MAX_AXES; i++)
        requests[i] = (axis_request){.scale = 1, .crop_end = 1};
    TRY(read_method(im, &n, error));
    TRY(read_requests(im, s, requests, error));
    if (!is_given(im->inputs[3]))
        s->aspect = STRETCH;
    TRY(require_pixels_on(im, x, changed_axes(&x->shape, s, requests), &order, error));
    bool shrinks = false, grows = false;
    for (int i = 0; i < order.rank; i++) {
        const int axis = order.of[i] - LAYER_PIXELS;
        if (axis < 0)
            continue;
        s->size[axis] = requests[i].size;
        s->scale[axis] = requests[i].scale;
        s->crop_start[axis] = requests[i].crop_start;
        s->crop_end[axis] = requests[i].crop_end;
        shrinks |= requests[i].scale < 1;
        grows |= requests[i].scale > 1;
    }
    /* Opset 10 rounds up along an axis that shrinks. */
    if (im->opset < 11 && s->mode == RESIZE_NEAREST && shrinks) {
        if (grows)
            return UNSUPPORTED(error, "before opset 11, its axes must all grow or all shrink");
        s->rounding = ROUND_UP;
    }
    n.inputs[0] = x->layer;
    align_unrounded_corners(im, im->draft.nodes[x->layer].shape, s);
    TRY(add_layer(im, &n, x->shape.rank, error));
    result_in_order(im, &order);
    return PLEAT_OK;
}

/* ---- Export ---- */

static const char *write_reals(const layer_writer *l, const char *role, const float *reals,
                               int count)
{
    return write_tensor(l->w, part_name(l, role), ONNX_FLOAT, (onnx_shape){1, {count}},
                        pool_copy(&l->w->memory, reals, count, sizeof *reals));
}

static void write_resize(layer_writer *l, const char *op_type)
{
    const resize_settings *s = resize_of(l->n);
    const bool by_size = resizes_by_size(s), crops = s->coordinates == CROP_AND_RESIZE;
    int64_t axes[MAX_AXES], sizes[MAX_AXES];
    float scales[MAX_AXES] = {1, 1}, starts[2 * MAX_AXES] = {0}, ends[MAX_AXES] = {1, 1};
    int count = by_size ? 0 : 2;
    for (int i = 2; i < l->rank; i++) {
        const int axis = SPATIAL_AXES - l->rank + i;
        if (s->aspect != STRETCH && !s->size[axis])
            continue;
        axes[count] = i;
        sizes[count] = s->size[axis] ? s->size[axis] : l->input.size[axis];
        scales[count] = (float)s->scale[axis];
        starts[count] = (float)s->crop_start[axis];
        ends[count++] = (float)s->crop_end[axis];
    }
    memcpy(starts + count, ends, (size_t)count * sizeof *ends);
    l->operands[l->operand_count++] = crops ? write_reals(l, "roi", starts, 2 * count) : "";
    l->operands[l->operand_count++] = by_size ? "" : write_reals(l, "scales", scales, count);
    if (by_size)
        l->operands[l->operand_count++] = write_integers(l->w, part_name(l, "sizes"), sizes, count);
    write_main(l, op_type);
    for (int i = 0; i < COUNT_OF(worded); i++)
        if (setting_is_set(worded_setting(i), l->n, 0))
            write_string(l->w, worded[i].attribute,
                         writer_text(l->w, "%s", setting_format(worded_setting(i), l->n, 0).chars));
    write_int(l->w, "exclude_outside", s->exclude_outside);
    write_float(l->w, "cubic_coeff_a", (float)s->cubic_a);
    write_float(l->w, "extrapolation_value", (float)s->outside);
    /* Listing the axes leaves the batch free. */
    if (by_size)
        write_ints(l->w, "axes", axes, count);
    if (s->antialias)
        write_int(l->w, "antialias", 1);
    if (by_size || s->antialias || s->coordinates == HALF_PIXEL_SYMMETRIC)
        writer_need_opset_19(l->w);
}

const onnx_forms resize_in_onnx = {
    (const onnx_operator[]){
        {"Resize", import_resize, 1, 4,
         .attributes = "antialias:i axes:I coordinate_transformation_mode:s cubic_coeff_a:f "
                       "exclude_outside:i extrapolation_value:f keep_aspect_ratio_policy:s mode:s "
                       "nearest_mode:s"},
        {"Upsample", import_resize, 1, 2, .attributes = "mode:s scales:F"},
        {0}},
    .written_as = "Resize", .rank = NEEDS_IMAGE, .write = write_resize};
