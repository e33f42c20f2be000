/* Single-channel images under a bank of filters, with neighbouring pixels in neighbouring threads.
 * A group makes BANK_ROWS x WARP results of up to BANK_FILTERS filters. The pixels and weights of
 * CHUNK_ROWS x CHUNK_COLS taps at a time go through shared memory, and a thread slides the taps of
 * one column down a run of pixels in registers. VALUE is float or double. */

#define RUN (BANK_ROWS * WARP / GROUP_THREADS)
#define CHUNK_ROWS 8
#define CHUNK_COLS 16
#define PITCH (WARP + CHUNK_COLS - 1)

/* The grid is tiles across, by tiles down, by sets of filters. */
KERNEL(GROUP_THREADS) correlate_bank(IN(image), IN(bank), OUT(results), PARAMS(bank_params))
{
    SHARED VALUE pixels[(BANK_ROWS + CHUNK_ROWS - 1) * PITCH];
    SHARED VALUE taps[CHUNK_ROWS * CHUNK_COLS][BANK_FILTERS];
    LOCATE(image), LOCATE(bank), LOCATE(results);
    const int first = GROUP_Z * p.group_filters, filters = min(p.group_filters, p.filters - first);
    const int top = GROUP_Y * BANK_ROWS, left = GROUP_X * WARP;
    const int lane = THREAD % WARP, warp = THREAD / WARP;
    const GLOBAL VALUE *in = (const GLOBAL VALUE *)image + first * p.in_filter;
    const GLOBAL VALUE *weights = (const GLOBAL VALUE *)bank + first * p.weights_filter;

    VALUE sums[BANK_FILTERS][RUN];
    FOR_UNROLLED (f, BANK_FILTERS)
        FOR_UNROLLED (y, RUN)
            sums[f][y] = 0;
    int r = 0, s = 0;
    do {
        const int rows = min(CHUNK_ROWS, p.r - r), cols = min(CHUNK_COLS, p.s - s);
        for (int y = warp; y < BANK_ROWS + rows - 1; y += GROUP_THREADS / WARP)
            for (int x = lane; x < WARP + cols - 1; x += WARP)
                pixels[y * PITCH + x] = top + y < p.rows + rows - 1 && left + x < p.cols + cols - 1
                                            ? in[(top + y + r) * p.in_row + left + x + s]
                                            : 0;
        const int i = THREAD / CHUNK_COLS, j = THREAD % CHUNK_COLS;
        for (int f = 0; f < filters && i < rows && j < cols; f++)
            taps[THREAD][f] = weights[f * p.weights_filter + (r + i) * p.weights_row + s + j];
        BARRIER();

        /* Each chunk has a sum of its own, which rounds far less than one long sum. */
        VALUE parts[BANK_FILTERS][RUN];
        FOR_UNROLLED (f, BANK_FILTERS)
            FOR_UNROLLED (y, RUN)
                parts[f][y] = 0;
        FOR_ROLLED (col, cols) {
            VALUE run[RUN + CHUNK_ROWS - 1];
            FOR_UNROLLED (y, RUN + CHUNK_ROWS - 1)
                run[y] = y < RUN + rows - 1 ? pixels[(warp * RUN + y) * PITCH + lane + col] : 0;
            FOR_UNROLLED (f, BANK_FILTERS)
                FOR_UNROLLED (row, CHUNK_ROWS)
                    if (f < filters && row < rows)
                        FOR_UNROLLED (y, RUN)
                            parts[f][y] += taps[row * CHUNK_COLS + col][f] * run[y + row];
        }
        FOR_UNROLLED (f, BANK_FILTERS)
            FOR_UNROLLED (y, RUN)
                sums[f][y] += parts[f][y];
        BARRIER();
        s = s + CHUNK_COLS < p.s ? s + CHUNK_COLS : 0;
        r += s == 0 ? CHUNK_ROWS : 0;
    } while (r < p.r);

    GLOBAL VALUE *out = (GLOBAL VALUE *)results + first * p.out_filter + left + lane;
    FOR_UNROLLED (f, BANK_FILTERS)
        FOR_UNROLLED (y, RUN)
            if (f < filters && top + warp * RUN + y < p.rows && left + lane < p.cols) {
                GLOBAL VALUE *result = out + f * p.out_filter + (top + warp * RUN + y) * p.out_row;
                *result = p.adds ? *result + sums[f][y] : sums[f][y];
            }
}
