#include "filter/outliers.h"

#include <math.h>

#include "filter/cpu_engine.h"
#include "io/raster.h"

enum { PIECE_ROWS = 8 };

typedef struct {
    const filter_engine *e;
    const filter_block *block;
} repair_job;

static bool is_huge(const filter_method *m, double pixel)
{
    return fabs(pixel) > (m->value_bytes == 8 ? LARGEST_FP64_PIXEL : LARGEST_FP32_PIXEL);
}

range reach_of_huge(const filter_method *m, const filter_block *b, range rows)
{
    const int64_t width = b->cols + m->s - 1;
    range found = {width, 0};
    for (int64_t y = rows.first; y < rows.end + m->r - 1; y++)
        for (int64_t x = 0; x < width; x++)
            if (is_huge(m, real_at(b->in, m->value_bytes, y * b->in_row + x)))
                found = (range){min64(found.first, x), max64(found.end, x + 1)};
    return (range){max64(found.first - m->s + 1, 0), min64(found.end, b->cols)};
}

static void sum_directly(const void *repair, int64_t item, int thread)
{
    const repair_job *job = repair;
    const range rows = block_range(item, PIECE_ROWS, job->block->rows);
    const range cols = reach_of_huge(&job->e->method, job->block, rows);
    if (range_size(cols) <= 0)
        return;
    const filter_block piece = block_part(&job->e->method, job->block, rows, cols);
    correlate_block(job->e, &piece, (range){0, job->e->k});
}

/* Masked images have NaN all over, so this takes no sums: last[x] is the latest row that had a NaN
 * in columns [x, x + s). */
bool spread_nan(const filter_method *m, int64_t k, const filter_block *b, int64_t *last)
{
    bool huge = false;
    for (int64_t x = 0; x < b->cols; x++)
        last[x] = -1;
    for (int64_t y = 0; y < b->rows + m->r - 1; y++) {
        int64_t nearest = INT64_MAX;
        for (int64_t x = b->cols + m->s - 2; x >= 0; x--) {
            const double pixel = real_at(b->in, m->value_bytes, y * b->in_row + x);
            huge |= is_huge(m, pixel);
            nearest = isnan(pixel) ? x : nearest;
            if (x < b->cols && nearest < x + m->s)
                last[x] = y;
        }
        const int64_t row = y - m->r + 1;
        for (int64_t f = 0; row >= 0 && f < k; f++)
            for (int64_t x = 0; x < b->cols; x++)
                if (last[x] >= row)
                    set_real_at(b->out, m->value_bytes, f * b->out_filter + row * b->out_row + x,
                                NAN);
    }
    return huge;
}

void restore_outliers(const filter_engine *e, const filter_block *block, int threads,
                      int64_t *scratch)
{
    if (spread_nan(&e->method, e->k, block, scratch))
        parallel_for(threads, ceil_div(block->rows, PIECE_ROWS), sum_directly,
                     &(repair_job){e, block});
}
