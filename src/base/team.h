/* The threads that help a caller with its loops. Each calling thread has a team of its own, which
 * starts when it is first needed and ends with that thread.
 *
 * OpenMP's teams would not do. Its barrier waits for every thread, even for one that lost its core
 * before it took any work; its threads spin while others need the core; and they are gone, but
 * still waited for, after a fork. */
#pragma once

#include <pleat/conv.h>

#define MAX_THREADS 1024

/* Must return at once if it is called again after all the work has been taken. */
typedef void team_work(void *shared, int thread);

/* Calls `work` as thread 0, and on those of threads 1 to threads - 1 that come before that call
 * returns. It waits for these alone. None come inside other work or an OpenMP parallel region, or
 * if the system refuses to start them. */
void team_run(int threads, team_work *work, void *shared);

/* Calls `work` as thread 0 alone. Until it returns, team_run takes its helpers from the threads
 * that the launcher lends, which are at most threads - 1. */
void team_borrow(pleat_launcher *launcher, int threads, team_work *work, void *shared);
