/* Direct and separable filtering: cutting a block into pieces whose pixels stay in cache. */
#include "base/memory.h"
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

typedef struct {
    int64_t r, s;
} part_size;

static part_size part_of_sum(int64_t r, int64_t s)
{
    const int64_t cols = even_block(s, MOST_TAPS_IN_SUM / min64(r, 4));
    return (part_size){even_block(r, MOST_TAPS_IN_SUM / cols), cols};
}

static int64_t depth_of_sum(int64_t r, int64_t s)
{
    const part_size part = part_of_sum(r, s);
    return 1 + part.r * part.s + ceil_div(r, part.r) * ceil_div(s, part.s);
}

int64_t direct_depth(const filter_method *m)
{
    return m->algorithm == FILTER_SEPARABLE ? depth_of_sum(m->r, 1) + depth_of_sum(1, m->s)
                                            : depth_of_sum(m->r, m->s);
}

static void correlate_in_parts(const filter_engine *e, correlation whole)
{
    const int64_t r = whole.r, s = whole.weights_row = whole.s, size = e->method.value_bytes;
    if (r * s <= MOST_TAPS_IN_SUM) {
        e->kernels->correlate(&whole);
        return;
    }
    const part_size part = part_of_sum(r, s);
    correlation c = whole;
    c.put = PUT_STORE;
    for (int64_t i = 0; i < r; i += part.r) {
        for (int64_t j = 0; j < s; j += part.s, c.put = PUT_ADD) {
            c.in = (const char *)whole.in + (i * c.in_row + j) * size;
            c.weights = (const char *)whole.weights + (i * s + j) * size;
            c.r = min64(part.r, r - i);
            c.s = min64(part.s, s - j);
            e->kernels->correlate(&c);
        }
    }
}

static correlation correlation_of(const filter_engine *e, const filter_block *b, range filters)
{
    const filter_method *m = &e->method;
    const int64_t count = method_weights(m);
    return (correlation){.in = b->in,
                         .weights = e->weights + filters.first * count * m->value_bytes,
                         .out = block_result(m, b, filters.first, 0, 0),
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

static int64_t middle_row(const filter_method *m)
{
    return odd_lines(PIECE_ROW_BYTES / m->value_bytes + m->s + LINE);
}

/* A thread's census takes a line, and then come the rows between separable passes. */
int64_t direct_scratch_bytes(const filter_method *m)
{
    return float_bytes(LINE) +
           (m->algorithm == FILTER_SEPARABLE ? PASS_ROWS * middle_row(m) * m->value_bytes : 0);
}

static census *census_of(const filter_engine *e, int thread)
{
    return (census *)(e->scratch + thread * e->scratch_bytes);
}

/* Down first, so that no row of the first pass is computed twice. */
static void separable_piece(const filter_engine *e, const filter_block *piece, range filters,
                            int thread)
{
    const filter_method *m = &e->method;
    for (int64_t i = 0; i * PASS_ROWS < piece->rows; i++) {
        const filter_block rows =
            block_part(m, piece, block_range(i, PASS_ROWS, piece->rows), (range){0, piece->cols});
        for (int64_t f = filters.first; f < filters.end; f++) {
            correlation down = correlation_of(e, &rows, (range){f, f + 1}), across = down;
            across.in = down.out = (float *)census_of(e, thread) + LINE;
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

static void run_piece(const void *pieces, int64_t item, int thread)
{
    const piece_job *job = pieces;
    const filter_engine *e = job->e;
    const filter_method *m = &e->method;
    const int64_t place = item / job->groups;
    const range filters = block_range(item % job->groups, PIECE_FILTERS, e->k);
    const range rows = block_range(place / job->across, PIECE_ROWS, job->block->rows);
    const filter_block piece = block_part(
        m, job->block, rows, block_range(place % job->across, job->cols, job->block->cols));
    if (e->computes && m->algorithm == FILTER_SEPARABLE)
        separable_piece(e, &piece, filters, thread);
    else if (e->computes)
        correlate_in_parts(e, correlation_of(e, &piece, filters));
    /* The rows that the piece above has not seen, while they are in cache. */
    const int64_t seen = rows.first ? m->r - 1 : 0;
    if (filters.first == 0)
        e->kernels->guard->extent(block_pixel(m, &piece, seen, 0), piece.in_row,
                                  piece.rows + m->r - 1 - seen, piece.cols + m->s - 1,
                                  census_of(e, thread));
}

void run_direct(const filter_engine *e, const filter_block *block)
{
    const int64_t cols = round_up(even_block(block->cols, PIECE_ROW_BYTES / e->method.value_bytes),
                                  (int64_t)8 * LINE);
    const piece_job job = {e, block, cols, ceil_div(block->cols, cols),
                           e->computes ? ceil_div(e->k, PIECE_FILTERS) : 1};
    for (int thread = 0; thread < e->cpu.threads; thread++)
        *census_of(e, thread) = EMPTY_CENSUS;
    parallel_for(e->cpu.threads, ceil_div(block->rows, PIECE_ROWS) * job.across * job.groups,
                 run_piece, &job);
    census pixels = EMPTY_CENSUS;
    for (int thread = 0; thread < e->cpu.threads; thread++)
        add_census(&pixels, census_of(e, thread));
    correct_extremes(e, block, &pixels);
}
