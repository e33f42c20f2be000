#include "tensor/span.h"

/* The taps of result `dst` before clipping, ordered so that the source index rises. */
static span unclipped(const conv_axis *a, bool transposed, int64_t dst)
{
    if (!transposed)
        return (span){.taps = a->taps,
                      .dst = dst,
                      .dst_step = 1,
                      .src = dst * a->stride - a->pad,
                      .src_step = a->stride,
                      .src_tap = a->dilation,
                      .tap_step = 1};
    const int64_t common = greatest_common_divisor(a->stride, a->dilation);
    span s = {.dst = dst,
              .dst_step = a->stride,
              .src_step = 1,
              .src_tap = a->dilation / common,
              .tap_step = -(a->stride / common)};
    for (int64_t tap = a->taps - 1; tap >= 0 && s.taps == 0; tap--) {
        const int64_t position = dst + a->pad - tap * a->dilation;
        if (position % a->stride == 0) {
            s.src = position / a->stride;
            s.tap = tap;
            s.taps = tap / -s.tap_step + 1;
        }
    }
    return s;
}

/* Drops the taps outside [0, size), and ends the span before that set changes. */
static void clip(span *s, int64_t size)
{
    const int64_t first = min64(s->src < 0 ? ceil_div(-s->src, s->src_tap) : 0, s->taps);
    const int64_t end = clamp64(floor_div(size - 1 - s->src, s->src_tap) + 1, first, s->taps);
    if (first > 0)
        s->count = min64(s->count, ceil_div(-(s->src + (first - 1) * s->src_tap), s->src_step));
    if (end > first)
        s->count = min64(s->count, ceil_div(size - (s->src + (end - 1) * s->src_tap), s->src_step));
    s->taps = end - first;
    s->src = s->taps ? s->src + first * s->src_tap : 0;
    s->tap = s->taps ? s->tap + first * s->tap_step : 0;
    s->src_step = s->taps ? s->src_step : 0;
}

bool span_next(const conv_axis *axis, bool transposed, range results, span *s)
{
    int64_t phase = s->phase;
    int64_t dst = s->count ? s->dst + s->count * s->dst_step : results.first;
    if (dst >= results.end) {
        dst = results.first + ++phase;
        if (!transposed || phase == axis->stride || dst >= results.end)
            return false;
    }
    *s = unclipped(axis, transposed, dst);
    s->phase = phase;
    s->count = ceil_div(results.end - dst, s->dst_step);
    clip(s, transposed ? axis->out : axis->in);
    return true;
}
