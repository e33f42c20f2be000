#include "ops/onnx/standardized.h"

#include <math.h>
#include <string.h>

enum { OPERAND, GAINS, SHIFTS, MEANS, VARIANCES, ALL_INPUTS };

static int64_t flag_of(const Onnx__Node *source, const char *name, int64_t otherwise)
{
    for (size_t i = 0; i < source->n_attribute; i++)
        if (strcmp(source->attribute[i]->name, name) == 0)
            return source->attribute[i]->i;
    return otherwise;
}

/* Each of these has been the way to ask for the statistics of the batch. */
static bool is_training_norm(int64_t opset, const Onnx__Node *source)
{
    return strcmp(source->op_type, "BatchNormalization") == 0 &&
           (flag_of(source, "training_mode", 0) || !flag_of(source, "is_test", opset >= 7) ||
            (opset < 14 && source->n_output > 1 && source->output[1][0]));
}

size_t needed_inputs(const importer *im, const Onnx__Node *source)
{
    return source->n_input > MEANS && is_training_norm(im->opset, source) ? MEANS : source->n_input;
}

static bool is_in_training_mode(importer *im)
{
    return is_training_norm(im->opset, im->node);
}

static bool is_of_constant(importer *im)
{
    return im->inputs[OPERAND]->kind == VALUE_CONSTANT;
}

/* The mean of the channel's distances from `centre`, or of their squares. */
static double moment(const value *x, int64_t channel, double centre, bool squared)
{
    const int64_t run = shape_span(&x->shape, 2, x->shape.rank);
    double sum = 0;
    for (int64_t n = 0; n < x->shape.dims[0]; n++) {
        const double *at = x->numbers + (n * x->shape.dims[1] + channel) * run;
        for (int64_t i = 0; i < run; i++)
            sum += (at[i] - centre) * (squared ? at[i] - centre : 1);
    }
    return sum / (double)(x->shape.dims[0] * run);
}

static void standardize_channel(importer *im, int64_t channel, double epsilon)
{
    value *const *in = im->inputs;
    const value *x = in[OPERAND];
    const bool given = im->input_count == ALL_INPUTS;
    const double mean = given ? in[MEANS]->numbers[channel] : moment(x, channel, 0, false);
    const double variance =
        given ? in[VARIANCES]->numbers[channel] : moment(x, channel, mean, true);
    const double gain = in[GAINS]->numbers[channel] / sqrt(variance + epsilon);
    const int64_t run = shape_span(&x->shape, 2, x->shape.rank);
    for (int64_t n = 0; n < x->shape.dims[0]; n++) {
        const int64_t start = (n * x->shape.dims[1] + channel) * run;
        for (int64_t i = start; i < start + run; i++)
            im->result.numbers[i] = (x->numbers[i] - mean) * gain + in[SHIFTS]->numbers[channel];
    }
}

static pleat_status fold_standardized(importer *im, pleat_error *error)
{
    const value *x = im->inputs[OPERAND];
    if (!is_of_constant(im))
        return UNSUPPORTED(error, "training_mode is not supported; export the model for inference");
    if (!int_attribute(im, "spatial", 1))
        return UNSUPPORTED(error, "attribute 'spatial' must be 1");
    if (x->shape.rank < 2 || shape_count(&x->shape) == 0)
        return MALFORMED(error, "'%s' has no channels to normalise", x->name);
    for (int i = 0; i < im->input_count; i++) {
        value *v = im->inputs[i];
        TRY(require_numbers(im, v, error));
        if (v->integer || (i != OPERAND && shape_count(&v->shape) != x->shape.dims[1]))
            return MALFORMED(error, "'%s' should hold real numbers for each channel", v->name);
    }
    TRY(new_constant(im, x->shape, false, &im->result, error));
    for (int64_t c = 0; c < x->shape.dims[1]; c++)
        standardize_channel(im, c, float_attribute(im, "epsilon", 1e-5F));
    return PLEAT_OK;
}

const onnx_operator standardizing_operators[] = {
    {"BatchNormalization", fold_standardized, MEANS, MEANS, BATCH_NORM_ATTRIBUTES,
     is_in_training_mode},
    {"BatchNormalization", fold_standardized, ALL_INPUTS, ALL_INPUTS, BATCH_NORM_ATTRIBUTES,
     is_of_constant},
    {0}};
