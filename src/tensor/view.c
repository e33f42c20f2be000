#include "tensor/view.h"

/* Adds an innermost loop. False if there is no room. */
static bool append_loop(tensor_view *v, view_loop loop)
{
    if (loop.size == 1)
        return true;
    if (v->count > 0 && v->loops[v->count - 1].step == loop.size * loop.step)
        loop.size *= v->loops[--v->count].size;
    if (v->count == MAX_VIEW_LOOPS)
        return false;
    v->loops[v->count++] = loop;
    return true;
}

static tensor_view finished(tensor_view v)
{
    return v.count > 1 ? v : (tensor_view){0};
}

tensor_view transposed_view(int rank, const int64_t *sizes, const int *perm)
{
    tensor_view v = {0};
    for (int i = 0; i < rank; i++) {
        view_loop loop = {sizes[perm[i]], 1};
        for (int later = perm[i] + 1; later < rank; later++)
            loop.step *= sizes[later];
        append_loop(&v, loop);
    }
    return finished(v);
}

tensor_view channels_first_view(tensor_shape s)
{
    return transposed_view(2, (const int64_t[]){shape_pixels(s), s.c}, (const int[]){1, 0});
}

tensor_view channels_last_view(tensor_shape s)
{
    return transposed_view(2, (const int64_t[]){s.c, shape_pixels(s)}, (const int[]){1, 0});
}

/* Appends the parts of the loops of `first` that a loop over its sequence runs through. */
static bool append_parts(const tensor_view *first, view_loop over, tensor_view *both)
{
    int64_t span = 1; /* of the sequence, by the loop in hand */
    for (int i = 0; i < first->count; i++)
        span *= first->loops[i].size;
    for (const view_loop *loop = first->loops; loop < first->loops + first->count; loop++) {
        const int64_t unit = span / loop->size, end = over.step * over.size;
        const int64_t low = max64(over.step, unit), high = min64(end, span);
        if (low < high &&
            (low % unit || low % over.step || high % low || span % high || end % high ||
             !append_loop(both, (view_loop){high / low, low / unit * loop->step})))
            return false;
        span = unit;
    }
    return true;
}

bool compose_views(const tensor_view *first, const tensor_view *second, tensor_view *both)
{
    if (first->count == 0 || second->count == 0) {
        *both = first->count ? *first : *second;
        return true;
    }
    tensor_view made = {0};
    for (int i = 0; i < second->count; i++)
        if (!append_parts(first, second->loops[i], &made))
            return false;
    *both = finished(made);
    return true;
}

bool same_view(const tensor_view *a, const tensor_view *b)
{
    bool same = a->count == b->count;
    for (int i = 0; same && i < a->count; i++)
        same = a->loops[i].size == b->loops[i].size && a->loops[i].step == b->loops[i].step;
    return same;
}
