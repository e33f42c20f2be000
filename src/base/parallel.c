#include "base/parallel.h"

#include <stdatomic.h>

#include "base/arith.h"
#include "base/stop.h"
#include "base/team.h"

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
    if (stop_is_set(stop_attempt_flag()))
        stop_abandon_attempt();
    if (!polling.hook || clock_seconds() < polling.due)
        return;
    polling.hook(polling.user);
    polling.due = clock_seconds() + interval;
}

enum { MOST_STRETCHES = 64 };

/* Items that are yet to be taken. */
typedef struct {
    _Alignas(64) atomic_int_fast64_t next;
    int64_t end;
} stretch;

typedef struct {
    stretch *stretches;
    int count; /* of the stretches */
    parallel_task *task;
    const void *job;
    const int64_t *stop_flag; /* of the attempt that the loop is in, or NULL */
    atomic_bool abandoned;
} loop;

typedef struct {
    loop *l;
    int thread;
} share;

static void take_items(void *user)
{
    const share *own = user;
    loop *l = own->l;
    for (int turn = 0; turn < l->count; turn++) {
        stretch *s = &l->stretches[(own->thread + turn) % l->count];
        for (int64_t item;
             (item = atomic_fetch_add_explicit(&s->next, 1, memory_order_relaxed)) < s->end;) {
            l->task(l->job, item, own->thread);
            parallel_poll();
        }
    }
}

static void join_loop(void *shared, int thread)
{
    loop *l = shared;
    const uint64_t mode = float_mode();
    const bool switches = (mode & FLUSH_DENORMALS) != FLUSH_DENORMALS;
    if (switches)
        set_float_mode(mode | FLUSH_DENORMALS);
    if (!stop_attempt(l->stop_flag, take_items, &(share){l, thread}))
        l->abandoned = true;
    if (switches)
        set_float_mode(mode);
}

static void run_loop(int threads, int64_t count, int parts, parallel_task *task, const void *job)
{
    stretch stretches[MOST_STRETCHES];
    for (int i = 0; i < parts; i++) {
        const range items = share_range(i, parts, count);
        atomic_init(&stretches[i].next, items.first);
        stretches[i].end = items.end;
    }
    loop l = {stretches, parts, task, job, stop_attempt_flag(), false};
    if (threads <= 1 || count <= 1)
        join_loop(&l, 0);
    else
        team_run(threads, join_loop, &l);
    if (l.abandoned)
        stop_abandon_attempt();
}

void parallel_for(int threads, int64_t count, parallel_task *task, const void *job)
{
    run_loop(threads, count, 1, task, job);
}

void parallel_for_nearby(int threads, int64_t count, parallel_task *task, const void *job)
{
    run_loop(threads, count, (int)clamp64(min64(threads, count), 1, MOST_STRETCHES), task, job);
}
