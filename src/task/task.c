#include "task/task.h"

#include <inttypes.h>
#include <math.h>

#include "base/memory.h"

pleat_status output_is_not_finite(const bound_task *t, int64_t sample, pleat_error *error)
{
    return FAIL(error, PLEAT_ERROR_DIVERGED,
                "%s: the network's output for image %" PRId64
                " is NaN or infinite; train it with a lower learning rate",
                t->data->name, sample);
}

pleat_evaluation blank_evaluation(pleat_task task, int64_t samples, int64_t classes)
{
    return (pleat_evaluation){.task = task,
                              .samples = samples,
                              .classes = classes,
                              .accuracy = NAN,
                              .top5_accuracy = NAN,
                              .dice = NAN,
                              .psnr = NAN,
                              .input_psnr = NAN,
                              .precision = NAN,
                              .recall = NAN,
                              .f1 = NAN,
                              .auc = NAN,
                              .balanced_accuracy = NAN,
                              .mean_of_numbers = {NAN, NAN, NAN}};
}

pleat_status sum_up_losses(const bound_task *t, const double *records, int64_t count,
                           pleat_evaluation **made, pleat_error *error)
{
    pleat_evaluation *result = *made = memory_alloc((int64_t)sizeof *result + float_bytes(count));
    if (!result)
        return FAIL_MEMORY(error, float_bytes(count), "the scores");
    *result = blank_evaluation(t->model->task ? t->model->task : PLEAT_TASK_REGRESSION, count, 0);
    result->losses = (float *)(result + 1);
    for (int64_t i = 0; i < count; i++) {
        if (!isfinite(records[i]))
            return output_is_not_finite(t, i, error);
        result->losses[i] = (float)records[i];
        result->loss += records[i] / (double)count;
    }
    return PLEAT_OK;
}

sample_source samples_of_task(const bound_task *t)
{
    const pleat_model *model = t->model;
    sample_source source = {t->data, model->graph.nodes[0].shape, &model->preprocessing,
                            .seed = model->recipe.seed};
    if (t->data->cases) {
        source.patches.preparation = &model->scans;
        source.patches.foreground_share = model->recipe.foreground_share;
        source.patches.epoch_patches = model->run.images;
    }
    return source;
}
