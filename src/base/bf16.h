/* bf16, the upper half of a float: the same range, with 8 bits of precision. */
#pragma once

#include <stdint.h>
#include <string.h>

typedef uint16_t bf16;

static inline float bf16_to_float(bf16 value)
{
    const uint32_t bits = (uint32_t)value << 16;
    float wide;
    memcpy(&wide, &bits, sizeof wide);
    return wide;
}

/* To the nearest, and ties to even. A NaN stays one. */
static inline bf16 bf16_from_float(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    if ((bits & 0x7fffffff) > 0x7f800000)
        return (bf16)(bits >> 16 | 0x40);
    return (bf16)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

/* What a tensor holds. Memory is always counted in floats, whatever is in it. */
typedef enum { VALUES_FP32, VALUES_BF16 } value_type;

static inline int64_t value_bytes(value_type type, int64_t count)
{
    return count * (type == VALUES_BF16 ? 2 : 4);
}

static inline int64_t floats_holding(value_type type, int64_t count)
{
    return type == VALUES_BF16 ? (count + 1) / 2 : count;
}

/* The address of value `index`. Like strchr, it leaves constness to the caller. */
static inline void *value_at(value_type type, const void *values, int64_t index)
{
    return (char *)values + value_bytes(type, index);
}

static inline void values_copy(value_type type, void *to, const void *from, int64_t count)
{
    memcpy(to, from, (size_t)value_bytes(type, count));
}

static inline void values_zero(value_type type, void *to, int64_t count)
{
    memset(to, 0, (size_t)value_bytes(type, count));
}
