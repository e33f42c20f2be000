/* Large FFTs for the image filter. Two real tiles are the parts of one complex tile, whose sides
 * are powers of two. A group takes up to POINTS of it through shared memory: some whole rows, or a
 * strip of whole columns. Between kernels a tile is [strip][row][column]. The forward transform
 * decimates in frequency and the inverse undoes it, so nothing is ever reordered.
 *
 * VALUE is float or double. With NARROW, a strip that is stored has a word for each point, in the
 * form of kernels/isa/narrow_spectra.h, and then the base of its exponents.
 *
 * Every grid is the groups of a tile, by pairs of tiles, by filters. */

#define FOR_POINTS(i) FOR_STEPS (i, THREAD, 1 << p.log_points, GROUP_THREADS)

/* The alignment lets it move in one access. */
typedef struct __attribute__((aligned(2 * sizeof(VALUE)))) {
    VALUE re, im;
} point;

DEVICE point point_of(VALUE re, VALUE im)
{
    point z = {re, im};
    return z;
}

DEVICE point times(point a, point b)
{
    return point_of(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re);
}

DEVICE point conjugate(point z)
{
    return point_of(z.re, -z.im);
}

DEVICE point cell(const LOCAL VALUE *cells, int i)
{
    return point_of(cells[i], cells[POINTS + i]);
}

DEVICE void set_cell(LOCAL VALUE *cells, int i, point z)
{
    cells[i] = z.re, cells[POINTS + i] = z.im;
}

DEVICE void butterfly(bool inverse, point *a, point *b, point root)
{
    const point x = *a, y = inverse ? times(*b, conjugate(root)) : *b;
    const point difference = point_of(x.re - y.re, x.im - y.im);
    *a = point_of(x.re + y.re, x.im + y.im);
    *b = inverse ? difference : times(difference, root);
}

/* Unscaled, along `bits` bits of the cells' index from bit `lowest` on. A pass takes two bits, but
 * for the last of an odd number. */
DEVICE void fft(bool inverse, spectra_params p, int lowest, int bits, const GLOBAL float *table,
                LOCAL VALUE *cells)
{
    const GLOBAL point *roots = (const GLOBAL point *)table;
    const int passes = (bits + 1) / 2;
    int pass = 0;
    BARRIER();
    do {
        const int below = bits - 2 * (inverse ? passes - pass : pass + 1);
        const int level = max(below, 0), step = 1 << (lowest + level);
        for (int item = THREAD; item < 1 << (p.log_points - 2); item += GROUP_THREADS) {
            const int offset = item & (step - 1), at = (item - offset) * 4 + offset;
            const int turn = offset >> lowest << (p.log_roots - level - 2);
            const point outer = roots[turn], inner = roots[2 * turn];
            point z[4];
            FOR_UNROLLED (i, 4)
                z[i] = cell(cells, at + i * step);
            FOR_UNROLLED (stage, 2) {
                if (stage != inverse) {
                    butterfly(inverse, &z[0], &z[1], inner);
                    butterfly(inverse, &z[2], &z[3], inner);
                } else if (below >= 0) {
                    butterfly(inverse, &z[0], &z[2], outer);
                    butterfly(inverse, &z[1], &z[3], point_of(outer.im, -outer.re));
                }
            }
            FOR_UNROLLED (i, 4)
                set_cell(cells, at + i * step, z[i]);
        }
        BARRIER();
    } while (++pass < passes);
}

/* The largest of the threads' values, or their sum. Each thread lends its first cell. */
DEVICE VALUE across_group(bool largest, VALUE value, LOCAL VALUE *cells)
{
    const VALUE lent = cells[THREAD];
    FOR_UNROLLED (round, 2) {
        if (round == 0 || THREAD < 16)
            cells[THREAD] = value;
        BARRIER();
        value = 0;
        FOR_UNROLLED (i, 16) {
            const VALUE other = round ? cells[i] : THREAD < 16 ? cells[THREAD + 16 * i] : 0;
            value = largest ? fmax(value, other) : value + other;
        }
        BARRIER();
    }
    cells[THREAD] = lent;
    return value;
}

DEVICE int strip_bits(spectra_params p)
{
    return p.log_points - p.log_h;
}

/* The number of a strip, among those of all tiles. */
DEVICE int64_t strip_number(spectra_params p, int tile, int strip)
{
    return ((int64_t)tile << (p.log_w - strip_bits(p))) + strip;
}

DEVICE int own_tile(PARAMS(spectra_params))
{
    return GROUP_Z * p.pairs + GROUP_Y;
}

DEVICE int64_t own_strip(PARAMS(spectra_params))
{
    return strip_number(p, own_tile(p, origin), GROUP_X);
}

/* Cell i of a group of rows: in its tile, in its strip, and in the image or the result. */
typedef struct {
    int y, x, strip, in_strip;
    int row, col;
} place;

DEVICE place place_of(PARAMS(spectra_params), int i)
{
    const int pair = p.first_pair + GROUP_Y;
    place at;
    at.y = (GROUP_X << (p.log_points - p.log_w)) + (i >> p.log_w);
    at.x = i & ((1 << p.log_w) - 1);
    at.strip = at.x >> strip_bits(p);
    at.in_strip = (at.y << strip_bits(p)) + (at.x & ((1 << strip_bits(p)) - 1));
    at.row = pair / p.across * p.step_h + at.y;
    at.col = pair % p.across * 2 * p.step_w + at.x;
    return at;
}

#if NARROW
DEVICE float widened_part(unsigned upper, unsigned base)
{
    return as_float(((unsigned)((int)upper >> 3) & 0x8fffe000U) + base);
}

DEVICE unsigned narrowed_part(float part, int base)
{
    const int above = (int)(as_uint(part) & 0x7fffffff) - base;
    return (unsigned)(max(above, 0) + 0x1000) >> 13 | (as_uint(part) >> 16 & 0x8000);
}

DEVICE point load_point(spectra_params p, const GLOBAL float *strips, int64_t strip, int i)
{
    const GLOBAL unsigned *words = (const GLOBAL unsigned *)strips;
    words += strip * ((1 << p.log_points) + WARP);
    const unsigned base = words[1 << p.log_points];
    return point_of(widened_part(words[i], base), widened_part(words[i] << 16, base));
}

DEVICE float largest_cell(spectra_params p, LOCAL float *cells)
{
    float largest = 0;
    FOR_POINTS (i)
        largest = fmax(largest, fmax(fabs(cells[i]), fabs(cells[POINTS + i])));
    return across_group(true, largest, cells);
}

/* The sum of the cells' squares, as a unit and a multiple of its square, which cannot overflow. */
DEVICE void measure(PARAMS(spectra_params), float largest, LOCAL float *cells,
                    GLOBAL float *measures)
{
    const float unit = fmin(fmax(largest, 1e-36F), 1e36F), gain = 1 / unit;
    float sum = 0;
    FOR_POINTS (i) {
        const float re = cells[i] * gain, im = cells[POINTS + i] * gain;
        sum += re * re + im * im;
    }
    sum = across_group(false, sum, cells);
    measures += 2 * own_strip(p, origin);
    if (THREAD == 0)
        measures[0] = unit, measures[1] = sum;
}

DEVICE void store_strip(PARAMS(spectra_params), int count, LOCAL float *cells, GLOBAL float *strips,
                        GLOBAL float *measures)
{
    const float largest = largest_cell(p, cells);
    const int base = max((int)(as_uint(largest) >> 23) - 30, 0) << 23;
    GLOBAL unsigned *words = (GLOBAL unsigned *)strips;
    words += own_strip(p, origin) * ((1 << p.log_points) + WARP);
    FOR_STEPS (i, THREAD, count, GROUP_THREADS)
        words[i] = narrowed_part(cells[i], base) << 16 | narrowed_part(cells[POINTS + i], base);
    if (THREAD == 0)
        words[1 << p.log_points] = (unsigned)base;
    measure(p, origin, largest, cells, measures);
}
#else
DEVICE point load_point(spectra_params p, const GLOBAL float *strips, int64_t strip, int i)
{
    return ((const GLOBAL point *)strips)[(strip << p.log_points) + i];
}

DEVICE void store_strip(PARAMS(spectra_params), int count, LOCAL VALUE *cells, GLOBAL float *strips,
                        GLOBAL float *measures)
{
    const int64_t first = own_strip(p, origin) << p.log_points;
    FOR_STEPS (i, THREAD, count, GROUP_THREADS)
        ((GLOBAL point *)strips)[first + i] = cell(cells, i);
}

/* `fills` has what stands in for missing pixels, for each pair; it is optional. */
KERNEL(GROUP_THREADS)
rows_forward(IN(image), IN(fills), IN(roots), OUT(strips), PARAMS(spectra_params))
{
    SHARED VALUE cells[2 * POINTS];
    LOCATE(image), LOCATE(fills), LOCATE(roots), LOCATE(strips);
    const GLOBAL VALUE *pixels = (const GLOBAL VALUE *)image + GROUP_Z * p.filter_stride;
    const VALUE fill = fills ? fills[GROUP_Y] : 0;
    FOR_POINTS (i) {
        const place at = place_of(p, origin, i);
        FOR_UNROLLED (part, 2) {
            const int col = at.col + part * p.step_w;
            const bool exists = at.row < p.rows + p.r - 1 && col - at.x < p.cols &&
                                at.x < p.step_w + p.s - 1 && col < p.cols + p.s - 1;
            cells[part * POINTS + i] = exists ? pixels[at.row * p.row_stride + col] : fill;
        }
    }
    fft(false, p, 0, p.log_w, roots, cells);
    FOR_POINTS (i) {
        const place at = place_of(p, origin, i);
        const int64_t first = strip_number(p, own_tile(p, origin), at.strip) << p.log_points;
        ((GLOBAL point *)strips)[first + at.in_strip] = cell(cells, i);
    }
}
#endif

KERNEL(GROUP_THREADS)
columns_forward(IN(strips), IN(roots), OUT(spectra), OUT(measures), PARAMS(spectra_params))
{
    SHARED VALUE cells[2 * POINTS];
    LOCATE(strips), LOCATE(roots), LOCATE(spectra), LOCATE(measures);
    const int64_t first = own_strip(p, origin) << p.log_points;
    FOR_POINTS (i) {
        const point z = ((const GLOBAL point *)strips)[first + i];
        set_cell(cells, i, point_of(z.re * p.scale, z.im * p.scale));
    }
    fft(false, p, strip_bits(p), p.log_h, roots, cells);
    store_strip(p, origin, 1 << p.log_points, cells, spectra, measures);
}

/* Multiplies spectra, and keeps the rows of results. With NARROW it measures all rows. */
KERNEL(GROUP_THREADS)
columns_inverse(IN(images), IN(filters), IN(roots), OUT(strips), OUT(measures),
                PARAMS(spectra_params))
{
    SHARED VALUE cells[2 * POINTS];
    LOCATE(images), LOCATE(filters), LOCATE(roots), LOCATE(strips), LOCATE(measures);
    FOR_POINTS (i)
        set_cell(cells, i,
                 times(load_point(p, images, strip_number(p, GROUP_Y, GROUP_X), i),
                       conjugate(load_point(p, filters, strip_number(p, GROUP_Z, GROUP_X), i))));
    fft(true, p, strip_bits(p), p.log_h, roots, cells);
    store_strip(p, origin, p.step_h << strip_bits(p), cells, strips, measures);
}

/* With NARROW it measures the results that it keeps. */
KERNEL(GROUP_THREADS)
rows_inverse(IN(strips), IN(roots), OUT(results), OUT(measures), PARAMS(spectra_params))
{
    SHARED VALUE cells[2 * POINTS];
    LOCATE(strips), LOCATE(roots), LOCATE(results), LOCATE(measures);
    FOR_POINTS (i) {
        const place at = place_of(p, origin, i);
        set_cell(
            cells, i,
            at.y < p.step_h
                ? load_point(p, strips, strip_number(p, own_tile(p, origin), at.strip), at.in_strip)
                : point_of(0, 0));
    }
    fft(true, p, 0, p.log_w, roots, cells);
    GLOBAL VALUE *out = (GLOBAL VALUE *)results + GROUP_Z * p.filter_stride;
    FOR_POINTS (i) {
        const place at = place_of(p, origin, i);
        FOR_UNROLLED (part, 2) {
            const int col = at.col + part * p.step_w;
            if (at.y < p.step_h && at.row < p.rows && at.x < p.step_w && col < p.cols)
                out[at.row * p.row_stride + col] = cells[part * POINTS + i];
            else
                cells[part * POINTS + i] = 0;
        }
    }
#if NARROW
    measure(p, origin, largest_cell(p, cells), cells, measures);
#endif
}
