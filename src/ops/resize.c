/* Nearest, linear or cubic resampling of the spatial axes, as ONNX's Resize defines it. */
#include "ops/resize.h"

#include <math.h>

#include "ops/resampling.h"

#define AT(member) SETTING_AT(resize_settings, member)

static const setting settings[] = {
    {"size", SETTING_PER_AXIS, AT(size), .axis_step = sizeof(int64_t), .may_be_zero = true},
    {"scale", SETTING_REAL, AT(scale), .usual = 1, .axis_step = sizeof(double)},
    {"mode", SETTING_WORD, AT(mode), .words = "nearest linear cubic"},
    {"coordinates", SETTING_WORD, AT(coordinates),
     .words = "half_pixel align_corners asymmetric pytorch_half_pixel half_pixel_symmetric "
              "tf_half_pixel_for_nn tf_crop_and_resize"},
    {"rounding", SETTING_WORD, AT(rounding),
     .words = "round_prefer_floor round_prefer_ceil floor ceil"},
    {"aspect", SETTING_WORD, AT(aspect), .words = "stretch not_larger not_smaller"},
    {"antialias", SETTING_YES_NO, AT(antialias), .usual = 0},
    {"exclude_outside", SETTING_YES_NO, AT(exclude_outside), .usual = 0},
    {"cubic_a", SETTING_REAL, AT(cubic_a), .usual = -0.75},
    {"crop_start", SETTING_REAL, AT(crop_start), .axis_step = sizeof(double)},
    {"crop_end", SETTING_REAL, AT(crop_end), .usual = 1, .axis_step = sizeof(double)},
    {"outside", SETTING_REAL, AT(outside), .usual = 0},
    {0}};

/* Results for each pixel of the input, as a fraction that whole sizes keep exact. */
typedef struct {
    double results, inputs;
} ratio;

static double value_of(ratio r)
{
    return r.results / r.inputs;
}

static ratio scale_along(const resize_settings *s, int axis)
{
    if (s->size[axis] == 0)
        return (ratio){s->scale[axis], 1};
    ratio scale = {(double)s->size[axis], (double)s->whole_input[axis]};
    for (int other = 0; other < SPATIAL_AXES && s->aspect != STRETCH; other++) {
        const ratio theirs = {(double)s->size[other], (double)s->whole_input[other]};
        if (s->size[other] && (value_of(theirs) < value_of(scale)) == (s->aspect == NOT_LARGER))
            scale = theirs;
    }
    return scale;
}

/* Runtimes multiply by a scale in floats, where 10 times 0.7 is 7. */
static double size_along(const resize_settings *s, int axis)
{
    const double in = (double)s->whole_input[axis], size = in * value_of(scale_along(s, axis));
    if (s->size[axis])
        return round(size);
    return floor(fmax(in, size) < 0x1p24 ? (float)in * (float)s->scale[axis] : size);
}

static bool crops(const resize_settings *s, int axis)
{
    return s->crop_start[axis] != 0 || s->crop_end[axis] != 1;
}

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    resize_settings *s = resize_of(n);
    memcpy(s->whole_input, inputs[0].size, sizeof s->whole_input);
    if (fabs(s->cubic_a) > 2 || !isfinite((float)s->outside))
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "cubic_a must be from -2 to 2, and outside must fit a float");
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const double size = size_along(s, axis);
        if (resizes_by_size(s) ? s->scale[axis] != 1 : s->aspect != STRETCH)
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "give a scale, or a size with its aspect");
        if (crops(s, axis) && (s->coordinates != CROP_AND_RESIZE || !resizes_by_size(s)))
            return FAIL(error, PLEAT_ERROR_ARGUMENT,
                        "a crop goes with a size, and with coordinates=tf_crop_and_resize");
        if (!(size >= 1 && size <= MAX_DIMENSION))
            return FAIL(error, PLEAT_ERROR_ARGUMENT,
                        "it gives an axis %g pixels; the scale must leave from 1 to 2^31 - 1",
                        size);
        n->shape.size[axis] = (int64_t)size;
    }
    return PLEAT_OK;
}

static bool keeps_axis(const resize_settings *s, int axis)
{
    return value_of(scale_along(s, axis)) == 1 && !crops(s, axis);
}

static bool is_identity(const node *n, const tensor_shape *inputs, bool training)
{
    const resize_settings *s = resize_of(n);
    return keeps_axis(s, AXIS_D) && keeps_axis(s, AXIS_H) && keeps_axis(s, AXIS_W);
}

/* Where a result lies in the input, whose pixels are centred on the whole numbers. */
static double place_of(const resize_settings *s, int axis, double result)
{
    const ratio scale = scale_along(s, axis);
    const double in = (double)s->whole_input[axis], out = size_along(s, axis),
                 centre = (result + 0.5) * scale.inputs / scale.results,
                 extent = (s->crop_end[axis] - s->crop_start[axis]) * (in - 1);
    switch (s->coordinates) {
    case ALIGN_CORNERS:
        return out > 1 ? result * (in - 1) / (out - 1) : 0;
    case ASYMMETRIC:
        return result * scale.inputs / scale.results;
    case PYTORCH_HALF_PIXEL:
        return out > 1 ? centre - 0.5 : 0;
    case HALF_PIXEL_SYMMETRIC:
        return (in - out * scale.inputs / scale.results) / 2 + centre - 0.5;
    case TF_HALF_PIXEL:
        return centre;
    case CROP_AND_RESIZE:
        return s->crop_start[axis] * (in - 1) +
               (out > 1 ? result * extent / (out - 1) : extent / 2);
    default:
        return centre - 0.5;
    }
}

/* A scale such as 0.6 is inexact, and must not move a place off a tie. */
static double without_noise(double place)
{
    const double tie = round(2 * place) / 2;
    return fabs(place - tie) <= 0x1p-40 * (1 + fabs(place)) ? tie : place;
}

static double nearest_to(double place, int64_t rounding)
{
    return rounding == PREFER_FLOOR  ? ceil(place - 0.5)
           : rounding == PREFER_CEIL ? floor(place + 0.5)
           : rounding == ROUND_DOWN  ? floor(place)
                                     : ceil(place);
}

static double weight_at(const resize_settings *s, double distance)
{
    const double x = fabs(distance), a = s->cubic_a;
    if (s->mode == RESIZE_LINEAR)
        return fmax(1 - x, 0);
    return x < 1   ? 1 + x * x * ((a + 2) * x - (a + 3))
           : x < 2 ? a * (x - 1) * (x - 2) * (x - 2)
                   : 0;
}

static void list_taps(const node *n, int axis, int64_t size, int64_t result, tap_list *taps)
{
    const resize_settings *s = resize_of(n);
    if (keeps_axis(s, axis)) {
        add_tap(taps, result, 1);
        return;
    }
    const double place = without_noise(place_of(s, axis, (double)result));
    if (s->coordinates == CROP_AND_RESIZE && !(place >= 0 && place <= (double)size - 1))
        return;
    if (s->mode == RESIZE_NEAREST) {
        add_tap(taps, clamp64((int64_t)nearest_to(place, s->rounding), 0, size - 1), 1);
        return;
    }
    const double narrowing = s->antialias ? fmin(value_of(scale_along(s, axis)), 1) : 1,
                 reach = (s->mode == RESIZE_CUBIC ? 2 : 1) / narrowing;
    range sources = {(int64_t)ceil(place - reach), (int64_t)floor(place + reach) + 1};
    if (s->exclude_outside)
        sources = range_overlap(sources, (range){0, size});
    double total = 0;
    for (int64_t i = sources.first; i < sources.end; i++)
        total += weight_at(s, ((double)i - place) * narrowing);
    for (int64_t i = sources.first; i < sources.end && total != 0; i++)
        add_tap(taps, clamp64(i, 0, size - 1),
                weight_at(s, ((double)i - place) * narrowing) / total);
}

static tensor_region input_region(const node *n, const tensor_shape *inputs, int index,
                                  tensor_region result)
{
    return region_under_taps(n, inputs[0], result, list_taps);
}

/* Exporters turn "the size of that other tensor" into numbers. */
static void follow_input(node *n, tensor_shape before, tensor_shape now)
{
    int64_t *size = resize_of(n)->size;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        size[axis] = ceil_div(size[axis] * now.size[axis], before.size[axis]);
}

static bool depends_on_place(const node *n, const tensor_shape *inputs)
{
    const resize_settings *s = resize_of(n);
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const double scale = value_of(scale_along(s, axis)), step = fmax(scale, 1 / scale);
        const bool spans_the_input = s->coordinates == ALIGN_CORNERS ||
                                     s->coordinates == CROP_AND_RESIZE ||
                                     (s->coordinates == HALF_PIXEL_SYMMETRIC && scale < 1);
        if (!keeps_axis(s, axis) && (step != floor(step) || spans_the_input))
            return true;
    }
    return false;
}

static pleat_status prepare(layer *l, layer_budget *budget, pleat_error *error)
{
    const resize_settings *s = resize_of(l->node);
    return prepare_resampling(l, (resampler){list_taps, s->whole_input, .fill = (float)s->outside},
                              error);
}

static const op_runner anywhere = {.takes_lanes = takes_any_layout, RESAMPLING_RUNNER(prepare)};

const op op_resize = {
    .name = "resize",
    .version = 2,
    .settings = settings,
    .infer = infer,
    .is_identity = is_identity,
    .split = {.by_pixels = true,
              .by_channels = true,
              .input_region = input_region,
              .follow_input = follow_input,
              .depends_on_place = depends_on_place},
    .onnx = &resize_in_onnx,
    .run = {[BACKEND_CPU] = &anywhere, [BACKEND_GPU] = &anywhere},
};
