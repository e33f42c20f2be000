/* The place of the greatest or the least value along an axis, as a float. NaN counts as either. */
#include "ops/axes.h"
#include "ops/onnx/forms.h"
#include "ops/onnx/order.h"
#include "ops/swept.h"

extern const op op_argmax, op_argmin;

typedef struct {
    int64_t axis, last; /* last: of equal values */
} place_settings;

static const setting settings[] = {
    {"axis", SETTING_WORD, SETTING_AT(place_settings, axis), .words = AXIS_WORDS},
    {"last", SETTING_YES_NO, SETTING_AT(place_settings, last), .usual = 0},
    {0}};

static place_settings *settings_of(const node *n)
{
    return SETTINGS_OF(n, place_settings);
}

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    const int axis = (int)settings_of(n)->axis;
    n->shape = shape_without(inputs[0], 1U << axis);
    show_axes(n, 1U << axis);
    return *shape_axis(&inputs[0], axis) <= 1 << 24
               ? PLEAT_OK
               : FAIL(error, PLEAT_ERROR_ARGUMENT, "a float counts places only up to 2^24");
}

static tensor_region input_region(const node *n, const tensor_shape *inputs, int index,
                                  tensor_region result)
{
    return region_along(result, inputs[0], 1U << settings_of(n)->axis);
}

/* The layer's constants are the places along the axis. The least that matches is taken, so they
 * are negated where the last is wanted. */
static tensor_shape shape_of_places(const layer *l)
{
    return shape_without(l->inputs[0], ~(1U << settings_of(l->node)->axis));
}

static float direction(const layer *l)
{
    return settings_of(l->node)->last ? -1 : 1;
}

static pleat_status prepare(layer *l, layer_budget *budget, pleat_error *error)
{
    l->constant_floats = shape_values(shape_of_places(l));
    l->forward_scratch = layer_values(l, l->batch);
    return PLEAT_OK;
}

static void load(const layer *l, const layer_call *call)
{
    float places[1024];
    for (int64_t first = 0; first < l->constant_floats; first += COUNT_OF(places)) {
        const int64_t count = min64(COUNT_OF(places), l->constant_floats - first);
        for (int64_t i = 0; i < count; i++)
            places[i] = direction(l) * (float)(first + i);
        device_upload(&l->device, call->constants + first, places, count, NULL);
    }
}

static void forward(const layer *l, const layer_call *call)
{
    const swept_tensor x = like_input(l, 0, call->x[0]),
                       extreme = in_scratch(l, call, 0, l->node->shape);
    SWEEP(l, call, TERM_FIRST, x, .result = extreme,
          .fold = l->node->op == &op_argmax ? FOLD_MAX : FOLD_MIN);
    SWEEP(l, call, TERM_PLACE_IF_EQUAL, x, extreme,
          shared_floats(call->constants, shape_of_places(l)), like_result(l, call->y), FOLD_MIN,
          direction(l));
}

static void backward(const layer *l, const layer_call *call)
{
    device_fill(&l->device, call->dx[0], 0, call->n * shape_values(l->inputs[0]));
}

static const op_runner runner = {
    .prepare = prepare, .load = load, .forward = forward, .backward = backward};

static pleat_status import_place(importer *im, pleat_error *error)
{
    value *x = im->inputs[0];
    int axis;
    axis_order order;
    TRY(resolve_axis(int_attribute(im, "axis", 0), x->shape.rank, &axis, error));
    TRY(require_any_order(im, x, 1U << axis, &order, error));
    node n = layer_on(strcmp(im->node->op_type, "ArgMax") == 0 ? &op_argmax : &op_argmin, x);
    *settings_of(&n) =
        (place_settings){order.of[axis], int_attribute(im, "select_last_index", 0) != 0};
    TRY(add_layer(im, &n, x->shape.rank, error));
    result_in_order(im, &order);
    if (!int_attribute(im, "keepdims", 1))
        squeeze_result(im, 1U << axis);
    return PLEAT_OK;
}

static void write_place(layer_writer *l, const char *op_type)
{
    const char *output = l->output;
    l->output = part_name(l, "places");
    write_main(l, op_type);
    write_int(l->w, "axis", axis_in_onnx((int)settings_of(l->n)->axis, l->rank));
    write_int(l->w, "select_last_index", settings_of(l->n)->last);
    write_node(l->w, "Cast", part_name(l, "cast"), output, &l->output, 1);
    write_int(l->w, "to", ONNX_FLOAT);
    l->output = output;
}

#define PLACE(word, operator)                                                                      \
    static const onnx_operator word##_reads[] = {                                                  \
        {operator, import_place, 1, 1, .attributes = "axis:i keepdims:i select_last_index:i"},     \
        {0}};                                                                                      \
    const op op_##word = {                                                                         \
        .name = #word,                                                                             \
        .version = 2,                                                                              \
        .settings = settings,                                                                      \
        .infer = infer,                                                                            \
        .split.input_region = input_region,                                                        \
        .gives_indices = true,                                                                     \
        .onnx = &(const onnx_forms){word##_reads, .written_as = (operator), .write = write_place}, \
        .run = {[BACKEND_CPU] = &runner, [BACKEND_GPU] = &runner}}

PLACE(argmax, "ArgMax");
PLACE(argmin, "ArgMin");
