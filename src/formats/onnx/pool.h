/* Many small allocations that are released together. Start from {0}. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    struct pool_allocation *last;
    bool failed; /* some allocation has */
} memory_pool;

/* An array of zeros, or NULL. */
void *pool_alloc(memory_pool *r, int64_t count, size_t element_size);

/* A copy of an array, or NULL. */
void *pool_copy(memory_pool *r, const void *elements, int64_t count, size_t element_size);

void pool_free(memory_pool *r);
