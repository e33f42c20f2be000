#include "ops/ranks/spread.h"

#include <string.h>

range strip_results(const conv_axis *window, row_cut cut, int strip, int strips)
{
    const range own = share_range(strip, strips, window->in),
                results = share_range(strip, strips, window->out);
    if (cut == TOP_READS)
        return strip == 0
                   ? (range){0}
                   : overlap(results, (range){0, axis_outputs(window, (range){0, own.first}).end});
    if (cut == BOTTOM_READS)
        return strip == strips - 1
                   ? (range){0}
                   : overlap(results,
                             (range){axis_outputs(window, (range){own.end, window->in}).first,
                                     window->out});
    return results;
}

static range rows_of(const spread *s, int64_t height, int strip, int strips)
{
    if (s->rows == ALL_ROWS || s->rows == STRIP)
        return s->rows == STRIP ? share_range(strip, strips, height) : (range){0, height};
    const range results = strip_results(&s->window, s->rows, strip, strips);
    return range_size(results) > 0 ? axis_inputs(&s->window, results) : (range){0};
}

box spread_box(const spread *s, tensor_shape shape, rank_split split, int part)
{
    const int64_t groups = s->groups ? s->groups : shape.c, size = shape.c / groups;
    const range own = s->channels == BY_PART ? share_range(part, split_parts(split), groups)
                      : s->channels == BY_SLICE
                          ? share_range(part % split.filter, split.filter, groups)
                          : (range){0, groups};
    return (box){rows_of(s, shape.h, part / split.filter, split.spatial),
                 {own.first * size, own.end * size}};
}

bool spreads_match(const spread *a, const spread *b, tensor_shape shape, rank_split split)
{
    for (int part = 0; part < split_parts(split); part++) {
        const box left = spread_box(a, shape, split, part),
                  right = spread_box(b, shape, split, part);
        if (memcmp(&left, &right, sizeof left) != 0)
            return false;
    }
    return true;
}

bool spread_serves(const spread *s, rank_split split, int holder, int taker)
{
    return s->channels == BY_PART ||
           ((s->channels == BY_SLICE || holder % split.filter == taker % split.filter) &&
            (s->rows != ALL_ROWS || holder / split.filter == taker / split.filter));
}
