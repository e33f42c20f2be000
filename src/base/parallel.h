/* The one way in which the library uses threads. */
#pragma once

#include <stdint.h>

#include "base/clock.h"

/* `thread` is under the thread count, and no two running tasks have the same one. */
typedef void parallel_task(const void *job, int64_t item, int thread);

/* Runs items 0 to count - 1, handing them out as threads become free. Tasks run with denormals
 * flushed to zero, because those cost up to a hundred cycles each; every thread gets its own
 * floating-point mode back. */
void parallel_for(int threads, int64_t count, parallel_task *task, const void *job);

/* The same, but each thread starts on a stretch of the items of its own, and then helps the others.
 * So neighbouring items meet in one core's cache, and in the same core's as in the loop before. */
void parallel_for_nearby(int threads, int64_t count, parallel_task *task, const void *job);

/* Gives this thread something to do now and then as it computes; NULL ends that. */
void parallel_set_poll(void (*hook)(void *user), void *user);

/* Runs this thread's hook, if it has one that is due. It is called between tasks, and a task that
 * may take over a millisecond calls it too. */
void parallel_poll(void);
