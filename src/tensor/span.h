/* Padding without copies. A *span* is a run of results along one axis whose windows all leave out
 * the same taps as padding. Within a span, every address moves by a fixed step. */
#pragma once

#include "tensor/geometry.h"

/* Result dst + i * dst_step, for i under count, is the sum over t under taps of
 * source[src + i * src_step + t * src_tap] * filter[tap + t * tap_step]. */
typedef struct {
    int64_t count, taps;
    int64_t dst, dst_step;
    int64_t src, src_step, src_tap;
    int64_t tap, tap_step;
    int64_t phase;
} span;

/* Steps `s`, which starts as {0}, through the spans that cover `results`; false at the end.
 * Forward, results are outputs and the source is the input. Transposed, it is the other way
 * round, as in the input gradient, and inputs of each phase of the stride have their own spans. */
bool span_next(const conv_axis *axis, bool transposed, range results, span *s);
