/* A transport among the threads of one process, so that a test can have any number of ranks
 * without MPI. Messages wait in one list until they are taken. It is as strict as MPI may be: a
 * send ends only once it is received, its array is read only then, and a receive spoils its own
 * array at once. */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "base/hash.h"
#include "comm/transport.h"
#include "support.h"

enum { MOST_THREAD_RANKS = 8 };

/* One rank's view of a group. */
typedef struct {
    uint64_t id;
    int rank, size, collectives;
} thread_group;

typedef struct {
    uint64_t group;
    int from, to, tag;
} envelope;

typedef struct letter {
    struct letter *next;
    envelope address;
    const void *bytes;
    struct thread_request *send; /* that waits for it; NULL if `bytes` are the copy below */
    _Alignas(double) char copy[];
} letter;

/* A send, a receive from one rank, or an all-reduce that takes the ranks' terms in order. */
typedef struct thread_request {
    envelope next;
    int end;
    void *values;
    int size;
    bool sums;
    reduction how;
    atomic_bool is_unread; /* of a send */
} thread_request;

static pthread_mutex_t post_lock = PTHREAD_MUTEX_INITIALIZER;
static letter *letters;

static void post(envelope address, const void *bytes, int size, thread_request *send)
{
    letter *sent = malloc(sizeof *sent + (send ? 0 : (size_t)size)), **end = &letters;
    *sent = (letter){NULL, address, bytes, send};
    if (!send)
        sent->bytes = memcpy(sent->copy, bytes, (size_t)size);
    pthread_mutex_lock(&post_lock);
    while (*end)
        end = &(*end)->next;
    *end = sent;
    pthread_mutex_unlock(&post_lock);
}

static transport_handle thread_send(transport_handle group, const void *bytes, int size, int to,
                                    int tag)
{
    const thread_group *g = group.bits;
    thread_request *r = calloc(1, sizeof *r);
    r->is_unread = true;
    post((envelope){g->id, g->rank, to, tag}, bytes, size, r);
    return (transport_handle){r};
}

static letter *take_letter(envelope e)
{
    pthread_mutex_lock(&post_lock);
    letter **link = &letters;
    while (*link && !((*link)->address.group == e.group && (*link)->address.from == e.from &&
                      (*link)->address.to == e.to && (*link)->address.tag == e.tag))
        link = &(*link)->next;
    letter *found = *link;
    if (found)
        *link = found->next;
    pthread_mutex_unlock(&post_lock);
    return found;
}

static transport_handle thread_receive(transport_handle group, void *bytes, int size, int from,
                                       int tag)
{
    const thread_group *g = group.bits;
    thread_request *r = malloc(sizeof *r);
    *r = (thread_request){{g->id, from, g->rank, tag}, from + 1, bytes, size, .sums = false};
    memset(bytes, 0xFF, (size_t)size);
    return (transport_handle){r};
}

/* Returns the tag, which no send of pleat's has. */
static int send_to_all(transport_handle group, const void *bytes, int size)
{
    thread_group *g = group.bits;
    const int tag = -++g->collectives;
    for (int to = 0; to < g->size; to++)
        post((envelope){g->id, g->rank, to, tag}, bytes, size, NULL);
    return tag;
}

static transport_handle thread_broadcast(transport_handle group, void *bytes, int size, int root)
{
    thread_group *g = group.bits;
    return thread_receive(group, bytes, size, root,
                          g->rank == root ? send_to_all(group, bytes, size) : -++g->collectives);
}

/* Not of bf16. */
static transport_handle thread_all_reduce(transport_handle group, void *values, int count,
                                          reduction how)
{
    const int size = count * (how == SUM_FLOATS ? 4 : 8);
    const transport_handle request =
        thread_receive(group, values, size, 0, send_to_all(group, values, size));
    thread_request *r = request.bits;
    r->end = ((const thread_group *)group.bits)->size;
    r->sums = true;
    r->how = how;
    return request;
}

static void add_terms(const thread_request *r, const void *terms)
{
    for (int i = 0; r->how == SUM_FLOATS && i < r->size / 4; i++)
        ((float *)r->values)[i] += ((const float *)terms)[i];
    for (int i = 0; r->how == SUM_DOUBLES && i < r->size / 8; i++)
        ((double *)r->values)[i] += ((const double *)terms)[i];
    for (int i = 0; r->how >= SUM_INT64 && i < r->size / 8; i++) {
        int64_t *own = (int64_t *)r->values + i, term = ((const int64_t *)terms)[i];
        *own = r->how == MAX_INT64 ? max64(*own, term) : *own + term;
    }
}

static bool thread_has_ended(transport_handle *request)
{
    thread_request *r = request->bits;
    if (r->is_unread)
        return false;
    for (; r->next.from < r->end; r->next.from++) {
        letter *found = take_letter(r->next);
        if (!found)
            return false;
        if (r->sums && r->next.from > 0)
            add_terms(r, found->bytes);
        else
            memcpy(r->values, found->bytes, (size_t)r->size);
        if (found->send)
            found->send->is_unread = false;
        free(found);
    }
    free(r);
    return true;
}

static transport_handle thread_split(transport_handle group, int color, int *rank, int *size)
{
    const thread_group *g = group.bits;
    const int tag = send_to_all(group, &color, sizeof color);
    thread_group *made = calloc(1, sizeof *made);
    made->id = hash_bytes(g->id, (const int[]){tag, color}, 2 * sizeof(int));
    for (int from = 0; from < g->size; from++) {
        int theirs;
        transport_handle request = thread_receive(group, &theirs, sizeof theirs, from, tag);
        while (!thread_has_ended(&request))
            sched_yield();
        made->size += theirs == color;
        made->rank += theirs == color && from < g->rank;
    }
    *rank = made->rank;
    *size = made->size;
    return (transport_handle){made};
}

static void thread_release(transport_handle group)
{
    free(group.bits);
}

static const transport among_threads = {.split = thread_split,
                                        .release = thread_release,
                                        .send = thread_send,
                                        .receive = thread_receive,
                                        .broadcast = thread_broadcast,
                                        .all_reduce = thread_all_reduce,
                                        .has_ended = thread_has_ended};
