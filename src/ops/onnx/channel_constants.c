#include "ops/onnx/channel_constants.h"

#include <math.h>

#include "ops/list.h"
#include "ops/onnx/order.h"
#include "ops/scale.h"

bool suits_channels(char operation, const value *constant, bool comes_first)
{
    if (!strchr(comes_first ? "+-*" : "+-*/", operation))
        return false;
    for (int64_t i = 0; i < shape_count(&constant->shape); i++)
        if (!isfinite((float)(operation == '/' ? 1 / constant->numbers[i] : constant->numbers[i])))
            return false;
    return true;
}

static double number_for(const value *constant, int64_t channel)
{
    return constant->numbers[shape_count(&constant->shape) > 1 ? channel : 0];
}

static int64_t channels_of(const importer *im, const value *x)
{
    return im->draft.nodes[x->layer].shape.c;
}

static const setting *setting_of(const node *n, const char *key)
{
    return setting_named(n->op->settings, slice_of(key));
}

/* Weights are loaded long after the current node has gone. */
static pleat_status keep(importer *im, const value *constant, value **kept, pleat_error *error)
{
    *kept = pool_copy(&im->memory, constant, 1, sizeof *constant);
    return *kept ? PLEAT_OK : FAIL_MEMORY(error, sizeof *constant, "the graph");
}

/* ---- What learns ---- */

bool is_bias_of(const importer *im, const value *x, const value *constant)
{
    const node *n = &im->draft.nodes[x->layer];
    const setting *bias = n->op ? setting_of(n, "bias") : NULL;
    return x->exclusive && bias && !*setting_number(bias, n) && constant->shape.rank > 0 &&
           shape_count(&constant->shape) == n->shape.c;
}

static pleat_status set_bias(importer *im, const value *x, const value *bias, pleat_error *error)
{
    node *n = &im->draft.nodes[x->layer];
    *setting_number(setting_of(n, "bias"), n) = 1;
    im->result = *x;
    return keep(im, bias, &im->weights[x->layer].tensors[BIAS], error);
}

/* Factors that are all equal have not been trained, and so tell how the layer starts. */
static node scale_of(const importer *im, int input, const value *factors)
{
    bool alike = !im->is_pleats;
    for (int64_t i = 0; i < shape_count(&factors->shape); i++)
        alike = alike && factors->numbers[i] == factors->numbers[0];
    return scale_after(input, alike ? factors->numbers[0] : 1);
}

static bool may_learn(const importer *im, const value *x, const value *factors)
{
    return factors->from_initializer && channels_of(im, x) > 1 &&
           shape_count(&factors->shape) == channels_of(im, x);
}

/* The response norm of ConvNeXt V2 scales a product of two images. */
static bool is_learnt_scale(const importer *im, const value *x, const value *factors)
{
    if (is_marked_as(im, &op_scale))
        return shape_count(&factors->shape) == channels_of(im, x);
    return !im->is_pleats && may_learn(im, x, factors) &&
           im->draft.nodes[x->layer].op == op_named(slice_of("mul"));
}

static pleat_status add_scale(importer *im, const value *x, const value *factors,
                              pleat_error *error)
{
    value *tensors[MAX_NODE_PARAMS] = {0};
    node n = scale_of(im, x->layer, factors);
    TRY(keep(im, factors, &tensors[WEIGHT], error));
    TRY(add_weighted_layer(im, &n, x->shape.rank, tensors, error));
    result_like(im, x);
    return PLEAT_OK;
}

pleat_status find_layer_scale(importer *im, const value *term, pleat_error *error)
{
    value *factors = im->weights[term->layer].lone_factors;
    node *n = &im->draft.nodes[term->layer];
    if (!factors || im->is_pleats || !im->weights[n->inputs[0]].tensors[WEIGHT])
        return PLEAT_OK;
    node scale = scale_of(im, n->inputs[0], factors);
    choose_name(im, factors, scale.name);
    if (scale.name[0])
        memcpy(n->name, scale.name, MAX_NAME);
    memcpy(n->settings, scale.settings, sizeof n->settings);
    n->op = scale.op;
    im->weights[term->layer] = (layer_weights){.tensors[WEIGHT] = factors};
    return from_graph(n->op->infer(n, &n->shape, error), error);
}

/* ---- What stays ---- */

/* A batch norm that is never measured scales each channel, and for inference folds into a
 * convolution before it. On the input, a convolution lets a small network keep its faster layout.
 */
static pleat_status add_arithmetic_layer(importer *im, const value *x, pleat_error *error)
{
    node n = layer_on(op_named(slice_of(x->layer == 0 ? "conv" : "batchnorm")), x);
    if (x->layer == 0)
        *setting_number(setting_of(&n, "filters"), &n) =
            *setting_number(setting_of(&n, "groups"), &n) = channels_of(im, x);
    else
        *setting_real(setting_of(&n, "eps"), &n) = 0;
    TRY(add_elementwise_layer(im, &n, x, error));
    layer_weights *w = &im->weights[im->result.layer];
    value scale, shift;
    TRY(new_constant(im, (onnx_shape){1, {channels_of(im, x)}}, false, &scale, error));
    TRY(new_constant(im, scale.shape, false, &shift, error));
    *w = (layer_weights){.is_arithmetic = true, .scale = scale.numbers, .shift = shift.numbers};
    for (int64_t c = 0; c < channels_of(im, x); c++)
        w->scale[c] = 1;
    return PLEAT_OK;
}

static pleat_status change_channels(importer *im, char operation, const value *x,
                                    const value *constant, bool comes_first, pleat_error *error)
{
    /* The layer is x's own, if nothing else reads that. */
    const bool is_new = !x->exclusive || !im->weights[x->layer].scale;
    im->result = *x;
    if (is_new)
        TRY(add_arithmetic_layer(im, x, error));
    layer_weights *w = &im->weights[im->result.layer];
    for (int64_t c = 0; c < channels_of(im, x); c++) {
        const double number = number_for(constant, c);
        const double times = operation == '*'                  ? number
                             : operation == '/'                ? 1 / number
                             : operation == '-' && comes_first ? -1
                                                               : 1;
        w->scale[c] *= times;
        w->shift[c] *= times;
        if (operation == '+' || operation == '-')
            w->shift[c] += operation == '-' && !comes_first ? -number : number;
    }
    w->lone_factors = NULL;
    return is_new && operation == '*' && may_learn(im, x, constant)
               ? keep(im, constant, &w->lone_factors, error)
               : PLEAT_OK;
}

pleat_status combine_by_channel(importer *im, char operation, const value *x, const value *constant,
                                bool comes_first, pleat_error *error)
{
    if (operation == '+' && is_bias_of(im, x, constant))
        return set_bias(im, x, constant, error);
    if (operation == '*' && is_learnt_scale(im, x, constant))
        return add_scale(im, x, constant, error);
    return change_channels(im, operation, x, constant, comes_first, error);
}
