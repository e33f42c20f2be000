/* The forward pass and the input gradient: at each point, results[tile][k] is the sum over parts
 * of sources[tile][c] matrix[c][k]. */
#include "conv/phases/phases.h"

static void multiply_branch(const phases_job *job, const staged_batch *batch,
                            const filter_piece *piece, int64_t branch, const float *matrices)
{
    const phasing *p = &job->p;
    const part_tables *t = &job->tables;
    const int64_t depth = range_size(piece->sources), *starts = t->starts + branch * p->points;
    const bool finishes = p->result.in_place && piece->sources.end == p->source.channels;
    listed_product product = {
        .a = batch->sources + piece->sources.first * p->source.channel,
        .b = matrices,
        .c = batch->results + piece->results.first +
             (p->joint ? 0 : t->parts[t->branches[branch].parts.first].result),
        .rows = batch->list->entries,
        .row_count = batch->list->count,
        .cols = range_size(piece->results),
        .run = {p->dots ? ceil_div(depth, job->plan->cpu.kernels->lanes) : depth / p->term_channels,
                p->source.channel, p->width},
        .b_ahead = p->is_direct ? 0 : p->matrix_floats,
        .upcoming = batch->upcoming,
        .bias = finishes && job->call->bias ? job->call->bias + piece->results.first : NULL,
        .accumulate = piece->sources.first > 0,
        .relu = finishes && job->plan->task.relu,
        .stream = p->result.in_place && job->stream};
    for (int64_t point = 0; point < p->points; point++) {
        product.terms = t->terms + starts[point];
        product.term_count = starts[point + 1] - starts[point];
        if (product.term_count > 0 || !product.accumulate || finishes)
            multiply_point(job, &product, depth, point + 1 < p->points);
        product.a += p->source.point;
        product.c += p->result.in_place ? 0 : p->result.point;
    }
}

static void multiply_fused(const phases_job *job, const staged_batch *batch, int thread)
{
    for (int64_t index = 0; index < job->p.panels * job->p.chunks; index++) {
        const filter_piece piece = filter_piece_at(&job->p, index);
        for (int64_t branch = 0; branch < job->p.branches; branch++)
            multiply_branch(job, batch, &piece, branch,
                            job->call->packed + branch_offset(job, index, branch));
    }
}

static void sweep_panel(const void *shared, int64_t panel, int thread)
{
    const swept_batch *swept = shared;
    const phases_job *job = swept->job;
    const workbench bench = phases_workbench(job, thread);
    for (int64_t chunk = 0; chunk < job->p.chunks; chunk++) {
        const filter_piece piece = filter_piece_at(&job->p, panel * job->p.chunks + chunk);
        gather_piece_taps(job, &piece, job->call->packed, bench.taps);
        for (int64_t branch = 0; branch < job->p.branches; branch++) {
            taps_to_matrices(job, branch, bench.taps, bench.matrices);
            multiply_branch(job, swept->batch, &piece, branch, bench.matrices);
        }
        parallel_poll();
    }
}

static void multiply_swept(const phases_job *job, const staged_batch *batch, int thread)
{
    parallel_for(job->plan->cpu.threads, job->p.panels, sweep_panel, &(swept_batch){job, batch});
}

static void walk_share(const void *shared, int64_t item, int thread)
{
    const phases_job *job = shared;
    phases_walk(job, share_range(item, job->shares, phases_blocks(&job->p, job->call->n)),
                job->p.swept ? multiply_swept : multiply_fused, thread);
}

void phases_correlate(const conv_plan *plan, const conv_call *call, float *scratch)
{
    phases_job job;
    phases_start(&job, plan, call, scratch);
    const int threads = job.p.swept ? 1 : plan->cpu.threads;
    job.shares = min64(phases_blocks(&job.p, call->n), threads > 1 ? 12 * threads : 1);
    parallel_for(threads, job.shares, walk_share, &job);
}
