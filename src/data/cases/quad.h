/* Four floats at a time, for loops with choices in them, which compilers leave scalar. */
#pragma once

#include <stdint.h>
#include <string.h>

enum { QUAD = 4 };

typedef float quad __attribute__((vector_size(QUAD * sizeof(float))));
typedef int32_t quad_mask __attribute__((vector_size(QUAD * sizeof(int32_t)))); /* -1 or 0 */

static inline quad quad_of(float value)
{
    return (quad){value, value, value, value};
}

/* Past `count` values, the lanes are NaN. */
static inline quad quad_load(const float *from, int64_t count)
{
    quad values = quad_of(__builtin_nanf(""));
    if (count >= QUAD)
        memcpy(&values, from, sizeof values);
    for (int i = 0; count < QUAD && i < count; i++)
        values[i] = from[i];
    return values;
}

static inline void quad_store(float *to, quad values, int64_t count)
{
    if (count >= QUAD)
        memcpy(to, &values, sizeof values);
    for (int i = 0; count < QUAD && i < count; i++)
        to[i] = values[i];
}

static inline quad quad_choose(quad_mask takes_first, quad first, quad second)
{
    return (quad)((takes_first & (quad_mask)first) | (~takes_first & (quad_mask)second));
}

static inline quad_mask quad_is_finite(quad values)
{
    return ((quad_mask)values & INT32_MAX) < 0x7f800000;
}
