/* Threads on a machine that they share: with other processes, with quotas, and across a fork. */
/* For sched_getaffinity. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/system.h"
#include "data_files.h"
#include "support.h"

enum { THREADS = 3, PATIENCE_SECONDS = 300 };

/* Each task waits for all the others, so the loop ends only if every thread takes one. */
static pthread_barrier_t meeting;
static pthread_t members[THREADS];

static void meet(const void *job, int64_t item, int thread)
{
    members[thread] = pthread_self();
    pthread_barrier_wait(&meeting);
}

static void *gather_team(void *unused)
{
    pthread_barrier_init(&meeting, NULL, THREADS);
    parallel_for(THREADS, THREADS, meet, NULL);
    pthread_barrier_destroy(&meeting);
    return NULL;
}

static atomic_int_fast64_t total;

static void add_item(const void *job, int64_t item, int thread)
{
    total += item;
}

static int64_t sum_under(int threads, int64_t count)
{
    total = 0;
    parallel_for(threads, count, add_item, NULL);
    const int64_t sum = total;
    parallel_for_nearby(threads, count, add_item, NULL);
    return total == 2 * sum ? sum : -1;
}

static void every_item_runs_once_as_the_team_grows_and_shrinks(void **state)
{
    for (int64_t i = 0; i < 3000; i++)
        assert_int_equal(sum_under((int)(i % 5) + 1, i % 40), i % 40 * (i % 40 - 1) / 2);
}

static void both_halves_of_a_fork_have_threads(void **state)
{
    gather_team(NULL);
    const pid_t child = fork();
    alarm(PATIENCE_SECONDS);
    gather_team(NULL);
    if (child == 0)
        _exit(sum_under(THREADS, 100) == 4950 ? 0 : 1);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static sem_t held;
static atomic_bool released;

static void hold_thread(int signal_number)
{
    sem_post(&held);
    while (!released)
        poll(NULL, 0, 1);
}

static void a_loop_does_not_wait_for_a_thread_that_is_away(void **state)
{
    gather_team(NULL);
    sem_init(&held, 0, 0);
    signal(SIGUSR2, hold_thread);
    pthread_kill(members[1], SIGUSR2);
    sem_wait(&held);
    assert_int_equal(sum_under(THREADS, 100), 4950);
    released = true;
    gather_team(NULL);
}

static double seconds_run_by(pthread_t thread)
{
    clockid_t clock;
    struct timespec used;
    pthread_getcpuclockid(thread, &clock);
    clock_gettime(clock, &used);
    return (double)used.tv_sec + 1e-9 * (double)used.tv_nsec;
}

static void *measure_idling(void *seconds)
{
    gather_team(NULL);
    const double before = seconds_run_by(members[1]);
    usleep(200000);
    *(double *)seconds = seconds_run_by(members[1]) - before;
    return NULL;
}

/* A new thread has a team of its own, which reads the policy anew. */
static void idle_threads_sleep_and_end_with_their_caller(void **state)
{
    unsetenv("OMP_WAIT_POLICY");
    const int before = count_files("/proc/self/task");
    pthread_t caller;
    double seconds;
    assert_int_equal(pthread_create(&caller, NULL, measure_idling, &seconds), 0);
    pthread_join(caller, NULL);
    assert_true(seconds < 0.1);
    /* The kernel lists a thread for a moment after it has been joined. */
    while (count_files("/proc/self/task") > before)
        usleep(1000);
}

static void the_least_quota_above_a_group_counts(void **state)
{
    write_text("groups/job/cpu.max", "250000 100000\n");
    write_text("groups/job/step/cpu.max", "max 100000\n");
    write_text("groups/job/step/task/cpu.max", "800000 100000\n");
    write_text("member", "0::/job/step/task\n");
    assert_int_equal(cgroup_core_limit("member", "groups"), 3);
    write_text("groups/cpu/slurm/cpu.cfs_quota_us", "100000\n");
    write_text("groups/cpu/slurm/cpu.cfs_period_us", "50000\n");
    write_text("groups/cpu/slurm/job/cpu.cfs_quota_us", "-1\n");
    write_text("member", "4:cpuacct,cpu:/slurm/job\n0::/\n");
    assert_int_equal(cgroup_core_limit("member", "groups"), 2);
    write_text("member", "4:cpuset:/slurm/job\n0::/\n");
    assert_int_equal(cgroup_core_limit("member", "groups"), INT64_MAX);
}

static int64_t threads_under(const char *setting)
{
    setenv("OMP_NUM_THREADS", setting, 1);
    pleat_context *context = test_context(0, false);
    const int64_t threads = pleat_context_threads(context);
    pleat_context_destroy(context);
    return threads;
}

static void omp_num_threads_is_read_as_openmp_reads_it(void **state)
{
    cpu_set_t mask;
    sched_getaffinity(0, sizeof mask, &mask);
    const int64_t cores = min64(CPU_COUNT(&mask), quota_cores());
    assert_int_equal(threads_under("5"), 5);
    assert_int_equal(threads_under("7,2"), 7);
    assert_int_equal(threads_under(" 5 , 2"), 5);
    for (const char *const *none = (const char *[]){"", "0", "-3", "many", "37x", NULL}; *none;
         none++)
        assert_int_equal(threads_under(*none), cores);
}

int main(void)
{
    alarm(PATIENCE_SECONDS);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_item_runs_once_as_the_team_grows_and_shrinks),
        cmocka_unit_test(both_halves_of_a_fork_have_threads),
        cmocka_unit_test(a_loop_does_not_wait_for_a_thread_that_is_away),
        cmocka_unit_test(idle_threads_sleep_and_end_with_their_caller),
        cmocka_unit_test(the_least_quota_above_a_group_counts),
        cmocka_unit_test(omp_num_threads_is_read_as_openmp_reads_it),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
