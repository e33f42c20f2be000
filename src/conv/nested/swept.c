/* The threads transform the sources of a block together. A task then takes one slab of result
 * channels past them, a section of sources at a time, and transforms those filters, or their
 * gradient, just as they meet the strips. So the filters' points never go through memory. */
#include "conv/filters.h"
#include "conv/nested/nested.h"
#include "conv/sums.h"

typedef struct {
    const nesting *n;
    const conv_call *call;
    float *scratch, *sources; /* each thread's, and the block's */
    /* In hand: */
    int64_t group;
    range strips;
    int64_t runs, chunk_runs; /* of strips and of their chunks, that tasks transform */
    float *dw;
} swept_job;

/* After the threads' scratch and the block comes the gradient of any block but the first. */
static int64_t partial_offset(const nesting *n)
{
    return n->plan->cpu.threads * n->at.end + n->points * n->source.point;
}

int64_t swept_nesting_scratch(const nesting *n)
{
    const conv_geometry *g = &n->plan->task.geometry;
    return partial_offset(n) +
           (n->gradient && n->block < all_strips(n, g->n) ? partial_gradient_floats(g) : 0);
}

static void transform_sources(const void *shared, int64_t item, int thread)
{
    const swept_job *job = shared;
    const nesting *n = job->n;
    const range some = share_range(item / job->chunk_runs, job->runs, range_size(job->strips)),
                chunks = share_range(item % job->chunk_runs, job->chunk_runs, n->chunks);
    const strip_move move = {job->call,
                             OF_DATA,
                             job->group,
                             {job->strips.first + some.first, job->strips.first + some.end},
                             chunks,
                             job->sources + chunks.first * n->source.part_floats +
                                 some.first * n->source.columns * n->chunk};
    move_strips(n, &move);
}

/* Meanwhile it fetches the weights that it will touch next, if they are few enough to stay. */
static void sweep_section(const swept_job *job, block_product *p)
{
    const nesting *n = job->n;
    p->upcoming = (run_list){.runs = (byte_run *)(p->scratch + n->at.runs)};
    filter_section next = p->section;
    next.chunks = (range){next.chunks.end, next.chunks.end + 1};
    if (n->gradient && n->section_chunks == 1)
        list_weights(n, &p->section, job->dw, &p->upcoming);
    if (!n->gradient && next.chunks.end <= n->chunks)
        list_weights(n, &next, job->call->packed, &p->upcoming);
    if (!n->gradient && !n->choice.stored)
        pack_section(n, &p->section, (range){0, section_pieces(n, &p->section)}, job->call->packed,
                     p->filters, p->scratch);
    multiply_block(n, p);
    if (n->gradient)
        unpack_section(n, &p->section, p->sums, job->dw, p->scratch);
}

static void sweep_slab(const void *shared, int64_t slab, int thread)
{
    const swept_job *job = shared;
    const nesting *n = job->n;
    float *scratch = job->scratch + thread * n->at.end;
    block_product p = {.section = whole_slab(n, job->group, slab),
                       .strips = range_size(job->strips),
                       .sources = job->sources,
                       .results = scratch + n->at.results,
                       .filters = n->choice.stored
                                      ? (float *)job->call->packed +
                                            (job->group * slab_count(n) + slab) * filter_floats(n)
                                      : scratch + n->at.filters,
                       .sums = scratch + n->at.filters,
                       .scratch = scratch};
    const strip_move move = {job->call,        n->gradient ? OF_GRADIENT : TO_OUTPUT,
                             job->group,       job->strips,
                             {slab, slab + 1}, p.results};
    if (n->gradient)
        move_strips(n, &move);
    for (int64_t section = 0; section * n->section_chunks < n->chunks; section++) {
        p.section.chunks = block_range(section, n->section_chunks, n->chunks);
        sweep_section(job, &p);
    }
    if (!n->gradient)
        move_strips(n, &move);
}

void run_swept_nesting(const nesting *n, const conv_call *call, float *scratch)
{
    enum { THREAD_TASKS = 8 };
    const cpu_team *cpu = &n->plan->cpu;
    const conv_geometry *g = &n->plan->task.geometry;
    const int64_t strips = all_strips(n, call->n);
    swept_job job = {n, call, scratch, .sources = scratch + cpu->threads * n->at.end};
    for (int64_t block = 0; block * n->block < strips; block++) {
        job.strips = block_range(block, n->block, strips);
        job.runs = min64(range_size(job.strips), (int64_t)THREAD_TASKS * cpu->threads);
        /* The peak of a deferred source is a sum over all the chunks. */
        job.chunk_runs = still_deferred(call)
                             ? 1
                             : min64(ceil_div((int64_t)2 * cpu->threads, job.runs), n->chunks);
        job.dw = n->gradient && block > 0 ? scratch + partial_offset(n) : call->dw;
        for (job.group = 0; job.group < g->groups; job.group++) {
            parallel_for(cpu->threads, job.runs * job.chunk_runs, transform_sources, &job);
            parallel_for(cpu->threads, slab_count(n), sweep_slab, &job);
        }
        if (job.dw != call->dw)
            sum_arrays(cpu, job.dw, 1, 0, call->dw, geometry_w_size(g), true);
    }
}
