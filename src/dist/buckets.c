/* Large buckets go round a ring, which sends each rank 2 (p - 1) / p of a bucket whatever the MPI:
 * Open MPI reduces in place along a tree, which sends log p times as much through its root. */
#include "dist/buckets.h"

#include "base/memory.h"

/* A piece is one message of a ring. It stays in L2 from its arrival until it is added. Buckets with
 * tiny pieces are bound by latency, and left to MPI. */
enum { PIECE_FLOATS = 32 * 1024, LEAST_PIECE_FLOATS = 2 * 1024 };

/* Few rings run during the backward pass, so that its own messages do not queue behind theirs. */
enum { RINGS_WHILE_COMPUTING = 3 };

/* Counts the buckets of a run of the arena, and lists them if there is a list. */
static void cut_run(buckets *b, range run, const comm *group)
{
    const int64_t count =
        group->size > 1 ? ceil_div(range_size(run), (int64_t)PIECE_FLOATS * group->size) : 0;
    for (int64_t i = count - 1; i >= 0; i--, b->count++) {
        const range lines = share_range(i, count, range_size(run) / LINE);
        if (b->items)
            b->items[b->count] =
                (bucket){{run.first + lines.first * LINE, run.first + lines.end * LINE}, group, 0};
    }
}

/* A run is the parameters of neighbouring nodes that learn, and that the same ranks hold. */
static void cut_buckets(buckets *b, const graph *g, const partition *cut, const bool *frozen)
{
    const comm *run_group = NULL;
    range run = {g->arena_floats, g->arena_floats};
    b->count = 0;
    for (const node *n = g->nodes + g->count - 1; n >= g->nodes; n--) {
        if (n->param_count == 0 && n > g->nodes)
            continue;
        const comm *group = n == g->nodes || (frozen && frozen[n->number]) ? NULL
                            : cut->nodes[n->number].result.rows == STRIP   ? &b->replicas
                                                                           : &b->data;
        if (group != run_group) {
            if (run_group)
                cut_run(b, run, run_group);
            run.end = run.first;
            run_group = group;
        }
        run.first = n->params[0].offset;
    }
}

pleat_status buckets_create(const cpu_team *cpu, const graph *g, const partition *cut,
                            const rank_grid *grid, const bool *frozen, buckets *made,
                            pleat_error *error)
{
    *made = (buckets){.kernels = cpu->kernels};
    made->data = comm_split(&grid->data, 0);
    made->replicas = comm_split(&grid->replicas, 0);
    cut_buckets(made, g, cut, frozen);
    const int64_t inbox_floats = PIECE_FLOATS + LINE;
    made->items = memory_zeroed(made->count, sizeof *made->items);
    made->inboxes = floats_alloc(MAX_RINGS * inbox_floats);
    if (!made->items || !made->inboxes)
        return FAIL_MEMORY(error, float_bytes(MAX_RINGS * inbox_floats), "summing the gradients");
    cut_buckets(made, g, cut, frozen);
    int64_t earlier[2] = {0};
    for (bucket *item = made->items; item < made->items + made->count; item++)
        item->tag = (int)(earlier[item->group == &made->data]++ % 32768);
    for (int i = 0; i < MAX_RINGS; i++)
        made->rings[i].inbox = made->inboxes + i * inbox_floats;
    return PLEAT_OK;
}

void buckets_free(buckets *b)
{
    comm_free(&b->data);
    comm_free(&b->replicas);
    free(b->items);
    free(b->inboxes);
    *b = (buckets){0};
}

static bool goes_round(const bucket *item)
{
    return range_size(item->floats) >= (int64_t)LEAST_PIECE_FLOATS * item->group->size;
}

/* The piece that this rank sends in a step, and received in the one before. */
static range piece_of(const bucket *item, int step)
{
    const int64_t ranks = item->group->size;
    const range piece = share_range((item->group->rank + 2 * ranks - step) % ranks, ranks,
                                    range_size(item->floats));
    return (range){item->floats.first + piece.first, item->floats.first + piece.end};
}

/* In the first p - 1 steps each piece gathers its sum, and in the rest that sum is handed on. */
static void start_step(const buckets *b, ring *r)
{
    const comm *group = r->bucket->group;
    if (!goes_round(r->bucket)) {
        comm_start_all_reduce(group, b->gradient + r->bucket->floats.first,
                              range_size(r->bucket->floats), SUM_FLOATS, &r->receiving);
        return;
    }
    const range out = piece_of(r->bucket, r->step), in = piece_of(r->bucket, r->step + 1);
    const int tag = r->bucket->tag;
    comm_receive(group, r->step < group->size - 1 ? r->inbox : b->gradient + in.first,
                 float_bytes(range_size(in)), (group->rank + group->size - 1) % group->size, tag,
                 &r->receiving);
    comm_send(group, b->gradient + out.first, float_bytes(range_size(out)),
              (group->rank + 1) % group->size, tag, &r->sending);
}

static void end_step(const buckets *b, ring *r)
{
    const int others = r->bucket->group->size - 1;
    const range in = piece_of(r->bucket, ++r->step);
    if (goes_round(r->bucket) && r->step <= others)
        b->kernels->add(b->gradient + in.first, r->inbox, b->gradient + in.first, range_size(in),
                        false);
    if (!goes_round(r->bucket) || r->step == 2 * others)
        r->bucket = NULL;
}

/* MPI's collectives must start in the same order on all ranks, chunk by chunk. */
static bool may_start(const buckets *b, const bucket *item)
{
    for (const ring *r = b->rings; r < b->rings + MAX_RINGS && !goes_round(item); r++)
        if (r->bucket && !goes_round(r->bucket))
            return false;
    return item->floats.first >= b->settled;
}

static void advance(void *user)
{
    buckets *b = user;
    for (ring *r = b->rings; r < b->rings + MAX_RINGS; r++) {
        if (!r->bucket || r->sending.running || r->receiving.running)
            continue;
        end_step(b, r);
        if (r->bucket)
            start_step(b, r);
    }
    for (ring *r = b->rings; r < b->rings + b->open_rings; r++) {
        if (r->bucket || b->started == b->count || !may_start(b, &b->items[b->started]))
            continue;
        r->bucket = &b->items[b->started++];
        r->step = 0;
        start_step(b, r);
    }
}

void buckets_begin(buckets *b, float *gradient)
{
    b->gradient = gradient;
    b->settled = INT64_MAX;
    b->started = 0;
    b->open_rings = RINGS_WHILE_COMPUTING;
    b->data.fabric->background = advance;
    b->data.fabric->user = b;
}

void buckets_settle(void *user, int64_t offset)
{
    buckets *b = user;
    b->settled = offset;
    comm_poll(b->data.fabric);
}

void buckets_finish(buckets *b)
{
    fabric *shared = b->data.fabric;
    b->open_rings = MAX_RINGS;
    buckets_settle(b, 0);
    while (shared->active)
        comm_wait(shared->active);
    shared->background = NULL;
}
