/* Ending the job when a rank has gone silent. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"

/* The process of Open MPI's that started this rank, perhaps by way of a script; 0 if there is none.
 */
static pid_t open_mpi_launcher(void)
{
    static const char launchers[] = "(mpirun)(mpiexec)(orterun)(orted)(prterun)(prted)";
    for (pid_t pid = getppid(); pid > 1 && getenv("OMPI_COMM_WORLD_RANK");) {
        char path[32], facts[128] = "", name[32];
        snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
        FILE *file = fopen(path, "r");
        if (!file)
            return 0;
        const bool has_line = fgets(facts, sizeof facts, file);
        fclose(file);
        /* "PID (NAME) STATE PARENT ...", where Debian ends NAME in ".openmpi". */
        const char *start = strchr(facts, '('), *end = strrchr(facts, ')');
        if (!has_line || !start || !end)
            return 0;
        snprintf(name, sizeof name, "%.*s)", (int)strcspn(start, ".)"), start);
        if (strstr(launchers, name))
            return pid;
        pid = (pid_t)strtol(end + strlen(") S"), NULL, 10);
    }
    return 0;
}

/* Even after MPI_Abort, Open MPI's launcher waits for a host that it cannot reach, for as long as
 * TCP retries. So it is killed, once it has had a moment to pass the message on. */
void end_silent_job(bool is_host_in_doubt)
{
    const pid_t launcher = is_host_in_doubt ? open_mpi_launcher() : 0;
    if (launcher) {
        sleep(1);
        kill(launcher, SIGKILL);
    }
    _exit(EXIT_FAILURE);
}
