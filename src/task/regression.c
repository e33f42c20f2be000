/* The network's first output is fitted to an array for each sample, by the mean squared error. */
#include <math.h>

#include "base/memory.h"
#include "data/companions.h"
#include "task/gpu/misses.h"
#include "task/task.h"

static bool suits(const pleat_model *model, const pleat_dataset *data)
{
    return data && dataset_has_targets(data);
}

static pleat_status bind(bound_task *t, pleat_error *error)
{
    t->target = graph_output(&t->model->graph);
    t->record_length = 1;
    return PLEAT_OK;
}

static void read_target(const bound_task *t, const batch *samples, int64_t i, float *to)
{
    companion_read(t->data, 0, sample_index(&samples->run, i), &t->model->graph, to);
}

static double loss_on_cpu(const void *user, const loss_call *call)
{
    return miss_loss_on_cpu(SQUARED_MISSES, ((const bound_task *)user)->target, call);
}

static double loss_on_gpu(const void *user, const loss_call *call)
{
    queue_miss_loss(SQUARED_MISSES, call, shape_values(((const bound_task *)user)->target));
    return 0;
}

static void score(const bound_task *t, const float *output, const float *target, double *record)
{
    const int64_t channels = t->target.c, pixels = shape_pixels(t->target);
    const bool channels_last = t->model->graph.output_ends[0].channels_last;
    for (int64_t c = 0; c < channels; c++) {
        for (int64_t pixel = 0; pixel < pixels; pixel++) {
            const int64_t at = c * pixels + pixel;
            const double miss = output[channels_last ? pixel * channels + c : at] - target[at];
            *record += miss * miss;
        }
    }
    *record /= (double)(channels * pixels);
}

static pleat_status sum_up(const bound_task *t, const double *records, int64_t count,
                           pleat_evaluation **made, pleat_error *error)
{
    pleat_evaluation *result = *made = memory_alloc((int64_t)sizeof *result + float_bytes(count));
    if (!result)
        return FAIL_MEMORY(error, float_bytes(count), "the scores");
    *result = (pleat_evaluation){.dice = NAN,
                                 .psnr = NAN,
                                 .input_psnr = NAN,
                                 .samples = count,
                                 .accuracy = NAN,
                                 .top5_accuracy = NAN,
                                 .losses = (float *)(result + 1)};
    for (int64_t i = 0; i < count; i++) {
        if (!isfinite(records[i]))
            return output_is_not_finite(t, i, error);
        result->losses[i] = (float)records[i];
        result->loss += records[i] / (double)count;
    }
    return PLEAT_OK;
}

const task_row task_regression = {
    .name = "regression",
    .suits = suits,
    .bind = bind,
    .read_target = read_target,
    .loss = {[BACKEND_CPU] = {loss_on_cpu},
             [BACKEND_GPU] = {loss_on_gpu, .scratch_floats = MISS_GROUPS}},
    .takes_strips = true,
    .score = score,
    .sum_up = sum_up,
};
