#include "formats/onnx/pool.h"

#include <stdlib.h>
#include <string.h>

typedef struct region_block {
    struct region_block *previous;
    max_align_t content[];
} region_block;

void *region_alloc(region *r, int64_t count, size_t element_size)
{
    size_t bytes;
    const bool fits = !__builtin_mul_overflow(count, element_size, &bytes) &&
                      !__builtin_add_overflow(bytes, sizeof(region_block), &bytes);
    region_block *block = fits ? calloc(1, bytes) : NULL;
    if (!block) {
        r->failed = true;
        return NULL;
    }
    block->previous = r->last;
    r->last = block;
    return block->content;
}

void *region_copy(region *r, const void *elements, int64_t count, size_t element_size)
{
    void *copy = region_alloc(r, count, element_size);
    return copy && count > 0 ? memcpy(copy, elements, (size_t)count * element_size) : copy;
}

void region_free(region *r)
{
    while (r->last) {
        region_block *block = r->last;
        r->last = block->previous;
        free(block);
    }
}
