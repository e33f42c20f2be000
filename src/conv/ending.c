#include "conv/ending.h"

#include "conv/algorithm.h"
#include "kernels/bands.h"

void end_pixels(const conv_plan *plan, const conv_call *call, float *first, int64_t pixels,
                int64_t channels)
{
    if (!has_ending(call))
        return;
    const conv_ending *ending = &call->ending;
    const int64_t row = result_side(&plan->task).channels,
                  offset = first - call_result(&plan->task, call);
    bands_kernels_for(plan->cpu.kernels)
        ->map(&(band_map){.rows = pixels,
                          .cols = channels,
                          .from = first,
                          .addend = ending->residual ? ending->residual + offset : NULL,
                          .to = first,
                          .from_row = row,
                          .addend_row = row,
                          .to_row = row,
                          .function = {ending->kind, ending->settings}});
}

enum { TASK_VALUES = 8192 };

typedef struct {
    const conv_plan *plan;
    const conv_call *call;
    float *first;
    int64_t pixels, channels, task_pixels;
} ending_job;

static void end_some(const void *shared, int64_t item, int thread)
{
    const ending_job *job = shared;
    const range pixels = block_range(item, job->task_pixels, job->pixels);
    end_pixels(job->plan, job->call, job->first + pixels.first * job->channels, range_size(pixels),
               job->channels);
}

void end_run_of_pixels(const conv_plan *plan, const conv_call *call, float *first, int64_t pixels)
{
    const int64_t channels = result_side(&plan->task).channels;
    const ending_job job = {plan,   call,     first,
                            pixels, channels, round_up(ceil_div(TASK_VALUES, channels), 4)};
    if (has_ending(call))
        parallel_for_nearby(plan->cpu.threads, ceil_div(pixels, job.task_pixels), end_some, &job);
}

void end_all_results(const conv_plan *plan, const conv_call *call)
{
    const conv_task *task = &plan->whole;
    const conv_geometry *g = &task->geometry;
    const conv_ending *ending = &call->ending;
    const int64_t count = batch_size(
        task->layout, call->n, is_grad_input(task) ? geometry_x_shape(g) : geometry_y_shape(g));
    float *results = call_result(task, call);
    const activation with_sum =
        ending->residual && ending->kind == ACTIVATION_RELU ? ACTIVATION_RELU : ACTIVATION_NONE;
    if (ending->residual)
        device_add(&task->device, task->type, results, ending->residual, results, count, with_sum);
    if (ending->kind != with_sum)
        device_activate(&task->device, task->type, ending->kind, ending->settings, results, results,
                        count);
}
