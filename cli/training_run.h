/* The state of `pleat train`. */
#pragma once

#include "cli.h"

typedef struct {
    const arguments *args;
    pleat_context *context;
    pleat_dataset *training, *held_out;
    pleat_model *model;
    const pleat_model_info *info;
    int64_t first_step;
    pleat_evaluation *score;
    int64_t scored_step; /* whose weights that is of; 0 until an epoch has been scored */
    bool is_unscored;    /* no held-out image is new, so the score is never shown */
    progress_display display;
    history history;
    checkpoint checkpoint;
    bool save_was_skipped; /* the last time that one was due */
    pleat_error trouble;   /* what went wrong between two steps */
} training_run;

/* recipe.c: the model's own, with the changes that the flags ask for. */
pleat_train_options recipe_of(const arguments *args, const pleat_model *model);

/* train_summary.c: the report, and the closing lines or the JSON. All ranks must call it. */
pleat_status summarize_run(const training_run *t, pleat_error *error);
