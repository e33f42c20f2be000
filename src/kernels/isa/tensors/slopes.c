#include "kernels/slopes.h"

#include "kernels/isa/values.h"

/* Does `width` values from `at` on, and returns their terms, with 0 in the spare lanes. */
INLINE vec apply_slopes(sloped_values s, int64_t at, vec slopes, int64_t width)
{
    const vec x = values_load_n((const value *)s.x + at, width);
    const vec v = values_load_n((const value *)s.v + at, width);
    const ivec positive = x > vec_zero();
    if (s.result)
        values_store_n((value *)s.result + at, vec_select(positive, v, slopes * v), width);
    return vec_keep(~positive, x * v);
}

INLINE vec run_with_one_slope(sloped_values s, range run, vec slope)
{
    vec terms = vec_zero();
    int64_t at = run.first;
    for (; at + LANES <= run.end; at += LANES)
        terms += apply_slopes(s, at, slope, LANES);
    return at < run.end ? terms + apply_slopes(s, at, slope, run.end - at) : terms;
}

static void with_one_slope(const sloped_values *values, float slope, double *sum)
{
    enum { RUN_VALUES = SLOPE_RUN_TERMS * LANES };
    const sloped_values s = *values;
    if (!sum) {
        run_with_one_slope(s, (range){0, s.count}, vec_set(slope));
        return;
    }
    double total = 0;
    for (int64_t run = 0; run * RUN_VALUES < s.count; run++)
        total +=
            vec_sum(run_with_one_slope(s, block_range(run, RUN_VALUES, s.count), vec_set(slope)));
    *sum += total;
}

INLINE void apply_columns(sloped_values s, int64_t row, int64_t column, int64_t width,
                          const float *slopes, float *sums)
{
    const vec terms = apply_slopes(s, row + column, vec_load_n(slopes + column, width), width);
    if (sums)
        vec_store_n(sums + column, vec_load_n(sums + column, width) + terms, width);
}

static void with_row_of_slopes(const sloped_values *values, const float *slopes, int64_t width,
                               float *sums)
{
    const sloped_values s = *values;
    for (int64_t row = 0; row < s.count; row += width) {
        const int64_t end = min64(width, s.count - row);
        int64_t column = 0;
        for (; column + LANES <= end; column += LANES)
            apply_columns(s, row, column, LANES, slopes, sums);
        if (column < end)
            apply_columns(s, row, column, end - column, slopes, sums);
    }
}

const slopes_kernels TYPED(slopes) = {with_one_slope, with_row_of_slopes};
