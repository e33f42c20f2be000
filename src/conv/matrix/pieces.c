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
    fetch_run *fetches;
} side_buffers;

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
        to->fetches = take(start, &used, MOST_FETCH_RUNS, sizeof(fetch_run));
    }
    return used;
}

int64_t piece_buffer_floats(const matrix_blocking *b)
{
    if (b->affine)
        return affine_copy_floats(b, ROWS) + affine_copy_floats(b, COLUMNS);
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
    watch *watched;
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
        f.lines = list_lines(&s->lines, indices, room->lines[f.lines.at == room->lines[0]]);
    if (!f.terms.at || block != before->block)
        f.terms = list_terms(&s->terms, block_range(block, job->b.terms, job->product.terms),
                             room->terms[f.terms.at == room->terms[0]]);
    return f;
}

static strand_array strands_of(const worker *w, int side, const factor_block *f)
{
    const matrix_blocking *b = &w->job->b;
    float *room = f->packed ? (float *)f->packed : w->buffers[side].strands;
    const strand_array strands = {room + STRAND_HEADER * b->lanes, strand_lines(b, side, w->trios),
                                  strand_floats(b)};
    if (!f->packed)
        b->kernels->gather(w->job->factors[side], &f->lines, &f->terms, w->trios, &strands);
    return strands;
}

/* Of no block, it is an empty list. */
static fetch_list fetches_of(const worker *w, int side, const factor_block *f)
{
    fetch_list list = {.runs = w->buffers[side].fetches};
    if (!f || !w->job->b.fetches[side])
        return list;
    if (f->packed) {
        const int64_t floats = strands_floats(&w->job->b, side, w->trios, range_size(f->indices));
        add_fetches(&list, (fetch_run){f->packed, FETCHED_FLOATS, floats / FETCHED_FLOATS});
    } else {
        list_fetches(w->job->factors[side], &f->lines, &f->terms, &list);
    }
    return list;
}

static void move_fetches(fetch_list *from, int64_t places, fetch_list *to)
{
    while (places > 0 && from->count > 0) {
        fetch_run *run = from->runs;
        const int64_t some = min64(places, run->count);
        add_fetches(to, (fetch_run){run->next, run->step, some});
        places -= some;
        run->next += some * run->step;
        run->count -= some;
        from->runs += run->count == 0;
        from->count -= run->count == 0;
    }
}

/* Makes some lines one side of the product `m`. */
static void take_side(const worker *w, int side, const factor_block *f, bool last,
                      strand_product *m)
{
    const matrix_job *job = w->job;
    const product_side *s = &job->product.sides[side];
    const side_buffers *room = &w->buffers[side];
    if (last && job->bias && s->has_bias) {
        const place_list channels = list_lines(&s->channels, f->indices, room->results);
        for (int64_t i = 0; i < channels.count; i++)
            room->bias[i] = job->bias[channels.at[i].offset];
        *(side == ROWS ? &m->row_bias : &m->col_bias) = room->bias;
    }
    *(side == ROWS ? &m->rows : &m->cols) = list_lines(&s->results, f->indices, room->results);
    *(side == ROWS ? &m->a : &m->b) = strands_of(w, side, f);
}

float *slot_result(const matrix_job *job, int64_t slot)
{
    const int64_t partial = slot - !job->product.reorders;
    return partial < 0
               ? job->result
               : job->partials + partial * partial_gradient_floats(&job->plan->task.geometry);
}

/* Passes the piece's strips over the held side of `m`, from `strip` on. Returns the first strip of
 * the next block, if there is one. `later` is the held factor's next block. */
static factor_block pass_strips(const worker *w, const piece *p, factor_block strip,
                                fetch_list later, strand_product *m)
{
    const matrix_blocking *b = &w->job->b;
    const range all = p->lines[b->passing], opening = strip.indices;
    const int64_t width = b->at_once[b->passing], block = strip.block,
                  share = ceil_div(later.places, ceil_div(range_size(all), width));
    const bool last = block + 1 == p->blocks.end;
    while (strip.block == block) {
        take_side(w, b->passing, &strip, last, m);
        if (w->watched)
            watch_strip(w->watched, m, strip.indices);
        const range next = {strip.indices.end, min64(strip.indices.end + width, all.end)};
        const bool ends = next.first == all.end;
        if (ends && last)
            strip.block++;
        else
            strip = locate(w, b->passing, ends ? opening : next, block + ends, &strip);
        m->upcoming = fetches_of(w, b->passing, ends && last ? NULL : &strip);
        move_fetches(&later, share, &m->upcoming);
        b->kernels->multiply(m);
    }
    return strip;
}

void compute_piece(const matrix_job *job, const piece *p, bool trios, watch *watched, int thread)
{
    const matrix_blocking *b = &job->b;
    const conv_task *task = &job->plan->task;
    worker w = {.job = job, .trios = trios, .watched = watched};
    lay_out(b, job->buffers + thread * job->buffer_floats, w.buffers);
    const range all = p->lines[b->passing],
                opening = {all.first, min64(all.first + b->at_once[b->passing], all.end)};
    const factor_block none = {0};
    factor_block held = locate(&w, b->held, p->lines[b->held], p->blocks.first, &none),
                 strip = locate(&w, b->passing, opening, p->blocks.first, &none);
    for (int64_t block = p->blocks.first; block < p->blocks.end; block++) {
        const bool last = block + 1 == p->blocks.end;
        strand_product m = {.terms = range_size(block_range(block, b->terms, job->product.terms)),
                            .trios = w.trios,
                            .c = slot_result(job, p->slot),
                            .accumulate = block > p->blocks.first,
                            .relu = last && task->relu && task->pass != PLEAT_GRAD_WEIGHT,
                            .across = b->held == COLUMNS,
                            .stream = job->stream,
                            .fetches_results = b->fetches[RESULT] && !job->stream};
        take_side(&w, b->held, &held, last, &m);
        if (!last)
            held = locate(&w, b->held, held.indices, block + 1, &held);
        strip = pass_strips(&w, p, strip, fetches_of(&w, b->held, last ? NULL : &held), &m);
        if (watched && block == p->blocks.first && !last && !job->packed)
            w.trios = !watch_foresees_doubt(watched);
        parallel_poll();
    }
}

typedef struct {
    const matrix_job *job;
    float *packed;
} pack_job;

static void pack_part(const void *shared, int64_t item, int thread)
{
    const pack_job *packing = shared;
    const matrix_job *job = packing->job;
    const matrix_blocking *b = &job->b;
    const int side = filters_side(&job->product);
    const range lines =
        block_range(item / b->blocks, b->at_once[side], job->product.sides[side].count);
    worker w = {.job = job, .trios = b->trios};
    lay_out(b, job->buffers + thread * job->buffer_floats, w.buffers);
    const factor_block f = locate(&w, side, lines, item % b->blocks, &(factor_block){0});
    w.buffers[side].strands = packing->packed + packed_offset(job, side, f.block, lines.first);
    strands_of(&w, side, &f);
}

void pack_filter_strands(const matrix_job *job, float *packed)
{
    const int side = filters_side(&job->product);
    const int64_t parts = ceil_div(job->product.sides[side].count, job->b.at_once[side]);
    parallel_for(job->plan->cpu.threads, parts * job->b.blocks, pack_part,
                 &(pack_job){job, packed});
}
