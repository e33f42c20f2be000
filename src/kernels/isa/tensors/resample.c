/* Channels fill the vectors. A pixel's last vector is stored whole, and the next pixel writes over
 * its spare lanes. */
#include "kernels/resample.h"

#include "kernels/isa/values.h"

INLINE void fill_values(float fill, float *to, int64_t count)
{
    for (int64_t i = 0; i < count; i += LANES)
        vec_store(to + i, vec_set(fill));
}

INLINE void copy_values(const value *from, float *to, int64_t count)
{
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        vec_store(to + i, values_load_n(from + i, LANES));
    if (i < count)
        vec_store(to + i, values_load_n(from + i, count - i));
}

/* Pixels that follow each other in the source too are copied as one run. */
static void copy_along_row(const resampling *r, range pixels, const value *row, float *to)
{
    const int32_t *starts = r->axes[2].starts, *sources = r->axes[2].sources;
    for (int64_t i = pixels.first, run; i < pixels.end; i += run, to += run * r->channels) {
        const int64_t tap = starts[i], taps = starts[i + 1] - tap;
        for (run = 1; i + run < pixels.end && starts[i + run + 1] - starts[i + run] == taps &&
                      (taps == 0 || sources[tap + run] == sources[tap] + run);)
            run++;
        if (taps == 0)
            fill_values(r->fill, to, run * r->channels);
        else
            copy_values(row + sources[tap] * r->channels, to, run * r->channels);
    }
}

INLINE vec sum_of_taps(const value *row, int64_t channels, const int32_t *sources,
                       const float *weights, int64_t taps, int64_t width)
{
    vec sum = values_load_n(row + sources[0] * channels, width) * weights[0];
    for (int64_t t = 1; t < taps; t++)
        sum = vec_fma(values_load_n(row + sources[t] * channels, width), vec_set(weights[t]), sum);
    return sum;
}

INLINE void weigh_pixel(const value *row, int64_t channels, const int32_t *restrict sources,
                        const float *restrict weights, int64_t taps, float *restrict to)
{
    int64_t c = 0;
    for (; c + LANES <= channels; c += LANES)
        vec_store(to + c, sum_of_taps(row + c, channels, sources, weights, taps, LANES));
    if (c < channels)
        vec_store(to + c, sum_of_taps(row + c, channels, sources, weights, taps, channels - c));
}

static void along_row(const resampling *r, range pixels, const void *row, float *to)
{
    const axis_taps a = r->axes[2];
    const int64_t channels = r->channels;
    if (a.only_copies) {
        copy_along_row(r, pixels, row, to);
        return;
    }
    for (int64_t i = pixels.first; i < pixels.end; i++, to += channels) {
        const int64_t tap = a.starts[i], taps = a.starts[i + 1] - tap;
        if (taps == 2)
            weigh_pixel(row, channels, a.sources + tap, a.weights + tap, 2, to);
        else if (taps > 0)
            weigh_pixel(row, channels, a.sources + tap, a.weights + tap, taps, to);
        else
            fill_values(r->fill, to, channels);
    }
}

INLINE vec blend_at(const float *const *rows, const float *weights, int64_t terms, int64_t at)
{
    vec sum = vec_load(rows[0] + at) * weights[0];
    for (int64_t t = 1; t < terms; t++)
        sum = vec_fma(vec_load(rows[t] + at), vec_set(weights[t]), sum);
    return sum;
}

INLINE void blend(const float *const *rows, const float *weights, int64_t terms, value *to,
                  int64_t count)
{
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        values_store_n(to + i, blend_at(rows, weights, terms, i), LANES);
    if (i < count)
        values_store_n(to + i, blend_at(rows, weights, terms, i), count - i);
}

static void blend_rows(const float *const *rows, const float *weights, int64_t terms, void *to,
                       int64_t count)
{
    if (terms == 1)
        blend((const float *[]){rows[0]}, (float[]){weights[0]}, 1, to, count);
    else if (terms == 2)
        blend((const float *[]){rows[0], rows[1]}, (float[]){weights[0], weights[1]}, 2, to, count);
    else
        blend(rows, weights, terms, to, count);
}

#ifndef BF16_VALUES
INLINE void stream_blend(const float *const *rows, const float *weights, int64_t terms, int64_t at,
                         float *to, int64_t count)
{
    const int64_t head = min64((int64_t)(-(uintptr_t)to / sizeof(float) % LINE), count),
                  end = head + (count - head) / LINE * LINE;
    /* The line in which the next row ends, unless that is streamed too. */
    if ((uintptr_t)(to + 2 * count) / sizeof(float) % LINE != 0)
        __builtin_prefetch(to + 2 * count, 1);
    for (int64_t i = 0; i < head; i += LANES)
        vec_store_n(to + i, blend_at(rows, weights, terms, at + i), head - i);
    for (int64_t i = head; i < end; i += LANES)
        vec_stream(to + i, blend_at(rows, weights, terms, at + i));
    for (int64_t i = end; i < count; i += LANES)
        vec_store_n(to + i, blend_at(rows, weights, terms, at + i), count - i);
}

INLINE void blend_each_plane(plane_blend b, const float *const *rows, const float *weights,
                             int64_t terms)
{
    for (int64_t at = 0; at < b.planes * b.pitch; at += b.pitch, b.to += b.plane) {
        if (b.stream)
            stream_blend(rows, weights, terms, at, b.to, b.count);
        for (int64_t i = 0; i < b.count && !b.stream; i += LANES) {
            vec_store_n(b.to + i, blend_at(rows, weights, terms, at + i), b.count - i);
        }
    }
}

static void blend_planes(const plane_blend *b)
{
    if (b->terms == 2)
        blend_each_plane(*b, (const float *[]){b->rows[0], b->rows[1]},
                         (float[]){b->weights[0], b->weights[1]}, 2);
    else
        blend_each_plane(*b, b->rows, b->weights, b->terms);
    if (b->stream)
        vec_stream_end();
}
#else
#define blend_planes NULL
#endif

const resample_kernels TYPED(resample) = {along_row, blend_rows, blend_planes};
