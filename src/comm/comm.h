/* Groups of ranks, and transfers among them. A lone process is a group of one, in which every
 * collective returns at once. One thread makes all the calls.
 *
 * A larger group with no transport rehearses its rank 0: transfers end at once, and bring zeros.
 *
 * Transfers have no status: MPI ends the job when a link fails. Any other failure must go through
 * comm_agree before the next transfer, or the other ranks would wait for ever. */
#pragma once

#include "base/error.h"
#include "comm/transport.h"

/* What all groups of one context share. */
typedef struct {
    const transport *via; /* NULL for a lone process */
    int64_t chunk_bytes;  /* the most that one MPI call moves */
    struct transfer *active;
    /* Starts more transfers as earlier ones end; optional. */
    void (*background)(void *user);
    void *user;
    pleat_traffic traffic;
    struct step_recorder *recorder; /* see timeline.h; NULL for a lone process */
} fabric;

typedef struct {
    fabric *fabric;
    transport_handle handle;
    int rank, size;
    bool has_handle;
} comm;

/* The caller owns it, and it must stay in place until it has ended. {0} has ended. */
typedef struct transfer {
    struct transfer *next;
    const comm *group;
    enum { SEND, RECEIVE, BROADCAST, ALL_REDUCE } kind;
    char *bytes;
    int64_t left; /* bytes that no MPI call has taken yet */
    int peer, tag;
    reduction how;
    transport_handle request;
    bool running;
} transfer;

/* The group of all ranks of `group`, which stays the caller's; or of one, if `via` is NULL. */
comm comm_start(fabric *shared, const transport *via, transport_handle group);

/* The ranks that give the same colour, in their order. */
comm comm_split(const comm *group, int color);
void comm_free(comm *group);

/* Transfers that run at the same time between two ranks need different tags, from 0 to 32767. */
void comm_send(const comm *group, const void *bytes, int64_t size, int to, int tag, transfer *t);
void comm_receive(const comm *group, void *bytes, int64_t size, int from, int tag, transfer *t);

/* In place. Several may run in one group only if each is of at most one chunk. */
void comm_start_all_reduce(const comm *group, void *values, int64_t count, reduction how,
                           transfer *t);

/* Both advance every transfer of the fabric. */
void comm_poll(fabric *shared);
void comm_wait(transfer *t);

/* Makes this thread poll as it computes, or with NULL stop that: MPI moves nothing by itself. */
void comm_poll_while_computing(fabric *shared);

void comm_all_reduce(const comm *group, void *values, int64_t count, reduction how);
void comm_broadcast(const comm *group, void *bytes, int64_t size, int root);
bool comm_any(const comm *group, bool condition);

/* Whether every rank gives the same value. */
bool comm_all_same(const comm *group, int64_t value);

/* Gives every rank the failure of the first rank that has one. The message names that rank, unless
 * all have failed. */
pleat_status comm_first_failure(const comm *group, pleat_status status, pleat_error *error);

/* The same, in a form that shows the compiler that a failure stays one. */
static inline pleat_status comm_agree(const comm *group, pleat_status status, pleat_error *error)
{
    const pleat_status agreed = comm_first_failure(group, status, error);
    return agreed != PLEAT_OK ? agreed : status;
}
