#include "ops/onnx/functions.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "kernels/plain_functions.h"
#include "ops/list.h"
#include "ops/onnx/constants.h"
#include "ops/onnx/views.h"

static const op *op_of(activation kind)
{
    int index = 0;
    while (op_at(index)->fusion.function != kind)
        index++;
    return op_at(index);
}

static double folded(activation kind, function_settings s, double x)
{
    const activation_settings rounded = {(float)s.alpha, (float)s.beta};
    if (kind > ACTIVATION_LAST_INLINE)
        return plain_function(kind, rounded, x);
    /* Sizes are clipped too, and a float does not hold them all. */
    if (kind == ACTIVATION_RELU || kind == ACTIVATION_CLIP) {
        x = x < s.alpha ? s.alpha : x;
        return kind == ACTIVATION_CLIP && x > s.beta ? s.beta : x;
    }
    float number = (float)x;
    kernels_at(0)->activate(kind, rounded, &number, &number, 1);
    return number;
}

static pleat_status fold_function(importer *im, activation kind, function_settings settings,
                                  value *x, pleat_error *error)
{
    TRY(require_numbers(im, x, error));
    TRY(new_constant(im, x->shape, x->integer, &im->result, error));
    for (int64_t i = 0; i < shape_count(&x->shape); i++) {
        if (x->integer && isnan(x->numbers[i]))
            return refuse_batch_size(error);
        const double number = folded(kind, settings, x->numbers[i]);
        im->result.numbers[i] = x->integer ? trunc(number) : (float)number;
    }
    return PLEAT_OK;
}

pleat_status apply_function(importer *im, activation kind, function_settings settings, value *x,
                            pleat_error *error)
{
    if (x->kind == VALUE_CONSTANT)
        return fold_function(im, kind, settings, x, error);
    node n = layer_on(op_of(kind), x);
    *SETTINGS_OF(&n, function_settings) = settings;
    return add_elementwise_layer(im, &n, x, error);
}

/* ---- One node ---- */

/* The operator's attributes are the op's settings, in the same order. */
static slice attribute_name(const onnx_operator *row, int64_t index)
{
    slice rest = slice_of(row->attributes), word = {0};
    for (int64_t i = 0; i <= index; i++)
        word = slice_cut(&rest, " ");
    return slice_cut(&word, ":");
}

static pleat_status import_function_node(importer *im, pleat_error *error)
{
    activation kind = ACTIVATION_RELU;
    while (!function_forms[kind].reads ||
           strcmp(function_forms[kind].reads->name, im->node->op_type) != 0)
        kind++;
    const node n = node_of(op_of(kind), 0);
    for (const setting *s = n.op->settings; s && s->key; s++) {
        const slice name = attribute_name(function_forms[kind].reads, s - n.op->settings);
        for (size_t i = 0; i < im->node->n_attribute; i++)
            if (slice_equals(name, im->node->attribute[i]->name))
                *setting_real(s, &n) = decimal_of(im->node->attribute[i]->f);
    }
    return apply_function(im, kind, *SETTINGS_OF(&n, function_settings), im->inputs[0], error);
}

static void write_with_attributes(layer_writer *l, const char *op_type)
{
    const setting *list = l->n->op->settings;
    write_main(l, op_type);
    for (const setting *s = list; s && s->key; s++) {
        const slice name = attribute_name(l->n->op->onnx->reads, s - list);
        write_float(l->w, writer_text(l->w, "%.*s", SLICE_ARGS(name)),
                    (float)*setting_real(s, l->n));
    }
}

/* ONNX's usual slope is 0.2, and PyTorch's, which descriptions take, is 1/6. */
static function_settings hard_sigmoid_settings(const importer *im)
{
    return (function_settings){decimal_of(float_attribute(im, "alpha", 0.2F)),
                               decimal_of(float_attribute(im, "beta", 0.5F))};
}

static pleat_status import_hard_sigmoid(importer *im, pleat_error *error)
{
    return apply_function(im, ACTIVATION_HARD_SIGMOID, hard_sigmoid_settings(im), im->inputs[0],
                          error);
}

static pleat_status import_swish(importer *im, pleat_error *error)
{
    return float_attribute(im, "alpha", 1) == 1 ? import_function_node(im, error)
                                                : UNSUPPORTED(error, "attribute 'alpha' must be 1");
}

static pleat_status import_gelu(importer *im, pleat_error *error)
{
    const char *form = text_attribute(im, "approximate", "none");
    const bool exact = strcmp(form, "none") == 0;
    if (!exact && strcmp(form, "tanh") != 0)
        return UNSUPPORTED(error, "attribute 'approximate' must be none or tanh");
    return apply_function(im, exact ? ACTIVATION_GELU : ACTIVATION_GELU_TANH, WITHOUT_SETTINGS,
                          im->inputs[0], error);
}

static pleat_status import_clip(importer *im, pleat_error *error)
{
    double low = -FLT_MAX, high = FLT_MAX;
    TRY(number_setting(im, "min", 1, &low, error));
    TRY(number_setting(im, "max", 2, &high, error));
    if (isnan(low) || isnan(high))
        return UNSUPPORTED(error, "min and max must be numbers");
    if (low <= -FLT_MAX && high >= FLT_MAX)
        return import_identity(im, error);
    if (low == 0 && (high == 6 || high >= FLT_MAX) && !is_marked_as(im, op_of(ACTIVATION_CLIP)))
        return apply_function(im, high == 6 ? ACTIVATION_RELU6 : ACTIVATION_RELU, WITHOUT_SETTINGS,
                              im->inputs[0], error);
    const function_settings ends = {decimal_of(fmax(low, -FLT_MAX)),
                                    decimal_of(fmin(high, FLT_MAX))};
    return apply_function(im, ACTIVATION_CLIP, ends, im->inputs[0], error);
}

static void write_clip(layer_writer *l, const char *op_type)
{
    const activation_settings ends = l->n->op->fusion.function == ACTIVATION_RELU6
                                         ? (activation_settings){0, 6}
                                         : node_activation_settings(l->n);
    add_scalar_operand(l, "min", ends.alpha);
    add_scalar_operand(l, "max", ends.beta);
    write_main(l, op_type);
}

static void write_power(layer_writer *l, const char *op_type)
{
    add_scalar_operand(l, "exponent", node_activation_settings(l->n).alpha);
    write_main(l, op_type);
}

/* ---- Chains ---- */

#define CHAIN_READER(name, kind, ...)                                                            \
    static pleat_status name(importer *im, const chain_match *match, pleat_error *error)         \
    {                                                                                            \
        return apply_function(im, kind, (function_settings){__VA_ARGS__}, im->inputs[0], error); \
    }

CHAIN_READER(read_silu, ACTIVATION_SILU, 0, 0)
CHAIN_READER(read_hard_sigmoid, ACTIVATION_HARD_SIGMOID, 1.0F / 6, 0.5)
CHAIN_READER(read_hard_swish, ACTIVATION_HARD_SWISH, 0, 0)
CHAIN_READER(read_gelu, ACTIVATION_GELU, 0, 0)
CHAIN_READER(read_gelu_tanh, ACTIVATION_GELU_TANH, 0, 0)
CHAIN_READER(read_mish, ACTIVATION_MISH, 0, 0)

static bool has_usual_gate(importer *im, const chain_match *match)
{
    chain_focus(im, match, "gate");
    const function_settings s = hard_sigmoid_settings(im);
    return im->input_count == 1 && is_nearly(s.alpha, 1.0 / 6) && s.beta == 0.5;
}

/* In whichever order the factors were written. */
#define PRODUCT(a, b, c) \
    "Mul(Mul(" a "," b ")," c ")|Mul(Mul(" a "," c ")," b ")|Mul(Mul(" b "," c ")," a ")"

#define RAMP "Clip(Add(x,3),0,6)"
#define ERF_GATE "Add(1,Erf(Div(x,1.41421356)|Mul(x,0.70710678)))"
#define ERFC_GATE "Sub(1,Erf(Mul(Neg(x),0.70710678)|Mul(x,-0.70710678)))"
#define CUBIC "Add(x,Mul(0.044715,Pow(x,3)|Mul(x,Mul(x,x))))"
#define TANH_GATE "Add(1,Tanh(Mul(0.79788456," CUBIC ")))"

static const onnx_chain silu_chains[] = {{.pattern = "Mul(x,Sigmoid(x))", .read = read_silu}, {0}};

static const onnx_chain hard_sigmoid_chains[] = {
    {.pattern = "Div(" RAMP ",6)|Mul(" RAMP ",0.16666667)", .read = read_hard_sigmoid}, {0}};

static const onnx_chain hard_swish_chains[] = {
    {"Mul(x,gate=HardSigmoid(x))", read_hard_swish, has_usual_gate},
    {.pattern = "Mul(x,Div(" RAMP ",6))|Div(Mul(x," RAMP "),6)|" PRODUCT("x", RAMP, "0.16666667"),
     .read = read_hard_swish},
    {0}};

static const onnx_chain gelu_chains[] = {
    {.pattern = PRODUCT("x", "0.5", ERF_GATE "|" ERFC_GATE), .read = read_gelu}, {0}};

static const onnx_chain gelu_tanh_chains[] = {
    {.pattern = PRODUCT("x", "0.5", TANH_GATE), .read = read_gelu_tanh}, {0}};

static const onnx_chain mish_chains[] = {{.pattern = "Mul(x,Tanh(Softplus(x)))", .read = read_mish},
                                         {0}};

/* Opset 17 has no operator for these, so they are written as x times a gate. */

static const char *write_step(layer_writer *l, const char *op_type, const char *role,
                              const char *input)
{
    return write_part(l, op_type, role, &input, 1);
}

static const char *write_with_number(layer_writer *l, const char *op_type, const char *role,
                                     const char *input, float number)
{
    const char *name = part_name(l, writer_text(l->w, "%s_number", role));
    return write_part(l, op_type, role, (const char *[]){input, write_scalar(l->w, name, number)},
                      2);
}

static const char *write_gelu_gate(layer_writer *l, const char *x)
{
    const char *curve;
    if (l->n->op->fusion.function == ACTIVATION_GELU) {
        curve =
            write_step(l, "Erf", "curve", write_with_number(l, "Div", "scaled", x, (float)M_SQRT2));
    } else {
        const char *cube = write_with_number(l, "Pow", "cube", x, 3);
        const char *terms[] = {x, write_with_number(l, "Mul", "term", cube, 0.044715F)};
        const char *sum = write_part(l, "Add", "cubic", terms, 2);
        curve =
            write_step(l, "Tanh", "curve", write_with_number(l, "Mul", "scaled", sum, 0.79788456F));
    }
    return write_with_number(l, "Mul", "gate", write_with_number(l, "Add", "raised", curve, 1),
                             0.5F);
}

static void write_gated(layer_writer *l, const char *op_type)
{
    const activation kind = l->n->op->fusion.function;
    const char *x = l->operands[0];
    l->operands[l->operand_count++] =
        kind == ACTIVATION_SILU ? write_step(l, "Sigmoid", "gate", x)
        : kind == ACTIVATION_MISH
            ? write_step(l, "Tanh", "gate", write_step(l, "Softplus", "softplus", x))
            : write_gelu_gate(l, x);
    write_main(l, op_type);
}

/* clang-format off */
#define READS(...) .reads = (const onnx_operator[]){{__VA_ARGS__}, {0}}
#define NODE(type, read, list) \
    READS(type, read, 1, 1, .attributes = (list)), .written_as = (type), .write = write_with_attributes
#define PLAIN(type) NODE(type, import_function_node, "")
#define GATED(list) .written_as = "Mul", .write = write_gated, .chains = (list)
/* clang-format on */

const onnx_forms function_forms[ACTIVATION_COUNT] = {
    [ACTIVATION_RELU] = {PLAIN("Relu")},
    [ACTIVATION_RELU6] = {.written_as = "Clip", .write = write_clip},
    [ACTIVATION_SILU] = {READS("Swish", import_swish, 1, 1, .attributes = "alpha:f"),
                         GATED(silu_chains)},
    [ACTIVATION_SIGMOID] = {PLAIN("Sigmoid")},
    [ACTIVATION_TANH] = {PLAIN("Tanh")},
    [ACTIVATION_LEAKY_RELU] = {NODE("LeakyRelu", import_function_node, "alpha:f")},
    [ACTIVATION_CLIP] = {READS("Clip", import_clip, 1, 3, .attributes = "min:f max:f"),
                         .written_as = "Clip", .write = write_clip},
    [ACTIVATION_HARD_SIGMOID] = {NODE("HardSigmoid", import_hard_sigmoid, "alpha:f beta:f"),
                                 .chains = hard_sigmoid_chains},
    [ACTIVATION_HARD_SWISH] = {PLAIN("HardSwish"), .chains = hard_swish_chains},
    [ACTIVATION_GELU] = {READS("Gelu", import_gelu, 1, 1, .attributes = "approximate:s"),
                         GATED(gelu_chains)},
    [ACTIVATION_GELU_TANH] = {GATED(gelu_tanh_chains)},
    [ACTIVATION_MISH] = {READS("Mish", import_function_node, 1, 1, .attributes = ""),
                         GATED(mish_chains)},
    [ACTIVATION_ELU] = {NODE("Elu", import_function_node, "alpha:f")},
    [ACTIVATION_SOFTPLUS] = {PLAIN("Softplus")},
    [ACTIVATION_SELU] = {NODE("Selu", import_function_node, "alpha:f gamma:f")},
    [ACTIVATION_CELU] = {NODE("Celu", import_function_node, "alpha:f")},
    [ACTIVATION_SOFTSIGN] = {PLAIN("Softsign")},
    [ACTIVATION_ABS] = {PLAIN("Abs")},
    [ACTIVATION_NEG] = {PLAIN("Neg")},
    [ACTIVATION_SQRT] = {PLAIN("Sqrt")},
    [ACTIVATION_RECIPROCAL] = {PLAIN("Reciprocal")},
    [ACTIVATION_POWER] = {.written_as = "Pow", .write = write_power},
    [ACTIVATION_EXP] = {PLAIN("Exp")},
    [ACTIVATION_LOG] = {PLAIN("Log")},
    [ACTIVATION_ERF] = {PLAIN("Erf")},
    [ACTIVATION_SIN] = {PLAIN("Sin")},
    [ACTIVATION_COS] = {PLAIN("Cos")},
    [ACTIVATION_FLOOR] = {PLAIN("Floor")},
    [ACTIVATION_CEIL] = {PLAIN("Ceil")},
    [ACTIVATION_ROUND] = {PLAIN("Round")},
    [ACTIVATION_SIGN] = {PLAIN("Sign")},
};
