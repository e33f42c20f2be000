/* Partial and streaming accesses, for instruction sets that have neither. */
#pragma once

#include <string.h>

static inline vec vec_load_first(const float *from, int64_t n)
{
    vec v = {0};
    for (int64_t i = 0; i < n; i++)
        v[i] = from[i];
    return v;
}

static inline void vec_store_first(float *to, vec v, int64_t n)
{
    for (int64_t i = 0; i < n; i++)
        to[i] = v[i];
}

INLINE void vec_stream(float *to, vec v)
{
    memcpy(to, &v, sizeof v);
}

INLINE void vec_stream_end(void)
{
}
