/* Contexts that span MPI ranks. Link libpleat-mpi as well as libpleat. */
#ifndef PLEAT_MPI_H
#define PLEAT_MPI_H

#include <mpi.h>
#include <pleat/pleat.h>

/* Collective over `ranks`, which pleat duplicates. MPI must be running, at MPI_THREAD_FUNNELED or
 * above; a context calls it only from the thread that calls pleat. Destroy the context before
 * MPI_Finalize, and its models before it.
 *
 * With such a context, the calls that open a data set, that open, train, run or save a model, or
 * that filter an image, are collective: every rank makes them, in the same order and with the same
 * options. They return the same results on every rank, and if one rank fails then all do, with its
 * number and its message. Convolution plans stay each rank's own. */
PLEAT_API pleat_status pleat_mpi_context_create(MPI_Comm ranks,
                                                const pleat_context_options *options,
                                                pleat_context **context, pleat_error *error);

/* A thread that exchanges heartbeats with other ranks. MPI itself may wait for ever for a rank that
 * has died or frozen, or whose link has gone silent. */
typedef struct pleat_mpi_watch pleat_mpi_watch;

/* Later releases may add fields at the end. */
typedef struct pleat_mpi_silence {
    int64_t rank;        /* the silent one */
    int64_t is_remote;   /* nonzero if it is on another host than this rank */
    int64_t is_hearsay;  /* nonzero if this rank was told by another */
    const char *message; /* with that rank and its host */
} pleat_mpi_silence;

/* Called once, on the watch's thread, and on every rank that is still running. The job cannot go
 * on, so it should end the process, as by _exit. */
typedef void pleat_mpi_alarm(void *user, const pleat_mpi_silence *silence);

/* Collective. MPI must be running at MPI_THREAD_MULTIPLE. A rank that is merely busy is not silent,
 * and nor is a job that is suspended as a whole. */
PLEAT_API pleat_status pleat_mpi_watch_start(MPI_Comm ranks, double seconds,
                                             pleat_mpi_alarm *on_silence, void *user,
                                             pleat_mpi_watch **watch, pleat_error *error);

/* Collective; call it before MPI_Finalize. It accepts NULL. */
PLEAT_API void pleat_mpi_watch_stop(pleat_mpi_watch *watch);

#endif
