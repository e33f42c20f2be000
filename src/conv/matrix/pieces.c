/* One thread's work on a piece of the result. For each block of terms it holds the strands of one
 * factor in L2, and passes the other over them in strips that fit L1. While one strip is
 * multiplied, the next is fetched, and so is a share of the next block of the held factor. */
#include "base/memory.h"
#include "conv/filters.h"
#include "conv/matrix/matrix.h"

/* A thread's memory for one side. */
typedef struct {
    float *strands, *bias;
    place *lines[2], *terms[2]; /* those in use and the next, by turns */
    place *results;
    const float **fetches;
} side_buffers;

static int64_t most_fetches(const matrix_blocking *b, int side)
{
    const int64_t lines = b->at_once[b->held] + (side == b->passing ? b->at_once[side] : 0);
    return (lines + LINE) * (b->terms + FETCHED_FLOATS) / LINE;
}

static void *take(float *start, int64_t *used, int64_t count, size_t size)
{
    const int64_t at = *used;
    *used += round_up(ceil_div(count * (int64_t)size, sizeof(float)), LINE);
    return start ? start + at : NULL;
}

/* Returns the floats that they take. Without a `start`, it only counts. */
static int64_t lay_out(const matrix_blocking *b, float *start, side_buffers buffers[SIDES])
{
    int64_t used = 0;
    for (int side = 0; side < SIDES; side++) {
        side_buffers *to = &buffers[side];
        const int64_t lines = b->at_once[side];
        to->strands = take(start, &used, strands_floats(b, side, false, lines), sizeof(float));
        to->bias = take(start, &used, lines, sizeof(float));
        for (int turn = 0; turn < 2; turn++) {
            to->lines[turn] = take(start, &used, lines, sizeof(place));
            to->terms[turn] = take(start, &used, b->terms, sizeof(place));
        }
        to->results = take(start, &used, lines, sizeof(place));
        to->fetches = take(start, &used, most_fetches(b, side), sizeof(float *));
    }
    return used;
}

int64_t piece_buffer_floats(const matrix_blocking *b)
{
    side_buffers unused[SIDES];
    return lay_out(b, NULL, unused);
}

piece piece_of_task(const matrix_job *job, int64_t task)
{
    const matrix_blocking *b = &job->b;
    piece p;
    /* Successive tasks share their passing lines. */
    for (int turn = 0, side = b->held; turn < SIDES; turn++, side = b->passing) {
        const int64_t count = job->product.sides[side].count, unit = b->unit[side];
        const range units =
            share_range(task % b->parts[side], b->parts[side], ceil_div(count, unit));
        p.lines[side] = (range){units.first * unit, min64(units.end * unit, count)};
        task /= b->parts[side];
    }
    p.slot = task;
    p.blocks = share_range(task, b->slots, b->blocks);
    return p;
}

/* Some lines of one factor, for one block of terms. */
typedef struct {
    range indices;
    int64_t block;
    place_list lines, terms;
    const float *packed; /* their strands, if those were made ahead of time */
} factor_block;

typedef struct {
    const matrix_job *job;
    bool trios;
    side_buffers buffers[SIDES];
} worker;

/* The filters' strands are [block][strand]. */
static int64_t packed_offset(const matrix_job *job, int side, int64_t block, int64_t line)
{
    const matrix_blocking *b = &job->b;
    return block * strands_floats(b, side, b->trios, job->product.sides[side].count) +
           strands_floats(b, side, b->trios, line);
}

/* It takes the buffers that `before` does not use, and shares the lists that are the same. */
static factor_block locate(const worker *w, int side, range indices, int64_t block,
                           const factor_block *before)
{
    const matrix_job *job = w->job;
    const product_side *s = &job->product.sides[side];
    const side_buffers *room = &w->buffers[side];
    factor_block f = {indices, block, before->lines, before->terms, NULL};
    if (job->packed && s->tensor == PLEAT_GRAD_WEIGHT && w->trios == job->b.trios) {
        f.packed = job->packed + packed_offset(job, side, block, indices.first);
        return f;
    }
    if (!f.lines.at || indices.first != before->indices.first)
        f.lines = list_places(&s->lines, indices, room->lines[f.lines.at == room->lines[0]]);
    if (!f.terms.at || block != before->block)
        f.terms = list_places(&s->terms, block_range(block, job->b.terms, job->product.terms),
                              room->terms[f.terms.at == room->terms[0]]);
    return f;
}

static strand_array strands_of(const worker *w, int side, const factor_block *f)
{
    const matrix_blocking *b = &w->job->b;
    const strand_array strands = {f->packed ? (float *)f->packed : w->buffers[side].strands,
                                  strand_lines(b, side, w->trios), strand_floats(b)};
    if (!f->packed)
        b->kernels->gather(w->job->factors[side], &f->lines, &f->terms, w->trios, &strands);
    return strands;
}

static fetch_list fetches_of(const worker *w, int side, const factor_block *f, int64_t most)
{
    fetch_list list = {w->buffers[side].fetches, 0};
    if (!f->packed) {
        list_fetches(w->job->factors[side], &f->lines, &f->terms, most, &list);
        return list;
    }
    const int64_t floats = strands_floats(&w->job->b, side, w->trios, range_size(f->indices));
    for (; list.count < min64(floats / FETCHED_FLOATS, most); list.count++)
        list.at[list.count] = f->packed + list.count * FETCHED_FLOATS;
    return list;
}

/* Makes some lines one side of the product `m`. */
static void take_side(const worker *w, int side, const factor_block *f, bool last,
                      strand_product *m)
{
    const matrix_job *job = w->job;
    const product_side *s = &job->product.sides[side];
    const side_buffers *room = &w->buffers[side];
    if (last && job->bias && s->has_bias) {
        const place_list channels = list_places(&s->channels, f->indices, room->results);
        for (int64_t i = 0; i < channels.count; i++)
            room->bias[i] = job->bias[channels.at[i].offset];
        *(side == ROWS ? &m->row_bias : &m->col_bias) = room->bias;
    }
    *(side == ROWS ? &m->rows : &m->cols) = list_places(&s->results, f->indices, room->results);
    *(side == ROWS ? &m->a : &m->b) = strands_of(w, side, f);
}

static line_extremes side_extremes(const worker *w, int side, const strand_product *m)
{
    return extremes_of(side == ROWS ? &m->a : &m->b, side == ROWS ? m->rows.count : m->cols.count,
                       w->job->b.lanes);
}

static float *slot_result(const matrix_job *job, int64_t slot)
{
    const int64_t partial = slot - !job->product.reorders;
    return partial < 0
               ? job->result
               : job->partials + partial * partial_gradient_floats(&job->plan->task.geometry);
}

void compute_piece(const matrix_job *job, const piece *p, bool trios, double *variances, int thread)
{
    const matrix_blocking *b = &job->b;
    worker w = {.job = job, .trios = trios};
    lay_out(b, job->buffers + thread * piece_buffer_floats(b), w.buffers);
    const range all = p->lines[b->passing];
    const int64_t width = b->at_once[b->passing], strips = ceil_div(range_size(all), width),
                  per_stretch = ceil_div(range_size(stretch_of(b, p, 0)), width),
                  most_held = most_fetches(b, b->held);
    const range opening = {all.first, min64(all.first + width, all.end)};
    factor_block held = locate(&w, b->held, p->lines[b->held], p->blocks.first, &(factor_block){0}),
                 strip = locate(&w, b->passing, opening, p->blocks.first, &(factor_block){0});
    for (int64_t block = p->blocks.first; block < p->blocks.end; block++) {
        const bool last = block + 1 == p->blocks.end;
        strand_product m = {.terms = range_size(block_range(block, b->terms, job->product.terms)),
                            .trios = trios,
                            .c = slot_result(job, p->slot),
                            .accumulate = block > p->blocks.first,
                            .relu = last && job->plan->task.relu &&
                                    job->plan->task.pass != PLEAT_GRAD_WEIGHT,
                            .across = b->held == COLUMNS,
                            .stream = job->stream};
        take_side(&w, b->held, &held, last, &m);
        const line_extremes of_held =
            variances ? side_extremes(&w, b->held, &m) : (line_extremes){0};
        fetch_list later = {0};
        if (!last) {
            held = locate(&w, b->held, held.indices, block + 1, &held);
            later = fetches_of(&w, b->held, &held, most_held);
        }
        double worst = 0;
        for (int64_t i = 0; i < strips; i++) {
            take_side(&w, b->passing, &strip, last, &m);
            if (variances) {
                range lines[SIDES];
                lines[b->held] = held.indices;
                lines[b->passing] = strip.indices;
                sample_block(job, &m, lines, p->slot);
                worst = greater_error(worst, of_held, side_extremes(&w, b->passing, &m));
                if ((i + 1) % per_stretch == 0 || i + 1 == strips) {
                    variances[i / per_stretch] += worst * worst;
                    worst = 0;
                }
            }
            m.upcoming = (fetch_list){w.buffers[b->passing].fetches, 0};
            if (i + 1 < strips || !last) {
                const range next = {strip.indices.end, min64(strip.indices.end + width, all.end)};
                strip = locate(&w, b->passing, i + 1 < strips ? next : opening,
                               block + (i + 1 == strips), &strip);
                m.upcoming =
                    fetches_of(&w, b->passing, &strip, most_fetches(b, b->passing) - most_held);
            }
            const range share = share_range(i, strips, later.count);
            for (int64_t j = share.first; j < share.end; j++)
                m.upcoming.at[m.upcoming.count++] = later.at[j];
            b->kernels->multiply(&m);
        }
        parallel_poll();
    }
}

typedef struct {
    const matrix_job *job;
    float *packed;
} pack_job;

static void pack_block(const void *shared, int64_t block, int thread)
{
    const pack_job *packing = shared;
    const matrix_job *job = packing->job;
    const int side = filters_side(&job->product);
    const int64_t count = job->product.sides[side].count, width = job->b.at_once[side];
    worker w = {.job = job, .trios = job->b.trios};
    lay_out(&job->b, job->buffers + thread * piece_buffer_floats(&job->b), w.buffers);
    factor_block f = {0};
    for (int64_t i = 0; i * width < count; i++) {
        f = locate(&w, side, block_range(i, width, count), block, &f);
        w.buffers[side].strands =
            packing->packed + packed_offset(job, side, block, f.indices.first);
        strands_of(&w, side, &f);
    }
}

void pack_filter_strands(const matrix_job *job, float *packed)
{
    parallel_for(job->plan->cpu.threads, job->b.blocks, pack_block, &(pack_job){job, packed});
}
