#include "train/same_run.h"

#include "comm/sameness.h"

pleat_status check_same_run(const comm *world, const bound_task *t, int64_t steps,
                            bool scores_epochs, pleat_error *error)
{
    const pleat_train_options *o = &t->model->recipe;
    const training_state *run = &t->model->run;
    const int64_t batch_size = min64(o->batch, run->images);
    const struct {
        const char *name;
        double value;
    } settings[] = {{"the number of images", (double)t->data->images.count},
                    {"batch", (double)batch_size},
                    {"micro_batches", (double)clamp64(o->micro_batches, 1, batch_size)},
                    {"the first step", (double)run->step},
                    {"steps", (double)steps},
                    {"seed", (double)(o->seed % 1000000000000037)},
                    {"optimizer", (double)o->optimizer},
                    {"learning_rate", o->learning_rate},
                    {"momentum", o->momentum},
                    {"nesterov", o->nesterov != 0},
                    {"beta2", o->beta2},
                    {"epsilon", o->epsilon},
                    {"weight_decay", o->weight_decay},
                    {"schedule", (double)o->schedule},
                    {"warmup", o->warmup},
                    {"label_smoothing", o->label_smoothing},
                    {"clip_norm", o->clip_norm},
                    {"loss", (double)o->loss},
                    {"foreground_share", o->foreground_share},
                    {"class_weights", (double)o->class_weights},
                    {"whether epochs are scored", scores_epochs},
                    {"keep_last", o->keep_last != 0},
                    {"patience", (double)o->patience},
                    {"the samples of an epoch", (double)run->images},
                    {"augment", (double)o->augment},
                    {"local_batchnorm", o->local_batchnorm != 0},
                    {"gradient_dtype", (double)max64(o->gradient_dtype, PLEAT_DTYPE_FP32)}};
    for (int i = 0; i < COUNT_OF(settings); i++)
        TRY(comm_check_same_number(world, settings[i].name, settings[i].value, error));
    return comm_check_same(world, "freeze", o->freeze ? o->freeze : "none", error);
}
