/* Copying windows out, and adding them back; see kernels/windows.h. */
#pragma once

#include <math.h>

#include "kernels/isa/nines.h"
#include "kernels/windows.h"

#define PANEL_FLOATS ((int64_t)PANEL_WIDTH * LANES)

static void copy_rows(const row_copy *shape, const float *from, float *to)
{
    const row_copy s = *shape;
    const bool is_plain = !s.row_bias && !s.col_bias && !s.relu;
    const vec least = vec_set(s.relu ? 0 : -INFINITY);
    for (int64_t row = 0; row < s.rows; row++, from += s.from_row, to += s.to_row) {
        int64_t col = 0;
        for (; is_plain && col + LANES <= s.cols; col += LANES)
            vec_store(to + col, vec_load_once(from + col));
        for (; col < s.cols; col += LANES) {
            vec v = vec_load_n(from + col, s.cols - col);
            if (s.row_bias)
                v += vec_set(s.row_bias[row]);
            if (s.col_bias)
                v += vec_load_n(s.col_bias + col, s.cols - col);
            vec_store_n(to + col, vec_max(least, v), s.cols - col);
        }
    }
}

static void to_columns(const window_source *source, int64_t outputs, float *panels)
{
    const window_source x = *source;
    const int64_t channel_step = x.taps * PANEL_FLOATS;
    for (int64_t first = 0; first < outputs; first += LANES) {
        float *panel =
            panels + first / PANEL_FLOATS * x.channels * channel_step + first % PANEL_FLOATS;
        for (int64_t c = 0; c < x.channels; c += LANES) {
            for (int64_t tap = 0; tap < x.taps; tap++) {
                const int32_t *places = x.places + tap * x.tap_stride + first;
                const float *from = x.pixels + c;
                float *to = panel + c * channel_step + tap * PANEL_FLOATS;
                vec square[LANES];
                OPAQUE(places);
                FOR_UNROLLED (i, LANES)
                    square[i] = vec_load_once(from + places[i]);
                vec_transpose(square);
                FOR_UNROLLED (i, LANES) {
                    vec_store(to, square[i]);
                    to += channel_step;
                    OPAQUE(to);
                }
            }
        }
    }
}

/* The pixel of a tap of a window. */
INLINE float *tap_pixel(const window_source *x, int64_t output, int64_t tap)
{
    return x->pixels + x->places[tap * x->tap_stride + output];
}

/* Writes the vectors of a row into panels. */
typedef struct {
    float *panel;
    int64_t filled, stride;
} panel_cursor;

INLINE void append(panel_cursor *to, vec v)
{
    vec_store(to->panel + to->filled, v);
    to->filled += LANES;
    if (to->filled == PANEL_FLOATS)
        *to = (panel_cursor){to->panel + to->stride, 0, to->stride};
}

/* LANES channels of a window with any number of taps. */
static void append_taps(const window_source *x, int64_t output, int64_t c, panel_cursor *to)
{
    float row[(MOST_WINDOW_TAPS + 1) * LANES];
    /* What spills over a channel's taps is mended by a later store. */
    for (int64_t tap = (x->taps - 1) / LANES * LANES; tap >= 0; tap -= LANES) {
        vec square[LANES];
        FOR_UNROLLED (i, LANES)
            square[i] = vec_load(tap_pixel(x, output, min64(tap + i, x->taps - 1)) + c);
        vec_transpose(square);
        FOR_UNROLLED (i, LANES)
            vec_store(row + i * x->taps + tap, square[i]);
    }
    for (int64_t i = 0; i < x->taps; i++)
        append(to, vec_load(row + i * LANES));
}

static void to_row(const window_source *source, int64_t output, float *row, int64_t panel_stride)
{
    const window_source x = *source;
    panel_cursor to = {row, 0, panel_stride};
    if (x.taps == NINE) {
        for (int64_t c = 0; c < x.channels; c += LANES) {
            vec columns[NINE];
            FOR_UNROLLED (tap, NINE)
                columns[tap] = vec_load(tap_pixel(&x, output, tap) + c);
            columns_to_nines(columns);
            to.filled = 0; /* they make whole panels */
            FOR_UNROLLED (i, NINE)
                append(&to, columns[i * LANES % NINE]);
        }
    } else if (x.taps == 1) {
        const float *pixel = tap_pixel(&x, output, 0);
        for (int64_t c = 0; c < x.channels; c += LANES)
            append(&to, vec_load(pixel + c));
    } else {
        for (int64_t c = 0; c < x.channels; c += LANES)
            append_taps(&x, output, c, &to);
    }
}

INLINE void add_to(float *sum, vec term)
{
    vec_store(sum, vec_load(sum) + term);
}

static void add_row(const window_source *source, int64_t output, const float *row)
{
    const window_source x = *source;
    vec square[LANES > NINE ? LANES : NINE];
    for (int64_t c = 0; c < x.channels; c += LANES, row += LANES * x.taps) {
        if (x.taps == 1) {
            add_to(tap_pixel(&x, output, 0) + c, vec_load(row));
        } else if (x.taps == NINE) {
            load_nine_columns(row, square);
            FOR_UNROLLED (tap, NINE)
                add_to(tap_pixel(&x, output, tap) + c, square[tap]);
        } else {
            for (int64_t tap = 0; tap < x.taps; tap += LANES) {
                FOR_UNROLLED (i, LANES)
                    square[i] = vec_load_n(row + i * x.taps + tap, x.taps - tap);
                vec_transpose(square);
                FOR_UNROLLED (i, LANES)
                    if (tap + i < x.taps)
                        add_to(tap_pixel(&x, output, tap + i) + c, square[i]);
            }
        }
    }
}
