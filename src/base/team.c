/* For the affinity of threads. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include "base/team.h"

#include <limits.h>
#include <linux/futex.h>
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

/* Waking a thread takes tens of microseconds, so a short wait is spent awake. After SPIN_SECONDS it
 * offers its core to any thread that wants it. */
#define SPIN_SECONDS 20e-6
#define AWAKE_SECONDS 1e-3

/* The top bit of a word says that a thread sleeps until the rest of it changes. */
#define SLEEPER (1U << 31)
#define OPEN (1U << 30)

typedef struct {
    _Alignas(64) atomic_uint round; /* goes up with each run */
    _Alignas(64) atomic_uint gate;  /* OPEN while helpers may join, plus how many are inside */
    team_work *work;                /* these three are for those who found the gate open */
    void *shared;
    int threads;
    _Alignas(64) atomic_int numbered; /* helpers that have taken their numbers */
    atomic_bool ending;
    bool busy, passive;
    int helpers;
} team;

static _Thread_local team own_team;
static _Thread_local pthread_t own_helpers[MAX_THREADS];
static _Thread_local team *borrowed_team; /* in its place, during team_borrow */

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* Returns the word, without SLEEPER, once that differs from `old`. */
static unsigned await_change(const team *t, atomic_uint *word, unsigned old)
{
    const double since = clock_seconds();
    for (;;) {
        unsigned now = atomic_load(word);
        if ((now & ~SLEEPER) != old)
            return now & ~SLEEPER;
        const double waited = t->passive ? AWAKE_SECONDS : clock_seconds() - since;
        if (waited < SPIN_SECONDS)
            relax();
        else if (waited < AWAKE_SECONDS)
            sched_yield();
        else if (atomic_compare_exchange_weak(word, &now, old | SLEEPER))
            syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, old | SLEEPER, NULL, NULL, 0);
    }
}

static void wake_sleepers(atomic_uint *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static void start_round(team *t)
{
    if (atomic_exchange(&t->round, (atomic_load(&t->round) + 1) & ~SLEEPER) & SLEEPER)
        wake_sleepers(&t->round);
}

/* Under OMP_PROC_BIND, a new thread would otherwise stay on the one place of its maker. */
static void take_place(int number)
{
    const int places = omp_get_num_places();
    if (places == 0 || omp_get_place_num_procs(number % places) > CPU_SETSIZE)
        return;
    int cores[CPU_SETSIZE];
    omp_get_place_proc_ids(number % places, cores);
    cpu_set_t mask;
    CPU_ZERO(&mask);
    for (int i = 0; i < omp_get_place_num_procs(number % places); i++)
        CPU_SET((size_t)cores[i], &mask);
    sched_setaffinity(0, sizeof mask, &mask);
}

static int take_number(team *t)
{
    return atomic_fetch_add(&t->numbered, 1) + 1;
}

static void serve(team *t, int number)
{
    const bool was_busy = own_team.busy;
    own_team.busy = true;
    for (unsigned round = atomic_load(&t->round) & ~SLEEPER; !atomic_load(&t->ending);
         round = await_change(t, &t->round, round)) {
        if (atomic_fetch_add(&t->gate, 1) & OPEN && number < t->threads)
            t->work(t->shared, number);
        if (atomic_fetch_sub(&t->gate, 1) == (SLEEPER | 1))
            wake_sleepers(&t->gate);
    }
    own_team.busy = was_busy;
}

static void *help(void *argument)
{
    const int number = take_number(argument);
    take_place(number);
    serve(argument, number);
    return NULL;
}

static void end_service(team *t)
{
    atomic_store(&t->ending, true);
    start_round(t);
}

static void dismiss(void *argument)
{
    team *t = argument;
    end_service(t);
    for (int i = 0; i < t->helpers; i++)
        pthread_join(own_helpers[i], NULL);
    *t = (team){0};
}

/* A child has only the thread that forked. */
static void forget_helpers(void)
{
    own_team = (team){0};
}

static pthread_key_t team_key;
static bool has_handlers;

static void install_handlers(void)
{
    has_handlers = pthread_key_create(&team_key, dismiss) == 0 &&
                   pthread_atfork(NULL, NULL, forget_helpers) == 0;
}

static void recruit(team *t, int helpers)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handlers);
    if (!has_handlers || pthread_setspecific(team_key, t) != 0)
        return;
    if (t->helpers == 0) {
        const char *policy = getenv("OMP_WAIT_POLICY");
        t->passive = policy && strcasecmp(policy, "passive") == 0;
    }
    while (t->helpers < helpers && pthread_create(&own_helpers[t->helpers], NULL, help, t) == 0)
        t->helpers++;
}

void team_run(int threads, team_work *work, void *shared)
{
    team *t = borrowed_team ? borrowed_team : &own_team;
    if (t->busy || (!borrowed_team && omp_in_parallel())) {
        work(shared, 0);
        return;
    }
    if (!borrowed_team && t->helpers < threads - 1)
        recruit(t, threads - 1);
    t->busy = true;
    t->work = work;
    t->shared = shared;
    t->threads = threads;
    atomic_fetch_or(&t->gate, OPEN);
    start_round(t);
    work(shared, 0);
    unsigned inside = atomic_fetch_and(&t->gate, ~OPEN) & ~OPEN;
    while (inside > 0)
        inside = await_change(t, &t->gate, inside);
    atomic_fetch_and(&t->gate, ~SLEEPER);
    t->busy = false;
}

typedef struct {
    team team;
    pthread_t borrower;
    team_work *work;
    void *shared;
} loan;

static void join_loan(void *argument)
{
    loan *l = argument;
    if (!pthread_equal(pthread_self(), l->borrower)) {
        serve(&l->team, take_number(&l->team));
        return;
    }
    team *const before = borrowed_team;
    borrowed_team = &l->team;
    l->work(l->shared, 0);
    borrowed_team = before;
    end_service(&l->team);
}

void team_borrow(pleat_launcher *launcher, int threads, team_work *work, void *shared)
{
    loan l = {.borrower = pthread_self(), .work = work, .shared = shared};
    launcher(join_loan, &l, (unsigned)threads, 0);
}
