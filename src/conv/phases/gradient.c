/* The weight gradient: at each point, matrix[c][k] is the sum over tiles of sources[tile][c]
 * results[tile][k]. Fused, each share of the blocks has a partial gradient of its own. Swept, a
 * piece is summed over a block and transformed back at once. */
#include "base/memory.h"
#include "conv/filters.h"
#include "conv/phases/phases.h"
#include "conv/sums.h"

int64_t phases_partials(const conv_plan *plan, const phasing *p, int64_t n)
{
    /* Small gradients are cheap enough to have several for each worker, which evens out the work.
     */
    enum { SMALL_FLOATS = 16 * KIB };
    const int64_t each = packed_matrix_floats(p) <= SMALL_FLOATS ? 4 : 1;
    return min64(phases_blocks(p, n), p->swept ? 2 : each * plan->cpu.workers);
}

/* A sum over very many batches would gather rounding errors, which a transform then amplifies. */
int64_t blocks_summed_together(const phasing *p)
{
    enum { MOST_BATCHES = 32, MOST_DIRECT_BATCHES = 512 };
    return p->is_direct ? ceil_div(MOST_DIRECT_BATCHES * box_tiles(p->batch), box_tiles(p->block))
                        : MOST_BATCHES;
}

/* A row of the product for each source channel of each term. Returns their number. */
static int64_t list_rows(const phases_job *job, range terms, int64_t sources, offset_pair *rows)
{
    const int64_t channel = job->p.source.channel, width = job->p.width;
    offset_pair *row = rows;
    for (int64_t i = terms.first; i < terms.end; i++) {
        offset_pair at = job->tables.terms[i];
#pragma GCC unroll 4
        for (int64_t c = 0; c < sources; c++, at.a += channel, at.other += width)
            *row++ = at;
    }
    if (row > rows)
        add_spare_rows(row);
    return row - rows;
}

/* Swept, it overwrites the matrices. */
static void add_to_piece(const phases_job *job, const staged_batch *batch,
                         const filter_piece *piece, float *matrices, offset_pair *rows)
{
    const phasing *p = &job->p;
    const part_tables *t = &job->tables;
    listed_product product = {
        .a = batch->sources + piece->sources.first * p->source.channel,
        .b = batch->results + piece->results.first,
        .c = matrices,
        .rows = rows,
        .terms = batch->list->entries,
        .term_count = batch->list->count,
        .cols = range_size(piece->results),
        .run = {batch->list->run, p->source.axes[AXIS_W].advance * p->source.slot[AXIS_W],
                p->result.slot[AXIS_W]},
        .b_ahead = p->result.in_place ? box_tiles(p->batch) * p->result.channels : p->result.point,
        .upcoming = batch->upcoming};
    const int64_t sources = range_size(piece->sources);
    for (int64_t point = 0; point < p->points; point++) {
        const int64_t repeats = p->swept ? t->repeats[point] : t->starts[point];
        const range terms[2] = {{t->starts[point], repeats}, {repeats, t->starts[point + 1]}};
        bool fetches = point + 1 < p->points;
        for (int i = 1; i >= 0; i--) {
            product.accumulate = i == 1;
            product.row_count = list_rows(job, terms[i], sources, rows);
            if (product.row_count > 0)
                multiply_point(job, &product, sources, fetches);
            fetches = fetches && product.row_count == 0;
        }
        product.a += p->source.point;
        product.b += p->result.in_place ? 0 : p->result.point;
    }
}

static void add_fused(const phases_job *job, const staged_batch *batch, int thread)
{
    const workbench bench = phases_workbench(job, thread);
    for (int64_t index = 0; index < job->p.panels * job->p.chunks; index++) {
        const filter_piece piece = filter_piece_at(&job->p, index);
        add_to_piece(job, batch, &piece, bench.matrices + branch_offset(job, index, 0), bench.rows);
    }
}

static float *partial_at(const phases_job *job, int64_t index)
{
    return index == 0
               ? job->call->dw
               : job->partials + (index - 1) * partial_gradient_floats(&job->plan->task.geometry);
}

static void sum_blocks(const phases_job *job, range blocks, float *dw, int thread)
{
    const phasing *p = &job->p;
    const workbench bench = phases_workbench(job, thread);
    floats_zero(bench.matrices, packed_matrix_floats(p));
    phases_walk(job, blocks, add_fused, thread);
    for (int64_t index = 0; index < p->panels * p->chunks; index++) {
        const filter_piece piece = filter_piece_at(p, index);
        matrices_to_gradient(job, &piece, bench.matrices + branch_offset(job, index, 0), bench.taps,
                             dw);
    }
}

/* After the shares' partial gradients, each thread has one to add from. */
static void sum_share(const void *shared, int64_t share, int thread)
{
    const phases_job *job = shared;
    const range blocks = share_range(share, job->shares, phases_blocks(&job->p, job->call->n));
    const int64_t rounds = ceil_div(range_size(blocks), blocks_summed_together(&job->p));
    float *dw = partial_at(job, share), *more = partial_at(job, job->shares + thread);
    for (int64_t round = 0; round < rounds; round++) {
        const range some = share_range(round, rounds, range_size(blocks));
        sum_blocks(job, (range){blocks.first + some.first, blocks.first + some.end},
                   round > 0 ? more : dw, thread);
        if (round > 0)
            job->plan->cpu.kernels->add(dw, more, dw, geometry_w_size(&job->plan->task.geometry),
                                        false);
    }
}

static bool has_unused_matrices(const phases_job *job)
{
    int64_t written = 0;
    for (int64_t point = 0; point < job->p.points; point++)
        written += job->tables.repeats[point] - job->tables.starts[point];
    return written < job->p.matrices;
}

static void sweep_piece(const void *shared, int64_t index, int thread)
{
    const swept_batch *swept = shared;
    const phases_job *job = swept->job;
    const workbench bench = phases_workbench(job, thread);
    const filter_piece piece = filter_piece_at(&job->p, index);
    /* No product writes the point at infinity of a short phase. */
    if (has_unused_matrices(job))
        floats_zero(bench.matrices, job->p.matrices * job->p.matrix_floats);
    add_to_piece(job, swept->batch, &piece, bench.matrices, bench.rows);
    matrices_to_gradient(job, &piece, bench.matrices, bench.taps, partial_at(job, job->shares - 1));
}

static void add_swept(const phases_job *job, const staged_batch *batch, int thread)
{
    parallel_for(job->plan->cpu.threads, job->p.panels * job->p.chunks, sweep_piece,
                 &(swept_batch){job, batch});
}

static void add_partials(const phases_job *job)
{
    const conv_geometry *g = &job->plan->task.geometry;
    if (job->shares > 1)
        sum_arrays(&job->plan->cpu, job->partials, job->shares - 1, partial_gradient_floats(g),
                   job->call->dw, geometry_w_size(g), true);
}

void phases_gradient(const conv_plan *plan, const conv_call *call, float *scratch)
{
    phases_job job;
    phases_start(&job, plan, call, scratch);
    if (!job.p.swept) {
        job.shares = phases_partials(plan, &job.p, call->n);
        parallel_for(plan->cpu.threads, job.shares, sum_share, &job);
        add_partials(&job);
        return;
    }
    /* The first block writes dw, and each of the others a second gradient that is added to it. */
    for (int64_t block = 0; block < phases_blocks(&job.p, call->n); block++) {
        job.shares = 1 + (block > 0);
        phases_walk(&job, (range){block, block + 1}, add_swept, 0);
        add_partials(&job);
    }
}
