/* Many small allocations that are released together. Start from {0}. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    struct region_block *last;
    bool failed; /* some allocation has */
} region;

/* An array of zeros, or NULL. */
void *region_alloc(region *r, int64_t count, size_t element_size);

/* A copy of an array, or NULL. */
void *region_copy(region *r, const void *elements, int64_t count, size_t element_size);

void region_free(region *r);
