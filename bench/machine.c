#include "machine.h"

#include <math.h>

#include "base/memory.h"

enum { STREAM_BLOCK = 1 << 16, STREAM_FLOATS = 1 << 26 };

typedef struct {
    const kernel_table *kernels;
    float *a, *b;
} stream_job;

static void add_block(const void *shared, int64_t item, int thread)
{
    const stream_job *job = shared;
    float *a = job->a + item * STREAM_BLOCK;
    job->kernels->add(a, job->b + item * STREAM_BLOCK, a, STREAM_BLOCK, false);
}

double memory_bandwidth(const cpu_team *cpu)
{
    const stream_job job = {cpu->kernels, memory_zeroed(STREAM_FLOATS, sizeof(float)),
                            memory_zeroed(STREAM_FLOATS, sizeof(float))};
    double best = INFINITY;
    for (int round = 0; round < 8; round++) {
        const double start = clock_seconds();
        parallel_for(cpu->threads, STREAM_FLOATS / STREAM_BLOCK, add_block, &job);
        best = fmin(best, clock_seconds() - start);
    }
    free(job.a);
    free(job.b);
    return 3 * (double)float_bytes(STREAM_FLOATS) / best;
}

double best_peak(const pleat_context *context)
{
    double peak = 0;
    for (int round = 0; round < 8; round++)
        peak = fmax(peak, pleat_context_measure_peak(context, 0.05));
    return peak;
}
