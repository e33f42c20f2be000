#include "data/augment.h"

#include <math.h>

#include "base/memory.h"
#include "base/random.h"

#define LEAST_AREA 0.35
#define MOST_ASPECT (4.0 / 3)
enum { CROP_ATTEMPTS = 10 };

static rng stream_for(augment_key key, pleat_augment kind)
{
    rng of_epoch = rng_stream(key.seed, RNG_AUGMENT, (uint64_t)key.epoch);
    return rng_stream(rng_next(&of_epoch) + kind, RNG_AUGMENT, (uint64_t)key.index);
}

static double uniform(rng *r, double low, double high)
{
    return low + (high - low) * (double)(rng_next(r) >> 11) * 0x1p-53;
}

static tensor_region rectangle(tensor_shape image, int64_t top, int64_t left, int64_t h, int64_t w)
{
    tensor_region region = whole_region(image);
    region.axes[AXIS_H] = (range){top, top + h};
    region.axes[AXIS_W] = (range){left, left + w};
    return region;
}

tensor_region augment_crop(augment_key key, tensor_shape image)
{
    rng r = stream_for(key, PLEAT_AUGMENT_CROP);
    for (int attempt = 0; attempt < CROP_ATTEMPTS; attempt++) {
        const double area = (double)(shape_pixels(image)) * uniform(&r, LEAST_AREA, 1);
        const double aspect = pow(MOST_ASPECT, uniform(&r, -1, 1));
        const int64_t h = llround(sqrt(area / aspect)), w = llround(sqrt(area * aspect));
        if (h < 1 || h > image.h || w < 1 || w > image.w)
            continue;
        const int64_t top = rng_below(&r, image.h - h + 1), left = rng_below(&r, image.w - w + 1);
        return rectangle(image, top, left, h, w);
    }
    /* The image is long and thin, so take as much of its centre as the aspect allows. */
    const int64_t h = min64(image.h, llround((double)image.w * MOST_ASPECT));
    const int64_t w = min64(image.w, llround((double)image.h * MOST_ASPECT));
    return rectangle(image, (image.h - h) / 2, (image.w - w) / 2, h, w);
}

static void flip(tensor_shape shape, float *image)
{
    for (float *row = image; row < image + shape_values(shape); row += shape.w)
        for (float *left = row, *right = row + shape.w - 1; left < right; left++, right--) {
            const float value = *left;
            *left = *right;
            *right = value;
        }
}

/* Moves the whole plane at once, then blacks out what came in from outside or from another row. */
static void shift(int64_t h, int64_t w, int64_t down, int64_t right, float *plane)
{
    const int64_t step = down * w + right;
    memmove(plane + max64(step, 0), plane + max64(-step, 0),
            (size_t)float_bytes(h * w - llabs(step)));
    floats_zero(plane + (down < 0 ? (h + down) * w : 0), llabs(down) * w);
    for (int64_t y = 0; y < h && right != 0; y++)
        floats_zero(plane + y * w + (right < 0 ? w + right : 0), llabs(right));
}

void augment_in_place(augment_key key, int64_t kinds, tensor_shape shape, float *image)
{
    if (kinds & PLEAT_AUGMENT_SHIFT) {
        rng r = stream_for(key, PLEAT_AUGMENT_SHIFT);
        const int64_t most = min64(shape.h, shape.w) / 8;
        const int64_t down = rng_below(&r, 2 * most + 1) - most;
        const int64_t right = rng_below(&r, 2 * most + 1) - most;
        for (int64_t c = 0; c < shape.c; c++)
            shift(shape.h, shape.w, down, right, image + c * shape_pixels(shape));
    }
    if (kinds & PLEAT_AUGMENT_FLIP) {
        rng r = stream_for(key, PLEAT_AUGMENT_FLIP);
        if (rng_below(&r, 2))
            flip(shape, image);
    }
}
