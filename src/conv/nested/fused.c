/* Each thread takes blocks of strips through all the stages. The weight gradient is summed while it
 * is still transformed, and transformed back once for each *slot*: a run of blocks with a partial
 * gradient of its own. */
#include "conv/ending.h"
#include "conv/filters.h"
#include "conv/nested/nested.h"
#include "conv/nested/variants.h"
#include "conv/sums.h"

typedef struct {
    const nesting *n;
    const conv_call *call;
    int64_t runs;    /* of blocks, in each group */
    float *scratch;  /* each thread's */
    float *partials; /* [slot] KCRS; NULL unless there are several */
} fused_job;

typedef struct {
    nesting n;
    const float *w;
    float *packed, *scratch;
    int64_t pieces; /* of a slab, at most */
} pack_job;

static void pack_piece(const void *shared, int64_t item, int thread)
{
    const pack_job *job = shared;
    const nesting *n = &job->n;
    const int64_t slab = item / job->pieces, piece = item % job->pieces;
    const filter_section section = whole_slab(n, slab / slab_count(n), slab % slab_count(n));
    if (piece < section_pieces(n, &section))
        pack_section(n, &section, (range){piece, piece + 1}, job->w,
                     job->packed + slab * filter_floats(n), job->scratch + thread * n->at.end);
}

static void pack_slab(const void *shared, int64_t slab, int thread)
{
    const pack_job *job = shared;
    pack_thin_slab(&job->n, slab, job->w, job->packed, job->scratch + thread * job->n.at.end);
}

void nested_pack(const conv_plan *plan, const float *w, float *packed, float *scratch)
{
    pack_job job = {nesting_of(plan), w, packed, scratch, 0};
    const filter_section first = whole_slab(&job.n, 0, 0);
    job.pieces = section_pieces(&job.n, &first);
    if (job.n.choice.thin)
        parallel_for(plan->cpu.threads, job.n.panels, pack_slab, &job);
    else
        parallel_for(plan->cpu.threads,
                     plan->task.geometry.groups * slab_count(&job.n) * job.pieces, pack_piece,
                     &job);
}

/* Several runs for each thread let the faster ones take more. A slot must be long enough to repay
 * its inverse transform, and short enough not to gather rounding errors. */
int64_t nested_runs(const nesting *n, int64_t blocks)
{
    enum { THREAD_RUNS = 4, SHORT_SLOT = 12, LONG_SLOT = 48 };
    enum { MOST_SLOTS = 256, MOST_PARTIAL_FLOATS = 1 << 23 };
    const cpu_team *cpu = &n->plan->cpu;
    const conv_geometry *g = &n->plan->task.geometry;
    if (!n->gradient)
        return min64(blocks, (int64_t)THREAD_RUNS * cpu->threads);
    const int64_t wanted = max64(ceil_div(blocks, LONG_SLOT),
                                 min64(blocks / SHORT_SLOT, (int64_t)THREAD_RUNS * cpu->workers)),
                  most = clamp64(MOST_PARTIAL_FLOATS / geometry_w_size(g), 1, MOST_SLOTS);
    return min64(blocks, round_up(min64(wanted, most), ceil_div(cpu->workers, g->groups)));
}

static int64_t runs_for(const nesting *n, int64_t images)
{
    return nested_runs(n, ceil_div(all_strips(n, images), n->block));
}

int64_t fused_nesting_scratch(const nesting *n)
{
    const conv_geometry *g = &n->plan->task.geometry;
    const int64_t slots = n->gradient ? runs_for(n, g->n) : 1;
    return n->plan->cpu.threads * n->at.end + (slots > 1 ? slots * partial_gradient_floats(g) : 0);
}

static void run_block(const fused_job *job, block_product *p, range strips, range next)
{
    const nesting *n = job->n;
    const int64_t group = p->section.group;
    move_strips(n,
                &(strip_move){
                    job->call, OF_DATA, group, strips, {0, n->chunks}, p->scratch + n->at.sources});
    if (n->gradient)
        move_strips(n, &(strip_move){job->call, OF_GRADIENT, group, strips, {0, 1}, p->results});
    p->strips = range_size(strips);
    p->upcoming = (run_list){.runs = (byte_run *)(p->scratch + n->at.runs)};
    list_pixels(n, job->call, OF_DATA, next, &p->upcoming);
    if (n->gradient)
        list_pixels(n, job->call, OF_GRADIENT, next, &p->upcoming);
    if (n->correlates && (!n->streams_results || has_ending(job->call)))
        list_pixels(n, job->call, TO_OUTPUT, strips, &p->upcoming);
    float *residual = (float *)job->call->ending.residual;
    if (residual)
        list_pixels(n, &(conv_call){.y = residual, .dx = residual}, TO_OUTPUT, strips,
                    &p->upcoming);
    multiply_block(n, p);
    if (n->correlates)
        move_strips(n, &(strip_move){job->call, TO_OUTPUT, group, strips, {0, 1}, p->results});
}

/* Only the first block of a run is not fetched ahead, so runs are long. Those of a correlation get
 * shorter, so that the threads finish together. */
static range blocks_of_run(const fused_job *job, int64_t run, int64_t blocks)
{
    const int64_t runs = job->runs, left = runs - run;
    if (job->n->gradient)
        return share_range(run, runs, blocks);
    /* Each run has one block, and a share of the rest. */
    const int64_t rest = blocks - runs;
    return (range){run + rest - rest * left / runs * left / runs,
                   run + 1 + rest - rest * (left - 1) / runs * (left - 1) / runs};
}

static void finish_slot(const fused_job *job, int64_t slot, const block_product *p)
{
    const nesting *n = job->n;
    float *dw = job->partials
                    ? job->partials + slot * partial_gradient_floats(&n->plan->task.geometry)
                    : job->call->dw;
    if (n->choice.thin)
        for (int64_t slab = 0; slab < n->panels; slab++)
            unpack_thin_slab(n, slab, p->sums, dw, p->scratch);
    else
        unpack_section(n, &p->section, p->sums, dw, p->scratch);
}

static void run_blocks(const void *shared, int64_t item, int thread)
{
    const fused_job *job = shared;
    const nesting *n = job->n;
    const int64_t group = item / job->runs, run = item % job->runs,
                  strips = all_strips(n, job->call->n);
    const range blocks = blocks_of_run(job, run, ceil_div(strips, n->block));
    float *scratch = job->scratch + thread * n->at.end;
    block_product p = {
        .section = whole_slab(n, group, 0),
        .sources = scratch + n->at.sources,
        .results = scratch + n->at.results,
        .filters = n->correlates ? (float *)job->call->packed + group * filter_floats(n) : NULL,
        .sums = scratch + n->at.filters,
        .scratch = scratch};
    for (int64_t block = blocks.first; block < blocks.end; block++) {
        p.adds = n->gradient && block > blocks.first;
        const range these = block_range(block, n->block, strips);
        if (n->choice.thin)
            run_thin_block(n, job->call, these, &p);
        else
            run_block(job, &p, these,
                      block + 1 < blocks.end ? block_range(block + 1, n->block, strips)
                                             : (range){0, 0});
    }
    if (n->gradient)
        finish_slot(job, run, &p);
}

void run_fused_nesting(const nesting *n, const conv_call *call, float *scratch)
{
    const conv_plan *plan = n->plan;
    const conv_geometry *g = &plan->task.geometry;
    fused_job job = {n, call, runs_for(n, call->n), scratch, NULL};
    if (n->gradient && job.runs > 1)
        job.partials = scratch + plan->cpu.threads * n->at.end;
    parallel_for(plan->cpu.threads, g->groups * job.runs, run_blocks, &job);
    if (job.partials)
        sum_arrays(&plan->cpu, job.partials, job.runs, partial_gradient_floats(g), call->dw,
                   geometry_w_size(g), false);
}
