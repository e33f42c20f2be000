/* Large buckets go round a ring, which sends each rank 2 (p - 1) / p of a bucket whatever the MPI:
 * Open MPI reduces in place along a tree, which sends log p times as much through its root.
 *
 * With bf16, a rank adds what arrives to its own floats, and rounds the sum that it hands on. The
 * rank that completes a sum keeps it rounded too, as the others will get it. */
#include "runtime/buckets.h"

#include "base/memory.h"

enum { INBOX_FLOATS = PIECE_FLOATS + LINE };

/* Few rings run during the backward pass, so that its own messages do not queue behind theirs. */
enum { RINGS_WHILE_COMPUTING = 3 };

static bool sends_bf16(const buckets *b)
{
    return b->message_type == VALUES_BF16;
}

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
                            : partition_has_strips(cut, n)                 ? &b->replicas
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

static pleat_status list_whole_parameters(buckets *b, const graph *g, const partition *cut,
                                          const bool *frozen, pleat_error *error)
{
    b->whole = memory_zeroed((int64_t)g->count * MAX_NODE_PARAMS, sizeof *b->whole);
    int64_t floats = 0;
    for (const node *n = g->nodes; b->whole && n < g->nodes + g->count; n++) {
        for (const parameter *p = n->params; p < n->params + n->param_count; p++) {
            if ((frozen && frozen[n->number]) || !partition_sums_over_parts(cut, n, p))
                continue;
            b->whole[b->whole_count++] = (whole_parameter){{p->offset, p->offset + p->size},
                                                           partition_has_strips(cut, n) &&
                                                               b->parts.rank >= cut->split.filter};
            floats += p->size;
        }
    }
    b->packed = memory_zeroed(floats, sizeof(float));
    return b->whole && b->packed ? PLEAT_OK
                                 : FAIL_MEMORY(error, float_bytes(floats), "summing the gradients");
}

pleat_status buckets_create(const cpu_team *cpu, const graph *g, const partition *cut,
                            const rank_grid *grid, const bool *frozen, value_type message_type,
                            buckets *made, pleat_error *error)
{
    *made = (buckets){.kernels = cpu->kernels, .message_type = message_type, .parts = grid->parts};
    made->data = comm_split(&grid->data, 0);
    made->replicas = comm_split(&grid->replicas, 0);
    cut_buckets(made, g, cut, frozen);
    made->items = memory_zeroed(made->count, sizeof *made->items);
    made->inboxes = floats_alloc((int64_t)MAX_RINGS * INBOX_FLOATS);
    made->small = memory_zeroed(
        sends_bf16(made) ? (int64_t)LEAST_PIECE_FLOATS * grid->replicas.size : 0, sizeof(bf16));
    if (!made->items || !made->inboxes || !made->small)
        return FAIL_MEMORY(error, float_bytes(INBOX_FLOATS) * MAX_RINGS, "summing the gradients");
    cut_buckets(made, g, cut, frozen);
    int64_t earlier[2] = {0};
    for (bucket *item = made->items; item < made->items + made->count; item++)
        item->tag = (int)(earlier[item->group == &made->data]++ % 32768);
    for (int i = 0; i < MAX_RINGS; i++)
        made->rings[i].inbox = made->inboxes + (int64_t)i * INBOX_FLOATS;
    return list_whole_parameters(made, g, cut, frozen, error);
}

void buckets_free(buckets *b)
{
    comm_free(&b->data);
    comm_free(&b->replicas);
    free(b->items);
    free(b->inboxes);
    free(b->small);
    free(b->whole);
    free(b->packed);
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

static void narrow_part(const buckets *b, range part, bf16 *to)
{
    b->kernels->bf16->narrow(b->gradient + part.first, to, range_size(part));
}

static void widen_part(const buckets *b, const bf16 *from, range part)
{
    b->kernels->bf16->widen(from, b->gradient + part.first, range_size(part));
}

static void add_narrow(const buckets *b, const bf16 *from, range part)
{
    float terms[1024];
    for (int64_t at = part.first; at < part.end; at += COUNT_OF(terms)) {
        const int64_t count = min64(COUNT_OF(terms), part.end - at);
        b->kernels->bf16->widen(from + (at - part.first), terms, count);
        b->kernels->add(b->gradient + at, terms, b->gradient + at, count, false);
    }
}

/* Where the bf16 piece that a step sends lies. The halves of the inbox take turns, so a finished
 * sum is handed on as it came. */
static bf16 *box_of(const ring *r, int step)
{
    return (bf16 *)r->inbox + (step % 2 ? INBOX_FLOATS : 0);
}

static void start_small(const buckets *b, ring *r)
{
    const range all = r->bucket->floats;
    if (sends_bf16(b))
        narrow_part(b, all, b->small);
    comm_start_all_reduce(r->bucket->group,
                          sends_bf16(b) ? (void *)b->small : b->gradient + all.first,
                          range_size(all), sends_bf16(b) ? SUM_BF16 : SUM_FLOATS, &r->receiving);
}

/* In the first p - 1 steps each piece gathers its sum, and in the rest that sum is handed on. */
static void start_step(const buckets *b, ring *r)
{
    const comm *group = r->bucket->group;
    if (!goes_round(r->bucket)) {
        start_small(b, r);
        return;
    }
    const range out = piece_of(r->bucket, r->step), in = piece_of(r->bucket, r->step + 1);
    const int tag = r->bucket->tag, others = group->size - 1;
    void *to = r->step < others ? r->inbox : b->gradient + in.first,
         *from = b->gradient + out.first;
    if (sends_bf16(b)) {
        to = box_of(r, r->step + 1);
        from = box_of(r, r->step);
        if (r->step <= others)
            narrow_part(b, out, from);
        if (r->step == others)
            widen_part(b, from, out);
    }
    comm_receive(group, to, value_bytes(b->message_type, range_size(in)),
                 (group->rank + others) % group->size, tag, &r->receiving);
    comm_send(group, from, value_bytes(b->message_type, range_size(out)),
              (group->rank + 1) % group->size, tag, &r->sending);
}

static void end_step(const buckets *b, ring *r)
{
    const int others = r->bucket->group->size - 1;
    const range in = piece_of(r->bucket, ++r->step);
    if (!goes_round(r->bucket)) {
        if (sends_bf16(b))
            widen_part(b, b->small, r->bucket->floats);
    } else if (sends_bf16(b)) {
        (r->step <= others ? add_narrow : widen_part)(b, box_of(r, r->step), in);
    } else if (r->step <= others) {
        b->kernels->add(b->gradient + in.first, r->inbox, b->gradient + in.first, range_size(in),
                        false);
    }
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

/* They are few and small, so they go in one message, and always as floats. */
static void sum_over_parts(const buckets *b)
{
    float *at = b->packed;
    for (const whole_parameter *p = b->whole; p < b->whole + b->whole_count; p++) {
        if (p->is_repeat)
            floats_zero(at, range_size(p->floats));
        else
            floats_copy(at, b->gradient + p->floats.first, range_size(p->floats));
        at += range_size(p->floats);
    }
    comm_all_reduce(&b->parts, b->packed, at - b->packed, SUM_FLOATS);
    at = b->packed;
    for (const whole_parameter *p = b->whole; p < b->whole + b->whole_count; p++) {
        floats_copy(b->gradient + p->floats.first, at, range_size(p->floats));
        at += range_size(p->floats);
    }
}

void buckets_finish(buckets *b)
{
    fabric *shared = b->data.fabric;
    b->open_rings = MAX_RINGS;
    buckets_settle(b, 0);
    while (shared->active)
        comm_wait(shared->active);
    shared->background = NULL;
    sum_over_parts(b);
}
