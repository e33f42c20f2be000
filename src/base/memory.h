/* Allocation. Everything here is released with free(). */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Whether the process may take so many bytes more. An overcommitting system grants more than it
 * has, and kills the process later, so ask before growing a large block with realloc. */
bool memory_can_hold(int64_t bytes);

/* Aligned to a cache line, and on huge pages when large. NULL on failure or a negative size. */
void *memory_alloc(int64_t bytes);

/* The same for an array of zeros. */
void *memory_zeroed(int64_t count, size_t element_size);

static inline int64_t float_bytes(int64_t count)
{
    return count * (int64_t)sizeof(float);
}

static inline float *floats_alloc(int64_t count)
{
    return memory_alloc(float_bytes(count));
}

static inline void floats_copy(float *to, const float *from, int64_t count)
{
    memcpy(to, from, (size_t)count * sizeof(float));
}

static inline void floats_zero(float *to, int64_t count)
{
    memset(to, 0, (size_t)count * sizeof(float));
}
