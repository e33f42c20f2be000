/* LANES rows of nine floats that follow each other, such as 3x3 filters, and their nine columns.
 * Nine is odd, so a column's floats are all in different lanes. Rotating lane l by l vectors brings
 * them into one. */
#pragma once

#include "kernels/isa/isa.h"

enum { NINE = 9 };

INLINE ivec lanes_in_order(void)
{
    ivec lane;
    FOR_UNROLLED (l, LANES)
        lane[l] = (int32_t)l;
    return lane;
}

/* `direction` is 1 or -1. */
INLINE void rotate_nine(vec v[NINE], int64_t direction)
{
    vec turned[NINE];
    FOR_UNROLLED (bit, __builtin_ctz(LANES)) {
        FOR_UNROLLED (i, NINE)
            turned[i] = vec_select((lanes_in_order() & 1 << bit) != 0,
                                   v[(i + NINE - direction * (1 << bit)) % NINE], v[i]);
        FOR_UNROLLED (i, NINE)
            v[i] = turned[i];
    }
}

INLINE void load_nine_columns(const float *matrix, vec columns[NINE])
{
    FOR_UNROLLED (i, NINE)
        columns[i * LANES % NINE] = vec_load_once(matrix + i * LANES);
    rotate_nine(columns, 1);
    FOR_UNROLLED (i, NINE)
        columns[i] = vec_permute(columns[i], (lanes_in_order() * NINE + (int32_t)i) & (LANES - 1));
}

/* Leaves vector i of the matrix in columns[i * LANES % NINE]. Nine is its own inverse modulo 16,
 * and so modulo LANES. */
INLINE void columns_to_nines(vec columns[NINE])
{
    FOR_UNROLLED (i, NINE)
        columns[i] = vec_permute(columns[i], (lanes_in_order() - (int32_t)i) * NINE & (LANES - 1));
    rotate_nine(columns, -1);
}
