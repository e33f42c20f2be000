/* libpleat-mpi sees only the public names of libpleat, so it reports failures by itself. */
#pragma once

#include <pleat/mpi.h>
#include <stdio.h>

static inline pleat_status mpi_failure(pleat_status status, const char *message, pleat_error *error)
{
    if (error) {
        error->status = status;
        snprintf(error->message, sizeof error->message, "%s", message);
    }
    return status;
}

static inline pleat_status mpi_check_ranks(MPI_Comm ranks, pleat_error *error)
{
    int started, ended, joins_two = 0;
    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    if (!started || ended)
        return mpi_failure(PLEAT_ERROR_ARGUMENT, "MPI is not running; call MPI_Init_thread first",
                           error);
    if (ranks != MPI_COMM_NULL)
        MPI_Comm_test_inter(ranks, &joins_two);
    if (ranks == MPI_COMM_NULL || joins_two)
        return mpi_failure(PLEAT_ERROR_ARGUMENT,
                           "the communicator is null, or an inter-communicator", error);
    return PLEAT_OK;
}
