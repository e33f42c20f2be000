/* Telling a run that has diverged or collapsed from one that has merely not learnt much yet.
 * docs/training.md states the rules. */
#pragma once

#include "task/task.h"

/* The course of the training loss. */
typedef struct {
    double first, peak;  /* of single steps */
    double recent, best; /* the mean over the latest images, and the least that it has been */
    int64_t images;
} loss_record;

loss_record loss_record_start(const pleat_model *model);
void loss_record_add(loss_record *record, double loss, int64_t images);

typedef struct {
    const pleat_progress *progress;
    loss_record losses;
    double loss_now; /* of the next batch */
    int64_t images_now;
    bool moves_statistics; /* batch norm's, which lag, so that early scores say little */
} run_evidence;

/* Collective. Fails with PLEAT_ERROR_DIVERGED if the weights are of no use. Where the losses give
 * cause, it scores a sample of the training images. */
pleat_status check_health(pleat_context *context, const bound_task *t, const run_evidence *run,
                          pleat_error *error);

/* Collective. Whether the model's weights do better than chance on such a sample or, for a task
 * with no level of chance, have not diverged there. True if there is no telling. */
bool has_learnt(pleat_context *context, const bound_task *t, const loss_record *losses);

/* "WHAT at step N", and what to try. */
pleat_status run_has_failed(const pleat_model *model, const char *what, int64_t step,
                            pleat_error *error);
