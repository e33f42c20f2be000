/* Values are cut into parts of whole rows. Each part has its own sums, one for each place in a row,
 * and those are added in order. */
#include "backend/cpu/slopes.h"

#include "base/memory.h"

enum { PART_VALUES = 16 * 1024, PARTS_PER_WORKER = 8, LONG_ROW = 256 };

/* Rows of floats in the scratch of a part: its doubles, and then the sums of one run. */
enum { RUN_SUMS = 2, PART_ROWS };

typedef struct {
    const cpu_slopes_task *task;
    const slopes_kernels *kernels;
    int64_t width, pitch, parts; /* pitch: floats from one row of scratch to the next */
    float *scratch;              /* the slopes of a row, and then each part's rows */
} slopes_job;

static bool goes_by_planes(const cpu_slopes_task *task)
{
    return task->layout == LAYOUT_LANES && task->slope_count > 1;
}

/* A row is one pixel, or enough of them to fill the vectors. */
static int64_t row_width(int64_t channels)
{
    int64_t width = channels;
    while (width < LONG_ROW)
        width *= 2;
    return width;
}

static slopes_job job_of(const cpu_team *cpu, const cpu_slopes_task *task)
{
    const int64_t width = row_width(task->slope_count);
    return (slopes_job){.task = task,
                        .kernels = slopes_kernels_for(cpu->kernels, task->type),
                        .width = width,
                        .pitch = round_up(width, LINE),
                        .parts = clamp64(task->values.count / max64(PART_VALUES, width), 1,
                                         (int64_t)PARTS_PER_WORKER * cpu->workers)};
}

int64_t cpu_slopes_scratch(const cpu_team *cpu, const cpu_slopes_task *task, bool with_gradient)
{
    const slopes_job job = job_of(cpu, task);
    return goes_by_planes(task) ? 0 : (1 + (with_gradient ? job.parts * PART_ROWS : 0)) * job.pitch;
}

static float *scratch_of_part(const slopes_job *job, int64_t part)
{
    return job->scratch + (1 + part * PART_ROWS) * job->pitch;
}

/* Also adds the terms to the doubles at the start of `scratch`. */
static void sum_rows(const slopes_job *job, const sloped_values *rows, float *scratch)
{
    const int64_t run_values = SLOPE_RUN_TERMS * job->width;
    double *totals = (double *)scratch;
    float *sums = scratch + RUN_SUMS * job->pitch;
    for (int64_t run = 0; run * run_values < rows->count; run++) {
        const sloped_values s =
            sloped_part(job->task->type, rows, block_range(run, run_values, rows->count));
        floats_zero(sums, job->width);
        job->kernels->with_row_of_slopes(&s, job->scratch, job->width, sums);
        for (int64_t i = 0; i < job->width; i++)
            totals[i] += sums[i];
    }
}

static void do_part(const void *shared, int64_t part, int thread)
{
    const slopes_job *job = shared;
    const cpu_slopes_task *task = job->task;
    const int64_t count = task->values.count;
    const range rows = share_range(part, job->parts, ceil_div(count, job->width));
    const sloped_values s =
        sloped_part(task->type, &task->values,
                    (range){rows.first * job->width, min64(rows.end * job->width, count)});
    float *scratch = task->gradient ? scratch_of_part(job, part) : NULL;
    if (scratch)
        floats_zero(scratch, RUN_SUMS * job->pitch);
    if (task->slope_count == 1)
        job->kernels->with_one_slope(&s, task->slopes[0], (double *)scratch);
    else if (scratch)
        sum_rows(job, &s, scratch);
    else
        job->kernels->with_row_of_slopes(&s, job->scratch, job->width, NULL);
}

static void add_parts(const slopes_job *job)
{
    const int64_t channels = job->task->slope_count;
    double *totals = (double *)scratch_of_part(job, 0);
    for (int64_t part = 1; part < job->parts; part++) {
        const double *sums = (const double *)scratch_of_part(job, part);
        for (int64_t i = 0; i < job->width; i++)
            totals[i] += sums[i];
    }
    for (int64_t c = 0; c < channels; c++) {
        double total = 0;
        for (int64_t i = c; i < job->width; i += channels)
            total += totals[i];
        job->task->gradient[c] = (float)total;
    }
}

/* In lanes, one channel of a block of images is a plane of neighbouring values. */
static void do_planes(const void *shared, int64_t part, int thread)
{
    const slopes_job *job = shared;
    const cpu_slopes_task *task = job->task;
    const int64_t plane = task->pixels * LANE_IMAGES, block = task->slope_count * plane;
    const range channels = share_range(part, job->parts, task->slope_count);
    for (int64_t c = channels.first; c < channels.end; c++) {
        double total = 0;
        for (int64_t at = c * plane; at < task->values.count; at += block) {
            const sloped_values s = sloped_part(task->type, &task->values, (range){at, at + plane});
            job->kernels->with_one_slope(&s, task->slopes[c], task->gradient ? &total : NULL);
        }
        if (task->gradient)
            task->gradient[c] = (float)total;
    }
}

void cpu_apply_slopes(const cpu_team *cpu, const cpu_slopes_task *task, float *scratch)
{
    slopes_job job = job_of(cpu, task);
    if (goes_by_planes(task)) {
        parallel_for(cpu->threads, job.parts, do_planes, &job);
        return;
    }
    job.scratch = scratch;
    for (int64_t i = 0; i < job.width && task->slope_count > 1; i += task->slope_count)
        values_copy(VALUES_FP32, scratch + i, task->slopes, task->slope_count);
    parallel_for(cpu->threads, job.parts, do_part, &job);
    if (task->gradient)
        add_parts(&job);
}
