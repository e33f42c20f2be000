/* For sched_getaffinity. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include "backend/cpu/placement.h"

#include <omp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/system.h"

/* The first count in OMP_NUM_THREADS, whose others are for nested regions; 0 if it has none. */
static int64_t asked_threads(void)
{
    const char *text = getenv("OMP_NUM_THREADS");
    char *end = NULL;
    const int64_t count = text ? strtoll(text, &end, 10) : 0;
    return count > 0 && strchr(",", end[strspn(end, " \t")]) ? count : 0;
}

/* Those of the container or the batch job, which are listed as in "0-3,8"; else the machine's. */
static int64_t cpuset_cores(void)
{
    file_line list = first_line("/sys/fs/cgroup/cpuset.cpus.effective");
    int64_t count = 0;
    for (char *at = list.chars; *at >= '0' && *at <= '9'; at += *at == ',') {
        const int64_t first = strtoll(at, &at, 10);
        count += (*at == '-' ? strtoll(at + 1, &at, 10) : first) - first + 1;
    }
    return count > 0 ? count : sysconf(_SC_NPROCESSORS_ONLN);
}

/* Under OMP_PROC_BIND the runtime has already bound this thread to one of the process's places. */
static void mark_own_cores(int64_t own[CPU_SETSIZE])
{
    cpu_set_t mask;
    CPU_ZERO(&mask);
    sched_getaffinity(0, sizeof mask, &mask);
    for (int place = 0; place < omp_get_num_places(); place++) {
        int cores[CPU_SETSIZE];
        const int count = omp_get_place_num_procs(place);
        if (count <= CPU_SETSIZE)
            omp_get_place_proc_ids(place, cores);
        for (int i = 0; count <= CPU_SETSIZE && i < count; i++)
            CPU_SET((size_t)cores[i], &mask);
    }
    for (size_t core = 0; core < CPU_SETSIZE; core++)
        own[core] = CPU_ISSET(core, &mask) != 0;
}

static void describe(const int64_t own[CPU_SETSIZE], placement *p)
{
    char host[65] = "";
    gethostname(host, sizeof host - 1);
    snprintf(p->text, sizeof p->text, "%s, core%s", host, p->own_cores > 1 ? "s" : "");
    char separator = ' ';
    for (int first = 0, end; first < CPU_SETSIZE; first = end + 1) {
        for (end = first; end < CPU_SETSIZE && own[end];)
            end++;
        if (end == first)
            continue;
        const size_t length = strlen(p->text);
        snprintf(p->text + length, sizeof p->text - length, end - first > 1 ? "%c%d-%d" : "%c%d",
                 separator, first, end - 1);
        separator = ',';
    }
}

placement placement_find(const comm *node)
{
    int64_t own[CPU_SETSIZE], users[CPU_SETSIZE];
    mark_own_cores(own);
    memcpy(users, own, sizeof own);
    comm_all_reduce(node, users, CPU_SETSIZE, SUM_INT64);
    placement p = {0};
    double share = 1e-6;
    for (int core = 0; core < CPU_SETSIZE; core++) {
        p.own_cores += (int)own[core];
        share += own[core] ? 1 / (double)users[core] : 0;
    }
    /* The mask of a machine with more cores than a cpu_set_t holds cannot be read. */
    if (p.own_cores == 0) {
        p.own_cores = omp_get_num_procs();
        share = (double)p.own_cores / node->size;
    }
    const int64_t quota = quota_cores(), asked = asked_threads();
    p.node_cores = (int)min64(cpuset_cores(), quota);
    p.asked = asked > 0;
    p.threads = (int)min64(p.asked ? asked : clamp64((int64_t)share, 1, quota / node->size),
                           omp_get_thread_limit());
    describe(own, &p);
    return p;
}
