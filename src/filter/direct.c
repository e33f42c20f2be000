/* Direct, separable and Winograd filtering: cutting a block into pieces whose pixels stay in cache.
 */
#include "base/memory.h"
#include "filter/cpu_engine.h"

enum {
    PIECE_ROWS = 8,
    PIECE_ROW_BYTES = 8192,
    /* Under a tall filter, the rows of a piece share far more pixels than L2 holds of wide ones. */
    TALL_FILTER = 64,
    TALL_PIECE_ROWS = 64,
    TALL_PIECE_ROW_BYTES = 1024,
    PIECE_FILTERS = 16,
    PASS_ROWS = 4,         /* that go from one separable pass to the next */
    MOST_TAPS_IN_SUM = 512 /* longer sums are added up in parts, which rounds far less */
};

typedef struct {
    const filter_engine *e;
    const filter_block *block;
    row_groups down;
    int64_t cols, across; /* width of a piece, and pieces in a row */
    int64_t filters;      /* of a piece */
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
    return m->algorithm == FILTER_SEPARABLE
               ? depth_of_sum(m->r, 1) + depth_of_sum(1, m->s)
               : depth_of_sum(m->r, m->s) +
                     (m->t - 1) * ceil_div(m->r * m->s, MOST_TAPS_IN_SUM / 2);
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
    c.put = whole.put == PUT_ADD ? PUT_ADD : PUT_STORE;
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
                         .out = block_result(m, b, filters.first, 0, 0, 0),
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

/* A thread's census takes a line, and then come the rows between separable passes, or Winograd's.
 */
int64_t direct_scratch_bytes(const filter_method *m)
{
    return float_bytes(LINE) + (m->algorithm == FILTER_WINOGRAD ? winograd_scratch_bytes(m) : 0) +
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

/* The planes of a 3-D filter add to the results in turn, while those are in cache. */
static void direct_piece(const filter_engine *e, const filter_block *piece, range filters)
{
    const filter_method *m = &e->method;
    correlation c = correlation_of(e, piece, filters);
    for (int64_t z = 0; z < m->t; z++) {
        c.in = block_pixel(m, piece, z, 0, 0);
        c.put = z > 0 ? PUT_ADD : m->t > 1 ? PUT_STORE : c.put;
        correlate_in_parts(e, c);
        c.weights = (const char *)c.weights + m->r * m->s * m->value_bytes;
    }
}

static void compute_piece(const filter_engine *e, filter_block piece, range filters, int thread)
{
    const filter_method *m = &e->method;
    if (m->algorithm == FILTER_SEPARABLE) {
        separable_piece(e, &piece, filters, thread);
        return;
    }
    if (m->algorithm == FILTER_WINOGRAD) {
        const int64_t rows = piece.rows - piece.rows % WINOGRAD_ROWS;
        const filter_block whole = block_part(m, &piece, (range){0, rows}, (range){0, piece.cols});
        winograd_piece(e, &whole, (double *)((float *)census_of(e, thread) + LINE));
        if (rows == piece.rows)
            return;
        piece = block_part(m, &piece, (range){rows, piece.rows}, (range){0, piece.cols});
    }
    direct_piece(e, &piece, filters);
}

static void run_piece(const void *pieces, int64_t item, int thread)
{
    const piece_job *job = pieces;
    const filter_engine *e = job->e;
    const filter_method *m = &e->method;
    const int64_t groups = ceil_div(e->k, job->filters), place = item / groups;
    const range filters = block_range(item % groups, job->filters, e->k);
    const plane_rows rows = group_at(job->down, place / job->across);
    filter_block piece = block_part(m, job->block, (range){rows.first, rows.end},
                                    block_range(place % job->across, job->cols, job->block->cols));
    piece.in = block_pixel(m, &piece, rows.z, 0, 0);
    piece.out = block_result(m, &piece, 0, rows.z, 0, 0);
    if (e->computes)
        compute_piece(e, piece, filters, thread);
    /* The pixels that the pieces above and in front have not seen, while they are in cache. */
    const int64_t seen = rows.first ? m->r - 1 : 0;
    for (int64_t z = rows.z ? m->t - 1 : 0; filters.first == 0 && z < m->t; z++)
        e->kernels->guard->extent(block_pixel(m, &piece, z, seen, 0), piece.in_row,
                                  piece.rows + m->r - 1 - seen, piece.cols + m->s - 1,
                                  census_of(e, thread));
}

static void run_pieces(const filter_engine *e, const filter_block *block)
{
    const filter_method *m = &e->method;
    const bool tall = m->algorithm == FILTER_DIRECT && m->r >= TALL_FILTER;
    const int64_t widest = (tall ? TALL_PIECE_ROW_BYTES : PIECE_ROW_BYTES) / m->value_bytes;
    const int64_t cols = round_up(even_block(block->cols, widest), (int64_t)8 * LINE);
    const bool together = !e->computes || m->algorithm == FILTER_WINOGRAD;
    const piece_job job = {e,
                           block,
                           result_groups(block, tall ? TALL_PIECE_ROWS : PIECE_ROWS),
                           cols,
                           ceil_div(block->cols, cols),
                           together ? e->k : PIECE_FILTERS};
    for (int thread = 0; thread < e->cpu.threads; thread++)
        *census_of(e, thread) = EMPTY_CENSUS;
    parallel_for(e->cpu.threads, group_count(job.down) * job.across * ceil_div(e->k, job.filters),
                 run_piece, &job);
    census pixels = EMPTY_CENSUS;
    for (int thread = 0; thread < e->cpu.threads; thread++)
        add_census(&pixels, census_of(e, thread));
    correct_extremes(e, block, &pixels);
}

/* A 3-D filter of one row is a flat one, if planes and rows change places. */
void run_direct(const filter_engine *e, const filter_block *block)
{
    if (e->method.t == 1 || e->method.r > 1) {
        run_pieces(e, block);
        return;
    }
    filter_engine turned = *e;
    turned.method.r = e->method.t;
    turned.method.t = 1;
    run_pieces(&turned,
               &(filter_block){block->in, block->out, block->rows, block->planes, block->cols,
                               block->in_row, block->in_plane, block->out_filter, block->out_row,
                               block->out_plane, .past_cache = block->past_cache});
}
