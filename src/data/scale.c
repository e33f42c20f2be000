#include "data/scale.h"

#include <math.h>

#include "base/memory.h"

static axis_scaling centre_axis(int64_t size, int64_t scaled, int64_t kept)
{
    /* Python rounds a half to the even side; padding puts the odd pixel last. */
    const int64_t spare = scaled - kept, half = spare / 2;
    return (axis_scaling){{0, size}, scaled, half + (spare > 0 && spare % 2 == 1 && half % 2 == 1)};
}

image_view centre_view(tensor_shape image, tensor_shape target, int64_t shorter_side)
{
    /* One side gets its size exactly, and the other is rounded down. */
    const bool by_height =
        shorter_side > 0 ? image.h < image.w : target.h * image.w >= target.w * image.h;
    const int64_t side = shorter_side > 0 ? shorter_side : by_height ? target.h : target.w;
    return (image_view){
        .rows = centre_axis(image.h, by_height ? side : side * image.h / image.w, target.h),
        .columns = centre_axis(image.w, by_height ? side * image.w / image.h : side, target.w)};
}

image_view stretched_view(tensor_shape image, tensor_shape target)
{
    return (image_view){.rows = {{0, image.h}, target.h, 0},
                        .columns = {{0, image.w}, target.w, 0}};
}

/* For each kept pixel of an axis, the source pixels that it blends and their weights. */
typedef struct {
    range *taps;
    float *weights; /* [kept][most_taps] */
    int64_t most_taps;
    range reach; /* of all the taps */
} axis_filter;

/* At a distance of x pixels. The cubic is Keys's, with a = -0.5. */
static double filter_weight(bool bicubic, double x)
{
    if (!bicubic)
        return fmax(1 - x, 0);
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
}

static double filter_radius(bool bicubic, double step)
{
    return fmax(step, 1) * (bicubic ? 2 : 1);
}

static void set_taps(const axis_scaling *view, bool bicubic, int64_t pixel, double step,
                     range *taps, float *weights)
{
    const double radius = filter_radius(bicubic, step), centre = ((double)pixel + 0.5) * step;
    const int64_t first = max64((int64_t)(centre - radius + 0.5), 0);
    int64_t count = min64((int64_t)(centre + radius + 0.5), range_size(view->source)) - first;
    float sum = 0;
    for (int64_t i = 0; i < count; i++) {
        const double distance = fabs((double)(first + i) + 0.5 - centre);
        weights[i] = (float)filter_weight(bicubic, distance / fmax(step, 1));
        sum += weights[i];
    }
    while (count > 1 && weights[count - 1] == 0)
        count--;
    for (int64_t i = 0; i < count; i++)
        weights[i] /= sum;
    *taps = (range){view->source.first + first, view->source.first + first + count};
}

static double step_of(const axis_scaling *view)
{
    return (double)range_size(view->source) / (double)view->scaled;
}

static int64_t most_taps(const axis_scaling *view, bool bicubic)
{
    return 2 * (int64_t)ceil(filter_radius(bicubic, step_of(view))) + 1;
}

/* Pixels that lie outside the scaled image have no taps. */
static axis_filter make_filter(const axis_scaling *view, bool bicubic, int64_t kept, range *taps,
                               float *weights)
{
    axis_filter f = {
        taps, weights, most_taps(view, bicubic), {view->source.end, view->source.first}};
    memset(taps, 0, (size_t)kept * sizeof *taps);
    const int64_t end = min64(kept, view->scaled - view->offset);
    for (int64_t i = max64(-view->offset, 0); i < end; i++) {
        set_taps(view, bicubic, view->offset + i, step_of(view), &taps[i],
                 weights + i * f.most_taps);
        f.reach = (range){min64(f.reach.first, taps[i].first), max64(f.reach.end, taps[i].end)};
    }
    return f;
}

/* line += weight * `count` values from value `at` on. */
static void add_row(const sample_view *from, int64_t at, float weight, float *restrict line,
                    int64_t count)
{
    if (from->type == PLEAT_PIXEL_U8) {
        const uint8_t *row = (const uint8_t *)from->values + at;
        weight /= UINT8_MAX;
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            line[i] += weight * (float)row[i];
    } else if (from->type == PLEAT_PIXEL_U16) {
        const uint16_t *row = (const uint16_t *)from->values + at;
        weight /= UINT16_MAX;
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            line[i] += weight * (float)row[i];
    } else {
        const float *row = (const float *)from->values + at;
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            line[i] += weight * row[i];
    }
}

static void blend_grey(const axis_filter *f, const float *line, int64_t w, float *to)
{
    for (int64_t x = 0; x < w; x++) {
        const float *weight = f->weights + x * f->most_taps;
        float sum = 0;
        for (int64_t i = f->taps[x].first; i < f->taps[x].end; i++)
            sum += *weight++ * line[i - f->reach.first];
        to[x] = sum;
    }
}

/* A pixel's three channels share a vector, whose fourth lane reads one float past them. Pixels
 * are `step` apart in the line, and their channels go `plane` apart. */
static void blend_colour(const axis_filter *f, const float *line, int64_t step, int64_t w,
                         int64_t plane, float *to)
{
    typedef float pixel __attribute__((vector_size(4 * sizeof(float))));
    for (int64_t x = 0; x < w; x++) {
        const float *weight = f->weights + x * f->most_taps;
        pixel sum = {0}, next;
        for (int64_t i = f->taps[x].first; i < f->taps[x].end; i++) {
            memcpy(&next, line + step * (i - f->reach.first), sizeof next);
            sum += *weight++ * next;
        }
        to[x] = sum[0];
        to[x + plane] = sum[1];
        to[x + 2 * plane] = sum[2];
    }
}

/* A cubic rings at an edge, but integer pixels stay within their range. */
static void clip_overshoot(float *values, int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        values[i] = values[i] < 0 ? 0 : values[i] > 1 ? 1 : values[i];
}

pleat_status scratch_reserve(scratch_block *block, int64_t bytes, pleat_error *error)
{
    if (bytes <= block->bytes)
        return PLEAT_OK;
    free(block->memory);
    block->memory = memory_alloc(bytes);
    block->bytes = block->memory ? bytes : 0;
    return block->memory ? PLEAT_OK : FAIL_MEMORY(error, bytes, "scaling an image");
}

/* Rows are blended first: that pass vectorises fully, and leaves the other fewer rows to do. */
pleat_status scale_sample(const sample_view *from, const image_view *view, int64_t h, int64_t w,
                          scratch_block *scratch, float *to, pleat_error *error)
{
    const int64_t step = from->strides[AXIS_W], c = step > 1 ? 3 : 1; /* scaled together */
    if (from->shape.d > 1 || (c > 1 && (from->shape.c != 3 || llabs(from->channel_stride) != 1)))
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "a sample of %s cannot be resized; that is only for images in planes or in RGB",
                    format_shape(from->shape).chars);
    const int64_t row_weights = h * most_taps(&view->rows, view->bicubic),
                  weights = row_weights + w * most_taps(&view->columns, view->bicubic);
    TRY(scratch_reserve(scratch,
                        (h + w) * (int64_t)sizeof(range) +
                            float_bytes(weights + range_size(view->columns.source) * step + 1),
                        error));
    range *const taps = scratch->memory;
    float *const floats = (float *)(taps + h + w), *const line = floats + weights;
    const axis_filter rows = make_filter(&view->rows, view->bicubic, h, taps, floats),
                      columns = make_filter(&view->columns, view->bicubic, w, taps + h,
                                            floats + row_weights);
    const int64_t length = max64((range_size(columns.reach) - 1) * step + c, 0);
    const int64_t last = from->channel_stride < 0 ? c - 1 : 0; /* the channel that lies first */
    for (int64_t channel = 0; channel < from->shape.c; channel += c) {
        const int64_t corner = (channel + last) * from->channel_stride + columns.reach.first * step;
        for (int64_t y = 0; y < h; y++) {
            const float *weight = rows.weights + y * rows.most_taps;
            floats_zero(line, length + 1);
            for (int64_t i = rows.taps[y].first; i < rows.taps[y].end; i++)
                add_row(from, corner + i * from->strides[AXIS_H], *weight++, line, length);
            float *const row = to + ((channel + last) * h + y) * w;
            if (c == 1)
                blend_grey(&columns, line, w, row);
            else
                blend_colour(&columns, line, step, w, last ? -h * w : h * w, row);
        }
    }
    if (view->bicubic && from->type != PLEAT_PIXEL_F32)
        clip_overshoot(to, from->shape.c * h * w);
    return PLEAT_OK;
}
