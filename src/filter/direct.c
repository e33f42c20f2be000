/* Direct and separable filtering: cutting a block into pieces whose pixels stay in cache. */
#include "filter/cpu_engine.h"

enum {
    PIECE_ROWS = 8,
    PIECE_ROW_BYTES = 8192,
    PIECE_FILTERS = 16,
    PASS_ROWS = 4,         /* that go from one separable pass to the next */
    MOST_TAPS_IN_SUM = 512 /* longer sums are added up in parts, which rounds far less */
};

typedef struct {
    const filter_engine *e;
    const filter_block *block;
    int64_t cols, across, groups; /* width of a piece, pieces in a row, groups of filters */
} piece_job;

static void correlate_in_parts(const filter_engine *e, correlation c)
{
    const int64_t r = c.r, s = c.s, size = e->method.value_bytes;
    const int64_t part_r = even_block(r, max64(MOST_TAPS_IN_SUM / s, 4));
    const char *const in = c.in, *const weights = c.weights;
    for (int64_t i = 0; i < r; i += part_r) {
        c.in = in + i * c.in_row * size;
        c.weights = weights + i * s * size;
        c.r = min64(part_r, r - i);
        c.put = i > 0 ? PUT_ADD : part_r < r ? PUT_STORE : c.put;
        e->kernels->correlate(&c);
    }
}

static correlation correlation_of(const filter_engine *e, const filter_block *b, range filters)
{
    const filter_method *m = &e->method;
    const int64_t count = m->algorithm == FILTER_SEPARABLE ? m->r + m->s : m->r * m->s;
    return (correlation){.in = b->in,
                         .weights = e->weights + filters.first * count * m->value_bytes,
                         .out = (char *)b->out + filters.first * b->out_filter * m->value_bytes,
                         .filters = range_size(filters),
                         .rows = b->rows,
                         .cols = b->cols,
                         .r = m->r,
                         .s = m->s,
                         .in_row = b->in_row,
                         .weights_filter = count,
                         .out_row = b->out_row,
                         .out_filter = b->out_filter,
                         .put = b->past_cache ? PUT_STREAM : PUT_STORE};
}

void correlate_block(const filter_engine *e, const filter_block *block, range filters)
{
    correlate_in_parts(e, correlation_of(e, block, filters));
}

static filter_block piece_of(const piece_job *job, int64_t item, range *filters)
{
    const int64_t place = item / job->groups;
    *filters = block_range(item % job->groups, PIECE_FILTERS, job->e->k);
    return block_part(&job->e->method, job->block,
                      block_range(place / job->across, PIECE_ROWS, job->block->rows),
                      block_range(place % job->across, job->cols, job->block->cols));
}

static void run_pieces(const filter_engine *e, const filter_block *block, parallel_task *task)
{
    const int64_t cols = round_up(even_block(block->cols, PIECE_ROW_BYTES / e->method.value_bytes),
                                  (int64_t)8 * LINE);
    const piece_job job = {e, block, cols, ceil_div(block->cols, cols),
                           ceil_div(e->k, PIECE_FILTERS)};
    parallel_for(e->threads, ceil_div(block->rows, PIECE_ROWS) * job.across * job.groups, task,
                 &job);
}

static void direct_piece(const void *job, int64_t item, int thread)
{
    range filters;
    const filter_block piece = piece_of(job, item, &filters);
    correlate_block(((const piece_job *)job)->e, &piece, filters);
}

void run_direct(const filter_engine *e, const filter_block *block)
{
    run_pieces(e, block, direct_piece);
}

static int64_t middle_row(const filter_method *m)
{
    return odd_lines(PIECE_ROW_BYTES / m->value_bytes + m->s + LINE);
}

/* The filters' factors are also found there, as doubles. */
int64_t separable_scratch_bytes(const filter_method *m)
{
    return max64(PASS_ROWS * middle_row(m) * m->value_bytes,
                 round_up(m->r + m->s, LINE) * (int64_t)sizeof(double));
}

/* Down first, so that no row of the first pass is computed twice. */
static void separable_piece(const void *job, int64_t item, int thread)
{
    const filter_engine *e = ((const piece_job *)job)->e;
    const filter_method *m = &e->method;
    range filters;
    const filter_block piece = piece_of(job, item, &filters);
    for (int64_t i = 0; i * PASS_ROWS < piece.rows; i++) {
        const filter_block rows = block_part(
            &e->method, &piece, block_range(i, PASS_ROWS, piece.rows), (range){0, piece.cols});
        for (int64_t f = filters.first; f < filters.end; f++) {
            correlation down = correlation_of(e, &rows, (range){f, f + 1}), across = down;
            across.in = down.out = e->scratch + thread * e->scratch_bytes;
            across.in_row = down.out_row = middle_row(m);
            across.weights = (const char *)down.weights + m->r * m->value_bytes;
            across.r = down.s = 1;
            down.cols += m->s - 1;
            down.put = PUT_STORE;
            correlate_in_parts(e, down);
            correlate_in_parts(e, across);
        }
    }
}

void run_separable(const filter_engine *e, const filter_block *block)
{
    run_pieces(e, block, separable_piece);
}
