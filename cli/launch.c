/* Starting and ending under mpirun or srun, or alone. */
#include <stdlib.h>
#include <unistd.h>

#include "cli.h"

/* The ranks that the launcher says it started: 0 if there is none, 1 if it does not say. Starting
 * MPI takes a good part of a second, so a lone process does without. */
static long launched_ranks(void)
{
    static const char *const counts[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE",
                                         "SLURM_STEP_NUM_TASKS"};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
        const char *text = getenv(counts[i]);
        const long count = text ? strtol(text, NULL, 10) : 0;
        if (text)
            return count > 1 ? count : 0;
    }
    return getenv("PMIX_RANK") || getenv("PMI_RANK");
}

static int exit_status(pleat_status status)
{
    enum { EXIT_USAGE = 2 };
    return status == PLEAT_OK               ? EXIT_SUCCESS
           : status == PLEAT_ERROR_ARGUMENT ? EXIT_USAGE
                                            : EXIT_FAILURE;
}

static int end_alone(pleat_status status, const pleat_error *error)
{
    if (status != PLEAT_OK)
        print_notice(NULL, error->message);
    return exit_status(status);
}

#ifdef WITH_MPI
#include <pleat/mpi.h>
#include <string.h>

static int rank;
static MPI_Comm endings = MPI_COMM_NULL;

pleat_status launch_start(pleat_error *error)
{
    const long launched = launched_ranks();
    if (launched == 0)
        return PLEAT_OK;
    int provided, size;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_dup(MPI_COMM_WORLD, &endings);
    MPI_Comm_rank(endings, &rank);
    MPI_Comm_size(endings, &size);
    if (rank > 0 && !freopen("/dev/null", "w", stdout))
        return FAILURE(error, PLEAT_ERROR_IO, "cannot open /dev/null");
    if (launched > 1 && size == 1)
        return FAILURE(error, PLEAT_ERROR_UNSUPPORTED,
                       "%ld processes were started, but each is alone; use the mpirun of %s, or "
                       "the right 'srun --mpi='",
                       launched, launch_library());
    return PLEAT_OK;
}

bool launch_leads(void)
{
    return rank == 0;
}

bool launch_any(bool condition)
{
    int any = condition;
    if (endings != MPI_COMM_NULL)
        MPI_Allreduce(MPI_IN_PLACE, &any, 1, MPI_INT, MPI_MAX, endings);
    return any;
}

const char *launch_library(void)
{
    static char name[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Get_library_version(name, &length);
    name[strcspn(name, ",\n")] = '\0';
    for (char *tab; (tab = strchr(name, '\t'));)
        *tab = ' ';
    return name;
}

pleat_status launch_context(const pleat_context_options *options, pleat_context **context,
                            pleat_error *error)
{
    return endings == MPI_COMM_NULL ? pleat_context_create(options, context, error)
                                    : pleat_mpi_context_create(endings, options, context, error);
}

/* A rank that fails gives the others a moment to end too, so that a failure that all share is told
 * once. If they do not come, they are waiting for this rank somewhere else. */
int launch_end(pleat_status status, const pleat_error *error)
{
    enum { PATIENCE_SECONDS = 2 };
    if (endings == MPI_COMM_NULL)
        return end_alone(status, error);
    int leader_status = (int)status, come = 0;
    MPI_Request barrier;
    MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
    for (const double since = now_seconds();
         !come && (status == PLEAT_OK || now_seconds() < since + PATIENCE_SECONDS); usleep(200))
        MPI_Test(&barrier, &come, MPI_STATUS_IGNORE);
    if (come)
        MPI_Bcast(&leader_status, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (status != PLEAT_OK && come && leader_status != PLEAT_OK)
        print_notice(NULL, error->message);
    else if (status != PLEAT_OK)
        fprintf(stderr, "pleat: rank %d: %s\n", rank, printable(error->message).chars);
    if (!come)
        MPI_Abort(MPI_COMM_WORLD, exit_status(status));
    MPI_Finalize();
    /* The launcher passes on any rank's status, so it must go with the message. */
    return exit_status(leader_status != PLEAT_OK ? (pleat_status)leader_status : status);
}
#else
pleat_status launch_start(pleat_error *error)
{
    return launched_ranks() <= 1
               ? PLEAT_OK
               : FAILURE(error, PLEAT_ERROR_UNSUPPORTED,
                         "this build has no MPI; install MPI's headers, and build pleat again");
}

bool launch_leads(void)
{
    return true;
}

bool launch_any(bool condition)
{
    return condition;
}

const char *launch_library(void)
{
    return NULL;
}

pleat_status launch_context(const pleat_context_options *options, pleat_context **context,
                            pleat_error *error)
{
    return pleat_context_create(options, context, error);
}

int launch_end(pleat_status status, const pleat_error *error)
{
    return end_alone(status, error);
}
#endif
