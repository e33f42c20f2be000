/* Reshaping and transposing: a sample is cut into the axes of `split`, those change places, and the
 * result is read as `shape`. */
#include "ops/moves/patterns.h"
#include "ops/moves/reorder.h"

static const setting settings[] = {
    {"split", SETTING_LIST, SETTING_AT(rearrange_settings, split), .usual = 0},
    {"order", SETTING_LIST, SETTING_AT(rearrange_settings, order), .usual = 0},
    {"shape", SETTING_LIST, SETTING_AT(rearrange_settings, shape), .usual = 0},
    {0}};

static rearrange_settings *settings_of(const node *n)
{
    return SETTINGS_OF(n, rearrange_settings);
}

/* The settings as one transposition of a row-major array. */
typedef struct {
    number_list sizes;
    int perm[MAX_LIST_NUMBERS];
} transposition_plan;

static transposition_plan plan_of(const node *n, tensor_shape input)
{
    const rearrange_settings *s = settings_of(n);
    transposition_plan plan = {.sizes = s->split};
    if (!s->split.count)
        plan.sizes = s->order.count ? listed_sizes(input, min64(s->order.count - 1, SPATIAL_AXES))
                                    : (number_list){1, {shape_values(input)}};
    for (int i = 0; i < plan.sizes.count; i++)
        plan.perm[i] = s->order.count ? (int)s->order.at[i] - 1 : i;
    return plan;
}

static pleat_status check_holds(const char *key, const number_list *sizes, tensor_shape input,
                                pleat_error *error)
{
    int64_t values;
    return checked_product(sizes->at, sizes->count, &values) && values == shape_values(input)
               ? PLEAT_OK
               : FAIL(error, PLEAT_ERROR_ARGUMENT, "the %s %s has not as many values as %s", key,
                      format_sizes(sizes->at, (int)sizes->count).chars, format_shape(input).chars);
}

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    const rearrange_settings *s = settings_of(n);
    const int64_t axes = s->split.count ? s->split.count : n->spatial_axes + 1;
    unsigned named = 0;
    for (int i = 0; i < s->order.count; i++)
        named |= s->order.at[i] <= axes ? 1U << s->order.at[i] >> 1 : 0;
    if (s->order.count && (s->order.count != axes || named != (1U << axes) - 1))
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "order must name each axis from 1 to %d once",
                    (int)axes);
    const transposition_plan plan = plan_of(n, inputs[0]);
    TRY(check_holds("split", &plan.sizes, inputs[0], error));
    number_list sizes = s->shape;
    if (!sizes.count)
        for (; sizes.count < plan.sizes.count; sizes.count++)
            sizes.at[sizes.count] = plan.sizes.at[plan.perm[sizes.count]];
    if (sizes.count > LAYER_AXES)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "the result needs a shape of at most %d axes",
                    LAYER_AXES);
    TRY(check_holds("shape", &sizes, inputs[0], error));
    n->spatial_axes = (int)sizes.count - 1;
    n->shape = shape_of_sizes(sizes.at, (int)sizes.count);
    return PLEAT_OK;
}

static tensor_view view_of(const node *n, tensor_shape input)
{
    const transposition_plan plan = plan_of(n, input);
    return transposed_view((int)plan.sizes.count, plan.sizes.at, plan.perm);
}

static bool is_identity(const node *n, const tensor_shape *inputs, bool training)
{
    return view_of(n, inputs[0]).count == 0 && same_shape(n->shape, inputs[0]);
}

static pleat_status prepare(layer *l, layer_budget *budget, pleat_error *error)
{
    return prepare_reordering(l, view_of(l->node, l->inputs[0]), error);
}

static const op_runner on_cpu = {.choose_type = keeps_its_input_type, REORDERING(prepare)};
static const op_runner on_gpu = {REORDERING(prepare)};

static void write_rearrange(layer_writer *l, const char *op_type)
{
    write_reordering(l, view_of(l->n, l->input));
}

static bool is_own_layer(importer *im)
{
    return is_marked_as(im, &op_rearrange) || is_marked_as(im, &op_shuffle) ||
           is_marked_as(im, &op_depth_to_space) || is_marked_as(im, &op_space_to_depth);
}

static const onnx_forms in_onnx = {
    (const onnx_operator[]){{"Reshape", import_reordering, 2, 2, "", is_own_layer}, {0}},
    .written_as = "Reshape", .rank = RESHAPES, .write = write_rearrange};

const op op_rearrange = {
    .name = "rearrange",
    .version = 2,
    .settings = settings,
    .infer = infer,
    .is_identity = is_identity,
    .split.input_region = region_of_whole_input,
    .picks_values = true,
    .result_range = range_of_inputs,
    .onnx = &in_onnx,
    .run = {[BACKEND_CPU] = &on_cpu, [BACKEND_GPU] = &on_gpu},
};
