#include "ops/resize.h"

#include "definition.h"

enum { MOST_PIXELS = 48 }; /* along an axis, in any example */

static double scale_of(const op_call *call, int axis)
{
    const resize_settings *s = resize_of(call->node);
    if (!s->size[axis])
        return s->scale[axis];
    double least = INFINITY, most = 0;
    for (int other = 0; other < SPATIAL_AXES; other++) {
        const double asked = (double)s->size[other] / (double)call->x[0].shape.size[other];
        if (other == axis || (s->size[other] && s->aspect != STRETCH)) {
            least = fmin(least, asked);
            most = fmax(most, asked);
        }
    }
    return s->aspect == NOT_LARGER ? least : most;
}

/* The formulas of ONNX's operator text. */
static double original_place(const op_call *call, int axis, double x)
{
    const resize_settings *s = resize_of(call->node);
    const double in = (double)call->x[0].shape.size[axis], out = (double)call->y.shape.size[axis],
                 scale = scale_of(call, axis), start = s->crop_start[axis], end = s->crop_end[axis];
    const double places[] = {
        [HALF_PIXEL] = (x + 0.5) / scale - 0.5,
        [ALIGN_CORNERS] = x * (in - 1) / fmax(out - 1, 1),
        [ASYMMETRIC] = x / scale,
        [PYTORCH_HALF_PIXEL] = out > 1 ? (x + 0.5) / scale - 0.5 : 0,
        [HALF_PIXEL_SYMMETRIC] = in / 2 * (1 - out / (scale * in)) + (x + 0.5) / scale - 0.5,
        [TF_HALF_PIXEL] = (x + 0.5) / scale,
        [CROP_AND_RESIZE] = out > 1 ? start * (in - 1) + x * (end - start) * (in - 1) / (out - 1)
                                    : (start + end) * (in - 1) / 2};
    return places[s->coordinates];
}

/* For a pixel that lies `offset` after the place. */
static double kernel_at(const resize_settings *s, double offset)
{
    const double x = fabs(offset), a = s->cubic_a;
    const bool is_nearest[] = {[PREFER_FLOOR] = offset >= -0.5 &&
                                                offset<0.5, [PREFER_CEIL] = offset> - 0.5 &&
                                                offset <= 0.5,
                               [ROUND_DOWN] = offset > -1 && offset <= 0,
                               [ROUND_UP] = offset >= 0 && offset < 1};
    if (s->mode == RESIZE_NEAREST)
        return is_nearest[s->rounding];
    if (s->mode == RESIZE_LINEAR)
        return x < 1 ? 1 - x : 0;
    return x <= 1  ? (a + 2) * x * x * x - (a + 3) * x * x + 1
           : x < 2 ? a * x * x * x - 5 * a * x * x + 8 * a * x - 4 * a
                   : 0;
}

/* Of each pixel of the input in one result, and the range of those that are not 0. */
typedef struct {
    double of[MOST_PIXELS];
    range used;
} pixel_weights;

static pixel_weights weights_of(const op_call *call, int axis, int64_t result)
{
    const resize_settings *s = resize_of(call->node);
    const int64_t in = call->x[0].shape.size[axis];
    const double place = original_place(call, axis, (double)result),
                 narrowing = s->antialias ? fmin(scale_of(call, axis), 1) : 1;
    pixel_weights w = {.used = {in, 0}};
    if (s->coordinates == CROP_AND_RESIZE && (place < 0 || place > (double)(in - 1)))
        return w;
    double total = 0;
    for (int64_t i = s->exclude_outside ? 0 : -in; i < (s->exclude_outside ? in : 2 * in + 2);
         i++) {
        const double weight = kernel_at(s, ((double)i - place) * narrowing);
        const int64_t pixel = clamp64(i, 0, in - 1);
        w.of[pixel] += weight;
        total += weight;
        if (weight != 0)
            w.used = (range){min64(w.used.first, pixel), pixel + 1};
    }
    for (int64_t i = 0; i < in; i++)
        w.of[i] /= total;
    return w;
}

static void forward(const op_call *call)
{
    pixel_weights all[SPATIAL_AXES][MOST_PIXELS];
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        for (int64_t i = 0; i < call->y.shape.size[axis]; i++)
            all[axis][i] = weights_of(call, axis, i);
    FOR_EACH (p, call->y) {
        const pixel_weights *d = &all[AXIS_D][p.d], *h = &all[AXIS_H][p.h], *w = &all[AXIS_W][p.w];
        double *result = at(call->y, p);
        if (!d->used.end || !h->used.end || !w->used.end)
            *result = resize_of(call->node)->outside;
        position q = p;
        for (q.d = d->used.first; q.d < d->used.end; q.d++)
            for (q.h = h->used.first; q.h < h->used.end; q.h++)
                for (q.w = w->used.first; q.w < w->used.end; q.w++)
                    *result += d->of[q.d] * h->of[q.h] * w->of[q.w] * *at(call->x[0], q);
    }
}

static const op_example examples[] = {
    {"3x9x3", "scale=2 mode=linear", .result = "3x18x6"},
    {"17x5x2", "scale=2x1.5 coordinates=asymmetric rounding=floor", .result = "17x10x3"},
    {"2x9x4", "size=12x3 mode=cubic coordinates=align_corners cubic_a=-0.5", .result = "2x12x3"},
    /* A result has more terms than the kernel's cache has rows. */
    {"1x40x3", "size=2x1 mode=cubic antialias=yes exclude_outside=yes", .result = "1x2x1"},
    {"2x6x4",
     "size=9x3 mode=linear coordinates=tf_crop_and_resize crop_start=-0.25x0.25 "
     "crop_end=0.75x1.5 outside=3",
     .result = "2x9x3"},
    {"2x4x6", "size=9 aspect=not_larger rounding=round_prefer_ceil", .result = "2x6x9"},
    {"3", "size=2x1 coordinates=pytorch_half_pixel mode=linear", .result = "3x2x1"},
    {"2x7", "scale=1.5 mode=linear coordinates=half_pixel_symmetric", .result = "2x10"},
    {"2x2x3x2", "scale=2 mode=linear", .result = "2x4x6x4"},
    {"2x4x4", "scale=0.2", .refusal = "0 pixels"},
    {"2x4x4", "scale=2 size=8", .refusal = "give a scale, or a size"},
    {0}};

DEFINE_OP(resize, forward, examples)
