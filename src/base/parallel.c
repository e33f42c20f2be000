#include "base/parallel.h"

#include <omp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/arith.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#define FLUSH_DENORMALS 0x8040U /* FTZ and DAZ of MXCSR */

static uint64_t float_mode(void)
{
    return _mm_getcsr();
}

static void set_float_mode(uint64_t mode)
{
    _mm_setcsr((unsigned)mode);
}
#elif defined(__aarch64__)
#define FLUSH_DENORMALS (1U << 24) /* FZ of FPCR */

static uint64_t float_mode(void)
{
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static void set_float_mode(uint64_t mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#else
#define FLUSH_DENORMALS 0U

static uint64_t float_mode(void)
{
    return 0;
}

static void set_float_mode(uint64_t mode)
{
    (void)mode;
}
#endif

static void take_items(atomic_int_fast64_t *next, int64_t count, parallel_task *task,
                       const void *job, int thread)
{
    const uint64_t mode = float_mode();
    const bool switches = (mode & FLUSH_DENORMALS) != FLUSH_DENORMALS;
    if (switches)
        set_float_mode(mode | FLUSH_DENORMALS);
    for (int64_t item; (item = atomic_fetch_add_explicit(next, 1, memory_order_relaxed)) < count;)
        task(job, item, thread);
    if (switches)
        set_float_mode(mode);
}

void parallel_for(int threads, int64_t count, parallel_task *task, const void *job)
{
    _Alignas(64) atomic_int_fast64_t next = 0;
    if (threads <= 1 || count <= 1) {
        take_items(&next, count, task, job, 0);
        return;
    }
    /* Always the whole team: libgomp ends and restarts threads when a team's size changes. */
#pragma omp parallel num_threads(threads)
    take_items(&next, count, task, job, omp_get_thread_num());
}

/* The first two whole numbers of a file's first line; 0 for any that is missing. */
static void read_two_numbers(const char *path, int64_t numbers[2])
{
    char line[64] = "";
    FILE *file = fopen(path, "re");
    if (file) {
        if (!fgets(line, sizeof line, file))
            line[0] = '\0';
        fclose(file);
    }
    char *rest;
    numbers[0] = strtoll(line, &rest, 10);
    numbers[1] = strtoll(rest, NULL, 10);
}

/* Cores' worth of time that the container may use, or 0 for no limit. */
static int64_t quota_cores(void)
{
    int64_t v2[2], v1_quota[2], v1_period[2];
    read_two_numbers("/sys/fs/cgroup/cpu.max", v2);
    if (v2[0] > 0 && v2[1] > 0)
        return ceil_div(v2[0], v2[1]);
    read_two_numbers("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", v1_quota);
    read_two_numbers("/sys/fs/cgroup/cpu/cpu.cfs_period_us", v1_period);
    return v1_quota[0] > 0 && v1_period[0] > 0 ? ceil_div(v1_quota[0], v1_period[0]) : 0;
}

int default_thread_count(void)
{
    const int threads = omp_get_max_threads();
    const int64_t quota = getenv("OMP_NUM_THREADS") ? 0 : quota_cores();
    return quota > 0 ? (int)min64(threads, quota) : threads;
}

double clock_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
