/* Padding of the pixels, which may be cropped first, or of the channels. */
#include "ops/pad.h"

#include <math.h>

#include "ops/onnx/forms.h"
#include "ops/onnx/order.h"
#include "ops/onnx/views.h"
#include "ops/resampling.h"

extern const op op_pad, op_pad_channels;

enum { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP, PAD_MINUS_INFINITY };

/* That of the channels has its margins in the place of W's. */
typedef struct {
    axis_margins pad[SPATIAL_AXES], crop[SPATIAL_AXES];
    int64_t mode;
    double value;
    int64_t whole_input[SPATIAL_AXES];
} pad_settings;

#define AT(member) SETTING_AT(pad_settings, member)
#define FILL_SETTINGS                                                                       \
    {"mode", SETTING_WORD, AT(mode), .words = "constant reflect edge wrap minus_infinity"}, \
    {                                                                                       \
        "value", SETTING_REAL, AT(value), .usual = 0                                        \
    }

static const setting pixel_settings[] = {
    {"pad", SETTING_PADS, AT(pad), .axis_step = sizeof(axis_margins)},
    {"crop", SETTING_PADS, AT(crop), .axis_step = sizeof(axis_margins)},
    FILL_SETTINGS,
    {0}};

static const setting channel_settings[] = {
    {"before", SETTING_SIZE, AT(pad[AXIS_W].before), .may_be_zero = true},
    {"after", SETTING_SIZE, AT(pad[AXIS_W].after), .may_be_zero = true},
    FILL_SETTINGS,
    {0}};

static pad_settings *settings_of(const node *n)
{
    return SETTINGS_OF(n, pad_settings);
}

static int64_t both(axis_margins m)
{
    return m.before + m.after;
}

static bool fills(const pad_settings *s)
{
    return s->mode == PAD_CONSTANT || s->mode == PAD_MINUS_INFINITY;
}

static float fill_of(const pad_settings *s)
{
    return s->mode == PAD_MINUS_INFINITY ? -INFINITY : (float)s->value;
}

static bool has_margins(const axis_margins margins[SPATIAL_AXES])
{
    return both(margins[AXIS_D]) + both(margins[AXIS_H]) + both(margins[AXIS_W]) > 0;
}

const axis_margins *margins_filled_with(const node *n, double fill)
{
    const pad_settings *s = settings_of(n);
    return n->op == &op_pad && fills(s) && fill_of(s) == fill && !has_margins(s->crop) ? s->pad
                                                                                       : NULL;
}

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    pad_settings *s = settings_of(n);
    memcpy(s->whole_input, inputs[0].size, sizeof s->whole_input);
    if (!isfinite((float)s->value) || (s->mode != PAD_CONSTANT && s->value != 0))
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "value goes with mode=constant, and is a float");
    if (n->op == &op_pad_channels) {
        n->shape.c += both(s->pad[AXIS_W]);
        return PLEAT_OK;
    }
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        if (both(s->crop[axis]) >= inputs[0].size[axis])
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "the crop leaves nothing of %s",
                        format_shape(inputs[0]).chars);
        n->shape.size[axis] += both(s->pad[axis]) - both(s->crop[axis]);
    }
    return PLEAT_OK;
}

static bool is_identity(const node *n, const tensor_shape *inputs, bool training)
{
    return !has_margins(settings_of(n)->pad) && !has_margins(settings_of(n)->crop);
}

static int64_t wrapped(int64_t place, int64_t period)
{
    return place - floor_div(place, period) * period;
}

static void list_taps(const node *n, int axis, int64_t size, int64_t result, tap_list *taps)
{
    const pad_settings *s = settings_of(n);
    const int64_t kept = size - both(s->crop[axis]);
    int64_t place = result - s->pad[axis].before;
    if (s->mode == PAD_REFLECT) {
        place = wrapped(place, max64(2 * kept - 2, 1));
        place = min64(place, 2 * kept - 2 - place);
    } else if (s->mode == PAD_EDGE) {
        place = clamp64(place, 0, kept - 1);
    } else if (s->mode == PAD_WRAP) {
        place = wrapped(place, kept);
    }
    if (place >= 0 && place < kept)
        add_tap(taps, s->crop[axis].before + place, 1);
}

static tensor_region input_region(const node *n, const tensor_shape *inputs, int index,
                                  tensor_region result)
{
    return region_under_taps(n, inputs[0], result, list_taps);
}

/* Spare lanes must stay finite. */
static bool takes_lanes(const node *n, const tensor_shape *inputs)
{
    return settings_of(n)->mode != PAD_MINUS_INFINITY;
}

static pleat_status prepare(layer *l, layer_budget *budget, pleat_error *error)
{
    const pad_settings *s = settings_of(l->node);
    return prepare_resampling(
        l, (resampler){list_taps, s->whole_input, fill_of(s), l->node->op == &op_pad_channels},
        error);
}

static const op_runner pixel_runner = {.takes_lanes = takes_lanes, RESAMPLING_RUNNER(prepare)};
static const op_runner channel_runner = {RESAMPLING_RUNNER(prepare)};

/* ---- ONNX ---- */

/* Sets the margins of each of ONNX's axes, which are negative for a crop, and which axes have any.
 */
static pleat_status read_margins(importer *im, axis_margins *margins, unsigned *changed,
                                 pleat_error *error)
{
    const int rank = im->inputs[0]->shape.rank;
    integer_list sizes, axes;
    TRY(list_setting(im, "pads", 1, &sizes, error));
    TRY(list_setting(im, NULL, 3, &axes, error));
    TRY(resolve_axes(&axes, rank, changed, error));
    const int count = axes.given ? axes.count : rank;
    if (sizes.count != 2 * count)
        return MALFORMED(error, "'pads' should have %d entries", 2 * count);
    *changed = 0;
    for (int i = 0, axis; i < sizes.count; i++) {
        TRY(resolve_axis(axes.given ? axes.at[i % count] : i % count, rank, &axis, error));
        if (sizes.at[i] < -MAX_DIMENSION || sizes.at[i] > MAX_DIMENSION / 4)
            return UNSUPPORTED(error, "its 'pads' are too large");
        *(i < count ? &margins[axis].before : &margins[axis].after) = sizes.at[i];
        *changed |= (unsigned)(sizes.at[i] != 0) << axis;
    }
    return PLEAT_OK;
}

static pleat_status read_fill(importer *im, node *n, pleat_error *error)
{
    pad_settings *s = settings_of(n);
    const char *mode = text_attribute(im, "mode", "constant");
    const setting *words = setting_named(n->op->settings, slice_of("mode"));
    if (setting_parse(words, slice_of(mode), 0, 0, n, NULL) != PLEAT_OK || s->mode > PAD_WRAP)
        return UNSUPPORTED(error, "mode '%s' is not supported", mode);
    double fill = 0;
    if (s->mode == PAD_CONSTANT)
        TRY(number_setting(im, "value", 2, &fill, error));
    if (fill == -INFINITY)
        s->mode = PAD_MINUS_INFINITY;
    else
        s->value = decimal_of(fill);
    return PLEAT_OK;
}

static pleat_status import_pad(importer *im, pleat_error *error)
{
    value *x = im->inputs[0];
    axis_margins margins[MAX_AXES] = {0};
    unsigned changed;
    axis_order order;
    TRY(read_margins(im, margins, &changed, error));
    if (!changed)
        return import_identity(im, error);
    TRY(require_any_order(im, x, changed, &order, error));
    node pixels = layer_on(&op_pad, x), channels = layer_on(&op_pad_channels, x);
    for (int i = 0; i < order.rank; i++) {
        const axis_margins m = margins[i];
        const int axis = order.of[i] - LAYER_PIXELS;
        if (order.of[i] == LAYER_CHANNELS && min64(m.before, m.after) < 0)
            return UNSUPPORTED(error, "negative 'pads' are not supported on the channels");
        if (order.of[i] == LAYER_CHANNELS)
            settings_of(&channels)->pad[AXIS_W] = m;
        if (axis < 0)
            continue;
        settings_of(&pixels)->pad[axis] = (axis_margins){max64(m.before, 0), max64(m.after, 0)};
        settings_of(&pixels)->crop[axis] = (axis_margins){max64(-m.before, 0), max64(-m.after, 0)};
    }
    node *const layers[] = {&pixels, &channels};
    for (int i = 0; i < COUNT_OF(layers); i++) {
        if (is_identity(layers[i], NULL, false))
            continue;
        TRY(read_fill(im, layers[i], error));
        TRY(add_layer(im, layers[i], x->shape.rank, error));
        channels.inputs[0] = im->result.layer;
    }
    result_in_order(im, &order);
    return PLEAT_OK;
}

static const char *write_margins(const layer_writer *l, const char *role,
                                 const axis_margins *margins, int64_t sign)
{
    int64_t sizes[2 * MAX_AXES] = {0};
    const bool of_pixels = l->n->op == &op_pad;
    for (int i = of_pixels ? 2 : 1; i < (of_pixels ? l->rank : 2); i++) {
        const axis_margins m = margins[of_pixels ? SPATIAL_AXES - l->rank + i : AXIS_W];
        sizes[i] = sign * m.before;
        sizes[l->rank + i] = sign * m.after;
    }
    return write_integers(l->w, part_name(l, role), sizes, 2 * l->rank);
}

/* One end of an axis may have both a crop and a pad, so the crop is a node of its own. */
static void write_pad(layer_writer *l, const char *op_type)
{
    static const char *const modes[] = {"constant", "reflect", "edge", "wrap", "constant"};
    const pad_settings *s = settings_of(l->n);
    const bool crops = has_margins(s->crop), only_crops = crops && !has_margins(s->pad);
    const char *crop = crops ? write_margins(l, "crop", s->crop, -1) : NULL;
    if (crops && !only_crops)
        l->operands[0] =
            write_part(l, op_type, "cropped", (const char *[]){l->operands[0], crop}, 2);
    l->operands[l->operand_count++] = only_crops ? crop : write_margins(l, "pads", s->pad, 1);
    if (fills(s))
        add_scalar_operand(l, "fill", fill_of(s));
    write_main(l, op_type);
    write_string(l->w, "mode", modes[s->mode]);
    if (s->mode == PAD_WRAP)
        writer_need_opset_19(l->w);
}

static const onnx_forms pixels_in_onnx = {
    (const onnx_operator[]){{"Pad", import_pad, 1, 4, .attributes = "mode:s pads:I value:f"}, {0}},
    .written_as = "Pad", .rank = NEEDS_IMAGE, .write = write_pad};

static const onnx_forms channels_in_onnx = {.written_as = "Pad", .write = write_pad};

const op op_pad = {
    .name = "pad",
    .version = 2,
    .settings = pixel_settings,
    .infer = infer,
    .is_identity = is_identity,
    .split = {.by_pixels = true, .by_channels = true, .input_region = input_region},
    .onnx = &pixels_in_onnx,
    .run = {[BACKEND_CPU] = &pixel_runner, [BACKEND_GPU] = &pixel_runner},
};

const op op_pad_channels = {
    .name = "pad_channels",
    .version = 2,
    .settings = channel_settings,
    .infer = infer,
    .is_identity = is_identity,
    .split = {.by_pixels = true},
    .onnx = &channels_in_onnx,
    .run = {[BACKEND_CPU] = &channel_runner, [BACKEND_GPU] = &channel_runner},
};
