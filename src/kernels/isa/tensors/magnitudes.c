/* Sums of absolute values and of squares, along the rows or down the columns of a matrix. */
#include "kernels/isa/values.h"

enum { ROWS_TOGETHER = 4, ROWS_PER_VISIT = 8 };

typedef struct {
    vec sums[ROWS_TOGETHER], squares[ROWS_TOGETHER];
} row_totals;

INLINE void add_to_rows(const value *const rows[ROWS_TOGETHER], const float *scales, int64_t col,
                        int64_t width, row_totals *totals)
{
    FOR_UNROLLED (i, ROWS_TOGETHER) {
        vec v = values_load_n(rows[i] + col, width);
        if (scales) {
            v = vec_abs(v) * vec_load_n(scales + col, width);
            totals->sums[i] += v;
        }
        totals->squares[i] = vec_fma(v, v, totals->squares[i]);
    }
}

INLINE void store_totals(const vec lanes[ROWS_TOGETHER], float *to, int64_t count)
{
    const float4 totals = vec_sum4(lanes[0], lanes[1], lanes[2], lanes[3]);
    FOR_UNROLLED (i, ROWS_TOGETHER)
        if (i < count)
            to[i] = totals[i];
}

INLINE void measure_rows(const value_matrix *m, const float *scales, float *sums, float *squares)
{
    for (int64_t first = 0; first < m->rows; first += ROWS_TOGETHER) {
        const value *rows[ROWS_TOGETHER];
        row_totals totals;
        FOR_UNROLLED (i, ROWS_TOGETHER) {
            rows[i] = (const value *)m->start + min64(first + i, m->rows - 1) * m->row_stride;
            totals.sums[i] = totals.squares[i] = vec_zero();
        }
        int64_t col = 0;
        for (; col + LANES <= m->cols; col += LANES)
            add_to_rows(rows, scales, col, LANES, &totals);
        if (col < m->cols)
            add_to_rows(rows, scales, col, m->cols - col, &totals);
        if (scales)
            store_totals(totals.sums, sums + first, m->rows - first);
        store_totals(totals.squares, squares + first, m->rows - first);
    }
}

void TYPED(row_magnitudes)(const value_matrix *matrix, const float *scales, float *sums,
                           float *squares)
{
    const value_matrix m = *matrix;
    if (scales)
        measure_rows(&m, scales, sums, squares);
    else
        measure_rows(&m, NULL, NULL, squares);
}

INLINE void add_to_columns(const value *from, int64_t rows, int64_t row_stride, int64_t col,
                           int64_t width, float *sums, float *squares)
{
    vec sum = vec_zero(), square = vec_zero();
    FOR_UNROLLED (i, rows) {
        const vec v = values_load_n(from + i * row_stride + col, width);
        sum += vec_abs(v);
        square = vec_fma(v, v, square);
    }
    if (sums)
        vec_store_n(sums + col, vec_load_n(sums + col, width) + sum, width);
    vec_store_n(squares + col, vec_load_n(squares + col, width) + square, width);
}

INLINE void visit_columns(const value_matrix *m, int64_t first, int64_t rows, float *sums,
                          float *squares)
{
    const value *from = (const value *)m->start + first * m->row_stride;
    int64_t col = 0;
    for (; col + LANES <= m->cols; col += LANES)
        add_to_columns(from, rows, m->row_stride, col, LANES, sums, squares);
    if (col < m->cols)
        add_to_columns(from, rows, m->row_stride, col, m->cols - col, sums, squares);
}

INLINE void measure_columns(const value_matrix *m, float *sums, float *squares)
{
    int64_t row = 0;
    for (; row + ROWS_PER_VISIT <= m->rows; row += ROWS_PER_VISIT)
        visit_columns(m, row, ROWS_PER_VISIT, sums, squares);
    for (; row < m->rows; row++)
        visit_columns(m, row, 1, sums, squares);
}

void TYPED(column_magnitudes)(const value_matrix *matrix, float *sums, float *squares)
{
    const value_matrix m = *matrix;
    if (sums)
        measure_columns(&m, sums, squares);
    else
        measure_columns(&m, NULL, squares);
}
