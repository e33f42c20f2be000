/* Depthwise convolution. Neighbouring threads take neighbouring channels. Each holds a strip of
 * outputs along a row; where the window moves one pixel at a time, a loaded pixel serves up to
 * STRIP_TAPS of them. */
#include "backend/gpu/kernels/shared/walk.cl"

/* It always loads, because a load that may be skipped costs a branch. */
DEVICE float pixel_or_zero(product_params p, const GLOBAL float *line, int col)
{
    const bool exists = within(col, p.cols.sources);
    const float value = line[exists ? (unsigned)(col * p.source.col) : 0];
    return exists ? value : 0;
}

/* window[t][i] is the pixel under tap t of output i, for the first `taps` taps. */
DEVICE void load_window(product_params p, walk cols, const GLOBAL float *line, int first, int taps,
                        float window[STRIP_TAPS][STRIP_WIDTH])
{
    if (cols.src_step == 1 && cols.src_tap == 1) {
        float run[STRIP_WIDTH + STRIP_TAPS - 1];
        if (first >= 0 && first + STRIP_WIDTH + STRIP_TAPS - 1 <= p.cols.sources) {
            const GLOBAL float *pixel = line + first * p.source.col;
            FOR_UNROLLED (i, STRIP_WIDTH + STRIP_TAPS - 1)
                run[i] = pixel[(int64_t)i * p.source.col];
        } else {
            FOR_UNROLLED (i, STRIP_WIDTH + STRIP_TAPS - 1)
                run[i] = pixel_or_zero(p, line, first + i);
        }
        FOR_UNROLLED (t, STRIP_TAPS)
            FOR_UNROLLED (i, STRIP_WIDTH)
                window[t][i] = run[t + i];
    } else {
        FOR_UNROLLED (t, STRIP_TAPS)
            FOR_UNROLLED (i, STRIP_WIDTH)
                window[t][i] = pixel_or_zero(
                    p, line, first + i * cols.src_step + min(t, taps - 1) * cols.src_tap);
    }
}

/* The grid is (image, row, strip, channel), by phases. `channels` counts all of them, and the
 * positions of `cols` are strips. */
DENSE_KERNEL(GROUP_THREADS, 2)
depthwise(IN(source), IN(filters), IN(bias), OUT(result), PARAMS(product_params))
{
    LOCATE(source), LOCATE(filters), LOCATE(bias), LOCATE(result);
    const walk rows = walk_of(p.rows, GROUP_Y / p.cols.phases);
    const walk cols = walk_of(p.cols, GROUP_Y % p.cols.phases);
    int image = GROUP_X * GROUP_THREADS + THREAD;
    const int channel = peel(&image, p.channels),
              first = peel(&image, p.cols.positions) * STRIP_WIDTH;
    const int y = peel(&image, p.rows.positions), row = rows.dst + y * p.rows.phases;
    if (image >= p.images || row >= p.rows.results)
        return;
    source += image * p.source.image + channel * p.source.channel;
    filters += (rows.slot * p.cols.slots + cols.slot) * p.filter_slot + channel;

    float sums[STRIP_WIDTH];
    FOR_UNROLLED (i, STRIP_WIDTH)
        sums[i] = bias ? bias[channel] : 0;
    FOR_ROLLED (r, rows.taps) {
        const int from = rows.src + y * rows.src_step + r * rows.src_tap;
        FOR_ROLLED (run,
                    within(from, p.rows.sources) ? (cols.taps + STRIP_TAPS - 1) / STRIP_TAPS : 0) {
            const int s = run * STRIP_TAPS;
            float window[STRIP_TAPS][STRIP_WIDTH];
            load_window(p, cols, source + from * p.source.row,
                        cols.src + first * cols.src_step + s * cols.src_tap, cols.taps - s, window);
            FOR_UNROLLED (t, STRIP_TAPS) {
                if (s + t < cols.taps) {
                    const float weight = filters[(r * cols.taps + s + t) * p.filter_row];
                    FOR_UNROLLED (i, STRIP_WIDTH)
                        sums[i] += weight * window[t][i];
                }
            }
        }
    }
    result += image * p.result.image + row * p.result.row + channel * p.result.channel;
    FOR_UNROLLED (i, STRIP_WIDTH) {
        const int col = cols.dst + (first + i) * p.cols.phases;
        if (col < p.cols.results)
            result[col * p.result.col] = p.relu ? rectify(sums[i]) : sums[i];
    }
}

/* The grid is runs of taps, by splits of the strips, by warps of channels, so that groups which
 * read the same pixels run together. The warps of a group share a split. */
KERNEL(GROUP_THREADS) depthwise_gradient(IN(x), IN(dy), OUT(partials), PARAMS(product_params))
{
    SHARED float shares[STRIP_TAPS][GROUP_THREADS];
    LOCATE(x), LOCATE(dy), LOCATE(partials);
    const walk cols = walk_of(p.cols, 0);
    const int runs = (p.cols.taps + STRIP_TAPS - 1) / STRIP_TAPS;
    const int r = GROUP_X / runs, s = GROUP_X % runs * STRIP_TAPS, warp = THREAD / WARP;
    const int channel = GROUP_Z * WARP + THREAD % WARP;
    const int strips = p.images * p.rows.positions.value * p.cols.positions.value;
    const int end = channel < p.channels.value ? min((GROUP_Y + 1) * p.split_depth, strips) : 0;

    float sums[STRIP_TAPS];
    FOR_UNROLLED (t, STRIP_TAPS)
        sums[t] = 0;
    for (int strip = GROUP_Y * p.split_depth + warp; strip < end; strip += GROUP_THREADS / WARP) {
        int image = strip;
        const int first = peel(&image, p.cols.positions) * STRIP_WIDTH;
        const int y = peel(&image, p.rows.positions);
        const int from = y * p.rows.stride - p.rows.pad + r * p.rows.dilation;
        if (!within(from, p.rows.sources))
            continue;
        float window[STRIP_TAPS][STRIP_WIDTH];
        load_window(p, cols,
                    x + image * p.source.image + from * p.source.row + channel * p.source.channel,
                    cols.src + first * cols.src_step + s * cols.src_tap, cols.taps - s, window);
        const int at = image * p.result.image + y * p.result.row + channel * p.result.channel;
        FOR_UNROLLED (i, STRIP_WIDTH) {
            if (first + i < p.cols.results) {
                const float slope = dy[at + (first + i) * p.result.col];
                FOR_UNROLLED (t, STRIP_TAPS)
                    sums[t] += slope * window[t][i];
            }
        }
    }
    FOR_UNROLLED (t, STRIP_TAPS)
        shares[t][THREAD] = sums[t];
    BARRIER();
    if (warp < min(STRIP_TAPS, p.cols.taps - s) && channel < p.channels.value) {
        float total = 0;
        FOR_UNROLLED (other, GROUP_THREADS / WARP)
            total += shares[warp][other * WARP + THREAD % WARP];
        partials[GROUP_Y * p.split_stride + (r * p.cols.taps + s + warp) * p.filter_row + channel] =
            total;
    }
}
