#include "ops/onnx/views.h"

#include <math.h>
#include <string.h>

#include "ops/list.h"
#include "ops/onnx/order.h"

pleat_status import_identity(importer *im, pleat_error *error)
{
    im->result = *im->inputs[0];
    return PLEAT_OK;
}

static pleat_status read_cast_type(const importer *im, element_type *type, pleat_error *error)
{
    const value *like = im->inputs[1];
    *type = element_of(!like           ? int_attribute(im, "to", 0)
                       : like->integer ? ONNX_INT64
                                       : ONNX_FLOAT);
    return type->size > 0 ? PLEAT_OK : UNSUPPORTED(error, "the type in 'to' is not supported");
}

/* Every real type is computed as fp32, so casts among them change nothing. */
/* The places that ArgMax gives stay floats, in any integer type that could hold them. */
static bool fits_as_places(const importer *im, const value *x, element_type type)
{
    const node *n = x->kind == VALUE_IMAGE ? &im->draft.nodes[x->layer] : NULL;
    if (!n || (n->op != op_named(slice_of("argmax")) && n->op != op_named(slice_of("argmin"))))
        return false;
    const int64_t places =
        shape_values(im->draft.nodes[n->inputs[0]].shape) / shape_values(n->shape);
    return type.kind != ELEMENT_BOOL &&
           (double)places <= ldexp(1, 8 * type.size - (type.kind == ELEMENT_SIGNED));
}

static pleat_status import_cast(importer *im, pleat_error *error)
{
    value *x = im->inputs[0];
    element_type type;
    TRY(read_cast_type(im, &type, error));
    if ((is_real(type) && !x->integer) || fits_as_places(im, x, type)) {
        im->result = *x;
        im->result.was_cast = true;
        return PLEAT_OK;
    }
    TRY(require_numbers(im, x, error));
    TRY(new_constant(im, x->shape, !is_real(type), &im->result, error));
    const double limit = ldexp(1, 8 * type.size - (type.kind == ELEMENT_SIGNED));
    for (int64_t i = 0; i < shape_count(&x->shape); i++) {
        const double number = type.kind == ELEMENT_BOOL ? x->numbers[i] != 0 : trunc(x->numbers[i]);
        if (isnan(x->numbers[i]) && (!x->integer || type.kind != ELEMENT_SIGNED))
            return UNSUPPORTED(error, "computing with the size of the batch is not supported");
        if (!is_real(type) && type.size < 8 &&
            (number >= limit || number < (type.kind == ELEMENT_SIGNED ? -limit : 0)))
            return UNSUPPORTED(error, "%g does not fit the type in 'to'", number);
        im->result.numbers[i] = number;
    }
    return PLEAT_OK;
}

/* Makes the result the first input, seen with another shape of as many elements. */
static pleat_status view_as(importer *im, onnx_shape shape, pleat_error *error)
{
    value *x = im->inputs[0];
    if (x->kind != VALUE_CONSTANT) {
        const bool holds_batches =
            shape.rank > 0 &&
            (is_symbolic(im->batch) ? is_symbolic(shape.dims[0]) : shape.dims[0] % im->batch == 0);
        TRY(spare_the_batch(im, !holds_batches, error));
        /* A single output that has been squeezed to N still has its one channel. */
        for (int i = shape.rank; i < 2; i++)
            shape.dims[i] = 1;
    }
    im->result = *x;
    im->result.shape = shape;
    return PLEAT_OK;
}

/* The shape whose sizes multiply: that of a constant, or of one sample of an image. */
static onnx_shape countable_shape(const importer *im, const value *x)
{
    return x->kind == VALUE_CONSTANT ? x->shape : sample_shape(im, x);
}

static pleat_status view_as_countable(importer *im, onnx_shape shape, pleat_error *error)
{
    if (im->inputs[0]->kind != VALUE_CONSTANT && shape.rank > 0)
        shape.dims[0] = times_batch(im, shape.dims[0]);
    return view_as(im, shape, error);
}

static pleat_status import_flatten(importer *im, pleat_error *error)
{
    const onnx_shape s = countable_shape(im, im->inputs[0]);
    const int64_t given = int_attribute(im, "axis", 1);
    int axis = s.rank;
    if (given != s.rank)
        TRY(resolve_axis(given, s.rank, &axis, error));
    if (im->inputs[0]->kind != VALUE_CONSTANT)
        TRY(spare_the_batch(im, axis == 0 && im->batch != 1, error));
    return view_as_countable(
        im, (onnx_shape){2, {shape_span(&s, 0, axis), shape_span(&s, axis, s.rank)}}, error);
}

/* Gives the shape `count` elements, by working out the size of axis `open` if there is one. */
static bool complete_shape(onnx_shape *shape, int64_t count, int open)
{
    int64_t known;
    if (open != NO_AXIS)
        shape->dims[open] = 1;
    if (!checked_product(shape->dims, shape->rank, &known))
        return false;
    if (open == NO_AXIS || known == 0)
        return open == NO_AXIS && known == count && shape_is_valid(shape);
    shape->dims[open] = count / known;
    return count % known == 0;
}

/* Turns the first size into one sample's share of it. False if it is no multiple of the batch. */
static bool take_out_batch(const importer *im, int64_t *size)
{
    if (is_symbolic(*size) != is_symbolic(im->batch) || (*size > 0 && *size % im->batch != 0))
        return false;
    *size = is_symbolic(*size) ? batches_in(*size) : *size / im->batch;
    return true;
}

pleat_status import_reshape(importer *im, pleat_error *error)
{
    const value *x = im->inputs[0];
    const bool is_image = x->kind != VALUE_CONSTANT;
    const onnx_shape old = countable_shape(im, x);
    integer_list sizes;
    TRY(list_setting(im, NULL, 1, &sizes, error));
    if (sizes.count > MAX_AXES)
        return UNSUPPORTED(error, "a shape of %d axes is not supported", sizes.count);
    onnx_shape shape = {.rank = sizes.count};
    int open = NO_AXIS;
    for (int i = 0; i < shape.rank; i++) {
        const bool copied = sizes.at[i] == 0 && i < old.rank && !int_attribute(im, "allowzero", 0);
        shape.dims[i] = copied ? x->shape.dims[i] : sizes.at[i];
        if (shape.dims[i] == -1 && open == NO_AXIS)
            open = i;
    }
    if ((!is_image || open == 0 || shape.rank == 0 || take_out_batch(im, shape.dims)) &&
        complete_shape(&shape, shape_count(&old), open))
        return view_as_countable(im, shape, error);
    TRY(spare_the_batch(im, is_image, error));
    return MALFORMED(error, "%s cannot become %s", format_value(x).chars,
                     format_sizes(sizes.at, sizes.count).chars);
}

static pleat_status import_squeeze(importer *im, pleat_error *error)
{
    const onnx_shape *old = &im->inputs[0]->shape;
    integer_list list;
    unsigned axes;
    TRY(list_setting(im, "axes", 1, &list, error));
    TRY(resolve_axes(&list, old->rank, &axes, error));
    onnx_shape shape = {0};
    for (int i = 0; i < old->rank; i++) {
        const bool dropped = axes ? axes >> i & 1 : old->dims[i] == 1;
        TRY(spare_the_batch(im, dropped && is_symbolic(old->dims[i]), error));
        if (dropped && old->dims[i] != 1)
            return MALFORMED(error, "axis %d of %s is not of size 1", i,
                             format_value(im->inputs[0]).chars);
        if (!dropped)
            shape.dims[shape.rank++] = old->dims[i];
    }
    return view_as(im, shape, error);
}

static pleat_status import_unsqueeze(importer *im, pleat_error *error)
{
    const onnx_shape *old = &im->inputs[0]->shape;
    integer_list list;
    unsigned axes;
    TRY(list_setting(im, "axes", 1, &list, error));
    onnx_shape shape = {.rank = old->rank + list.count};
    if (shape.rank > MAX_AXES)
        return UNSUPPORTED(error, "a shape of %d axes is not supported", shape.rank);
    TRY(resolve_axes(&list, shape.rank, &axes, error));
    if (im->inputs[0]->kind != VALUE_CONSTANT && im->batch != 1)
        TRY(spare_the_batch(im, axes, error));
    for (int i = 0, next = 0; i < shape.rank; i++)
        shape.dims[i] = axes >> i & 1 ? 1 : old->dims[next++];
    return view_as(im, shape, error);
}

#define CAST_ATTRIBUTES "saturate:i round_mode:s "

const onnx_operator view_operators[] = {
    {"Cast", import_cast, 1, 1, .attributes = CAST_ATTRIBUTES "to:i"},
    {"CastLike", import_cast, 2, 2, .attributes = CAST_ATTRIBUTES},
    {"Flatten", import_flatten, 1, 1, .attributes = "axis:i"},
    {"Identity", import_identity, 1, 1, .attributes = ""},
    {"Reshape", import_reshape, 2, 2, .attributes = "allowzero:i"},
    {"Squeeze", import_squeeze, 1, 2, .attributes = "axes:I"},
    {"Unsqueeze", import_unsqueeze, 1, 2, .attributes = "axes:I"},
    {0}};
