#include "kernels/listed_rows.h"

#include "kernels/isa/values.h"

enum { VECTORS = REGISTERS >= 32 ? 2 : 1 };

static void sum(const listed_value *list, int64_t count, const float *const rows[LISTED_TAPS],
                float sums[LISTED_TAPS][LISTED_WIDTH])
{
    for (int64_t col = 0; col < LISTED_WIDTH; col += (int64_t)VECTORS * LANES) {
        vec totals[LISTED_TAPS][VECTORS];
        FOR_UNROLLED (tap, LISTED_TAPS)
            FOR_UNROLLED (v, VECTORS)
                totals[tap][v] = vec_zero();
        for (const listed_value *entry = list; entry < list + count; entry++) {
            const vec scale = vec_set(entry->value);
            const int64_t at = entry->offset + col;
            FOR_UNROLLED (tap, LISTED_TAPS)
                FOR_UNROLLED (v, VECTORS)
                    totals[tap][v] =
                        vec_fma(scale, vec_load(rows[tap] + at + v * LANES), totals[tap][v]);
        }
        FOR_UNROLLED (tap, LISTED_TAPS)
            FOR_UNROLLED (v, VECTORS)
                vec_store(sums[tap] + col + v * LANES, totals[tap][v]);
    }
}

const listed_rows_kernels TYPED(listed_rows) = {sum};
