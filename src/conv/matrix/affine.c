/* A piece of a product whose matrices have evenly spaced rows and columns, as in a 1x1 layer. It
 * goes to the ordinary matmul, and a factor is copied only if that could not read it well in place.
 * In NCHW, each image's columns are a matrix of their own. */
#include "conv/direct/direct.h"
#include "conv/matrix/matrix.h"

static bool is_one_run(const index_map *map)
{
    return map->loops[1].count == 1;
}

static bool has_plain_bias(const product_side *s)
{
    return !s->has_bias || (is_one_run(&s->channels) && s->channels.loops[0].a == 1);
}

bool is_affine(const matrix_product *p, int held)
{
    const product_side *a = &p->sides[ROWS], *b = &p->sides[COLUMNS];
    const strided_loop lines = b->lines.loops[0], results = b->results.loops[0];
    return is_one_run(&a->lines) && is_one_run(&a->terms) && is_one_run(&a->results) &&
           is_one_run(&b->terms) && (lines.a == 1 || b->terms.loops[0].a == 1) && results.a == 1 &&
           lines.count == results.count && (held == ROWS || is_one_run(&b->lines)) &&
           has_plain_bias(a) && has_plain_bias(b);
}

int64_t affine_copy_floats(const matrix_blocking *b, int side)
{
    return b->in_place[side] ? 0
           : side == ROWS    ? b->terms * odd_lines(b->at_once[ROWS])
                             : round_up(b->at_once[COLUMNS], b->panel) * (b->terms + 1);
}

static place place_of(const index_map *map, int64_t index)
{
    place found;
    list_lines(map, (range){index, index + 1}, &found);
    return found;
}

static const float *block_start(const matrix_job *job, int side, int64_t line, int64_t term)
{
    const product_side *s = &job->product.sides[side];
    return job->factors[side] + place_of(&s->lines, line).offset + term * s->terms.loops[0].a;
}

/* Makes some lines one side of the product `m`. `copy` has room for them. */
static void take_side(const matrix_job *job, int side, range lines, range terms, float *copy,
                      matmul *m)
{
    const kernel_table *kernels = job->plan->cpu.kernels;
    const product_side *s = &job->product.sides[side];
    const float *from = block_start(job, side, lines.first, terms.first);
    const int64_t count = range_size(lines), depth = range_size(terms),
                  line_step = s->lines.loops[0].a, term_step = s->terms.loops[0].a,
                  panel = kernels->panel;
    const bool in_place = job->b.in_place[side];
    if (job->bias && s->has_bias && terms.end == job->product.terms)
        *(side == ROWS ? &m->row_bias : &m->col_bias) = job->bias + lines.first;
    if (side == ROWS) {
        m->rows = count;
        m->a = in_place ? from : copy;
        m->a_row = line_step;
        m->inner.a = in_place ? term_step : odd_lines(count);
        if (!in_place)
            kernels->copy_panels(from, depth, term_step, count, copy, m->inner.a, 0);
        return;
    }
    m->cols = count;
    m->b = in_place ? from : copy;
    m->inner.b = in_place ? term_step : panel;
    m->b_panel = in_place ? 0 : (depth + 1) * panel;
    m->b_ahead = !in_place ? 8 * panel : job->b.held == ROWS ? panel : 8 * term_step;
    if (!in_place && line_step == 1)
        kernels->copy_panels(from, depth, term_step, count, copy, panel, m->b_panel);
    for (int64_t col = 0; !in_place && line_step > 1 && col < count; col += panel) {
        transposition t = plain_transposition(min64(panel, count - col), depth, line_step, panel);
        t.padded_rows = round_up(t.rows, kernels->lanes);
        kernels->to_lines(&t, from + col * line_step, copy + col / panel * m->b_panel);
    }
}

/* The floats from a block's first value to its last; none unless it has most of them. */
static range block_floats(const matrix_job *job, int side, range lines, range terms)
{
    if (!job->b.fetches[side] || range_size(lines) <= 0 || range_size(terms) <= 0)
        return (range){0, 0};
    const int64_t first = block_start(job, side, lines.first, terms.first) - job->factors[side],
                  end =
                      block_start(job, side, lines.end - 1, terms.end - 1) + 1 - job->factors[side];
    return (range){first, end - first <= 2 * range_size(lines) * range_size(terms) ? end : first};
}

/* Fetches these lines of both factors during `calls` products like `m`. */
static prefetcher block_prefetcher(const matrix_job *job, const range lines[SIDES], range terms,
                                   const matmul *m, int64_t calls)
{
    const int64_t steps =
        calls * matmul_steps(job->plan->cpu.kernels, m->rows, m->cols, m->inner.count);
    return product_prefetcher(job->plan, job->factors[ROWS],
                              block_floats(job, ROWS, lines[ROWS], terms), job->factors[COLUMNS],
                              block_floats(job, COLUMNS, lines[COLUMNS], terms), m->cols, steps);
}

/* The strip that starts at this line. */
static range strip_at(const matrix_job *job, const piece *p, int64_t first)
{
    const int side = job->b.passing;
    const int64_t left = p->lines[side].end - first;
    if (left == 0)
        return (range){first, first};
    return (range){first, first + min64(min64(left, job->b.at_once[side]),
                                        place_of(&job->product.sides[side].lines, first).run)};
}

void compute_affine_piece(const matrix_job *job, const piece *p, int thread)
{
    const matrix_blocking *b = &job->b;
    const conv_task *task = &job->plan->task;
    const product_side *sides = job->product.sides;
    float *const room = job->buffers + thread * job->buffer_floats, *const copies[] = {
                                                                        room,
                                                                        room + affine_copy_floats(
                                                                                   b, ROWS)};
    for (int64_t block = p->blocks.first; block < p->blocks.end; block++) {
        const range terms = block_range(block, b->terms, job->product.terms),
                    opening = strip_at(job, p, p->lines[b->passing].first);
        const bool last = block + 1 == p->blocks.end;
        prefetcher upcoming;
        matmul m = {.inner.count = range_size(terms),
                    .middle = ONCE,
                    .outer = ONCE,
                    .c_row = sides[ROWS].results.loops[0].a,
                    .upcoming = &upcoming,
                    .accumulate = block > p->blocks.first,
                    .relu = last && task->relu && task->pass != PLEAT_GRAD_WEIGHT,
                    .across = b->held == COLUMNS && b->terms <= 2 * b->panel,
                    .stream = job->stream};
        if (b->fetches[RESULT] && !job->stream)
            m.c_ahead = b->held == ROWS ? b->panel : b->unit[ROWS] * m.c_row;
        range lines[SIDES] = {p->lines[ROWS], p->lines[COLUMNS]};
        take_side(job, b->held, lines[b->held], terms, copies[b->held], &m);
        for (range strip = opening, next; range_size(strip) > 0; strip = next) {
            take_side(job, b->passing, strip, terms, copies[b->passing], &m);
            next = strip_at(job, p, strip.end);
            range coming[SIDES] = {0};
            coming[b->passing] = next;
            if (b->blocks == 1)
                upcoming = block_prefetcher(job, coming, terms, &m, 1);
            else if (strip.first == opening.first)
                upcoming = block_prefetcher(
                    job, p->lines,
                    last ? (range){0, 0} : block_range(block + 1, b->terms, job->product.terms), &m,
                    ceil_div(range_size(p->lines[b->passing]), range_size(strip)));
            lines[b->passing] = strip;
            m.c = slot_result(job, p->slot) + lines[ROWS].first * m.c_row +
                  place_of(&sides[COLUMNS].results, lines[COLUMNS].first).offset;
            job->plan->cpu.kernels->matmul(&m);
        }
        parallel_poll();
    }
}
