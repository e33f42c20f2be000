#include "base/parallel.h"

#include <omp.h>
#include <stdatomic.h>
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

static _Thread_local struct {
    void (*hook)(void *user);
    void *user;
    double due;
} polling;

void parallel_set_poll(void (*hook)(void *user), void *user)
{
    polling.hook = hook;
    polling.user = user;
}

void parallel_poll(void)
{
    const double interval = 100e-6;
    if (!polling.hook || clock_seconds() < polling.due)
        return;
    polling.hook(polling.user);
    polling.due = clock_seconds() + interval;
}

static void take_items(atomic_int_fast64_t *next, int64_t count, parallel_task *task,
                       const void *job, int thread)
{
    const uint64_t mode = float_mode();
    const bool switches = (mode & FLUSH_DENORMALS) != FLUSH_DENORMALS;
    if (switches)
        set_float_mode(mode | FLUSH_DENORMALS);
    for (int64_t item; (item = atomic_fetch_add_explicit(next, 1, memory_order_relaxed)) < count;) {
        task(job, item, thread);
        parallel_poll();
    }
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

double clock_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
