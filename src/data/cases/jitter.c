#include "data/cases/jitter.h"

#include <math.h>

#include "data/cases/slabs.h"

#define BRIGHTNESS_CHANCE 0.15
#define CONTRAST_CHANCE 0.15
#define GAMMA_CHANCE 0.3
#define NOISE_CHANCE 0.1
#define SHADE_CHANCE 0.2

enum { GAMMA_STEPS = 256 };

static channel_summary summary_of(const float *values, int64_t count)
{
    channel_summary summary = {0};
    summary_add(&summary, values, count);
    return summary;
}

static void rescale(float *values, int64_t count, double factor, double shift)
{
    const float a = (float)factor, b = (float)shift;
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        values[i] = a * values[i] + b;
}

/* Bends the values between their least and their greatest, and keeps their mean and deviation. */
static void apply_gamma(float *values, int64_t count, double gamma)
{
    const channel_summary before = summary_of(values, count);
    const float per_value = GAMMA_STEPS / (before.most - before.least);
    if (!isfinite(per_value) || per_value == 0)
        return;
    float curve[GAMMA_STEPS + 2];
    for (int i = 0; i < COUNT_OF(curve); i++)
        curve[i] = (float)pow((double)i / GAMMA_STEPS, gamma);
    for (int64_t i = 0; i < count; i++) {
        const float place = (values[i] - before.least) * per_value;
        const int step = place < GAMMA_STEPS ? (int)place : GAMMA_STEPS;
        values[i] = curve[step] + (place - (float)step) * (curve[step + 1] - curve[step]);
    }
    const statistics after = summary_of(values, count).values;
    const double factor = sqrt(before.values.variance) / statistics_deviation(after);
    rescale(values, count, factor, before.values.mean - factor * after.mean);
}

/* 1, or with this chance a factor from `low` to `high`. */
static double draw_factor(rng *r, double chance, double low, double high)
{
    const double factor = exp(draw_between(r, log(low), log(high)));
    return draw_chance(r, chance) ? factor : 1;
}

void jitter_intensity(rng r, tensor_shape shape, float *values)
{
    const double brightness = draw_factor(&r, BRIGHTNESS_CHANCE, 0.75, 1.25),
                 contrast = draw_factor(&r, CONTRAST_CHANCE, 0.75, 1.25),
                 gamma = draw_factor(&r, GAMMA_CHANCE, 0.7, 1.5);
    const int64_t voxels = shape_pixels(shape);
    for (int64_t c = 0; c < shape.c; c++, values += voxels) {
        const double mean = contrast != 1 ? summary_of(values, voxels).values.mean : 0;
        if (brightness != 1 || contrast != 1)
            rescale(values, voxels, brightness * contrast, brightness * (1 - contrast) * mean);
        if (gamma != 1)
            apply_gamma(values, voxels, gamma);
    }
}

/* A bell along one axis of a patch, in shares of its size. */
typedef struct {
    double centre, width;
} bell;

static float bell_at(bell b, int64_t place, int64_t size)
{
    const double distance = (((double)place + 0.5) / (double)size - b.centre) / b.width;
    return size > 1 ? (float)exp(-distance * distance / 2) : 1;
}

static void add_glow(const bell *bells, float height, tensor_shape shape, float *values)
{
    enum { RUN = 256 };
    for (int64_t first = 0; first < shape.w; first += RUN) {
        const int64_t count = min64(RUN, shape.w - first);
        float along[RUN];
        for (int64_t x = 0; x < count; x++)
            along[x] = height * bell_at(bells[AXIS_W], first + x, shape.w);
        for (int64_t row = 0; row < shape.d * shape.h; row++) {
            const float across = bell_at(bells[AXIS_D], row / shape.h, shape.d) *
                                 bell_at(bells[AXIS_H], row % shape.h, shape.h);
            for (int64_t x = 0; x < count; x++)
                values[row * shape.w + first + x] += across * along[x];
        }
    }
}

void jitter_shade(rng r, tensor_shape shape, float *values)
{
    if (!draw_chance(&r, SHADE_CHANCE))
        return;
    const float share = (float)draw_between(&r, -0.6, 0.6);
    bell bells[SPATIAL_AXES];
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        bells[axis].centre = draw_between(&r, -0.25, 1.25);
        bells[axis].width = draw_between(&r, 0.25, 1);
    }
    for (int64_t c = 0; c < shape.c; c++, values += shape_pixels(shape)) {
        const channel_summary own = summary_of(values, shape_pixels(shape));
        add_glow(bells, share * (own.most - own.least), shape, values);
    }
}

void jitter_noise(rng r, tensor_shape shape, float *values)
{
    if (!draw_chance(&r, NOISE_CHANCE))
        return;
    const double share = draw_between(&r, 0, 1.0 / 3);
    const int64_t voxels = shape_pixels(shape);
    for (int64_t c = 0; c < shape.c; c++, values += voxels) {
        /* The sum of four 16-bit numbers is nearly normal, with a deviation of 2^16 / sqrt(3). */
        const float unit =
            (float)(share * sqrt(3 * summary_of(values, voxels).values.variance) / 0x1p16);
        for (int64_t i = 0; i < voxels; i++) {
            const uint64_t bits = rng_next(&r);
            const int32_t sum = (uint16_t)bits + (uint16_t)(bits >> 16) + (uint16_t)(bits >> 32) +
                                (uint16_t)(bits >> 48);
            values[i] += unit * (float)(sum - 2 * UINT16_MAX);
        }
    }
}
