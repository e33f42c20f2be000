/* The flag of <pleat/stop.h>, and abandoning work when it is set. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* This thread's; NULL if it watches none. */
void stop_watch(const int64_t *flag);
const int64_t *stop_watched_flag(void);

static inline bool stop_is_set(const int64_t *flag)
{
    return flag && __atomic_load_n(flag, __ATOMIC_RELAXED);
}

/* Runs `work`, and returns whether that ran to its end. Once `flag` is set, the next parallel_poll
 * in it, or the end of its next parallel loop, jumps out of it. So no code sees half-made results,
 * but `work` must hold no memory or lock, and its tasks must not wait for each other. */
bool stop_attempt(const int64_t *flag, void (*work)(void *user), void *user);

/* For parallel.c. The flag of this thread's innermost attempt, or NULL; and the jump out of it. */
const int64_t *stop_attempt_flag(void);
_Noreturn void stop_abandon_attempt(void);
