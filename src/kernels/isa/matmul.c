/* Products of floats. */
#include "kernels/isa/matmul.h"

FAMILY(columnwise_wide, SHORT_HEIGHTS, PANEL_VECTORS, false, true, ANY_LOOPS);
FAMILY(columnwise_single, SHORT_HEIGHTS, 1, false, true, ANY_LOOPS);
FAMILY(columnwise_ragged, SHORT_HEIGHTS, 1, true, true, ANY_LOOPS);

void KERNEL(matmul)(const matmul *m)
{
    multiply(m);
}

void KERNEL(matmul_columnwise)(const matmul *m)
{
    if (m->rows == 0)
        return;
    const int64_t panels_end = m->cols / PANEL * PANEL, vectors_end = m->cols / LANES * LANES;
    cover(columnwise_wide, TILE_ROWS, m, (range){0, panels_end}, m->cols);
    cover(columnwise_single, TILE_ROWS, m, (range){panels_end, vectors_end}, m->cols);
    cover(columnwise_ragged, TILE_ROWS, m, (range){vectors_end, m->cols}, m->cols);
    if (m->stream)
        vec_stream_end();
}

double KERNEL(fma_loop)(int64_t rounds)
{
    enum { CHAINS = TILE_ROWS * PANEL_VECTORS };
    volatile float seed = 0.5F; /* unknown to the compiler, so that nothing is folded */
    const vec factor = vec_set(seed), term = vec_set(seed);
    vec chains[CHAINS];
    FOR_UNROLLED (i, CHAINS)
        chains[i] = vec_set(seed);
    for (int64_t round = 0; round < rounds; round++)
        FOR_UNROLLED (i, CHAINS)
            chains[i] = vec_fma(chains[i], factor, term);
    FOR_UNROLLED (i, CHAINS)
        seed += vec_sum(chains[i]);
    return 2.0 * CHAINS * LANES * (double)rounds;
}
