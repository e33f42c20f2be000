/* Constant folding, for the shapes and paddings that exporters compute inside the graph. */
#include <math.h>
#include <string.h>

#include "ops/onnx/constants.h"
#include "ops/onnx/order.h"

/* A rearrangement of a constant: element (i, j, ...) is at[i * steps[0] + j * steps[1] + ...]. */
typedef struct {
    onnx_shape shape;
    const double *at;
    int64_t steps[MAX_AXES];
} strided;

static strided strided_of(const value *v)
{
    strided s = {.shape = v->shape, .at = v->numbers};
    for (int i = 0; i < s.shape.rank; i++)
        s.steps[i] = shape_span(&s.shape, i + 1, s.shape.rank);
    return s;
}

static double strided_element(const strided *s, int64_t index)
{
    int64_t offset = 0;
    for (int i = s->shape.rank - 1; i >= 0; index /= s->shape.dims[i--])
        offset += index % s->shape.dims[i] * s->steps[i];
    return s->at[offset];
}

static pleat_status copy_strided(importer *im, const strided *from, bool integer, value *to,
                                 pleat_error *error)
{
    TRY(new_constant(im, from->shape, integer, to, error));
    for (int64_t i = 0, count = shape_count(&to->shape); i < count; i++)
        to->numbers[i] = strided_element(from, i);
    return PLEAT_OK;
}

/* Stretches `s` to the shape that it shares with `other`, by NumPy's rules. */
static pleat_status broadcast(strided *s, const onnx_shape *other, pleat_error *error)
{
    const strided old = *s;
    s->shape.rank = (int)max64(old.shape.rank, other->rank);
    for (int back = 1; back <= s->shape.rank; back++) {
        const int64_t own = back <= old.shape.rank ? old.shape.dims[old.shape.rank - back] : 1;
        const int64_t wanted = back <= other->rank ? other->dims[other->rank - back] : 1;
        if (own != wanted && own != 1 && wanted != 1)
            return MALFORMED(error, "the shapes of its inputs do not broadcast");
        s->shape.dims[s->shape.rank - back] = own == 1 ? wanted : own;
        s->steps[s->shape.rank - back] = own == 1 ? 0 : old.steps[old.shape.rank - back];
    }
    return PLEAT_OK;
}

static pleat_status refuse_batch(pleat_error *error)
{
    return UNSUPPORTED(error, "computing with the size of the batch is not supported");
}

static pleat_status read_shape(importer *im, int input, onnx_shape *shape, pleat_error *error)
{
    integer_list sizes;
    TRY(list_setting(im, NULL, input, &sizes, error));
    if (sizes.count > MAX_AXES)
        return UNSUPPORTED(error, "a shape of %d axes is not supported", sizes.count);
    for (*shape = (onnx_shape){0}; shape->rank < sizes.count; shape->rank++)
        if (is_symbolic(shape->dims[shape->rank] = sizes.at[shape->rank]))
            return refuse_batch(error);
    return PLEAT_OK;
}

static pleat_status import_constant(importer *im, pleat_error *error)
{
    if (im->node->n_attribute != 1)
        return MALFORMED(error, "it should have one attribute");
    const Onnx__Attribute *a = im->node->attribute[0];
    im->result = (value){0};
    if (a->type == ATTRIBUTE_TENSOR)
        return stored_constant(im, a->t, &im->result, error);
    const bool integer = a->type == ATTRIBUTE_INT || a->type == ATTRIBUTE_INTS;
    const bool list = a->type == ATTRIBUTE_INTS || a->type == ATTRIBUTE_FLOATS;
    const int64_t count = list ? (int64_t)(integer ? a->n_ints : a->n_floats) : 1;
    const int64_t *integers = list ? a->ints : &a->i;
    const float *reals = list ? a->floats : &a->f;
    TRY(new_constant(im, (onnx_shape){list, {count}}, integer, &im->result, error));
    for (int64_t i = 0; i < count; i++)
        im->result.numbers[i] = integer ? (double)integers[i] : reals[i];
    return PLEAT_OK;
}

static pleat_status import_constant_of_shape(importer *im, pleat_error *error)
{
    const Onnx__Attribute *given = find_attribute(im, "value");
    value fill = {.numbers = given ? NULL : &(double){0}};
    if (given) {
        TRY(stored_constant(im, given->t, &fill, error));
        TRY(require_numbers(im, &fill, error));
    }
    if (shape_count(&fill.shape) != 1)
        return MALFORMED(error, "attribute 'value' should be one number");
    strided repeated = {.at = fill.numbers};
    TRY(read_shape(im, 0, &repeated.shape, error));
    return copy_strided(im, &repeated, fill.integer, &im->result, error);
}

static pleat_status import_expand(importer *im, pleat_error *error)
{
    onnx_shape shape;
    TRY(require_numbers(im, im->inputs[0], error));
    TRY(read_shape(im, 1, &shape, error));
    strided s = strided_of(im->inputs[0]);
    TRY(broadcast(&s, &shape, error));
    return copy_strided(im, &s, im->inputs[0]->integer, &im->result, error);
}

/* A position that may count from the end, clamped as Python's slices are. */
static int64_t slice_bound(int64_t position, int64_t size, int64_t least, int64_t most)
{
    return clamp64(position < 0 ? position + size : position, least, most);
}

static pleat_status import_shape(importer *im, pleat_error *error)
{
    const onnx_shape *s = &im->inputs[0]->shape;
    const int64_t first = slice_bound(int_attribute(im, "start", 0), s->rank, 0, s->rank);
    const int64_t end = slice_bound(int_attribute(im, "end", s->rank), s->rank, first, s->rank);
    TRY(new_constant(im, (onnx_shape){1, {end - first}}, true, &im->result, error));
    for (int64_t i = first; i < end; i++)
        im->result.numbers[i - first] = size_as_number(s->dims[i]);
    return PLEAT_OK;
}

static pleat_status import_gather(importer *im, pleat_error *error)
{
    value *x = im->inputs[0], *indices = im->inputs[1];
    const onnx_shape *old = &x->shape;
    int axis;
    TRY(require_numbers(im, x, error));
    TRY(require_numbers(im, indices, error));
    TRY(resolve_axis(int_attribute(im, "axis", 0), old->rank, &axis, error));
    if (old->rank - 1 + indices->shape.rank > MAX_AXES)
        return UNSUPPORTED(error, "its result has more than %d axes", MAX_AXES);
    onnx_shape shape = {0};
    for (int i = 0; i < old->rank; i++)
        for (int j = 0; j < (i == axis ? indices->shape.rank : 1); j++)
            shape.dims[shape.rank++] = i == axis ? indices->shape.dims[j] : old->dims[i];
    TRY(new_constant(im, shape, x->integer, &im->result, error));

    const int64_t size = old->dims[axis], picks = shape_count(&indices->shape),
                  inner = shape_span(old, axis + 1, old->rank), count = shape_count(&shape);
    for (int64_t i = 0; i < count; i++) {
        const double index = indices->numbers[i / inner % picks];
        if (!(index >= (double)-size && index < (double)size))
            return MALFORMED(error, "index %g is out of range", index);
        const int64_t row = i / inner / picks * size + (int64_t)index + (index <= -1 ? size : 0);
        im->result.numbers[i] = x->numbers[row * inner + i % inner];
    }
    return PLEAT_OK;
}

static void slice_axis(strided *s, int axis, int64_t start, int64_t end, int64_t step)
{
    const int64_t size = s->shape.dims[axis], backward = step < 0;
    const int64_t first = slice_bound(start, size, 0, size - backward);
    const int64_t stop = slice_bound(end, size, -backward, size - backward);
    const int64_t length = size == 0 ? 0 : max64(backward ? first - stop : stop - first, 0);
    s->shape.dims[axis] = ceil_div(length, backward ? -step : step);
    if (shape_count(&s->shape) > 0)
        s->at += first * s->steps[axis];
    s->steps[axis] *= s->shape.dims[axis] > 1 ? step : 0;
}

static pleat_status import_slice(importer *im, pleat_error *error)
{
    integer_list starts, ends, axes, steps;
    TRY(require_numbers(im, im->inputs[0], error));
    TRY(list_setting(im, "starts", 1, &starts, error));
    TRY(list_setting(im, "ends", 2, &ends, error));
    TRY(list_setting(im, "axes", 3, &axes, error));
    TRY(list_setting(im, NULL, 4, &steps, error));
    if (ends.count != starts.count || (axes.given && axes.count != starts.count) ||
        (steps.given && steps.count != starts.count))
        return MALFORMED(error, "its lists differ in length");
    strided s = strided_of(im->inputs[0]);
    for (int i = 0, axis; i < starts.count; i++) {
        const int64_t step = steps.given ? steps.at[i] : 1;
        TRY(resolve_axis(axes.given ? axes.at[i] : i, s.shape.rank, &axis, error));
        if (is_symbolic(min64(min64(starts.at[i], ends.at[i]), step)))
            return refuse_batch(error);
        if (step == 0)
            return MALFORMED(error, "a step is 0");
        slice_axis(&s, axis, starts.at[i], ends.at[i], step);
    }
    return copy_strided(im, &s, im->inputs[0]->integer, &im->result, error);
}

/* Axis i becomes what axis order[i] was. */
static pleat_status permute(importer *im, value *v, const int *order, pleat_error *error)
{
    const onnx_shape old = v->shape;
    const tensor_view view = transposed_view(old.rank, old.dims, order);
    TRY(reorder_constant(im, v, &view, error));
    for (int i = 0; i < old.rank; i++)
        v->shape.dims[i] = old.dims[order[i]];
    return PLEAT_OK;
}

pleat_status transpose_matrix(importer *im, value *matrix, pleat_error *error)
{
    const int64_t rows = matrix->shape.dims[0], cols = matrix->shape.dims[1];
    const Onnx__Tensor *stored = matrix->stored;
    if (!stored || stored->n_dims != 2 || stored->dims[matrix->transposed] != rows)
        return permute(im, matrix, (const int[MAX_AXES]){1, 0}, error);
    matrix->shape = (onnx_shape){2, {cols, rows}};
    matrix->transposed = !matrix->transposed;
    matrix->numbers = NULL;
    return PLEAT_OK;
}

static pleat_status import_transpose(importer *im, pleat_error *error)
{
    const int rank = im->inputs[0]->shape.rank;
    integer_list list;
    unsigned axes;
    TRY(list_setting(im, "perm", ATTRIBUTE_ONLY, &list, error));
    TRY(resolve_axes(&list, rank, &axes, error));
    if (list.given && list.count != rank)
        return MALFORMED(error, "attribute 'perm' should have %d entries", rank);
    int order[MAX_AXES] = {0};
    bool moves = false;
    for (int i = 0; i < rank; i++) {
        TRY(resolve_axis(list.given ? list.at[i] : rank - 1 - i, rank, &order[i], error));
        moves = moves || order[i] != i;
    }
    im->result = *im->inputs[0];
    if (!moves)
        return PLEAT_OK;
    if (im->result.kind != VALUE_CONSTANT)
        return transpose_image(im, &im->result, order, error);
    return rank == 2 ? transpose_matrix(im, &im->result, error)
                     : permute(im, &im->result, order, error);
}

static pleat_status fold_concat(importer *im, pleat_error *error)
{
    onnx_shape shape = im->inputs[0]->shape;
    int axis;
    TRY(resolve_axis(int_attribute(im, "axis", 1), shape.rank, &axis, error));
    shape.dims[axis] = 0;
    for (int i = 0; i < im->input_count; i++) {
        const onnx_shape *part = &im->inputs[i]->shape;
        TRY(require_numbers(im, im->inputs[i], error));
        for (int j = 0; j < shape.rank; j++)
            if (part->rank != shape.rank || (j != axis && part->dims[j] != shape.dims[j]))
                return MALFORMED(error, "the shapes of its inputs do not fit together");
        shape.dims[axis] += part->dims[axis];
    }
    TRY(new_constant(im, shape, im->inputs[0]->integer, &im->result, error));
    for (int64_t done = 0, row = 0; done < shape_count(&shape); row++) {
        for (int i = 0; i < im->input_count; i++) {
            const int64_t length = shape_span(&im->inputs[i]->shape, axis, shape.rank);
            memcpy(im->result.numbers + done, im->inputs[i]->numbers + row * length,
                   (size_t)length * sizeof(double));
            done += length;
        }
    }
    return PLEAT_OK;
}

pleat_status fold_arithmetic(importer *im, char operation, pleat_error *error)
{
    if (find_attribute(im, "axis"))
        return UNSUPPORTED(error, "attribute 'axis' is not supported between constants");
    strided operands[2];
    for (int i = 0; i < 2; i++) {
        TRY(require_numbers(im, im->inputs[i], error));
        operands[i] = strided_of(im->inputs[i]);
        TRY(broadcast(&operands[i], &im->inputs[!i]->shape, error));
    }
    const bool integer = im->inputs[0]->integer;
    TRY(new_constant(im, operands[0].shape, integer, &im->result, error));
    for (int64_t i = 0, count = shape_count(&im->result.shape); i < count; i++) {
        const double a = strided_element(&operands[0], i), b = strided_element(&operands[1], i);
        const double number = operation == '+'   ? a + b
                              : operation == '-' ? a - b
                              : operation == '*' ? a * b
                                                 : a / b;
        if (integer && !isfinite(number))
            return isnan(a + b) ? refuse_batch(error) : MALFORMED(error, "it divides by zero");
        im->result.numbers[i] = integer ? trunc(number) : number;
    }
    return PLEAT_OK;
}

static bool starts_with_constant(importer *im)
{
    return im->input_count > 1 && im->inputs[0]->kind == VALUE_CONSTANT;
}

const onnx_operator constant_operators[] = {
    {"Concat", fold_concat, 1, MAX_INPUTS, "axis:i", starts_with_constant},
    {"Constant", import_constant, 0, 0,
     .attributes = "value:t value_float:f value_floats:F value_int:i value_ints:I"},
    {"ConstantOfShape", import_constant_of_shape, 1, 1, .attributes = "value:t"},
    {"Expand", import_expand, 2, 2, .attributes = ""},
    {"Gather", import_gather, 2, 2, .attributes = "axis:i"},
    {"Shape", import_shape, 1, 1, .attributes = "start:i end:i"},
    {"Slice", import_slice, 1, 5, .attributes = "starts:I ends:I axes:I"},
    {"Transpose", import_transpose, 1, 1, .attributes = "perm:I"},
    {0}};
