#include "infer/windows/slab.h"

#include "base/memory.h"
#include "base/parallel.h"

slab slab_start(const window_source *source, tensor_shape patch, int64_t spare_bytes)
{
    const tensor_shape whole = source->shape;
    slab s = {.source = source, .patch = patch, .most = whole};
    if (source->values) {
        s.held = whole_region(whole);
        return s;
    }
    const int64_t rows = spare_bytes / float_bytes(whole.c * whole.w);
    s.most.d = min64(max64(rows / whole.h, patch.d), whole.d);
    s.most.h = min64(max64(rows / s.most.d, patch.h), whole.h);
    return s;
}

int64_t slab_bytes(const slab *s)
{
    return s->source->values ? 0 : float_bytes(shape_values(s->most));
}

static bool holds(const slab *s, tensor_region wanted)
{
    return region_values(region_overlap(s->held, wanted)) == region_values(wanted);
}

/* Windows come in order, so the slab starts where this one does. */
static pleat_status move_to(slab *s, tensor_region wanted, pleat_error *error)
{
    const tensor_shape whole = s->source->shape;
    if (!s->values)
        s->values = memory_alloc(slab_bytes(s));
    if (!s->values)
        return FAIL_MEMORY(error, slab_bytes(s), "a row of windows");
    s->held = whole_region(whole);
    for (int axis = 0; axis < AXIS_W; axis++) {
        const int64_t first = s->most.size[axis] < whole.size[axis] ? wanted.axes[axis].first : 0;
        s->held.axes[axis] = (range){first, min64(first + s->most.size[axis], whole.size[axis])};
    }
    return s->source->read(s->source->user, s->held, s->values, error);
}

enum { ROWS_IN_A_TASK = 32 };

typedef struct {
    const slab *s;
    const window *w;
    tensor_region inside; /* the part of the scan that the window covers */
    float *to;
} cutting;

static int64_t place_in_scan(const cutting *c, int axis, int64_t place)
{
    return c->w->places[axis]->start +
           (c->w->flips >> axis & 1 ? c->s->patch.size[axis] - 1 - place : place);
}

static bool lies_in(range r, int64_t at)
{
    return at >= r.first && at < r.end;
}

static void cut_row(const cutting *c, int64_t row)
{
    const slab *s = c->s;
    const tensor_shape held = region_shape(s->held), patch = s->patch;
    const int64_t z = place_in_scan(c, AXIS_D, row / patch.h),
                  y = place_in_scan(c, AXIS_H, row % patch.h);
    const range columns = c->inside.axes[AXIS_W];
    const bool is_inside = lies_in(c->inside.axes[AXIS_D], z) && lies_in(c->inside.axes[AXIS_H], y);
    float *to = c->to + row * patch.w * patch.c;
    if (!is_inside || range_size(columns) < patch.w)
        floats_zero(to, patch.w * patch.c);
    if (!is_inside)
        return;
    const bool is_flipped = c->w->flips >> AXIS_W & 1, is_last = s->source->channels_last;
    const int64_t skipped = columns.first - c->w->places[AXIS_W]->start,
                  from_step = is_last ? held.c : 1, to_step = is_flipped ? -patch.c : patch.c;
    const int64_t pixel =
        ((z - s->held.axes[AXIS_D].first) * held.h + y - s->held.axes[AXIS_H].first) * held.w +
        columns.first;
    const float *from = (s->values ? s->values : s->source->values) + pixel * from_step;
    to += (is_flipped ? patch.w - 1 - skipped : skipped) * patch.c;
    if (from_step == to_step && (is_last || patch.c == 1)) {
        floats_copy(to, from, range_size(columns) * patch.c);
        return;
    }
    for (int64_t channel = 0; channel < patch.c; channel++) {
        const float *plane = from + channel * (is_last ? 1 : shape_pixels(held));
        for (int64_t x = 0; x < range_size(columns); x++)
            to[x * to_step + channel] = plane[x * from_step];
    }
}

static void cut_rows(const void *shared, int64_t item, int thread)
{
    const cutting *c = shared;
    const range rows = block_range(item, ROWS_IN_A_TASK, c->s->patch.d * c->s->patch.h);
    for (int64_t row = rows.first; row < rows.end; row++)
        cut_row(c, row);
}

pleat_status slab_cut(slab *s, const window *w, int threads, float *to, pleat_error *error)
{
    tensor_region covered = whole_region(s->patch);
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        covered.axes[axis].first += w->places[axis]->start;
        covered.axes[axis].end += w->places[axis]->start;
    }
    const cutting c = {s, w, region_overlap(covered, whole_region(s->source->shape)), to};
    if (!holds(s, c.inside))
        TRY(move_to(s, c.inside, error));
    parallel_for(threads, ceil_div(s->patch.d * s->patch.h, ROWS_IN_A_TASK), cut_rows, &c);
    return PLEAT_OK;
}
