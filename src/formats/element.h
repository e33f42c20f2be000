/* The number types that files hold. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "pleat reads and writes its files as a little-endian processor"
#endif

typedef struct {
    enum { ELEMENT_UNSIGNED, ELEMENT_SIGNED, ELEMENT_FLOAT, ELEMENT_BFLOAT, ELEMENT_BOOL } kind;
    int size; /* bytes: 1, 2, 4 or 8 */
    bool big_endian;
} element_type;

/* `bytes` may have any alignment. */
void elements_to_floats(element_type type, const void *bytes, float *values, int64_t count);
double element_to_double(element_type type, const void *bytes);

/* The bits of the nearest fp16, with ties to even. The value must be under 65520 in size. */
uint16_t half_of_float(float value);
