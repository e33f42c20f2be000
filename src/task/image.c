/* An image from an image, as in denoising and super-resolution. A target is a patch of the image
 * that is wanted, scaled as the model says. infer/ scores whole cases. */
#include "task/gpu/misses.h"
#include "task/patches.h"

static bool suits(const pleat_model *model, const pleat_dataset *data)
{
    return patches_suit(PLEAT_TASK_IMAGE, model, data);
}

static pleat_status bind(bound_task *t, pleat_error *error)
{
    t->record_length = 1;
    return bind_patches(PLEAT_TASK_IMAGE, t, error);
}

static miss_kind kind_of_loss(const bound_task *t)
{
    return t->model->recipe.loss == PLEAT_LOSS_L2 ? SQUARED_MISSES : ABSOLUTE_MISSES;
}

static double loss_on_cpu(const void *user, const loss_call *call)
{
    const bound_task *t = user;
    return miss_loss_on_cpu(kind_of_loss(t), t->target, call);
}

static double loss_on_gpu(const void *user, const loss_call *call)
{
    const bound_task *t = user;
    queue_miss_loss(kind_of_loss(t), call, shape_values(t->target));
    return 0;
}

static void score(const bound_task *t, const float *output, const float *target, double *record)
{
    *record = mean_miss(kind_of_loss(t), t, output, target);
}

static const collapse_check divergence_only = {.levels = levels_of_standard_targets,
                                               .draw = draw_patches};

const task_row task_image = {
    .name = "image",
    .suits = suits,
    .bind = bind,
    .read_target = read_patch_target,
    .loss = {[BACKEND_CPU] = {loss_on_cpu},
             [BACKEND_GPU] = {loss_on_gpu, .scratch_floats = MISS_GROUPS}},
    .losses = 1U << PLEAT_LOSS_L1 | 1U << PLEAT_LOSS_L2,
    .takes_strips = true,
    .score = score,
    .sum_up = sum_up_losses,
    .collapse = &divergence_only,
};
