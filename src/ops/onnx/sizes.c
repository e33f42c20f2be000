#include "ops/onnx/sizes.h"

#include <math.h>

#include "ops/onnx/constants.h"

/* No batch is 0 or negative, as the sizes are that Reshape and Expand leave open. */
static pleat_status compare(const importer *im, const double *x, double *result, pleat_error *error)
{
    const bool has_batch = im->inputs[0]->integer && isnan(x[0] + x[1]);
    *result = has_batch ? number_as_size(x[0]) == number_as_size(x[1]) : x[0] == x[1];
    return has_batch && (x[0] > 0 || x[1] > 0) ? refuse_batch_size(error) : PLEAT_OK;
}

static pleat_status fold_equal(importer *im, pleat_error *error)
{
    return fold_elements(im, true, compare, error);
}

static pleat_status choose(const importer *im, const double *x, double *result, pleat_error *error)
{
    *result = x[0] != 0 ? x[1] : x[2];
    return PLEAT_OK;
}

static pleat_status fold_where(importer *im, pleat_error *error)
{
    return fold_elements(im, im->inputs[1]->integer, choose, error);
}

/* It has the sign of the divisor, unless `fmod` asks for that of the dividend. */
static pleat_status take_remainder(const importer *im, const double *x, double *result,
                                   pleat_error *error)
{
    *result = fmod(x[0], x[1]);
    if (!int_attribute(im, "fmod", 0) && *result != 0 && (*result < 0) != (x[1] < 0))
        *result += x[1];
    if (!im->inputs[0]->integer || !isnan(*result))
        return PLEAT_OK;
    return x[1] == 0 ? MALFORMED(error, "it divides by zero") : refuse_batch_size(error);
}

static pleat_status fold_mod(importer *im, pleat_error *error)
{
    return fold_elements(im, im->inputs[0]->integer, take_remainder, error);
}

static pleat_status fold_range(importer *im, pleat_error *error)
{
    double start = 0, limit = 0, step = 0;
    TRY(number_setting(im, NULL, 0, &start, error));
    TRY(number_setting(im, NULL, 1, &limit, error));
    TRY(number_setting(im, NULL, 2, &step, error));
    if (step == 0)
        return MALFORMED(error, "its step is 0");
    const bool integer = im->inputs[0]->integer;
    const bool over_batch = integer && isnan(limit) && number_as_size(limit) == SYMBOLIC_BATCH &&
                            start == 0 && step == 1;
    limit = over_batch ? 2 : limit;
    const double count =
        ceil(integer ? (limit - start) / step : (float)(limit - start) / (float)step);
    if (isnan(count))
        return refuse_batch_size(error);
    TRY(new_constant(im, (onnx_shape){1, {max64(number_as_size(count), 0)}}, integer, &im->result,
                     error));
    for (int64_t i = 0; i < im->result.shape.dims[0]; i++)
        im->result.numbers[i] = start + (double)i * step;
    im->result.stands_for_batch = over_batch;
    return PLEAT_OK;
}

static bool multiplies_sizes(importer *im)
{
    const value *x = im->inputs[0];
    return x->kind == VALUE_CONSTANT && x->integer && x->shape.rank == 1 &&
           !int_attribute(im, "noop_with_empty_axes", 0);
}

static pleat_status fold_product(importer *im, pleat_error *error)
{
    value *x = im->inputs[0];
    TRY(require_numbers(im, x, error));
    TRY(new_constant(im, (onnx_shape){int_attribute(im, "keepdims", 1) != 0, {1}}, true,
                     &im->result, error));
    double *product = im->result.numbers;
    *product = 1;
    for (int64_t i = 0; i < x->shape.dims[0]; i++) {
        if (!isnan(*product + x->numbers[i]))
            *product *= x->numbers[i];
        else if (!compute_with_batch(*product, '*', x->numbers[i], product))
            return refuse_batch_size(error);
    }
    return PLEAT_OK;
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

const onnx_operator size_operators[] = {
    {"Equal", fold_equal, 2, 2, .attributes = ""},
    {"Mod", fold_mod, 2, 2, .attributes = "fmod:i"},
    {"Range", fold_range, 3, 3, .attributes = ""},
    {"ReduceProd", fold_product, 1, 2, "axes:I keepdims:i noop_with_empty_axes:i",
     multiplies_sizes},
    {"Shape", import_shape, 1, 1, .attributes = "start:i end:i"},
    {"Where", fold_where, 3, 3, .attributes = ""},
    {0}};
