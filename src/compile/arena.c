#include "compile/arena.h"

#include <stdlib.h>

typedef struct {
    int64_t floats;
    int index;
} sized_index;

static int larger_first(const void *left, const void *right)
{
    const sized_index *a = left, *b = right;
    return a->floats != b->floats ? (a->floats < b->floats) - (a->floats > b->floats)
                                  : a->index - b->index;
}

/* Largest first, each in the lowest gap among the placed buffers that live at the same time. */
int64_t arena_place(arena_buffer *buffers, int count)
{
    sized_index *order = malloc(((size_t)count + 1) * sizeof *order);
    if (!order)
        return -1;
    for (int i = 0; i < count; i++)
        order[i] = (sized_index){round_up(buffers[i].floats, LINE), i};
    qsort(order, (size_t)count, sizeof *order, larger_first);

    int64_t total = 0;
    for (int placed = 0; placed < count; placed++) {
        /* order[0 .. placed) is kept sorted by offset. */
        const sized_index next = order[placed];
        arena_buffer *buffer = &buffers[next.index];
        buffer->offset = 0;
        for (int i = 0; i < placed; i++) {
            const arena_buffer *other = &buffers[order[i].index];
            if (other->last < buffer->first || other->first > buffer->last)
                continue;
            if (buffer->offset + next.floats <= other->offset)
                break;
            buffer->offset = max64(buffer->offset, other->offset + order[i].floats);
        }
        int at = placed;
        for (; at > 0 && buffers[order[at - 1].index].offset > buffer->offset; at--)
            order[at] = order[at - 1];
        order[at] = next;
        total = max64(total, buffer->offset + next.floats);
    }
    free(order);
    return total;
}

int64_t arena_peak(const arena_buffer *buffers, int count)
{
    int64_t end = 0;
    for (const arena_buffer *b = buffers; b < buffers + count; b++)
        end = max64(end, b->last + 1);
    int64_t *growth = calloc((size_t)end + 1, sizeof *growth);
    if (!growth)
        return -1;
    for (const arena_buffer *b = buffers; b < buffers + count; b++) {
        growth[b->first] += round_up(b->floats, LINE);
        growth[b->last + 1] -= round_up(b->floats, LINE);
    }
    int64_t alive = 0, peak = 0;
    for (int64_t time = 0; time < end; time++) {
        alive += growth[time];
        peak = max64(peak, alive);
    }
    free(growth);
    return peak;
}
