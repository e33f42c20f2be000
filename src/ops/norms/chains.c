/* Norms that exporters write as small ops. The axes of their means tell which kind they are. */
#include <math.h>

#include "ops/norms/import.h"
#include "ops/onnx/order.h"

/* Whether a constant has a number for each channel of x's layer, and meets x in just that way. */
static bool lies_along_channels(const importer *im, const value *x, const value *constant)
{
    const onnx_shape *s = &constant->shape;
    const int64_t channels = layer_of(im, x)->shape.c;
    const int skipped = x->shape.rank - s->rank;
    if (constant->kind != VALUE_CONSTANT || constant->integer || s->rank == 0 || skipped < 0 ||
        shape_count(s) != channels)
        return false;
    /* Its long axes count as one. */
    int first = 0, end = s->rank;
    while (first < s->rank - 1 && s->dims[first] == 1)
        first++;
    while (end > first + 1 && s->dims[end - 1] == 1)
        end--;
    value joined = *x;
    for (int i = first; i < end; i++) {
        if (skipped + i == 0 || s->dims[i] != x->shape.dims[skipped + i])
            return false;
        joined.shape.dims[skipped + i] = i == first ? channels : 1;
    }
    return counts_groups(im, &joined, skipped + first);
}

static bool scales_a_norm(importer *im)
{
    const bool reversed = im->inputs[0]->kind == VALUE_CONSTANT;
    const value *x = im->inputs[reversed];
    if (x->kind != VALUE_IMAGE || !x->exclusive)
        return false;
    const node *n = layer_of(im, x);
    return (n->op == &op_instancenorm || n->op == &op_groupnorm || n->op == &op_layernorm) &&
           !norm_settings_of(n)->affine && lies_along_channels(im, x, im->inputs[!reversed]);
}

/* A sum that follows then gives it a bias, as it would any layer that has none. */
static pleat_status import_weight(importer *im, pleat_error *error)
{
    const bool reversed = im->inputs[0]->kind == VALUE_CONSTANT;
    value *x = im->inputs[reversed], *weight = im->inputs[!reversed];
    node *n = layer_of(im, x);
    char name[MAX_NAME];
    norm_settings_of(n)->affine = true;
    norm_settings_of(n)->bias = false;
    im->weights[x->layer].tensors[WEIGHT] = weight;
    choose_name(im, weight, name);
    if (name[0] && !im->is_pleats)
        memcpy(n->name, name, sizeof name);
    im->result = *x;
    return PLEAT_OK;
}

const onnx_operator norm_weight_operators[] = {{"Mul", import_weight, 2, 2, "", scales_a_norm},
                                               {0}};

/* What a chain comes to. */
typedef struct {
    double epsilon;
    bool center;
    enum { OVER_ONE_AXIS, OVER_GROUPS, OVER_ALL_BUT_ONE_AXIS } kind;
    int axis; /* the one that is summed, or else the one that is kept */
    int64_t groups;
} chained_norm;

/* The axes of a named mean that keeps its rank, or 0. */
static unsigned axes_of_mean(importer *im, const chain_match *match, const char *name)
{
    integer_list list;
    unsigned axes;
    chain_focus(im, match, name);
    const bool fits =
        int_attribute(im, "keepdims", 1) && list_setting(im, "axes", 1, &list, NULL) == PLEAT_OK &&
        resolve_axes(&list, chain_value(match, "x")->shape.rank, &axes, NULL) == PLEAT_OK;
    chain_focus(im, match, NULL);
    return fits ? axes : 0;
}

static bool choose_kind(const importer *im, const value *x, unsigned axes, chained_norm *norm)
{
    const onnx_shape s = sample_shape(im, x);
    int kept = 0;
    for (int i = 0; i < s.rank; i++) {
        if (!(axes >> i & 1) && s.dims[i] > 1) {
            kept++;
            norm->axis = i;
        }
    }
    const bool is_one_axis = __builtin_popcount(axes) == 1;
    norm->groups = kept ? s.dims[norm->axis] : 1;
    if (norm->center && (kept ? kept == 1 && counts_groups(im, x, norm->axis) : !is_one_axis)) {
        norm->kind = OVER_GROUPS;
    } else if (is_one_axis) {
        norm->kind = OVER_ONE_AXIS;
        norm->axis = __builtin_ctz(axes);
    } else {
        norm->kind = OVER_ALL_BUT_ONE_AXIS;
        return norm->center && kept == 1 && norm->axis > 0 && s.rank <= 1 + LAYER_AXES;
    }
    return true;
}

static bool understand(importer *im, const chain_match *match, chained_norm *norm)
{
    const value *x = chain_value(match, "x");
    value *epsilon = chain_value(match, "eps");
    if (x->kind != VALUE_IMAGE || epsilon->kind != VALUE_CONSTANT ||
        shape_count(&epsilon->shape) != 1 || epsilon->shape.rank > x->shape.rank ||
        require_numbers(im, epsilon, NULL) != PLEAT_OK)
        return false;
    *norm =
        (chained_norm){decimal_of(epsilon->numbers[0]), .center = chain_value(match, "m") != NULL};
    const unsigned axes = axes_of_mean(im, match, "v");
    return norm->epsilon >= 0 && isfinite(norm->epsilon) && axes && !(axes & 1) &&
           (!norm->center || axes_of_mean(im, match, "m") == axes) &&
           (!chain_value(match, "r") || axes_of_mean(im, match, "r") == axes) &&
           choose_kind(im, x, axes, norm);
}

/* With parameters, x must already lie as the norm needs it, since they are judged by that. */
static bool fits(importer *im, const chain_match *match)
{
    const value *x = chain_value(match, "x"), *weight = chain_value(match, "weight");
    chained_norm norm;
    if (!understand(im, match, &norm))
        return false;
    if (!weight)
        return true;
    const bool stays = norm.kind == OVER_GROUPS ||
                       (norm.kind == OVER_ONE_AXIS && counts_groups(im, x, norm.axis) &&
                        x->shape.dims[norm.axis] == layer_of(im, x)->shape.c);
    return stays && lies_along_channels(im, x, weight) &&
           lies_along_channels(im, x, chain_value(match, "bias"));
}

static pleat_status read_chain(importer *im, const chain_match *match, pleat_error *error)
{
    value x = *chain_value(match, "x");
    value *const tensors[] = {chain_value(match, "weight"), chain_value(match, "bias")};
    chained_norm norm = {0};
    axis_order order;
    understand(im, match, &norm);
    if (norm.kind != OVER_GROUPS && !tensors[WEIGHT])
        TRY(require_channels_on(im, &x, norm.axis, 0, &order, error));
    return norm.kind == OVER_ONE_AXIS
               ? add_norm(im, &op_layernorm, x,
                          (norm_settings){norm.epsilon, .center = norm.center}, tensors, error)
               : add_group_norm(im, &x, norm.groups, norm.epsilon, tensors, error);
}

#define MEAN_SQUARE(of) "v=ReduceMean(Pow(" of ",2)|Mul(" of "," of "))"
/* Keras takes off the square of what rounding has left of the mean. */
#define VARIANCE(of) \
    MEAN_SQUARE(of) "|Max(Sub(" MEAN_SQUARE(of) ",Mul(r=ReduceMean(Sub(x,m)),r)),0)"
#define DEVIATION(of) "Sqrt(Add(" VARIANCE(of) ",eps))"
#define INVERSE(of) "Reciprocal(" DEVIATION(of) ")|Div(1," DEVIATION(of) ")"
#define ROOT "Sqrt(Add(" MEAN_SQUARE("x") ",eps))"
#define CENTRED "Sub(x,m=ReduceMean(x))"

const onnx_chain norm_chains[] = {
    {"Div(" CENTRED "," DEVIATION("Sub(x,m)") ")", read_chain, fits},
    {"Mul(" CENTRED "," INVERSE("Sub(x,m)") ")", read_chain, fits},
    {"Div(x," ROOT ")|Mul(x,Reciprocal(" ROOT ")|Div(1," ROOT "))", read_chain, fits},
    /* Keras's, and TensorFlow's. */
    {"Add(Mul(" CENTRED ",Mul(weight," INVERSE("Sub(x,m)") ")),bias)", read_chain, fits},
    {"Add(Mul(x,scale=Mul(weight," INVERSE(
         CENTRED) ")),"
                  "Sub(bias,Mul(m,scale))|Add(bias,Mul(Neg(m),scale)))",
     read_chain, fits},
    {0}};
