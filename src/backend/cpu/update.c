#include "backend/cpu/update.h"

#include <math.h>

typedef struct {
    const kernel_table *kernels;
    weight_update update;
    int64_t runs; /* of blocks, that tasks take */
} update_job;

static void measure_run(const void *shared, int64_t item, int thread)
{
    const update_job *job = shared;
    const weight_update *u = &job->update;
    const range run = share_range(item, job->runs, u->normed_blocks);
    for (int64_t i = run.first; i < run.end; i++)
        u->scratch[i] =
            job->kernels->sum_squares(u->gradient + u->blocks[i].first, range_size(u->blocks[i]));
}

static double clipping_scale(const cpu_team *cpu, const update_job *job)
{
    const weight_update *u = &job->update;
    parallel_for(cpu->threads, job->runs, measure_run, job);
    double squares = 0;
    for (int64_t i = 0; i < u->normed_blocks; i++)
        squares += u->scratch[i];
    comm_all_reduce(u->parts, &squares, 1, SUM_DOUBLES);
    return fmin(u->clip_norm / (sqrt(squares) + 1e-6), 1);
}

static void update_run(const void *shared, int64_t item, int thread)
{
    const update_job *job = shared;
    const weight_update *u = &job->update;
    const range run = share_range(item, job->runs, u->block_count);
    for (int64_t i = run.first; i < run.end; i++) {
        const int64_t at = u->blocks[i].first, count = range_size(u->blocks[i]);
        if (u->rule == UPDATE_ADAMW)
            job->kernels->adamw(&u->step, u->gradient + at, u->moments[0] + at, u->moments[1] + at,
                                u->weights + at, count);
        else
            job->kernels->sgd(&u->step, u->gradient + at, u->moments[0] + at, u->weights + at,
                              count);
    }
}

void cpu_update(const cpu_team *cpu, const weight_update *update)
{
    update_job job = {cpu->kernels, *update,
                      min64(update->block_count, (int64_t)32 * cpu->threads)};
    job.update.step.gradient_scale = update->clip_norm > 0 ? (float)clipping_scale(cpu, &job) : 1;
    parallel_for(cpu->threads, job.runs, update_run, &job);
}
