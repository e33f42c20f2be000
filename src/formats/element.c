#include "formats/element.h"

#include <math.h>
#include <string.h>

static float float_of_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static float float_of_half(uint32_t bits)
{
    const int exponent = (int)(bits >> 10 & 0x1f);
    const float fraction = (float)(bits & 0x3ff);
    const float size = exponent == 0   ? ldexpf(fraction, -24)
                       : exponent < 31 ? ldexpf(fraction + 1024, exponent - 25)
                       : fraction == 0 ? INFINITY
                                       : NAN;
    return bits >> 15 ? -size : size;
}

uint16_t half_of_float(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    const uint32_t sign = bits >> 16 & 0x8000, size = bits & 0x7fffffff;
    /* Subnormal numbers count steps of 2^-24. */
    if (fabsf(value) < 0x1p-14F)
        return (uint16_t)(sign | (uint32_t)rintf(fabsf(value) * 0x1p24F));
    const uint32_t rebiased = size - ((127 - 15) << 23);
    return (uint16_t)(sign | (rebiased + 0xfff + (rebiased >> 13 & 1)) >> 13);
}

static float float_of_element(element_type type, uint64_t bits)
{
    const int spare = 64 - 8 * type.size;
    double wide;
    switch (type.kind) {
    case ELEMENT_SIGNED:
        return (float)((int64_t)(bits << spare) >> spare);
    case ELEMENT_BFLOAT:
        return float_of_bits((uint32_t)bits << 16);
    case ELEMENT_FLOAT:
        memcpy(&wide, &bits, sizeof wide);
        return type.size == 2   ? float_of_half((uint32_t)bits)
               : type.size == 4 ? float_of_bits((uint32_t)bits)
                                : (float)wide;
    default:
        return (float)bits;
    }
}

static uint64_t bits_of_element(element_type type, const uint8_t *bytes)
{
    uint64_t bits = 0;
    for (int j = 0; j < type.size; j++)
        bits = bits << 8 | bytes[type.big_endian ? j : type.size - 1 - j];
    return bits;
}

double element_to_double(element_type type, const void *bytes)
{
    const uint64_t bits = bits_of_element(type, bytes);
    const int spare = 64 - 8 * type.size;
    double wide;
    memcpy(&wide, &bits, sizeof wide);
    return type.kind == ELEMENT_SIGNED     ? (double)((int64_t)(bits << spare) >> spare)
           : type.kind == ELEMENT_UNSIGNED ? (double)bits
           : type.size == 8                ? wide
                                           : float_of_element(type, bits);
}

void elements_to_floats(element_type type, const void *bytes, float *values, int64_t count)
{
    if (type.kind == ELEMENT_FLOAT && type.size == sizeof(float) && !type.big_endian) {
        memcpy(values, bytes, (size_t)count * sizeof(float));
        return;
    }
    const uint8_t *next = bytes;
    for (int64_t i = 0; i < count; i++, next += type.size)
        values[i] = float_of_element(type, bits_of_element(type, next));
}
