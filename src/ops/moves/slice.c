/* Evenly spaced indices along one axis, perhaps in reverse. */
#include "ops/moves/slice.h"

#include <inttypes.h>

#include "ops/moves/move.h"

extern const op op_slice;

typedef struct {
    int64_t axis, start, count, step, reverse; /* a count of 0 takes all that there are */
} slice_settings;

static const setting settings[] = {
    AXIS_SETTING(slice_settings, axis),
    {"start", SETTING_SIZE, SETTING_AT(slice_settings, start), .may_be_zero = true},
    {"count", SETTING_SIZE, SETTING_AT(slice_settings, count), .usual = 0},
    {"step", SETTING_SIZE, SETTING_AT(slice_settings, step), .usual = 1},
    {"reverse", SETTING_YES_NO, SETTING_AT(slice_settings, reverse), .usual = 0},
    {0}};

static slice_settings *settings_of(const node *n)
{
    return SETTINGS_OF(n, slice_settings);
}

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    const slice_settings *s = settings_of(n);
    int64_t *size = shape_axis(&n->shape, (int)s->axis);
    const int64_t most = ceil_div(max64(*size - s->start, 0), s->step);
    if (most < max64(s->count, 1))
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "the slice passes the end of an axis of %" PRId64 " in %s", *size,
                    format_shape(inputs[0]).chars);
    *size = s->count ? s->count : most;
    return check_axis(n, s->axis, error);
}

/* Of the whole result, also on a rank that holds only a part. */
static index_run run_of(const node *n)
{
    const slice_settings *s = settings_of(n);
    const int64_t count = *shape_axis(&n->share.whole, (int)s->axis);
    return s->reverse ? (index_run){s->start + (count - 1) * s->step, count, -s->step}
                      : (index_run){s->start, count, s->step};
}

static bool is_identity(const node *n, const tensor_shape *inputs, bool training)
{
    return same_shape(n->shape, inputs[0]) && !settings_of(n)->reverse;
}

static tensor_region input_region(const node *n, const tensor_shape *inputs, int index,
                                  tensor_region result)
{
    const int axis = (int)settings_of(n)->axis;
    *region_axis(&result, axis) = (range){0, *shape_axis(inputs, axis)};
    return result;
}

static channel_place channel_source(const node *n, const node *nodes, int64_t channel)
{
    const index_run run = run_of(n);
    return (channel_place){settings_of(n)->axis == LAYER_CHANNELS ? n->inputs[0] : NO_INPUT,
                           run.first + channel * run.step};
}

static strided_move move_of(const layer *l, int64_t n)
{
    const int axis = (int)settings_of(l->node)->axis;
    const index_run run = run_of(l->node);
    strided_move move = move_of_box(n, l->node->shape, l->inputs[0], l->node->shape);
    int64_t *step = &move.loops[1 + axis].from;
    move.from_start =
        (run.first + region_axis(&l->node->share.held, axis)->first * run.step) * *step;
    *step *= run.step;
    return move;
}

static void forward(const layer *l, const layer_call *call)
{
    layer_move(l, move_of(l, call->n), call->x[0], call->y);
}

static void backward(const layer *l, const layer_call *call)
{
    layer_move_back(l, call, 0, move_of(l, call->n));
}

static const op_runner on_cpu = {
    .choose_type = keeps_its_input_type, .forward = forward, .backward = backward};
static const op_runner on_gpu = {.forward = forward, .backward = backward};

/* ---- ONNX ---- */

pleat_status slice_image(importer *im, value x, int axis, index_run run, pleat_error *error)
{
    onnx_shape shape = x.shape;
    im->result = x;
    if (run.count == shape.dims[axis] && (run.step > 0 || run.count == 1))
        return PLEAT_OK;
    if (run.count == 0)
        return UNSUPPORTED(error, "it takes nothing of '%s'; empty tensors are not supported",
                           x.name);
    shape.dims[axis] = run.count;
    axis = fold_around(im, &x, axis);
    axis_order order;
    TRY(require_any_order(im, &x, 1U << axis, &order, error));
    const bool reverse = run.step < 0 && run.count > 1;
    const int64_t step = run.count == 1 ? 1
                         : reverse      ? -run.step
                                        : run.step,
                  start = reverse ? run.first - (run.count - 1) * step : run.first;
    const bool reaches_end = start + run.count * step >= x.shape.dims[axis];
    node n = layer_on(&op_slice, &x);
    *settings_of(&n) =
        (slice_settings){order.of[axis], start, reaches_end ? 0 : run.count, step, reverse};
    return add_layer_seen_as(im, &n, &order, shape, error);
}

static void write_slice(layer_writer *l, const char *op_type)
{
    static const char *const roles[] = {"starts", "ends", "axes", "steps"};
    const index_run run = run_of(l->n);
    const int64_t end = run.first + run.count * run.step;
    const int64_t numbers[] = {run.first, end < 0 ? INT64_MIN + 1 : end,
                               onnx_axis(settings_of(l->n)->axis, l->rank), run.step};
    for (int i = 0; i < COUNT_OF(roles); i++)
        l->operands[l->operand_count++] =
            write_integers(l->w, part_name(l, roles[i]), &numbers[i], 1);
    write_main(l, op_type);
}

static const onnx_forms in_onnx = {slicing_operators, .written_as = "Slice", .write = write_slice,
                                   .chains = slicing_chains};

const op op_slice = {
    .name = "slice",
    .version = 2,
    .settings = settings,
    .infer = infer,
    .is_identity = is_identity,
    .split = {.by_pixels = true, .input_region = input_region},
    .picks_values = true,
    .channel_source = channel_source,
    .result_range = range_of_inputs,
    .onnx = &in_onnx,
    .run = {[BACKEND_CPU] = &on_cpu, [BACKEND_GPU] = &on_gpu},
};
