#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ops/onnx/importer.h"

const Onnx__Attribute *find_attribute(const importer *im, const char *name)
{
    for (size_t i = 0; name && i < im->node->n_attribute; i++)
        if (strcmp(im->node->attribute[i]->name, name) == 0)
            return im->node->attribute[i];
    return NULL;
}

int64_t int_attribute(const importer *im, const char *name, int64_t otherwise)
{
    const Onnx__Attribute *found = find_attribute(im, name);
    return found ? found->i : otherwise;
}

float float_attribute(const importer *im, const char *name, float otherwise)
{
    const Onnx__Attribute *found = find_attribute(im, name);
    return found ? found->f : otherwise;
}

const char *text_attribute(const importer *im, const char *name, const char *otherwise)
{
    const Onnx__Attribute *found = find_attribute(im, name);
    return found ? found->s : otherwise;
}

/* A quiet NaN, whose payload counts the batches. */
#define BATCH_NAN UINT64_C(0x7ff8000000000000)

double size_as_number(int64_t size)
{
    double number = (double)size;
    if (is_symbolic(size))
        memcpy(&number, &(uint64_t){BATCH_NAN | (uint64_t)(batches_in(size) - 1)}, sizeof number);
    return number;
}

int64_t number_as_size(double number)
{
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return isnan(number) ? SYMBOLIC_BATCH + (int64_t)(bits & MAX_DIMENSION)
                         : (int64_t)fmax(-(double)MAX_ELEMENTS, fmin(number, MAX_ELEMENTS));
}

pleat_status list_setting(importer *im, const char *attribute, int input, integer_list *list,
                          pleat_error *error)
{
    const Onnx__Attribute *found = find_attribute(im, attribute);
    value *v = input == ATTRIBUTE_ONLY ? NULL : im->inputs[input];
    *list = (integer_list){.given = found || v};
    if (!found && !v)
        return PLEAT_OK;
    if (!found)
        TRY(require_numbers(im, v, error));
    const int64_t count = found ? (int64_t)found->n_ints : shape_count(&v->shape);
    if (count > COUNT_OF(list->at))
        return UNSUPPORTED(error, "'%s' has too many entries", found ? attribute : v->name);
    for (list->count = 0; list->count < count; list->count++) {
        const double number = found ? (double)found->ints[list->count] : v->numbers[list->count];
        list->at[list->count] = number_as_size(number);
    }
    return PLEAT_OK;
}

pleat_status number_setting(importer *im, const char *attribute, int input, double *number,
                            pleat_error *error)
{
    const Onnx__Attribute *found = find_attribute(im, attribute);
    value *v = im->inputs[input];
    if (found)
        *number = found->f;
    if (found || !v)
        return PLEAT_OK;
    TRY(require_numbers(im, v, error));
    if (shape_count(&v->shape) != 1)
        return MALFORMED(error, "'%s' should be one number", v->name);
    *number = v->numbers[0];
    return PLEAT_OK;
}

double decimal_of(double rounded)
{
    char text[32];
    snprintf(text, sizeof text, "%.6g", rounded);
    const double decimal = strtod(text, NULL);
    return (float)decimal == (float)rounded ? decimal : rounded;
}

pleat_status resolve_axis(int64_t given, int rank, int *axis, pleat_error *error)
{
    if (given < -rank || given >= rank)
        return MALFORMED(error, "there is no axis %" PRId64 " among %d", given, rank);
    *axis = (int)(given < 0 ? given + rank : given);
    return PLEAT_OK;
}

pleat_status resolve_axes(const integer_list *list, int rank, unsigned *axes, pleat_error *error)
{
    *axes = 0;
    for (int i = 0, axis; i < list->count; i++) {
        TRY(resolve_axis(list->at[i], rank, &axis, error));
        if (*axes >> axis & 1)
            return MALFORMED(error, "axis %d is given twice", axis);
        *axes |= 1U << axis;
    }
    return PLEAT_OK;
}

sizes_text format_value(const value *v)
{
    sizes_text text = {"a scalar"};
    const onnx_shape *s = &v->shape;
    if (s->rank > 0 && is_symbolic(s->dims[0]))
        snprintf(text.chars, sizeof text.chars, "%.0" PRId64 "N%s%.150s",
                 s->dims[0] == SYMBOLIC_BATCH ? 0 : batches_in(s->dims[0]), s->rank > 1 ? "x" : "",
                 format_sizes(s->dims + 1, s->rank - 1).chars);
    else if (s->rank > 0)
        text = format_sizes(s->dims, s->rank);
    return text;
}

pleat_status require_constant(const value *v, pleat_error *error)
{
    if (v->kind != VALUE_CONSTANT)
        return UNSUPPORTED(error, "'%s' depends on the image; only a constant is supported here",
                           v->name);
    return PLEAT_OK;
}

static pleat_status allocate_numbers(importer *im, value *v, pleat_error *error)
{
    if (!shape_is_valid(&v->shape))
        return MALFORMED(error, "a constant of %s is impossible", format_value(v).chars);
    const int64_t count = shape_count(&v->shape);
    im->folded += count;
    if (im->folded > MAX_FOLDED_NUMBERS)
        return UNSUPPORTED(
            error, "a constant of %s is too large to fold; the limit is 2^26 numbers in all",
            format_value(v).chars);
    v->numbers = pool_alloc(&im->memory, count, sizeof(double));
    return v->numbers ? PLEAT_OK : FAIL_MEMORY(error, 8 * count, "a constant");
}

pleat_status require_numbers(importer *im, value *v, pleat_error *error)
{
    TRY(require_constant(v, error));
    if (v->numbers)
        return PLEAT_OK;
    TRY(allocate_numbers(im, v, error));
    return tensor_doubles(v->stored, im->path, v->transposed, v->numbers, error);
}

pleat_status new_constant(importer *im, onnx_shape shape, bool integer, value *v,
                          pleat_error *error)
{
    *v = (value){.kind = VALUE_CONSTANT, .shape = shape, .integer = integer};
    return allocate_numbers(im, v, error);
}

pleat_status reorder_constant(importer *im, value *v, const tensor_view *view, pleat_error *error)
{
    if (view->count == 0 || shape_count(&v->shape) == 0)
        return PLEAT_OK;
    TRY(require_numbers(im, v, error));
    const double *old = v->numbers;
    v->stored = NULL;
    v->transposed = false;
    TRY(allocate_numbers(im, v, error));
    for (int64_t i = 0, count = shape_count(&v->shape); i < count; i++) {
        int64_t at = 0;
        for (int64_t j = view->count - 1, rest = i; j >= 0; rest /= view->loops[j--].size)
            at += rest % view->loops[j].size * view->loops[j].step;
        v->numbers[i] = old[at];
    }
    return PLEAT_OK;
}

pleat_status stored_constant(const importer *im, const Onnx__Tensor *tensor, value *v,
                             pleat_error *error)
{
    v->kind = VALUE_CONSTANT;
    v->origin = v->stored = tensor;
    v->integer = !is_real(element_of(tensor->data_type));
    return tensor_check(tensor, im->path, &v->shape, error);
}
