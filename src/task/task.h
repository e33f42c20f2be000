/* A *task* is what a network is trained to do: its targets, its loss, how its results are scored,
 * and what they mean. Each task is a file in this folder, and a row in list.c. */
#pragma once

#include "data/feed.h"
#include "model/model.h"
#include "runtime/loss_call.h"

/* A task, set up for one model and one data set. */
typedef struct {
    const struct task_row *row;
    const pleat_model *model;
    const pleat_dataset *data;
    /* Set by the row's `bind`. */
    tensor_shape target;    /* of one sample */
    int64_t record_length;  /* doubles in the record of one sample's scores */
    int64_t scratch_floats; /* that the loss needs for each sample, beside its row's */
    void *state;
} bound_task;

typedef struct {
    loss_function *take;    /* its `user` is the bound_task */
    int64_t scratch_floats; /* for each sample */
} task_loss;

/* Losses against which a run's own can be judged. */
typedef struct {
    double chance;  /* the least loss of an answer that is the same for every sample */
    double even;    /* the loss when all outputs are 0 */
    double entropy; /* of the targets */
} loss_levels;

/* Why the course of a run's loss suggests that the network has collapsed. */
typedef enum {
    SIGN_NONE,
    SIGN_ROSE,     /* by enough to silence every rectifier of a layer */
    SIGN_STUCK,    /* at chance, after a wild step or a whole run */
    SIGN_FELL_BACK /* to chance, after it had learnt */
} collapse_sign;

/* Some training samples, and how many of all of them each stands for. */
typedef struct {
    int64_t count, *indices;
    double *weights;
} sample_draw;

/* How to tell that a network has given up, and gives one answer to everything. */
typedef struct {
    const char *one_answer; /* the end of "the network has collapsed to..." */
    loss_levels (*levels)(const bound_task *t);
    /* Fills a draw that starts empty, with room for `most`. Without it, they are evenly spaced. */
    pleat_status (*draw)(const bound_task *t, int64_t most, sample_draw *draw, pleat_error *error);
    bool (*has_collapsed)(const bound_task *t, const sample_draw *draw,
                          const pleat_evaluation *score, collapse_sign sign);
} collapse_check;

typedef struct task_row {
    const char *name;
    bool (*suits)(const pleat_model *model, const pleat_dataset *data); /* `data` may be NULL */
    /* Refuses a model and data that do not go together, or else sets the rest of *t. */
    pleat_status (*bind)(bound_task *t, pleat_error *error);
    void (*release)(void *state); /* even after a failure; it is not called for NULL */

    /* The target of sample `i` of a batch, in CDHW. Several threads call it at once. */
    void (*read_target)(const bound_task *t, const batch *samples, int64_t i, float *to);

    task_loss loss[BACKEND_COUNT];      /* a back end that is left out cannot train the task */
    unsigned losses;                    /* a bit for each pleat_loss that it offers */
    bool sums_over_batch, takes_strips; /* see loss_needs */
    bool weighs_classes;                /* as the recipe's class_weights say */

    /* Each sample is scored on its own, by whichever rank has it, into a record of zeros. So a
     * result does not depend on the batches or the ranks, and only the records travel. */
    void (*score)(const bound_task *t, const float *output, const float *target, double *record);
    /* Makes one allocation, with at least the loss and each sample's. It fails with
     * PLEAT_ERROR_DIVERGED if a record shows an output that was not finite. */
    pleat_status (*sum_up)(const bound_task *t, const double *records, int64_t count,
                           pleat_evaluation **made, pleat_error *error);

    /* From one sample's output to what it means, such as probabilities. Optional for a task that
     * suits no model without data. */
    void (*decode)(const pleat_model *model, const float *output, double *values);

    const collapse_check *collapse; /* optional */
} task_row;

/* Where the samples come from, as they are in training but for their augmentation. */
sample_source samples_of_task(const bound_task *t);

/* One with no score and no array, for a sum_up to fill in. */
pleat_evaluation blank_evaluation(pleat_task task, int64_t samples, int64_t classes);

/* The sum_up of a row whose record is only the sample's loss. */
pleat_status sum_up_losses(const bound_task *t, const double *records, int64_t count,
                           pleat_evaluation **made, pleat_error *error);

/* For a row's sum_up. */
pleat_status output_is_not_finite(const bound_task *t, int64_t sample, pleat_error *error);
