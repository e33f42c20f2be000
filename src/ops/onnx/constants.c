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

pleat_status refuse_batch_size(pleat_error *error)
{
    return UNSUPPORTED(error, "computing with the size of the batch is not supported");
}

bool compute_with_batch(double a, char operation, double b, double *result)
{
    const double x = isnan(a) ? (double)batches_in(number_as_size(a)) : a,
                 y = isnan(b) ? (double)batches_in(number_as_size(b)) : b;
    const int batches = !!isnan(a) + (operation == '*' ? 1 : -1) * !!isnan(b);
    *result = operation == '*' ? x * y : x / y;
    if ((operation != '*' && operation != '/') || batches < 0 || batches > 1 ||
        !(*result >= 1 && *result <= MAX_DIMENSION) || *result != trunc(*result))
        return false;
    *result = batches ? size_as_number(SYMBOLIC_BATCH + ((int64_t)*result - 1)) : *result;
    return true;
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

/* A stored one is not read for this. */
static pleat_status transpose_matrix(importer *im, value *matrix, pleat_error *error)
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

pleat_status transpose_value(importer *im, value *v, const int *order, pleat_error *error)
{
    if (v->kind != VALUE_CONSTANT)
        return transpose_image(im, v, order, error);
    return v->shape.rank == 2 && order[0] == 1 ? transpose_matrix(im, v, error)
                                               : permute(im, v, order, error);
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
    return moves ? transpose_value(im, &im->result, order, error) : PLEAT_OK;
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

pleat_status fold_elements(importer *im, bool integer, element_function *compute,
                           pleat_error *error)
{
    strided operands[MOST_FOLDED_INPUTS] = {0};
    for (int i = 0; i < im->input_count; i++) {
        TRY(require_numbers(im, im->inputs[i], error));
        operands[i] = strided_of(im->inputs[i]);
        for (int j = 0; j < im->input_count; j++)
            TRY(broadcast(&operands[i], &im->inputs[j]->shape, error));
    }
    TRY(new_constant(im, operands[0].shape, integer, &im->result, error));
    for (int64_t i = 0, count = shape_count(&im->result.shape); i < count; i++) {
        double numbers[MOST_FOLDED_INPUTS];
        for (int j = 0; j < im->input_count; j++)
            numbers[j] = strided_element(&operands[j], i);
        TRY(compute(im, numbers, &im->result.numbers[i], error));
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
        if (integer && isnan(a + b) && compute_with_batch(a, operation, b, &im->result.numbers[i]))
            continue;
        if (integer && !isfinite(number))
            return isnan(a + b) ? refuse_batch_size(error) : MALFORMED(error, "it divides by zero");
        im->result.numbers[i] = integer ? trunc(number) : number;
    }
    return PLEAT_OK;
}

static bool has_only_constants(importer *im)
{
    for (int i = 0; i < im->input_count; i++)
        if (im->inputs[i]->kind != VALUE_CONSTANT)
            return false;
    return true;
}

const onnx_operator constant_operators[] = {
    {"Concat", fold_concat, 1, MAX_INPUTS, "axis:i", has_only_constants},
    {"Constant", import_constant, 0, 0,
     .attributes = "value:t value_float:f value_floats:F value_int:i value_ints:I"},
    {"Transpose", import_transpose, 1, 1, .attributes = "perm:I"},
    {0}};
