#include "kernels/peak.h"

#include "kernels/isa/values.h"

/* vec_max may drop a NaN, so a sum is kept too, in which one shows. */
typedef struct {
    vec peak, sum;
} watch;

INLINE void watch_values(watch *w, const value *from, int64_t count)
{
    const vec size = (vec)((uvec)values_load_n(from, count) & 0x7fffffff);
    w->peak = vec_max(w->peak, size);
    w->sum += size;
}

static uint32_t peak_bits(const value_matrix *matrix)
{
    enum { TOGETHER = 4, VISITED = TOGETHER * LANES };
    const value_matrix m = *matrix;
    watch watches[TOGETHER];
    FOR_UNROLLED (i, TOGETHER)
        watches[i] = (watch){vec_zero(), vec_zero()};
    for (int64_t row = 0; row < m.rows; row++) {
        const value *from = (const value *)m.start + row * m.row_stride;
        int64_t col = 0;
        for (; col + VISITED <= m.cols; col += VISITED)
            FOR_UNROLLED (i, TOGETHER)
                watch_values(&watches[i], from + col + i * LANES, LANES);
        for (; col < m.cols; col += LANES)
            watch_values(&watches[0], from + col, m.cols - col);
    }
    const vec sum = (watches[0].sum + watches[1].sum) + (watches[2].sum + watches[3].sum),
              peak = vec_max(vec_max(watches[0].peak, watches[1].peak),
                             vec_max(watches[2].peak, watches[3].peak));
    const uvec bits = (uvec)vec_select(vec_is_nan(sum), sum, peak) & 0x7fffffff;
    uint32_t most = 0;
    for (int lane = 0; lane < LANES; lane++)
        most = bits[lane] > most ? bits[lane] : most;
    return most;
}

const peak_kernels TYPED(peak) = {peak_bits};
