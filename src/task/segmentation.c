/* A class for each voxel. A target is a patch of classes as floats, with -1 where a voxel is
 * ignored. Patches are scored only to tell whether a run is healthy; infer/ scores whole cases. */
#include <math.h>

#include "base/memory.h"
#include "task/gpu/dice_loss.h"
#include "task/loss.h"
#include "task/patches.h"

static bool suits(const pleat_model *model, const pleat_dataset *data)
{
    return patches_suit(PLEAT_TASK_SEGMENT, model, data);
}

static dice_loss loss_of(const bound_task *t)
{
    const pleat_model *model = t->model;
    return (dice_loss){(pleat_loss)model->recipe.loss, model->info.output[0],
                       model->recipe.label_smoothing};
}

/* A record is a row of sums, and then the voxels that are taken for foreground. The state is room
 * for a GPU's rows. */
static pleat_status bind(bound_task *t, pleat_error *error)
{
    TRY(bind_patches(PLEAT_TASK_SEGMENT, t, error));
    const int64_t outputs = loss_of(t).outputs;
    t->record_length = dice_row_length(outputs) + 1;
    t->scratch_floats = dice_scratch_floats(outputs);
    t->state = memory_zeroed(2 * t->record_length, sizeof(double));
    return t->state ? PLEAT_OK : FAIL_MEMORY(error, 16 * t->record_length, "the loss");
}

static double loss_on_cpu(const void *user, const loss_call *call)
{
    const dice_loss loss = loss_of(user);
    return dice_loss_on_cpu(&loss, call);
}

static double loss_on_gpu(const void *user, const loss_call *call)
{
    const bound_task *t = user;
    const dice_loss loss = loss_of(t);
    double *rows = t->state;
    queue_dice_loss(&loss, call, (dice_rows){rows, (float *)(rows + t->record_length)});
    return 0;
}

static void decode(const pleat_model *model, const float *logits, double *probabilities)
{
    output_probabilities((pleat_output_kind)model->info.output_kind, logits, model->info.output[0],
                         probabilities);
}

/* ---- Whether it has collapsed ---- */

static void score(const bound_task *t, const float *output, const float *target, double *record)
{
    const dice_loss loss = loss_of(t);
    const int64_t voxels = shape_pixels(t->target), lone = loss.outputs == 1;
    const bool channels_last = t->model->graph.output_ends[0].channels_last;
    float logits[MAX_SCAN_CLASSES] = {0}, misses[MAX_SCAN_CLASSES] = {0};
    for (int64_t v = 0; v < voxels; v++) {
        const int64_t own = (int64_t)target[v];
        if (own < 0)
            continue;
        bool is_foreground = false;
        for (int64_t k = 0; k < loss.outputs; k++) {
            logits[lone + k] = output[channels_last ? v * loss.outputs + k : k * voxels + v];
            is_foreground |= logits[lone + k] > logits[0];
        }
        record[SUM_OF_ENTROPY] += cross_entropy(logits, lone + loss.outputs, own, 0, 1, misses);
        record[SUM_OF_VOXELS]++;
        record[t->record_length - 1] += is_foreground;
        for (int64_t k = 0; k < loss.outputs; k++) {
            double *sums = record + sums_of_output(k);
            const double is_own = own == lone + k, probability = misses[lone + k] + is_own;
            sums[SUM_PREDICTED] += probability;
            sums[SUM_TRUE] += is_own;
            sums[SUM_SHARED] += is_own * probability;
        }
    }
}

typedef struct {
    pleat_evaluation common;
    bool finds_foreground;
    bool tells_classes_apart; /* some class is a tenth more likely on its voxels than elsewhere */
    float losses[];
} patch_scores;

static bool tells_classes_apart(int64_t outputs, const double *all)
{
    bool has_foreground = false;
    for (int64_t k = outputs > 1; k < outputs; k++) {
        const double *own = all + sums_of_output(k), others = all[SUM_OF_VOXELS] - own[SUM_TRUE];
        has_foreground |= own[SUM_TRUE] > 0;
        if (own[SUM_SHARED] * others > 1.1 * (own[SUM_PREDICTED] - own[SUM_SHARED]) * own[SUM_TRUE])
            return true;
    }
    return !has_foreground;
}

static pleat_status sum_up(const bound_task *t, const double *records, int64_t count,
                           pleat_evaluation **made, pleat_error *error)
{
    const dice_loss loss = loss_of(t);
    double *all = t->state;
    for (int64_t sum = 0; sum < t->record_length; sum++) {
        all[sum] = 0;
        for (int64_t i = 0; i < count; i++)
            all[sum] += records[i * t->record_length + sum];
    }
    patch_scores *scores = memory_zeroed(1, sizeof *scores + (size_t)float_bytes(count));
    if (!scores)
        return FAIL_MEMORY(error, float_bytes(count), "the scores");
    *made = &scores->common;
    scores->common = (pleat_evaluation){.samples = count, .losses = scores->losses};
    scores->finds_foreground = all[t->record_length - 1] > 0;
    scores->tells_classes_apart = tells_classes_apart(loss.outputs, all);
    for (int64_t i = 0; i < count; i++) {
        const double *own = records + i * t->record_length;
        if (!isfinite(own[SUM_OF_ENTROPY]))
            return output_is_not_finite(t, i, error);
        scores->losses[i] = (float)dice_loss_of_sums(
            &loss, loss.kind == PLEAT_LOSS_BATCH_DICE ? all : own, 0, NULL);
        scores->common.loss += scores->losses[i] / (double)count;
    }
    return PLEAT_OK;
}

/* Chance gives every voxel the classes' shares, each of which is then also its soft Dice. */
static loss_levels levels(const bound_task *t)
{
    const int64_t classes = t->data->classes.count, *voxels = t->data->info.cases->class_voxels;
    const double dice_weight = loss_of(t).kind != PLEAT_LOSS_CROSS_ENTROPY;
    double total = 0, chance = dice_weight;
    for (int64_t k = 0; k < classes; k++)
        total += (double)voxels[k];
    for (int64_t k = 0; k < classes; k++) {
        const double share = voxels[k] > 0 ? (double)voxels[k] / total : 1;
        chance -= share * log(share);
        chance -= k > 0 && voxels[k] > 0 ? dice_weight * share / (double)(classes - 1) : 0;
    }
    return (loss_levels){chance, log((double)t->model->scans.classes) + dice_weight, chance};
}

/* A short run may find no voxel of a rare class yet, though its probabilities are on their way. */
static bool has_collapsed(const bound_task *t, const sample_draw *draw,
                          const pleat_evaluation *score, collapse_sign sign)
{
    const patch_scores *scores = (const patch_scores *)score;
    return !scores->finds_foreground && !scores->tells_classes_apart;
}

static const collapse_check collapse_to_background = {.one_answer = "background everywhere",
                                                      .levels = levels,
                                                      .draw = draw_patches,
                                                      .has_collapsed = has_collapsed};

const task_row task_segmentation = {
    .name = "segment",
    .suits = suits,
    .bind = bind,
    .release = free,
    .read_target = read_patch_target,
    .loss = {[BACKEND_CPU] = {loss_on_cpu}, [BACKEND_GPU] = {loss_on_gpu}},
    .losses = 1U << PLEAT_LOSS_DICE | 1U << PLEAT_LOSS_BATCH_DICE | 1U << PLEAT_LOSS_CROSS_ENTROPY,
    .sums_over_batch = true,
    .takes_strips = true,
    .score = score,
    .sum_up = sum_up,
    .decode = decode,
    .collapse = &collapse_to_background,
};
