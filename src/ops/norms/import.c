/* ONNX's operators for norms. */
#include <string.h>

#include "ops/norms/import.h"
#include "ops/onnx/operators.h"
#include "ops/onnx/order.h"

pleat_status add_norm(importer *im, const op *kind, value x, norm_settings settings,
                      value *const tensors[LEARNT_ROLES], pleat_error *error)
{
    node n = layer_on(kind, &x);
    settings.affine = tensors[WEIGHT] != NULL;
    settings.bias = !tensors[WEIGHT] || tensors[BIAS];
    *norm_settings_of(&n) = settings;
    TRY(add_weighted_layer(im, &n, x.shape.rank, tensors, error));
    result_like(im, &x);
    return PLEAT_OK;
}

pleat_status add_group_norm(importer *im, const value *x, int64_t groups, double epsilon,
                            value *const tensors[LEARNT_ROLES], pleat_error *error)
{
    const bool by_channel = groups == layer_of(im, x)->shape.c &&
                            layer_of(im, x)->spatial_axes > 0 && !is_marked_as(im, &op_groupnorm);
    return add_norm(im, by_channel ? &op_instancenorm : &op_groupnorm, *x,
                    (norm_settings){epsilon, .groups = by_channel ? 0 : groups}, tensors, error);
}

bool counts_groups(const importer *im, const value *x, int axis)
{
    const onnx_shape s = sample_shape(im, x);
    const tensor_shape held = layer_of(im, x)->shape;
    const tensor_view last = channels_last_view(held);
    return held.c % s.dims[axis] == 0 &&
           ((is_plain_view(x) && shape_span(&s, 0, axis) == 1) ||
            (same_view(&x->view, &last) && shape_span(&s, axis, s.rank) == held.c));
}

static double epsilon_of(const importer *im)
{
    return decimal_of(float_attribute(im, "epsilon", 1e-5F));
}

/* Makes *v have `count` numbers, where each of its own stands for a run of `run`, and they then
 * start again. */
static pleat_status repeat_constant(importer *im, value *v, int64_t run, int64_t count,
                                    pleat_error *error)
{
    value repeated;
    if (shape_count(&v->shape) == count)
        return PLEAT_OK;
    TRY(require_numbers(im, v, error));
    TRY(new_constant(im, (onnx_shape){1, {count}}, v->integer, &repeated, error));
    for (int64_t i = 0; i < count; i++)
        repeated.numbers[i] = v->numbers[i / run % shape_count(&v->shape)];
    repeated.name = v->name;
    repeated.from_initializer = v->from_initializer;
    *v = repeated;
    return PLEAT_OK;
}

/* Copies of inputs 1 and 2 that last as long as the importer, and may be changed. */
static pleat_status copy_parameters(importer *im, value *tensors[LEARNT_ROLES], pleat_error *error)
{
    for (int role = 0; role < LEARNT_ROLES; role++) {
        const value *given = im->inputs[1 + role];
        tensors[role] = given ? pool_alloc(&im->memory, 1, sizeof(value)) : NULL;
        if (!given)
            continue;
        if (!tensors[role])
            return FAIL_MEMORY(error, sizeof(value), "the graph");
        TRY(require_constant(given, error));
        if (shape_count(&given->shape) == 0)
            return MALFORMED(error, "'%s' is empty", given->name);
        *tensors[role] = *given;
    }
    return PLEAT_OK;
}

/* ONNX wants ones and zeros where a norm has no parameters. Those are dropped, unless they may be
 * a parameter that has yet to learn, as an initializer may. */
static pleat_status drop_fillers(importer *im, value *tensors[LEARNT_ROLES], bool also_initializers,
                                 pleat_error *error)
{
    for (int role = BIAS; role >= WEIGHT; role--) {
        value *v = tensors[role];
        if (!v)
            continue;
        if (im->is_pleats ? !strchr(v->name, '#') : v->from_initializer && !also_initializers)
            break;
        TRY(require_numbers(im, v, error));
        for (int64_t i = 0; i < shape_count(&v->shape); i++)
            if (v->numbers[i] != (role == WEIGHT))
                return PLEAT_OK;
        tensors[role] = NULL;
    }
    return PLEAT_OK;
}

static pleat_status require_channels(const value *x, pleat_error *error)
{
    TRY(require_image(x, error));
    return x->shape.rank < 2 ? MALFORMED(error, "its input has no channels") : PLEAT_OK;
}

/* PyTorch writes group norm as this, on a view that has the groups for its channels. */
static pleat_status import_instance_norm(importer *im, pleat_error *error)
{
    value *x = im->inputs[0], *tensors[LEARNT_ROLES];
    TRY(require_channels(x, error));
    TRY(copy_parameters(im, tensors, error));
    const bool is_grouped = sample_shape(im, x).dims[0] == 1 && counts_groups(im, x, 1);
    const int64_t groups = x->shape.dims[1];
    const bool is_reshaped =
        layer_of(im, x)->shape.c != groups || layer_of(im, x)->spatial_axes != x->shape.rank - 2;
    TRY(drop_fillers(im, tensors, is_grouped && is_reshaped, error));
    if (!is_grouped || (tensors[WEIGHT] && layer_of(im, x)->shape.c != groups))
        TRY(require_layer(im, x, error));
    return add_group_norm(im, x, groups, epsilon_of(im), tensors, error);
}

/* Opset 18 has parameters for each group, and 21 for each channel. */
static pleat_status import_group_norm(importer *im, pleat_error *error)
{
    value *x = im->inputs[0], *tensors[LEARNT_ROLES];
    const int64_t groups = int_attribute(im, "num_groups", 0);
    TRY(require_channels(x, error));
    TRY(require_layer(im, x, error));
    const int64_t channels = x->shape.dims[1];
    if (groups < 1 || channels % groups != 0)
        return MALFORMED(error, "attribute 'num_groups' must divide the channels of %s",
                         format_value(x).chars);
    TRY(copy_parameters(im, tensors, error));
    for (int role = 0; role < LEARNT_ROLES; role++)
        if (tensors[role] && shape_count(&tensors[role]->shape) == groups)
            TRY(repeat_constant(im, tensors[role], channels / groups, channels, error));
    return add_group_norm(im, x, groups, epsilon_of(im), tensors, error);
}

/* ---- Layer norm ---- */

/* Imports a node that the file does not have. `b` is optional. */
static pleat_status apply(importer *im, const char *type, value a, const value *b, value *result,
                          pleat_error *error)
{
    const Onnx__Node *own = im->node;
    Onnx__Node made = ONNX__NODE__INIT;
    value second = b ? *b : a;
    made.op_type = (char *)type;
    im->node = &made;
    im->input_count = b ? 2 : 1;
    im->inputs[0] = &a;
    im->inputs[1] = b ? &second : NULL;
    im->inputs[2] = NULL;
    a.exclusive = second.exclusive = false;
    const pleat_status status = import_node(im, error);
    im->node = own;
    im->inputs[0] = im->inputs[1] = NULL;
    *result = im->result;
    result->name = a.name;
    return status;
}

/* The operator's other outputs, the mean and the inverse deviation, which few networks read. */
static pleat_status add_statistics(importer *im, value x, int first_axis, double epsilon,
                                   pleat_error *error)
{
    const value normalized = im->result;
    const uint64_t wanted = im->wanted_outputs;
    value axes, small, mean, v;
    im->wanted_outputs = 0;
    TRY(new_constant(im, (onnx_shape){1, {x.shape.rank - first_axis}}, true, &axes, error));
    TRY(new_constant(im, (onnx_shape){0}, false, &small, error));
    for (int axis = first_axis; axis < x.shape.rank; axis++)
        axes.numbers[axis - first_axis] = axis;
    small.numbers[0] = epsilon;
    axes.name = small.name = x.name;
    TRY(apply(im, "ReduceMean", x, &axes, &mean, error));
    TRY(apply(im, "Sub", x, &mean, &v, error));
    TRY(apply(im, "Mul", v, &v, &v, error));
    TRY(apply(im, "ReduceMean", v, &axes, &v, error));
    TRY(apply(im, "Add", v, &small, &v, error));
    TRY(apply(im, "Sqrt", v, NULL, &v, error));
    TRY(apply(im, "Reciprocal", v, NULL, &im->later_results[2], error));
    im->later_results[1] = mean;
    im->later_results[1].exclusive = false;
    im->wanted_outputs = wanted;
    im->result = normalized;
    return PLEAT_OK;
}

/* Its sizes, after any of 1, must be the last of x's. */
static pleat_status spread_over_last_axes(importer *im, value *v, const value *x, int64_t count,
                                          pleat_error *error)
{
    const onnx_shape *own = &v->shape;
    bool fits = own->rank <= x->shape.rank && count % shape_count(own) == 0;
    for (int back = 1; fits && back <= own->rank; back++)
        fits = own->dims[own->rank - back] == x->shape.dims[x->shape.rank - back] ||
               shape_span(own, 0, own->rank - back + 1) == 1;
    return fits ? repeat_constant(im, v, 1, count, error)
                : UNSUPPORTED(error, "'%s' is %s, which is not the shape of the last axes of %s",
                              v->name, format_value(v).chars, format_value(x).chars);
}

/* The axes that it sums over become the channels. */
static pleat_status import_last_axes(importer *im, bool center, pleat_error *error)
{
    const value x = *im->inputs[0];
    const double epsilon = epsilon_of(im);
    value joined = x, *tensors[LEARNT_ROLES];
    int axis;
    axis_order order;
    TRY(require_image(&x, error));
    TRY(resolve_axis(int_attribute(im, "axis", -1), x.shape.rank, &axis, error));
    TRY(spare_the_batch(im, axis == 0, error));
    joined.shape.dims[axis] = shape_span(&x.shape, axis, x.shape.rank);
    joined.shape.rank = axis + 1;
    TRY(copy_parameters(im, tensors, error));
    TRY(drop_fillers(im, tensors, false, error));
    for (int role = 0; role < LEARNT_ROLES && tensors[role]; role++)
        TRY(spread_over_last_axes(im, tensors[role], &x, joined.shape.dims[axis], error));
    TRY(require_channels_on(im, &joined, axis, 0, &order, error));
    joined.shape = x.shape;
    TRY(add_norm(im, &op_layernorm, joined, (norm_settings){epsilon, .center = center}, tensors,
                 error));
    return im->wanted_outputs > 1 ? add_statistics(im, x, axis, epsilon, error) : PLEAT_OK;
}

static pleat_status import_layer_norm(importer *im, pleat_error *error)
{
    return import_last_axes(im, true, error);
}

static pleat_status import_rms_norm(importer *im, pleat_error *error)
{
    if (im->wanted_outputs > 1)
        return MALFORMED(error, "it has only one output");
    return import_last_axes(im, false, error);
}

const onnx_operator instance_norm_operators[] = {
    {"InstanceNormalization", import_instance_norm, 3, 3, .attributes = "epsilon:f"}, {0}};

const onnx_operator group_norm_operators[] = {{"GroupNormalization", import_group_norm, 3, 3,
                                               .attributes = "epsilon:f num_groups:i stash_type:i"},
                                              {0}};

#define LAST_AXES_ATTRIBUTES "axis:i epsilon:f stash_type:i"

const onnx_operator layer_norm_operators[] = {
    {"LayerNormalization", import_layer_norm, 2, 3, .attributes = LAST_AXES_ATTRIBUTES},
    {"RMSNormalization", import_rms_norm, 2, 2, .attributes = LAST_AXES_ATTRIBUTES},
    {0}};
