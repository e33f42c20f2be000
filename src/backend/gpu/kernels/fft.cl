/* Real FFTs of SIZE x SIZE tiles, LANES channels to a group of threads.
 *
 * A thread does a whole complex FFT in registers: first of two real rows at once, then, after an
 * exchange through shared memory, of one column. The columns of frequency 0 and SIZE / 2 are real,
 * and share an FFT too, so SIZE / 2 threads to a channel are all busy in both steps.
 *
 * A point is a complex number. Frequencies 0 and SIZE / 2 of those two columns are real too, and
 * are found in pairs. The second of each pair is stored after all the other points. */
#include "backend/gpu/kernels/shared/tiles.cl"

#define HALF (SIZE / 2)
#define THREADS (LANES * HALF)

DEVICE float cosine(int step)
{
    const float table[HALF] = COSINES; /* of 2 pi step / SIZE */
    return table[step < 0 ? -step : step];
}

DEVICE int reversed(int index)
{
    int bits = 0;
    FOR_UNROLLED (bit, LOG_SIZE)
        bits |= (index >> bit & 1) << (LOG_SIZE - 1 - bit);
    return bits;
}

/* Radix 2, by decimation in frequency. With the two arrays swapped it is the inverse, unscaled. */
DEVICE void fft(float *re, float *im)
{
    FOR_UNROLLED (stage, LOG_SIZE) {
        FOR_UNROLLED (i, HALF) {
            const int span = HALF >> stage, step = i % span << stage;
            const int a = i / span * 2 * span + i % span, b = a + span;
            const float x = re[a] - re[b], y = im[a] - im[b];
            const float c = cosine(step), s = cosine(step - SIZE / 4);
            re[a] += re[b];
            im[a] += im[b];
            re[b] = step == 0 ? x : step == SIZE / 4 ? y : x * c + y * s;
            im[b] = step == 0 ? y : step == SIZE / 4 ? -x : y * c - x * s;
        }
    }
    FOR_UNROLLED (i, SIZE) {
        if (i < reversed(i)) {
            const float x = re[i], y = im[i];
            re[i] = re[reversed(i)], im[i] = im[reversed(i)];
            re[reversed(i)] = x, im[reversed(i)] = y;
        }
    }
}

/* From the spectrum of a + ib to those of a, at u, and of b, at SIZE - u. At 0 and HALF both are
 * real, and stay side by side. */
DEVICE void separate(float *re, float *im)
{
    FOR_UNROLLED (i, HALF - 1) {
        const int u = i + 1, v = SIZE - u;
        const float ur = re[u], ui = im[u], vr = re[v], vi = im[v];
        re[u] = 0.5F * (ur + vr), im[u] = 0.5F * (ui - vi);
        re[v] = 0.5F * (ui + vi), im[v] = 0.5F * (vr - ur);
    }
}

DEVICE void combine(float *re, float *im)
{
    FOR_UNROLLED (i, HALF - 1) {
        const int u = i + 1, v = SIZE - u;
        const float ar = re[u], ai = im[u], br = re[v], bi = im[v];
        re[u] = ar - bi, im[u] = ai + br;
        re[v] = ar + bi, im[v] = br - ai;
    }
}

/* Rows are rotated, so that threads meet in no bank whether they walk along rows or columns. */
DEVICE int cell(int row, int column, int imaginary)
{
    return (row * SIZE + (column + imaginary * HALF + row / 2) % SIZE) * LANES + THREAD % LANES;
}

/* The cell of the real part, or the imaginary one, of value i of the two rows from `row` on. */
DEVICE int pair_cell(int row, int i, int imaginary)
{
    return i % HALF == 0 ? cell(row + imaginary, 0, i / HALF)
           : i < HALF    ? cell(row, i, imaginary)
                         : cell(row + 1, SIZE - i, imaginary);
}

/* No result uses the pixels past the last row and column. Zeros there would be a step as high as
 * the image's mean, and the rounding of its spectrum to 16 bits would spread over the tile. */
DEVICE float read_or_repeat(bool repeats, tile_params p, tile t, int i, int j,
                            const GLOBAL float *pixels)
{
    return read_pixel(p, t, repeats ? min(i, p.last_row - t.row) : i,
                      repeats ? min(j, p.last_col - t.col) : j, pixels);
}

/* Where an item has its point of row u and column `part`, counted in points. */
DEVICE int64_t point_at(tile_params p, int item, int u, int part)
{
    return (u * HALF + part) * (p.point_stride / 2) + item;
}

DEVICE void write_point(float re, float im, int64_t at, GLOBAL float *points)
{
#if NARROW
    ((GLOBAL unsigned *)points)[at] = narrowed(re) | (unsigned)narrowed(im) << 16;
#else
    const float2 point = {re, im};
    ((GLOBAL float2 *)points)[at] = point;
#endif
}

DEVICE float2 read_point(bool narrow, const GLOBAL float *points, int64_t at)
{
    if (!narrow)
        return ((const GLOBAL float2 *)points)[at];
    const unsigned bits = ((const GLOBAL unsigned *)points)[at];
    const float2 point = {as_float(bits << 16), as_float(bits & 0xffff0000U)};
    return point;
}

DEVICE void spread(bool conjugate, tile_params p, int item, const GLOBAL float *pixels,
                   LOCAL float *cells, GLOBAL float *points)
{
    const int part = THREAD / LANES;
    const tile t = tile_of(p, min(item, p.items - 1));
    float re[SIZE], im[SIZE];
    FOR_UNROLLED (j, SIZE) {
        re[j] = read_or_repeat(NARROW && !conjugate, p, t, 2 * part, j, pixels);
        im[j] = read_or_repeat(NARROW && !conjugate, p, t, 2 * part + 1, j, pixels);
    }
    fft(re, im);
    separate(re, im);
    FOR_UNROLLED (i, SIZE)
        cells[pair_cell(2 * part, i, 0)] = re[i], cells[pair_cell(2 * part, i, 1)] = im[i];
    BARRIER();
    FOR_UNROLLED (i, SIZE)
        re[i] = cells[cell(i, part, 0)], im[i] = cells[cell(i, part, 1)];
    fft(re, im);
    if (part == 0)
        separate(re, im);
    if (item < p.items) {
        FOR_UNROLLED (u, SIZE) {
            const bool reals = u % HALF == 0 && part == 0;
            write_point(re[u],
                        reals       ? 0
                        : conjugate ? -im[u]
                                    : im[u],
                        point_at(p, item, u, part), points);
            if (reals)
                write_point(im[u], 0, point_at(p, item, SIZE, u / HALF), points);
        }
    }
}

/* Left to itself, NVRTC would spill a little to fit more groups. */
DENSE_KERNEL(THREADS, 64 / SIZE) transform_data(IN(pixels), OUT(points), PARAMS(tile_params))
{
    SHARED float cells[SIZE * SIZE * LANES];
    spread(false, p, GROUP_X * LANES + THREAD % LANES, LOCATE(pixels), cells, LOCATE(points));
}

KERNEL(THREADS) transform_filter(IN(pixels), OUT(points), PARAMS(tile_params))
{
    SHARED float cells[SIZE * SIZE * LANES];
    spread(true, p, GROUP_X * LANES + THREAD % LANES, LOCATE(pixels), cells, LOCATE(points));
}

DEVICE void restore(bool narrow, tile_params p, int item, const GLOBAL float *points,
                    LOCAL float *cells, const GLOBAL float *bias, GLOBAL float *pixels)
{
    const int part = THREAD / LANES, last = min(item, p.items - 1);
    float re[SIZE], im[SIZE];
    FOR_UNROLLED (u, SIZE) {
        const float2 point = read_point(narrow, points, point_at(p, last, u, part));
        re[u] = point.x, im[u] = point.y;
        if (u % HALF == 0 && part == 0)
            im[u] = read_point(narrow, points, point_at(p, last, SIZE, u / HALF)).x;
    }
    if (part == 0)
        combine(re, im);
    fft(im, re);
    FOR_UNROLLED (i, SIZE)
        cells[cell(i, part, 0)] = re[i], cells[cell(i, part, 1)] = im[i];
    BARRIER();
    if (item < p.items && 2 * part < p.window_h) {
        FOR_UNROLLED (i, SIZE)
            re[i] = cells[pair_cell(2 * part, i, 0)], im[i] = cells[pair_cell(2 * part, i, 1)];
        combine(re, im);
        fft(im, re);
        const tile t = tile_of(p, item);
        const float scale = 1.0F / (SIZE * SIZE), shift = bias ? bias[t.channel] : 0;
        FOR_UNROLLED (j, SIZE) {
            write_pixel(p, t, 2 * part, j, re[j] * scale + shift, pixels);
            write_pixel(p, t, 2 * part + 1, j, im[j] * scale + shift, pixels);
        }
    }
}

KERNEL(THREADS) restore_output(IN(points), IN(bias), OUT(pixels), PARAMS(tile_params))
{
    SHARED float cells[SIZE * SIZE * LANES];
    restore(NARROW, p, GROUP_X * LANES + THREAD % LANES, LOCATE(points), cells, LOCATE(bias),
            LOCATE(pixels));
}

#if NARROW
/* The points of a weight gradient are sums over many blocks, and stay floats. */
KERNEL(THREADS) restore_weights(IN(points), IN(bias), OUT(pixels), PARAMS(tile_params))
{
    SHARED float cells[SIZE * SIZE * LANES];
    restore(false, p, GROUP_X * LANES + THREAD % LANES, LOCATE(points), cells, LOCATE(bias),
            LOCATE(pixels));
}
#endif
