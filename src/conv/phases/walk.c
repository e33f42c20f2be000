/* The loop over blocks and batches that all three passes share. */
#include "conv/ending.h"
#include "conv/phases/phases.h"

int64_t phases_blocks(const phasing *p, int64_t n)
{
    const tile_box all = box_of_all_tiles(p, n);
    return tile_box_count(&all, p->block);
}

int64_t phases_moment_shares(const phasing *p)
{
    return p->result.for_norm && p->block[AXIS_IMAGES] == 1 ? phases_blocks(p, 1) : 0;
}

void multiply_point(const phases_job *job, listed_product *product, int64_t sources, bool has_next)
{
    enum { LEAST_TILES = 12 }; /* fewer take longer to queue than to wait for */
    const phasing *p = &job->p;
    fetch_queue *const usual = product->upcoming, queues[2] = {{0}};
    line_runs runs[MOST_FETCHED_RUNS];
    if (p->spills && has_next && box_tiles(p->block) >= LEAST_TILES) {
        queues[0] = queue_point(&p->source, product->a + p->source.point, sources,
                                max64(product->row_count / 8, 1), runs);
        product->upcoming = queues;
    }
    (p->dots ? job->kernels->multiply_dots : job->kernels->multiply)(product);
    product->upcoming = usual;
}

typedef struct {
    const phases_job *job;
    int thread;
    bool gradient;
    const void *source, *result; /* tensors */
    const tensor_survey *source_survey, *result_survey;
    workbench bench;
    int64_t register_tiles; /* of a batch, roughly */

    int64_t block; /* in hand */
    staged_batch batch;
    fetch_queue queues[2]; /* of sources and of results */
    line_runs runs[2][MOST_FETCHED_RUNS];
} walker;

/* From one tile to the next, among the sources and the results. */
static offset_pair tile_step(const phasing *p, int axis)
{
    const int64_t advance = axis == AXIS_IMAGES ? 1 : p->source.axes[axis].advance;
    return (offset_pair){advance * p->source.slot[axis], p->result.slot[axis]};
}

static void list_tiles(walker *walk, const tile_box *box)
{
    static const int order[BOX_AXES] = {AXIS_W, AXIS_H, AXIS_D, AXIS_IMAGES};
    int64_t sizes[BOX_AXES], count = 1;
    for (int axis = 0; axis < BOX_AXES; axis++)
        sizes[axis] = range_size(box->along[axis]);
    tile_list *tiles = walk->bench.list;
    if (memcmp(sizes, tiles->sizes, sizeof sizes) == 0)
        return;
    memcpy(tiles->sizes, sizes, sizeof sizes);
    offset_pair *list = tiles->entries;
    list[0] = (offset_pair){0, 0};
    /* The weight gradient runs through the tiles for as long as they are evenly spaced. */
    const offset_pair first = tile_step(&walk->job->p, AXIS_W);
    int i = 0;
    for (tiles->run = 1; walk->gradient && i < BOX_AXES; i++) {
        const offset_pair step = tile_step(&walk->job->p, order[i]);
        const int64_t run = tiles->run;
        if (sizes[order[i]] > 1 && (step.a != run * first.a || step.other != run * first.other))
            break;
        tiles->run *= sizes[order[i]];
    }
    for (; i < BOX_AXES; i++) {
        const offset_pair step = tile_step(&walk->job->p, order[i]);
        for (int64_t at = count; at < count * sizes[order[i]]; at++)
            list[at] =
                (offset_pair){list[at - count].a + step.a, list[at - count].other + step.other};
        count *= sizes[order[i]];
    }
    tiles->count = count;
    add_spare_rows(list + count);
}

/* Points the batch at the operands of a box within a staged block. */
static void place_batch(walker *walk, const tile_box *block, const tile_box *box)
{
    const phasing *p = &walk->job->p;
    list_tiles(walk, box);
    walk->batch.sources = p->source.in_place ? walk->source : walk->bench.sources;
    walk->batch.results = p->result.in_place ? (float *)walk->result : walk->bench.results;
    for (int axis = 0; axis < BOX_AXES; axis++) {
        const offset_pair step = tile_step(p, axis);
        walk->batch.sources +=
            (box->along[axis].first - (p->source.in_place ? 0 : block->along[axis].first)) * step.a;
        walk->batch.results += p->result.in_place ? box->along[axis].first * step.other : 0;
    }
}

/* Of results that were written in place, a row of pixels at a time. */
static void end_batch(const walker *walk)
{
    const phases_job *job = walk->job;
    const tile_list *tiles = walk->batch.list;
    for (int64_t first = 0; first < tiles->count; first += tiles->sizes[AXIS_W])
        end_pixels(job->plan, job->call, walk->batch.results + tiles->entries[first].other,
                   tiles->sizes[AXIS_W], job->p.result.channels);
}

/* `next` is the block after this one; NULL if there is none to fetch. */
static void walk_block(walker *walk, const tile_box *block, const tile_box *next,
                       batch_function *multiply)
{
    const phases_job *job = walk->job;
    const phasing *p = &job->p;
    const int64_t batches = tile_box_count(block, p->batch);
    if (!p->source.in_place)
        move_tile_box(job, STAGE_SOURCES, block, walk->block, walk->source, walk->thread);
    survey_tile_box(p, &p->source, block, walk->source_survey);
    if (next)
        walk->queues[0] = queue_tile_box(job, &p->source, next, walk->source,
                                         batches * walk->register_tiles, walk->runs[0]);
    tile_box following = tile_box_at(block, p->batch, 0);
    for (int64_t index = 0; index < batches; index++) {
        const tile_box box = following;
        following = index + 1 < batches ? tile_box_at(block, p->batch, index + 1)
                    : next              ? tile_box_at(next, p->batch, 0)
                                        : box;
        place_batch(walk, block, &box);
        if (walk->gradient && !p->result.in_place)
            move_tile_box(job, STAGE_GRADIENTS, &box, walk->block, walk->result, walk->thread);
        if (p->queues_pixels && !p->result.in_place && !job->stream)
            walk->queues[1] =
                queue_tile_box(job, &p->result, walk->gradient || p->is_direct ? &following : &box,
                               walk->result, walk->register_tiles, walk->runs[1]);
        multiply(job, &walk->batch, walk->thread);
        if (walk->gradient)
            survey_tile_box(p, &p->result, &box, walk->result_survey);
        else if (!p->result.in_place)
            move_tile_box(job, UNSTAGE_RESULTS, &box, walk->block, walk->result, walk->thread);
        else if (has_ending(job->call))
            end_batch(walk);
    }
    parallel_poll();
}

static int64_t register_tiles_of(const phases_job *job)
{
    const phasing *p = &job->p;
    const kernel_table *kernels = job->plan->cpu.kernels;
    const int64_t height = p->width < kernels->panel || p->dots ? 8 : kernels->tile_rows,
                  rows = job->plan->task.pass == PLEAT_GRAD_WEIGHT
                             ? job->tables.starts[p->points] / p->points * p->chunk
                             : box_tiles(p->batch);
    return p->panels * p->chunks * p->branches * p->points * max64(rows / height, 1);
}

void phases_walk(const phases_job *job, range blocks, batch_function *multiply, int thread)
{
    const phasing *p = &job->p;
    const conv_task *task = &job->plan->task;
    const conv_call *call = job->call;
    const bool gradient = task->pass == PLEAT_GRAD_WEIGHT;
    walker walk = {.job = job,
                   .thread = thread,
                   .gradient = gradient,
                   .source = p->backward ? call->dy : call->x,
                   .result = !gradient     ? call_result(task, call)
                             : p->backward ? call->x
                                           : call->dy,
                   .source_survey = p->backward ? call->dy_survey : call->x_survey,
                   .result_survey = p->backward ? call->x_survey : call->dy_survey,
                   .bench = phases_workbench(job, thread),
                   .register_tiles = register_tiles_of(job)};
    walk.batch = (staged_batch){.list = walk.bench.list, .upcoming = walk.queues};
    const tile_box all = box_of_all_tiles(p, call->n);
    for (int64_t index = blocks.first; index < blocks.end; index++) {
        const tile_box block = tile_box_at(&all, p->block, index),
                       next = tile_box_at(&all, p->block, index + 1);
        walk.block = index;
        if (call->moments)
            *share_pixels(call->moments, p->result.channels, index) = 0;
        walk_block(&walk, &block, index + 1 < blocks.end && p->queues_pixels ? &next : NULL,
                   multiply);
    }
    if (job->stream)
        job->kernels->end_stream();
}
