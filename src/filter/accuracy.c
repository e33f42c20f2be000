#include "filter/accuracy.h"

#include <math.h>

#include "base/arith.h"

fenv_t keep_denormals(void)
{
    fenv_t before;
    fegetenv(&before);
    fesetenv(FE_DFL_ENV);
    return before;
}

typedef struct {
    parallel_task *task;
    const void *job;
} wrapped_task;

static void run_exactly(const void *wrapped, int64_t item, int thread)
{
    const wrapped_task *inner = wrapped;
    const fenv_t before = keep_denormals();
    inner->task(inner->job, item, thread);
    fesetenv(&before);
}

void parallel_for_exact(int threads, int64_t count, parallel_task *task, const void *job)
{
    if (threads > 1 && count > 1) {
        parallel_for_nearby(threads, count, run_exactly, &(wrapped_task){task, job});
        return;
    }
    /* Changing the mode takes longer than a small task. */
    const fenv_t before = keep_denormals();
    for (int64_t item = 0; item < count; item++) {
        task(job, item, 0);
        parallel_poll();
    }
    fesetenv(&before);
}

double unit_for(double magnitude)
{
    return ldexp(1, (int)-clamp64((int64_t)ilogb(magnitude) + 1, -1000, 1000));
}

double without_unit(double sum, double unit)
{
    const double most = DBL_MAX * unit;
    return fabs(sum) > most && fabs(sum) <= most * (1 + 1e-12) ? copysign(DBL_MAX, sum)
                                                               : sum / unit;
}
