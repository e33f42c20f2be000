#include "comm/comm.h"

#include <sched.h>
#include <string.h>
#include <time.h>

#include "base/arith.h"
#include "base/parallel.h"
#include "comm/timeline.h"

comm comm_start(fabric *shared, const transport *via, transport_handle group)
{
    *shared = (fabric){.via = via, .chunk_bytes = 1024 * MIB};
    comm all = {.fabric = shared, .size = 1, .has_handle = via != NULL};
    if (via)
        all.handle = via->split(group, 0, &all.rank, &all.size);
    return all;
}

comm comm_split(const comm *group, int color)
{
    comm part = {.fabric = group->fabric,
                 .size = group->size,
                 .has_handle = group->size > 1 && group->fabric->via};
    if (part.has_handle)
        part.handle = group->fabric->via->split(group->handle, color, &part.rank, &part.size);
    return part;
}

void comm_free(comm *group)
{
    if (group->has_handle)
        group->fabric->via->release(group->handle);
    group->has_handle = false;
}

static int element_bytes(reduction how)
{
    return how == SUM_BF16 ? 2 : how == SUM_FLOATS ? 4 : 8;
}

/* MPI counts in ints, so a transfer goes a chunk at a time. */
static void start_chunk(transfer *t)
{
    const comm *group = t->group;
    const transport *via = group->fabric->via;
    const int size = (int)min64(t->left, group->fabric->chunk_bytes);
    switch (t->kind) {
    case SEND:
        t->request = via->send(group->handle, t->bytes, size, t->peer, t->tag);
        break;
    case RECEIVE:
        t->request = via->receive(group->handle, t->bytes, size, t->peer, t->tag);
        break;
    case BROADCAST:
        t->request = via->broadcast(group->handle, t->bytes, size, t->peer);
        break;
    case ALL_REDUCE:
        t->request = via->all_reduce(group->handle, t->bytes, size / element_bytes(t->how), t->how);
        break;
    }
    t->bytes += size;
    t->left -= size;
}

/* MPI does not tell what a collective sends. Rings and trees send the same in all, and each rank
 * counts an even share of that. */
static int64_t bytes_sent_by(const transfer *t)
{
    const int64_t others = t->group->size - 1;
    if (t->kind == SEND || t->kind == RECEIVE)
        return t->kind == SEND ? t->left : 0;
    const int64_t total = (t->kind == ALL_REDUCE ? 2 : 1) * others * t->left;
    return range_size(share_range(t->group->rank, t->group->size, total));
}

static void start(transfer request, transfer *t)
{
    *t = request;
    fabric *shared = t->group->fabric;
    t->running = t->group->size > 1 && t->left > 0 && shared->via;
    if (!shared->via && t->kind == RECEIVE && t->left > 0)
        memset(t->bytes, 0, (size_t)t->left);
    if (!t->running)
        return;
    shared->traffic.bytes_sent += bytes_sent_by(t);
    if (t->kind != RECEIVE)
        recorder_count_send(shared->recorder, 1);
    t->next = shared->active;
    shared->active = t;
    start_chunk(t);
}

void comm_send(const comm *group, const void *bytes, int64_t size, int to, int tag, transfer *t)
{
    start((transfer){NULL, group, SEND, (char *)bytes, size, .peer = to, .tag = tag}, t);
}

void comm_receive(const comm *group, void *bytes, int64_t size, int from, int tag, transfer *t)
{
    start((transfer){NULL, group, RECEIVE, bytes, size, .peer = from, .tag = tag}, t);
}

void comm_start_all_reduce(const comm *group, void *values, int64_t count, reduction how,
                           transfer *t)
{
    start((transfer){NULL, group, ALL_REDUCE, values, count * element_bytes(how), .how = how}, t);
}

static void advance(fabric *shared)
{
    for (transfer **link = &shared->active; *link;) {
        transfer *t = *link;
        if (!shared->via->has_ended(&t->request)) {
            link = &t->next;
        } else if (t->left > 0) {
            start_chunk(t);
        } else {
            t->running = false;
            *link = t->next;
            if (t->kind != RECEIVE)
                recorder_count_send(shared->recorder, -1);
        }
    }
    if (shared->background)
        shared->background(shared->user);
}

void comm_poll(fabric *shared)
{
    if (!shared->active && !shared->background)
        return;
    const double begun = clock_seconds();
    advance(shared);
    shared->traffic.communicating_seconds += clock_seconds() - begun;
    recorder_mark(shared->recorder);
}

/* Short waits spin. Longer ones leave the core to ranks and threads that may be sharing it. */
void comm_wait(transfer *t)
{
    if (!t->running)
        return;
    fabric *shared = t->group->fabric;
    recorder_mark(shared->recorder);
    const double begun = clock_seconds();
    for (advance(shared); t->running; advance(shared)) {
        const double waited = clock_seconds() - begun;
        if (waited > 0.25)
            nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
        else if (waited > 20e-6)
            sched_yield();
    }
    shared->traffic.waiting_seconds += clock_seconds() - begun;
    recorder_mark(shared->recorder);
}

static void poll_hook(void *shared)
{
    if (((fabric *)shared)->active)
        comm_poll(shared);
}

void comm_poll_while_computing(fabric *shared)
{
    parallel_set_poll(shared ? poll_hook : NULL, shared);
}

void comm_all_reduce(const comm *group, void *values, int64_t count, reduction how)
{
    transfer t;
    comm_start_all_reduce(group, values, count, how, &t);
    comm_wait(&t);
}

void comm_broadcast(const comm *group, void *bytes, int64_t size, int root)
{
    transfer t;
    start((transfer){NULL, group, BROADCAST, bytes, size, .peer = root}, &t);
    comm_wait(&t);
}

bool comm_any(const comm *group, bool condition)
{
    int64_t any = condition;
    comm_all_reduce(group, &any, 1, MAX_INT64);
    return any;
}

bool comm_all_same(const comm *group, int64_t value)
{
    int64_t most[2] = {value, ~value};
    comm_all_reduce(group, most, 2, MAX_INT64);
    return most[0] == ~most[1];
}

pleat_status comm_first_failure(const comm *group, pleat_status status, pleat_error *error)
{
    const bool failed = status != PLEAT_OK;
    int64_t most[2] = {failed ? group->size - group->rank : 0, !failed};
    comm_all_reduce(group, most, 2, MAX_INT64);
    if (most[0] == 0 || group->size == 1)
        return status;
    const int first = group->size - (int)most[0];
    pleat_error cause = failed && error ? *error : (pleat_error){.message = "it failed"};
    cause.status = status;
    comm_broadcast(group, &cause, sizeof cause, first);
    if (most[1])
        error_prefix(&cause, "rank %d", first);
    if (error)
        *error = cause;
    return cause.status;
}
