/* Contexts that span MPI ranks. Link libpleat-mpi as well as libpleat. */
#ifndef PLEAT_MPI_H
#define PLEAT_MPI_H

#include <mpi.h>
#include <pleat/pleat.h>

/* Collective over `ranks`, which pleat duplicates. MPI must be running, at MPI_THREAD_FUNNELED or
 * above; pleat calls it only from the thread that calls pleat. Destroy the context before
 * MPI_Finalize, and its models before it.
 *
 * With such a context, the calls that open a data set, that open, train, run or save a model, or
 * that filter an image, are collective: every rank makes them, in the same order and with the same
 * options. They return the same results on every rank, and if one rank fails then all do, with its
 * number and its message. Convolution plans stay each rank's own. */
PLEAT_API pleat_status pleat_mpi_context_create(MPI_Comm ranks,
                                                const pleat_context_options *options,
                                                pleat_context **context, pleat_error *error);

#endif
