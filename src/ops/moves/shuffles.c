/* ShuffleNet's shuffle of channels, and the trade between channels and blocks of pixels. */
#include <inttypes.h>

#include "ops/moves/patterns.h"
#include "ops/moves/reorder.h"
#include "ops/onnx/order.h"

static const setting group_settings[] = {
    {"groups", SETTING_SIZE, SETTING_AT(shuffle_settings, groups), .is_required = true}, {0}};

static const setting block_settings[] = {
    {"block", SETTING_PER_AXIS, SETTING_AT(shuffle_settings, block), .usual = 1,
     .is_required = true, .axis_step = sizeof(int64_t)},
    {"mode", SETTING_WORD, SETTING_AT(shuffle_settings, mode), .words = "crd dcr"},
    {0}};

static shuffle_settings *settings_of(const node *n)
{
    return SETTINGS_OF(n, shuffle_settings);
}

static pleat_status infer_groups(node *n, const tensor_shape *inputs, pleat_error *error)
{
    return inputs[0].c % settings_of(n)->groups == 0
               ? PLEAT_OK
               : FAIL(error, PLEAT_ERROR_ARGUMENT,
                      "%" PRId64 " channels do not make %" PRId64 " equal groups", inputs[0].c,
                      settings_of(n)->groups);
}

static pleat_status infer_blocks(node *n, const tensor_shape *inputs, pleat_error *error)
{
    const int64_t *block = settings_of(n)->block;
    const bool spreads = n->op == &op_depth_to_space;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        int64_t *shrinks = spreads ? &n->shape.c : &n->shape.size[axis],
                *grows = spreads ? &n->shape.size[axis] : &n->shape.c;
        if (*shrinks % block[axis] != 0)
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "the %s of %s do not make whole blocks",
                        spreads ? "channels" : "pixels", format_shape(inputs[0]).chars);
        *shrinks /= block[axis];
        *grows *= block[axis];
    }
    return PLEAT_OK;
}

static bool is_identity(const node *n, const tensor_shape *inputs, bool training)
{
    return shuffle_view(n, inputs[0]).count == 0 && same_shape(n->shape, inputs[0]);
}

static tensor_region input_region(const node *n, const tensor_shape *inputs, int index,
                                  tensor_region result)
{
    result.channels = (range){0, inputs[0].c};
    for (int axis = 0; axis < SPATIAL_AXES && n->op != &op_shuffle; axis++) {
        const int64_t block = settings_of(n)->block[axis];
        const range r = result.axes[axis];
        result.axes[axis] = n->op == &op_depth_to_space
                                ? (range){r.first / block, ceil_div(r.end, block)}
                                : (range){r.first * block, r.end * block};
    }
    return result;
}

static channel_place channel_source(const node *n, const node *nodes, int64_t channel)
{
    const int64_t groups = settings_of(n)->groups;
    return (channel_place){n->inputs[0],
                           channel % groups * (n->shape.c / groups) + channel / groups};
}

static pleat_status prepare(layer *l, layer_budget *budget, pleat_error *error)
{
    return prepare_reordering(l, shuffle_view(l->node, l->inputs[0]), error);
}

static const op_runner on_cpu = {.choose_type = keeps_its_input_type, REORDERING(prepare)};
static const op_runner on_gpu = {REORDERING(prepare)};

/* ---- ONNX ---- */

static pleat_status import_blocks(importer *im, pleat_error *error)
{
    value *x = im->inputs[0];
    const char *mode = text_attribute(im, "mode", "DCR");
    const int64_t block = int_attribute(im, "blocksize", 0);
    if (x->shape.rank != 4 || block < 1 || block > MAX_DIMENSION)
        return MALFORMED(error, "it needs an input of 4 axes, and a 'blocksize' above 0");
    if (strcmp(mode, "DCR") != 0 && strcmp(mode, "CRD") != 0)
        return UNSUPPORTED(error, "mode '%s' is not supported", mode);
    TRY(require_layer(im, x, error));
    node n = layer_on(strcmp(im->node->op_type, "DepthToSpace") == 0 ? &op_depth_to_space
                                                                     : &op_space_to_depth,
                      x);
    *settings_of(&n) = (shuffle_settings){{1, block, block}, .mode = mode[0] == 'D'};
    return add_layer(im, &n, 4, error);
}

/* ONNX's own operators have only square blocks of images, and SpaceToDepth only one mode. */
static void write_shuffle(layer_writer *l, const char *op_type)
{
    const shuffle_settings *s = settings_of(l->n);
    const bool spreads = l->n->op == &op_depth_to_space;
    if (l->n->op == &op_shuffle || l->rank != 4 || s->block[AXIS_H] != s->block[AXIS_W] ||
        (!spreads && s->mode == MODE_CRD)) {
        write_reordering(l, shuffle_view(l->n, l->input));
        return;
    }
    write_main(l, op_type);
    write_int(l->w, "blocksize", s->block[AXIS_W]);
    if (spreads)
        write_string(l->w, "mode", s->mode == MODE_CRD ? "CRD" : "DCR");
}

static const onnx_forms shuffle_in_onnx = {.written_as = "Reshape", .write = write_shuffle};

static const onnx_forms depth_to_space_in_onnx = {
    (const onnx_operator[]){
        {"DepthToSpace", import_blocks, 1, 1, .attributes = "blocksize:i mode:s"}, {0}},
    .written_as = "DepthToSpace", .write = write_shuffle};

static const onnx_forms space_to_depth_in_onnx = {
    (const onnx_operator[]){{"SpaceToDepth", import_blocks, 1, 1, .attributes = "blocksize:i"},
                            {0}},
    .written_as = "SpaceToDepth", .write = write_shuffle};

#define SHUFFLE(word)                                                              \
    .name = #word, .version = 2, .is_identity = is_identity, .picks_values = true, \
    .result_range = range_of_inputs, .onnx = &word##_in_onnx,                      \
    .run = {[BACKEND_CPU] = &on_cpu, [BACKEND_GPU] = &on_gpu}

const op op_shuffle = {SHUFFLE(shuffle), .settings = group_settings, .infer = infer_groups,
                       .channel_source = channel_source,
                       .split = {.by_pixels = true, .input_region = input_region}};
const op op_depth_to_space = {SHUFFLE(depth_to_space), .settings = block_settings,
                              .infer = infer_blocks, .split.input_region = input_region};
const op op_space_to_depth = {SHUFFLE(space_to_depth), .settings = block_settings,
                              .infer = infer_blocks,
                              .split = {.by_pixels = true, .input_region = input_region}};
