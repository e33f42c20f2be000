/* Starting and ending under mpirun or srun, or alone. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"

static int rank;

/* Of the first of these variables that is set; -1 if none is. */
static long number_in(const char *const *names)
{
    for (; *names; names++) {
        const char *text = getenv(*names);
        if (text)
            return strtol(text, NULL, 10);
    }
    return -1;
}

static long launcher_rank(void)
{
    return number_in(
        (const char *[]){"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "PMI_ID", NULL});
}

static long launched_tasks(void)
{
    return number_in(
        (const char *[]){"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS", NULL});
}

/* 0 or 1 as the user says, else -1. */
static int mpi_setting(void)
{
    const char *text = getenv("PLEAT_MPI");
    return !text ? -1 : strcmp(text, "0") == 0 ? 0 : strcmp(text, "1") == 0 ? 1 : -1;
}

/* Without a launcher's process manager to talk to, MPI_Init may abort. It also takes a good part of
 * a second, so a lone task does without. */
static bool wants_mpi(void)
{
    return mpi_setting() >= 0 ? mpi_setting() : launcher_rank() >= 0 && launched_tasks() != 1;
}

/* srun starts tasks with no process manager unless its --mpi, or the site, names one. Under --pty
 * the one task with the terminal is the user's shell. */
static pleat_status start_without_mpi(bool writes_files, pleat_error *error)
{
    if (launched_tasks() <= 1 || mpi_setting() == 0 || getenv("SLURM_PTY_PORT"))
        return PLEAT_OK;
    if (writes_files)
        return FAILURE(
            error, PLEAT_ERROR_UNSUPPORTED,
            "%ld tasks were started without MPI, and each would write the same files; use "
            "'srun --mpi=pmix', mpirun or 'srun -n 1', or set PLEAT_MPI=0 if each task "
            "has files of its own",
            launched_tasks());
    notice("%ld tasks were started without MPI, so each works alone; 'srun --mpi=pmix' joins them",
           launched_tasks());
    return PLEAT_OK;
}

static pleat_status follow_leader(pleat_error *error)
{
    return rank == 0 || freopen("/dev/null", "w", stdout)
               ? PLEAT_OK
               : FAILURE(error, PLEAT_ERROR_IO, "cannot open /dev/null");
}

bool launch_alone(void)
{
    if (!wants_mpi())
        return false;
    rank = launcher_rank() > 0;
    follow_leader(&(pleat_error){0});
    return true;
}

bool launch_leads(void)
{
    return rank == 0;
}

bool launch_any(bool condition)
{
    return launch_largest(condition);
}

pleat_status launch_agree(pleat_status leaders, pleat_error *error)
{
    const pleat_status status = (pleat_status)launch_largest((int)leaders);
    return status == leaders ? status : FAILURE(error, status, "rank 0 has failed");
}

/* To that rank's bytes, all others add zeros. */
pleat_status launch_share_failure(pleat_status own, pleat_error *error)
{
    const int first = INT32_MAX - launch_largest(own == PLEAT_OK ? 0 : INT32_MAX - rank);
    if (first == INT32_MAX)
        return PLEAT_OK;
    union {
        pleat_error error;
        int64_t words[sizeof(pleat_error) / sizeof(int64_t)];
    } shared = {.words = {0}};
    if (rank == first)
        describe_error(&shared.error, own, "%s", error->message);
    launch_sum(shared.words, sizeof shared.words / sizeof(int64_t));
    *error = shared.error;
    return error->status;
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
    if (status != PLEAT_OK && launch_leads())
        print_failure(status, error->message);
    return exit_status(status);
}

#ifdef WITH_MPI
#include <pleat/mpi.h>

static MPI_Comm endings = MPI_COMM_NULL;
static pleat_mpi_watch *watch;
static double watch_seconds;

_Noreturn static void abort_with(const char *message)
{
    print_failure(PLEAT_ERROR_UNSUPPORTED, message);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    _exit(EXIT_FAILURE);
}

/* Each rank tells the next its version. This comes before any collective call, in which another
 * version would hang, and so its form must stay the same in every release. */
/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it does not know that a test ends a request */
static void greet_next_rank(int size)
{
    enum { TAG = 1, PATIENCE_SECONDS = 60 };
    const char own[16] = PLEAT_VERSION;
    char theirs[sizeof own + 1] = "", message[200];
    const int previous = (rank + size - 1) % size;
    MPI_Request requests[2];
    MPI_Isend(own, sizeof own, MPI_CHAR, (rank + 1) % size, TAG, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(theirs, sizeof own, MPI_CHAR, previous, TAG, MPI_COMM_WORLD, &requests[1]);
    int greeted = 0;
    for (const double since = now_seconds(); !greeted && now_seconds() < since + PATIENCE_SECONDS;
         usleep(200))
        MPI_Testall(2, requests, &greeted, (MPI_Status[2]){0});
    if (greeted && strcmp(own, theirs) == 0)
        return;
    if (greeted)
        snprintf(message, sizeof message,
                 "the ranks differ in pleat's version: %s on rank %d, but %s on rank %d", theirs,
                 previous, own, rank);
    else
        snprintf(message, sizeof message,
                 "rank %d does not answer rank %d: it runs another program or pleat 1, or MPI "
                 "has no route to it",
                 previous, rank);
    abort_with(message);
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

static void on_silence(void *unused, const pleat_mpi_silence *silence)
{
    printable_text text;
    snprintf(text.chars, sizeof text.chars, "rank %d: %s; --rank-timeout sets this limit", rank,
             silence->message);
    if (!silence->is_hearsay)
        print_failure(PLEAT_ERROR_IO, text.chars);
    end_silent_job(silence->is_remote);
}

pleat_status launch_watch(double seconds, pleat_error *error)
{
    if (endings == MPI_COMM_NULL)
        return PLEAT_OK;
    watch_seconds = fmin(fmax(seconds, 1), 1e9);
    const pleat_status status =
        pleat_mpi_watch_start(endings, watch_seconds, on_silence, NULL, &watch, error);
    if (status != PLEAT_ERROR_UNSUPPORTED)
        return status;
    notice("%s, so a silent rank will not be noticed", error->message);
    return PLEAT_OK;
}

pleat_status launch_start(bool writes_files, bool will_watch, pleat_error *error)
{
    if (!wants_mpi())
        return start_without_mpi(writes_files, error);
    const long launched = launched_tasks();
    /* On one host, this spares Open MPI a quarter of a second of looking for fast networks. */
    if (launched > 1 && launched == number_in((const char *[]){"OMPI_COMM_WORLD_LOCAL_SIZE", NULL}))
        setenv("OMPI_MCA_pml", "ob1", false);
    int provided, size;
    MPI_Init_thread(NULL, NULL, will_watch ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    greet_next_rank(size);
    MPI_Comm_dup(MPI_COMM_WORLD, &endings);
    TRY(follow_leader(error));
    if (launched > 1 && size == 1)
        return FAILURE(error, PLEAT_ERROR_UNSUPPORTED,
                       "%ld processes were started, but each is alone; use the mpirun of %s, or "
                       "the right 'srun --mpi='",
                       launched, launch_library());
    return PLEAT_OK;
}

int launch_largest(int value)
{
    if (endings != MPI_COMM_NULL)
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_MAX, endings);
    return value;
}

void launch_sum(int64_t *values, int64_t count)
{
    if (endings != MPI_COMM_NULL)
        MPI_Allreduce(MPI_IN_PLACE, values, (int)count, MPI_INT64_T, MPI_SUM, endings);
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
    if (status != PLEAT_OK && come && leader_status != PLEAT_OK) {
        end_alone(status, error);
    } else if (status != PLEAT_OK) {
        printable_text text;
        snprintf(text.chars, sizeof text.chars, "rank %d: %s", rank, error->message);
        print_failure(status, text.chars);
    }
    if (!come)
        MPI_Abort(MPI_COMM_WORLD, exit_status(status));
    pleat_mpi_watch_stop(watch);
    /* All is said and saved, but a link may yet fail. */
    alarm(watch ? (unsigned)fmax(watch_seconds, 60) : 0);
    MPI_Finalize();
    /* The launcher passes on any rank's status, so it must go with the message. */
    return exit_status(leader_status != PLEAT_OK ? (pleat_status)leader_status : status);
}
#else
pleat_status launch_start(bool writes_files, bool will_watch, pleat_error *error)
{
    return !wants_mpi()
               ? start_without_mpi(writes_files, error)
               : FAILURE(error, PLEAT_ERROR_UNSUPPORTED,
                         "this build has no MPI; install MPI's headers, and build pleat again");
}

pleat_status launch_watch(double seconds, pleat_error *error)
{
    return PLEAT_OK;
}

int launch_largest(int value)
{
    return value;
}

void launch_sum(int64_t *values, int64_t count)
{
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
