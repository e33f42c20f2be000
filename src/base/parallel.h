/* The one way in which the library uses threads. */
#pragma once

#include <stdint.h>

/* `thread` is under the thread count, and no two running tasks have the same one. */
typedef void parallel_task(const void *job, int64_t item, int thread);

/* Runs items 0 to count - 1, handing them out as threads become free. Tasks run with denormals
 * flushed to zero, because those cost up to a hundred cycles each; every thread gets its own
 * floating-point mode back. */
void parallel_for(int threads, int64_t count, parallel_task *task, const void *job);

/* OMP_NUM_THREADS if it is set, else the cores that affinity and the cgroup's quota allow. */
int default_thread_count(void);

/* Seconds on a monotonic clock. */
double clock_seconds(void);
