/* Staging: rows of a tensor in either layout become floats with the channels side by side, dealt
 * into the phases of a stride, and back. Tensors in NCHW always hold floats. */
#include "kernels/isa/phases.h"

#include "kernels/isa/values.h"

/* Fewer channels than this are not worth a square's transposition. */
enum { LEAST_TRANSPOSED = LANES / 4 + 1 };

typedef struct {
    int64_t offset, phase;
} staged_cursor;

INLINE staged_cursor first_pixel(const staged_row *row)
{
    return (staged_cursor){row->phase * row->minor, row->phase};
}

/* Returns the offset of the next pixel. */
INLINE int64_t take_pixel(const staged_row *row, staged_cursor *cursor)
{
    const int64_t offset = cursor->offset;
    cursor->offset += row->minor;
    if (++cursor->phase == row->period) {
        cursor->offset += row->major - row->period * row->minor;
        cursor->phase = 0;
    }
    return offset;
}

INLINE void widen_run(const value *from, float *to, int64_t count)
{
    int64_t at = 0;
    for (; at + LANES <= count; at += LANES)
        vec_store(to + at, values_load_once(from + at));
    if (at < count)
        vec_store_first(to + at, values_load_n(from + at, count - at), count - at);
}

/* The same for some runs, of which short ones get a loop of their own. */
INLINE void widen_runs(const value *from, float *to, strided_loop runs, int64_t count)
{
    if (count < LANES)
        for (int64_t i = 0; i < runs.count; i++, from += runs.a, to += runs.b)
            vec_store_first(to, values_load_n(from, count), count);
    else
        for (int64_t i = 0; i < runs.count; i++, from += runs.a, to += runs.b)
            widen_run(from, to, count);
}

INLINE void stage_pixels(const staged_row *row, const value *from, float *to)
{
    const int64_t channels = row->channels, period = row->period;
    const bool adjoin = row->pixel == channels && row->minor == channels;
    staged_cursor cursor = first_pixel(row);
    if (adjoin && row->major == period * channels) {
        widen_run(from, to + cursor.offset, row->pixels * channels);
    } else if (adjoin) {
        const int64_t head = min64(period - row->phase, row->pixels),
                      whole = (row->pixels - head) / period, done = head + whole * period;
        widen_run(from, to + cursor.offset, head * channels);
        widen_runs(from + head * channels, to + row->major,
                   (strided_loop){whole, period * channels, row->major}, period * channels);
        widen_run(from + done * channels, to + (whole + 1) * row->major,
                  (row->pixels - done) * channels);
    } else {
        for (int64_t i = 0; i < row->pixels; i++)
            widen_run(from + i * row->pixel, to + take_pixel(row, &cursor), channels);
    }
}

INLINE vec finished(vec sum, vec bias, bool relu)
{
    return relu ? vec_relu(sum + bias) : sum + bias;
}

INLINE void unstage_vector(const staged_row *row, const float *from, value *to, int64_t c,
                           int64_t width)
{
    const vec bias = row->bias ? vec_load_n(row->bias + c, width) : vec_zero();
    values_store_n(to + c, finished(vec_load_n(from + c, width), bias, row->relu), width);
}

INLINE void unstage_pixels(const staged_row *row, const float *from, value *to)
{
    staged_cursor cursor = first_pixel(row);
    const int64_t channels = row->channels;
    if (!row->bias && !row->relu && row->pixel == channels && row->minor == channels &&
        row->major == row->period * channels) {
        for (int64_t at = 0, count = row->pixels * channels; at < count; at += LANES)
            values_store_n(to + at, vec_load_n(from + cursor.offset + at, count - at), count - at);
        return;
    }
    if (channels < LANES) {
        const vec bias = row->bias ? vec_load_first(row->bias, channels) : vec_zero();
        for (int64_t i = 0; i < row->pixels; i++, to += row->pixel)
            values_store_n(to,
                           finished(vec_load_first(from + take_pixel(row, &cursor), channels), bias,
                                    row->relu),
                           channels);
        return;
    }
    for (int64_t i = 0; i < row->pixels; i++, to += row->pixel) {
        const float *pixel = from + take_pixel(row, &cursor);
        int64_t c = 0;
        for (; c + LANES <= row->channels; c += LANES)
            unstage_vector(row, pixel, to, c, LANES);
        if (c < row->channels)
            unstage_vector(row, pixel, to, c, row->channels - c);
    }
}

/* A float at a time, and a phase after another, so that both steps are constant. */
INLINE void move_floats(bool back, const staged_row *row, float *planes, float *staged)
{
    staged_cursor cursor = first_pixel(row);
    for (int64_t first = 0; first < min64(row->period, row->pixels); first++) {
        float *pixel = staged + take_pixel(row, &cursor);
        for (int64_t c = 0; c < row->channels; c++) {
            const float bias = back && row->bias ? row->bias[c] : 0;
            float *plane = planes + c * row->channel, *at = pixel + c;
#pragma GCC unroll 4
            for (int64_t i = first; i < row->pixels; i += row->period, at += row->major) {
                if (back)
                    plane[i] = row->relu && *at + bias < 0 ? 0 : *at + bias;
                else
                    *at = plane[i];
            }
        }
    }
}

/* At most LANES channels of as many pixels, which are staged at `offsets`. */
INLINE void stage_square(const staged_row *row, const float *plane, float *staged,
                         const int64_t *offsets, int64_t channels, int64_t pixels)
{
    vec square[LANES];
    FOR_UNROLLED (i, LANES) {
        square[i] = vec_zero();
        if (i < channels) {
            square[i] = vec_load_n(plane, pixels);
            __builtin_prefetch(plane + row->ahead, 0, 2);
            plane += row->channel;
            OPAQUE(plane);
        }
    }
    vec_transpose(square);
    FOR_UNROLLED (i, LANES)
        if (i < pixels)
            vec_store_n(staged + offsets[i], square[i], channels);
}

INLINE void unstage_square(const staged_row *row, float *plane, const float *staged,
                           const int64_t *offsets, int64_t channels, int64_t pixels, vec bias)
{
    vec square[LANES];
    FOR_UNROLLED (i, LANES)
        square[i] = vec_load_n(staged + offsets[i], channels);
    if (row->bias || row->relu)
        FOR_UNROLLED (i, LANES)
            square[i] = vec_max(vec_set(row->relu ? 0 : -__builtin_inff()), square[i] + bias);
    vec_transpose(square);
    FOR_UNROLLED (i, LANES) {
        if (i >= channels)
            break;
        if (row->stream && pixels >= LANES) {
            vec_stream(plane, square[i]);
        } else {
            vec_store_n(plane, square[i], pixels);
            __builtin_prefetch(plane + row->ahead, 0, 2);
        }
        plane += row->channel;
        OPAQUE(plane);
    }
}

INLINE void move_square(bool back, const staged_row *row, float *plane, float *staged,
                        const int64_t *offsets, int64_t channels, int64_t pixels, vec bias)
{
    if (back)
        unstage_square(row, plane, staged, offsets, channels, pixels, bias);
    else
        stage_square(row, plane, staged, offsets, channels, pixels);
}

INLINE void move_squares(bool back, const staged_row *row, float *planes, float *staged,
                         const int64_t *offsets, int64_t pixels)
{
    for (int64_t c = 0; c < row->channels; c += LANES, planes += LANES * row->channel) {
        const int64_t channels = row->channels - c;
        const vec bias = back && row->bias ? vec_load_n(row->bias + c, channels) : vec_zero();
        int64_t i = 0;
        for (; channels >= LANES && i + LANES <= pixels; i += LANES)
            move_square(back, row, planes + i, staged + c, offsets + i, LANES, LANES, bias);
        for (; i < pixels; i += LANES)
            move_square(back, row, planes + i, staged + c, offsets + i, channels, pixels - i, bias);
    }
}

INLINE void move_planes(bool back, const staged_row *row, float *planes, float *staged)
{
    enum { TOGETHER = 256 };
    if (row->channels < LEAST_TRANSPOSED) {
        move_floats(back, row, planes, staged);
        return;
    }
    staged_cursor cursor = first_pixel(row);
    for (int64_t first = 0; first < row->pixels; first += TOGETHER) {
        const int64_t pixels = min64(row->pixels - first, TOGETHER);
        /* A last square reads the last pixel again. */
        int64_t offsets[TOGETHER + LANES];
        for (int64_t i = 0; i < pixels; i++)
            offsets[i] = take_pixel(row, &cursor);
        FOR_UNROLLED (i, LANES)
            offsets[pixels + i] = offsets[pixels - 1];
        move_squares(back, row, planes + first, staged, offsets, pixels);
    }
}

static void stage(const staged_row *shape, const void *values, float *staged)
{
    const staged_row row = *shape;
    if (IS_BF16 || row.channel == 1)
        stage_pixels(&row, values, staged);
    else
        move_planes(false, &row, (float *)values, staged);
}

static void unstage(const staged_row *shape, const float *staged, void *values)
{
    const staged_row row = *shape;
    if (IS_BF16 || row.channel == 1)
        unstage_pixels(&row, staged, values);
    else
        move_planes(true, &row, values, (float *)staged);
}

static void end_stream(void)
{
    vec_stream_end();
}

const phases_kernels TYPED(phases) = {stage,
                                      unstage,
                                      KERNEL(unroll_plane),
                                      KERNEL(winograd_lines),
                                      KERNEL(fft_lines),
                                      KERNEL(multiply_listed),
                                      KERNEL(multiply_listed_dots),
                                      end_stream};
