/* Heartbeats between ranks, sent by a thread of their own, so that a rank that is busy for an hour
 * can be told from one that is gone.
 *
 * The first rank of each host listens to the others there, and to the first of every other host.
 * So every link between two hosts is watched. */
#include <pleat/mpi.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "comm/mpi/failure.h"

/* Time is counted in ticks, and not by a clock, so that a job may be suspended as a whole. */
enum { TICKS_A_SECOND = 10, BEATS_IN_PATIENCE = 10, PROBES_A_TICK = 16 };

/* The tags of messages. Only the last has a body: the rank that its sender has given up on. */
enum { ALIVE, FAREWELL, GIVEN_UP };

typedef struct {
    char host[60];
    int leader; /* the first rank of that host */
} whereabouts;

typedef struct {
    whereabouts where;
    bool is_watched, has_left;
    int64_t heard; /* the tick of its last message */
} peer;

struct pleat_mpi_watch {
    MPI_Comm ranks;
    int rank, size;
    int64_t patience; /* ticks */
    pleat_mpi_alarm *on_silence;
    void *user;
    pthread_t thread;
    pthread_mutex_t lock; /* of the next two */
    pthread_cond_t on_stop;
    bool is_stopped;
    int lost; /* the silent rank, or -1 */
    peer peers[];
};

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): a freed request needs no wait */
static void tell_peers(pleat_mpi_watch *w, int tag)
{
    for (int r = 0; r < w->size; r++) {
        if (!w->peers[r].is_watched)
            continue;
        MPI_Request request;
        MPI_Isend(&w->lost, tag == GIVEN_UP, MPI_INT, r, tag, w->ranks, &request);
        MPI_Request_free(&request);
    }
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

/* A probe moves only so many bytes, and a beat may lie behind a large message. */
static void listen_to_peers(pleat_mpi_watch *w, int64_t tick)
{
    for (int idle = 0; idle < PROBES_A_TICK;) {
        MPI_Status status;
        int arrived, lost = -1;
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, w->ranks, &arrived, &status);
        idle += !arrived;
        if (!arrived)
            continue;
        MPI_Recv(&lost, 1, MPI_INT, status.MPI_SOURCE, status.MPI_TAG, w->ranks, &status);
        w->peers[status.MPI_SOURCE].heard = tick;
        w->peers[status.MPI_SOURCE].has_left = status.MPI_TAG == FAREWELL;
        if (w->lost < 0)
            w->lost = lost;
    }
}

static int first_silent_peer(const pleat_mpi_watch *w, int64_t tick)
{
    for (int r = 0; r < w->size; r++)
        if (w->peers[r].is_watched && !w->peers[r].has_left &&
            tick - w->peers[r].heard > w->patience)
            return r;
    return -1;
}

static bool all_peers_have_left(const pleat_mpi_watch *w)
{
    for (int r = 0; r < w->size; r++)
        if (w->peers[r].is_watched && !w->peers[r].has_left)
            return false;
    return true;
}

/* The others pass it on, so that it reaches the ranks that do not listen to the silent one. */
static void give_up(pleat_mpi_watch *w, bool was_told)
{
    tell_peers(w, GIVEN_UP);
    listen_to_peers(w, 0);
    char message[320];
    snprintf(message, sizeof message,
             "rank %d on %s has been silent for %g seconds, so it or its link is down", w->lost,
             w->peers[w->lost].where.host, (double)w->patience / TICKS_A_SECOND);
    const bool is_remote = w->peers[w->lost].where.leader != w->peers[w->rank].where.leader;
    w->on_silence(w->user, &(pleat_mpi_silence){w->lost, is_remote, was_told, message});
}

/* Returns false if it is cut short by pleat_mpi_watch_stop. By the time of day, a host whose clock
 * is set back would sleep that much longer, and be taken for lost. */
static bool sleep_a_tick(pleat_mpi_watch *w)
{
    const long second = 1000000000;
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_nsec += second / TICKS_A_SECOND;
    until.tv_sec += until.tv_nsec / second;
    until.tv_nsec %= second;
    pthread_mutex_lock(&w->lock);
    while (!w->is_stopped && pthread_cond_timedwait(&w->on_stop, &w->lock, &until) == 0)
        continue;
    const bool goes_on = !w->is_stopped;
    pthread_mutex_unlock(&w->lock);
    return goes_on;
}

static void prepare_to_sleep(pleat_mpi_watch *w)
{
    pthread_condattr_t steady;
    pthread_condattr_init(&steady);
    pthread_condattr_setclock(&steady, CLOCK_MONOTONIC);
    pthread_cond_init(&w->on_stop, &steady);
    pthread_condattr_destroy(&steady);
    pthread_mutex_init(&w->lock, NULL);
}

/* A rank that leaves takes in its peers' last beats, so that MPI ends with no message under way. */
static void *keep_watch(void *user)
{
    enum { LOOKS_A_TICK = 100 };
    pleat_mpi_watch *w = user;
    const int64_t beat = w->patience / BEATS_IN_PATIENCE + 1;
    bool is_leaving = false;
    for (int64_t tick = 0;; tick++) {
        listen_to_peers(w, tick);
        const bool was_told = w->lost >= 0;
        if (!was_told)
            w->lost = first_silent_peer(w, tick);
        if (w->lost >= 0) {
            give_up(w, was_told);
            return NULL;
        }
        if (!is_leaving) {
            if (tick % beat == 0)
                tell_peers(w, ALIVE);
            is_leaving = !sleep_a_tick(w);
            if (is_leaving)
                tell_peers(w, FAREWELL);
        }
        for (int look = 0; is_leaving && look < LOOKS_A_TICK; look++) {
            listen_to_peers(w, tick);
            if (all_peers_have_left(w))
                return NULL;
            usleep(1000000 / TICKS_A_SECOND / LOOKS_A_TICK);
        }
    }
}

static void choose_peers(pleat_mpi_watch *w, whereabouts *all)
{
    whereabouts own = {.leader = w->rank};
    gethostname(own.host, sizeof own.host - 1);
    MPI_Comm host;
    MPI_Comm_split_type(w->ranks, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Bcast(&own.leader, 1, MPI_INT, 0, host);
    MPI_Comm_free(&host);
    MPI_Allgather(&own, sizeof own, MPI_BYTE, all, sizeof own, MPI_BYTE, w->ranks);
    const bool leads = own.leader == w->rank;
    for (int r = 0; r < w->size; r++)
        w->peers[r] = (peer){all[r], .is_watched = r != w->rank &&
                                                   (r == own.leader || all[r].leader == w->rank ||
                                                    (leads && all[r].leader == r))};
}

static bool on_all(MPI_Comm ranks, bool condition)
{
    int all = condition;
    MPI_Allreduce(MPI_IN_PLACE, &all, 1, MPI_INT, MPI_LAND, ranks);
    return all && condition;
}

pleat_status pleat_mpi_watch_start(MPI_Comm ranks, double seconds, pleat_mpi_alarm *on_silence,
                                   void *user, pleat_mpi_watch **watch, pleat_error *error)
{
    if (!watch || !on_silence || !(seconds >= 1 && seconds <= 1e9))
        return mpi_failure(PLEAT_ERROR_ARGUMENT,
                           "a watch needs a function to call, and 1 to 1e9 seconds", error);
    *watch = NULL;
    const pleat_status usable = mpi_check_ranks(ranks, error);
    if (usable != PLEAT_OK)
        return usable;
    int level, size;
    MPI_Query_thread(&level);
    MPI_Comm_size(ranks, &size);
    if (!on_all(ranks, level == MPI_THREAD_MULTIPLE))
        return mpi_failure(PLEAT_ERROR_UNSUPPORTED, "MPI does not run at MPI_THREAD_MULTIPLE",
                           error);
    pleat_mpi_watch *w = calloc(1, sizeof *w + (size_t)size * sizeof(peer));
    whereabouts *all = calloc((size_t)size, sizeof *all);
    bool started = on_all(ranks, w && all);
    if (started) {
        *w = (pleat_mpi_watch){.size = size,
                               .patience = (int64_t)(seconds * TICKS_A_SECOND),
                               .on_silence = on_silence,
                               .user = user,
                               .lost = -1};
        MPI_Comm_dup(ranks, &w->ranks);
        MPI_Comm_rank(ranks, &w->rank);
        choose_peers(w, all);
        prepare_to_sleep(w);
        /* Should this fail on one rank alone, the others will find it silent. */
        started = pthread_create(&w->thread, NULL, keep_watch, w) == 0;
    }
    free(all);
    if (!started) {
        free(w);
        return mpi_failure(PLEAT_ERROR_MEMORY, "out of memory for a thread to watch the ranks",
                           error);
    }
    *watch = w;
    return PLEAT_OK;
}

void pleat_mpi_watch_stop(pleat_mpi_watch *watch)
{
    if (!watch)
        return;
    pthread_mutex_lock(&watch->lock);
    watch->is_stopped = true;
    pthread_cond_signal(&watch->on_stop);
    pthread_mutex_unlock(&watch->lock);
    pthread_join(watch->thread, NULL);
    pthread_cond_destroy(&watch->on_stop);
    pthread_mutex_destroy(&watch->lock);
    MPI_Comm_free(&watch->ranks);
    free(watch);
}
