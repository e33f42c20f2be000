/* Depthwise convolution. Neighbouring threads take neighbouring channels. Each holds a strip of
 * outputs along a row; where the window moves one pixel at a time, a loaded pixel serves up to
 * STRIP_TAPS of them. */
#include "backend/gpu/kernels/shared/walk.cl"

/* It always loads, because a load that may be skipped costs a branch. */
DEVICE float pixel_or_zero(product_params p, const GLOBAL float *line, int col)
{
    const bool exists = within(col, p.axes[COLS].sources);
    const float value = line[exists ? (unsigned)(col * p.source.along[COLS]) : 0];
    return exists ? value : 0;
}

/* window[t][i] is the pixel under tap t of output i, for the first `taps` taps. */
DEVICE void load_window(product_params p, walk cols, const GLOBAL float *line, int first, int taps,
                        float window[STRIP_TAPS][STRIP_WIDTH])
{
    if (cols.src_step == 1 && cols.src_tap == 1) {
        float run[STRIP_WIDTH + STRIP_TAPS - 1];
        if (first >= 0 && first + STRIP_WIDTH + STRIP_TAPS - 1 <= p.axes[COLS].sources) {
            const GLOBAL float *pixel = line + first * p.source.along[COLS];
            FOR_UNROLLED (i, STRIP_WIDTH + STRIP_TAPS - 1)
                run[i] = pixel[(int64_t)i * p.source.along[COLS]];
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

/* A line is one row of one plane of an image. */
typedef struct {
    int image, plane, row; /* positions in the phase */
} line_place;

DEVICE line_place line_place_of(product_params p, int line)
{
    line_place at;
    at.row = peel(&line, p.axes[ROWS].positions);
    at.plane = peel(&line, p.axes[PLANES].positions);
    at.image = line;
    return at;
}

/* Where a line of results meets taps t and r in the source; -1 if in the padding. */
DEVICE int source_line(product_params p, phase f, line_place at, int t, int r)
{
    const walk planes = f.along[PLANES], rows = f.along[ROWS];
    const int plane = planes.src + at.plane * planes.src_step + t * planes.src_tap;
    const int row = rows.src + at.row * rows.src_step + r * rows.src_tap;
    return within(plane, p.axes[PLANES].sources) && within(row, p.axes[ROWS].sources)
               ? at.image * p.source.image + plane * p.source.along[PLANES] +
                     row * p.source.along[ROWS]
               : -1;
}

/* And where it is in the result; -1 if the phase has no such line. */
DEVICE int result_line(product_params p, phase f, line_place at)
{
    const int plane = f.along[PLANES].dst + at.plane * p.axes[PLANES].phases.value;
    const int row = f.along[ROWS].dst + at.row * p.axes[ROWS].phases.value;
    return at.image < p.images && plane < p.axes[PLANES].results && row < p.axes[ROWS].results
               ? at.image * p.result.image + plane * p.result.along[PLANES] +
                     row * p.result.along[ROWS]
               : -1;
}

/* The grid is (line, strip, channel), by phases. `channels` counts all of them, and the positions
 * along a row are strips. */
DENSE_KERNEL(GROUP_THREADS, 2)
depthwise(IN(source), IN(filters), IN(bias), OUT(result), PARAMS(product_params))
{
    LOCATE(source), LOCATE(filters), LOCATE(bias), LOCATE(result);
    const phase f = phase_of(p.axes, GROUP_Y);
    const walk cols = f.along[COLS];
    int line = GROUP_X * GROUP_THREADS + THREAD;
    const int channel = peel(&line, p.channels),
              first = peel(&line, p.axes[COLS].positions) * STRIP_WIDTH;
    const line_place at = line_place_of(p, line);
    const int to = result_line(p, f, at);
    if (to < 0)
        return;
    source += channel * p.source.channel;
    filters += f.slot * p.filter_slot + channel;

    float sums[STRIP_WIDTH];
    FOR_UNROLLED (i, STRIP_WIDTH)
        sums[i] = bias ? bias[channel] : 0;
    FOR_ROLLED (plane_tap, f.along[PLANES].taps) {
        FOR_ROLLED (r, f.along[ROWS].taps) {
            const int from = source_line(p, f, at, plane_tap, r);
            FOR_ROLLED (run, from < 0 ? 0 : (cols.taps + STRIP_TAPS - 1) / STRIP_TAPS) {
                const int s = run * STRIP_TAPS;
                float window[STRIP_TAPS][STRIP_WIDTH];
                load_window(p, cols, source + from,
                            cols.src + first * cols.src_step + s * cols.src_tap, cols.taps - s,
                            window);
                FOR_UNROLLED (t, STRIP_TAPS) {
                    if (s + t < cols.taps) {
                        const float weight = filters[(s + t) * p.filter_row];
                        FOR_UNROLLED (i, STRIP_WIDTH)
                            sums[i] += weight * window[t][i];
                    }
                }
            }
            filters += cols.taps * p.filter_row;
        }
    }
    result += to + channel * p.result.channel;
    FOR_UNROLLED (i, STRIP_WIDTH) {
        const int col = cols.dst + (first + i) * p.axes[COLS].phases.value;
        if (col < p.axes[COLS].results)
            result[col * p.result.along[COLS]] = p.relu ? rectify(sums[i]) : sums[i];
    }
}

/* The grid is runs of taps, by splits of the strips, by warps of channels, so that groups which
 * read the same pixels run together. The warps of a group share a split. */
KERNEL(GROUP_THREADS) depthwise_gradient(IN(x), IN(dy), OUT(partials), PARAMS(product_params))
{
    SHARED float shares[STRIP_TAPS][GROUP_THREADS];
    LOCATE(x), LOCATE(dy), LOCATE(partials);
    const phase f = phase_of(p.axes, 0);
    const walk cols = f.along[COLS];
    const int runs = (p.axes[COLS].taps + STRIP_TAPS - 1) / STRIP_TAPS;
    const int tap_row = GROUP_X / runs, s = GROUP_X % runs * STRIP_TAPS, warp = THREAD / WARP;
    const int channel = GROUP_Z * WARP + THREAD % WARP;
    const int plane_tap = tap_row / p.axes[ROWS].taps, r = tap_row % p.axes[ROWS].taps;
    int strips = p.images;
    FOR_UNROLLED (a, WALK_AXES)
        strips *= p.axes[a].positions.value;
    const int end = channel < p.channels.value ? min((GROUP_Y + 1) * p.split_depth, strips) : 0;

    float sums[STRIP_TAPS];
    FOR_UNROLLED (t, STRIP_TAPS)
        sums[t] = 0;
    for (int strip = GROUP_Y * p.split_depth + warp; strip < end; strip += GROUP_THREADS / WARP) {
        int line = strip;
        const int first = peel(&line, p.axes[COLS].positions) * STRIP_WIDTH;
        const line_place place = line_place_of(p, line);
        const int from = source_line(p, f, place, plane_tap, r);
        if (from < 0)
            continue;
        float window[STRIP_TAPS][STRIP_WIDTH];
        load_window(p, cols, x + from + channel * p.source.channel,
                    cols.src + first * cols.src_step + s * cols.src_tap, cols.taps - s, window);
        const int at = result_line(p, f, place) + channel * p.result.channel;
        FOR_UNROLLED (i, STRIP_WIDTH) {
            if (first + i < p.axes[COLS].results) {
                const float slope = dy[at + (first + i) * p.result.along[COLS]];
                FOR_UNROLLED (t, STRIP_TAPS)
                    sums[t] += slope * window[t][i];
            }
        }
    }
    FOR_UNROLLED (t, STRIP_TAPS)
        shares[t][THREAD] = sums[t];
    BARRIER();
    if (warp < min(STRIP_TAPS, p.axes[COLS].taps - s) && channel < p.channels.value) {
        float total = 0;
        FOR_UNROLLED (other, GROUP_THREADS / WARP)
            total += shares[warp][other * WARP + THREAD % WARP];
        partials[GROUP_Y * p.split_stride + (tap_row * cols.taps + s + warp) * p.filter_row +
                 channel] = total;
    }
}
