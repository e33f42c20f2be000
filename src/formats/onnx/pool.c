#include "formats/onnx/pool.h"

#include <stdlib.h>
#include <string.h>

typedef struct pool_allocation {
    struct pool_allocation *previous;
    max_align_t content[];
} pool_allocation;

void *pool_alloc(memory_pool *r, int64_t count, size_t element_size)
{
    size_t bytes;
    const bool fits = !__builtin_mul_overflow(count, element_size, &bytes) &&
                      !__builtin_add_overflow(bytes, sizeof(pool_allocation), &bytes);
    pool_allocation *block = fits ? calloc(1, bytes) : NULL;
    if (!block) {
        r->failed = true;
        return NULL;
    }
    block->previous = r->last;
    r->last = block;
    return block->content;
}

void *pool_copy(memory_pool *r, const void *elements, int64_t count, size_t element_size)
{
    void *copy = pool_alloc(r, count, element_size);
    return copy && count > 0 ? memcpy(copy, elements, (size_t)count * element_size) : copy;
}

void pool_free(memory_pool *r)
{
    while (r->last) {
        pool_allocation *block = r->last;
        r->last = block->previous;
        free(block);
    }
}
