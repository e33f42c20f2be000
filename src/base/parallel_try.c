#include "base/parallel_try.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/parallel.h"

typedef struct {
    pthread_mutex_t lock;
    _Atomic int64_t item;
    pleat_error error;
} first_failure;

typedef struct {
    fallible_task *task;
    const void *job;
    first_failure *failure;
} attempt;

static void try_item(const void *shared, int64_t item, int thread)
{
    const attempt *a = shared;
    first_failure *failure = a->failure;
    pleat_error error;
    if (item > failure->item || a->task(a->job, item, &error) == PLEAT_OK)
        return;
    pthread_mutex_lock(&failure->lock);
    if (item < failure->item) {
        failure->item = item;
        failure->error = error;
    }
    pthread_mutex_unlock(&failure->lock);
}

pleat_status parallel_try(int threads, int64_t count, fallible_task *task, const void *job,
                          pleat_error *error)
{
    first_failure failure = {.lock = PTHREAD_MUTEX_INITIALIZER, .item = count};
    parallel_for(threads, count, try_item, &(attempt){task, job, &failure});
    pthread_mutex_destroy(&failure.lock);
    return failure.item == count ? PLEAT_OK
                                 : FAIL(error, failure.error.status, "%s", failure.error.message);
}
