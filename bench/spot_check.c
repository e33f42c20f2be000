#include "spot_check.h"

#include <math.h>

#include "base/random.h"

typedef struct {
    const conv_geometry *g;
    tensor_layout layout;
    const float *y, *x, *w;
} operands;

/* The pixel of x that a tap joins to an output pixel, or the reverse; -1 if there is none. */
static int64_t joined_pixel(const conv_geometry *g, int64_t pixel, int64_t tap, bool from_output)
{
    int64_t joined = 0, step = 1;
    for (int axis = AXIS_W; axis >= AXIS_D; axis--) {
        const conv_axis *a = &g->axes[axis];
        const int64_t size = from_output ? a->out : a->in, other = from_output ? a->in : a->out,
                      shift = axis_input(a, 0, tap % a->taps);
        const int64_t place =
            from_output ? pixel % size * a->stride + shift : (pixel % size - shift) / a->stride;
        if (place < 0 || place >= other || (!from_output && (pixel % size - shift) % a->stride))
            return -1;
        joined += place * step;
        step *= other;
        pixel /= size;
        tap /= a->taps;
    }
    return joined;
}

static int64_t place_of(tensor_layout layout, tensor_shape shape, int64_t n, int64_t channel,
                        int64_t pixel)
{
    return layout == LAYOUT_NCHW ? (n * shape.c + channel) * shape_pixels(shape) + pixel
                                 : (n * shape_pixels(shape) + pixel) * shape.c + channel;
}

/* One element of y, or of dx. */
static double exact_pixel(const operands *o, bool forward, int64_t n, int64_t channel,
                          int64_t pixel)
{
    const conv_geometry *g = o->g;
    const tensor_shape source = forward ? geometry_x_shape(g) : geometry_y_shape(g);
    const int64_t taps = geometry_taps(g), channels = g->c / g->groups,
                  sources = source.c / g->groups,
                  first = channel / ((forward ? g->k : g->c) / g->groups) * sources;
    double sum = 0;
    for (int64_t tap = 0; tap < taps; tap++) {
        const int64_t joined = joined_pixel(g, pixel, tap, forward);
        for (int64_t other = first; other < first + sources && joined >= 0; other++) {
            const int64_t k = forward ? channel : other, c = forward ? other : channel;
            sum += (double)(forward ? o->x : o->y)[place_of(o->layout, source, n, other, joined)] *
                   o->w[(k * channels + c % channels) * taps + tap];
        }
    }
    return sum;
}

static double exact_weight(const operands *o, int64_t place)
{
    const conv_geometry *g = o->g;
    const tensor_shape x = geometry_x_shape(g), y = geometry_y_shape(g);
    const int64_t taps = geometry_taps(g), channels = g->c / g->groups, k = place / taps / channels,
                  c = k / (g->k / g->groups) * channels + place / taps % channels;
    double sum = 0;
    for (int64_t pixel = 0; pixel < shape_pixels(y); pixel++) {
        const int64_t joined = joined_pixel(g, pixel, place % taps, true);
        for (int64_t n = 0; n < g->n && joined >= 0; n++)
            sum += (double)o->y[place_of(o->layout, y, n, k, pixel)] *
                   o->x[place_of(o->layout, x, n, c, joined)];
    }
    return sum;
}

spot_check spot_check_of(const conv_geometry *g, pleat_pass pass, tensor_layout layout,
                         float *const tensors[3], int64_t terms)
{
    const operands o = {g, layout, tensors[PLEAT_FORWARD], tensors[PLEAT_GRAD_INPUT],
                        tensors[PLEAT_GRAD_WEIGHT]};
    const tensor_shape shape = pass == PLEAT_FORWARD ? geometry_y_shape(g) : geometry_x_shape(g);
    const int64_t terms_each =
        pass == PLEAT_GRAD_WEIGHT ? geometry_outputs(g) : geometry_w_size(g) / shape.c;
    spot_check check = {.count = (int)clamp64(terms / terms_each, 8, MOST_SPOTS)};
    rng r = rng_stream(0, RNG_SYNTHETIC, 0);
    for (int i = 0; i < check.count; i++) {
        if (pass == PLEAT_GRAD_WEIGHT) {
            check.places[i] = rng_below(&r, geometry_w_size(g));
            check.expected[i] = exact_weight(&o, check.places[i]);
            continue;
        }
        const int64_t n = rng_below(&r, g->n), channel = rng_below(&r, shape.c),
                      pixel = rng_below(&r, shape_pixels(shape));
        check.places[i] = place_of(layout, shape, n, channel, pixel);
        check.expected[i] = exact_pixel(&o, pass == PLEAT_FORWARD, n, channel, pixel);
    }
    return check;
}

double spot_check_error(const spot_check *check, const float *result)
{
    double difference = 0, norm = 0;
    for (int i = 0; i < check->count; i++) {
        difference += pow(result[check->places[i]] - check->expected[i], 2);
        norm += pow(check->expected[i], 2);
    }
    return isnan(difference) ? INFINITY : sqrt(difference / fmax(norm, 1));
}
