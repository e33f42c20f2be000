/* What the files of the narrow kernels share. */
#pragma once

#include "kernels/isa/isa.h"
#include "kernels/narrow.h"

/* Fetches what has fallen due with the work on so many pixels. */
INLINE void fetch_beside(fetch_list *list, int64_t pixels)
{
    if (!list)
        return;
    list->due += pixels * list->due_a_pixel;
    const int64_t end = min64(list->due >> FETCH_FRACTION_BITS, list->count);
    int64_t i = list->done;
    for (; i < end; i++)
        FOR_UNROLLED (line, FETCH_CHUNK_BYTES / 64)
            __builtin_prefetch(list->chunks[i] + 64 * line, 0, 2);
    list->done = i;
}

/* Walks evenly spaced vectors, with an addition for only every third. */
INLINE const char *stepped(const char **walker, int64_t i, int64_t step_bytes)
{
    if (i > 0 && i % 3 == 0) {
        *walker += 3 * step_bytes;
        OPAQUE(*walker);
    }
    return *walker + i % 3 * step_bytes;
}

void KERNEL(narrow_tiles)(const tiled_box *box, const narrow_vector *v);
void KERNEL(narrow_tiles_gradient)(const tiled_box *box, const narrow_vector *v);
void KERNEL(planes_to_stage)(const stage_copy *copy);
void KERNEL(planes_from_stage)(const stage_copy *copy);
