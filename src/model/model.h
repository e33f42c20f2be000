/* A graph with its weights, class names and preprocessing, and the state of its training. */
#pragma once

#include <pleat/train.h>
#include <string.h>

#include "base/names.h"
#include "comm/grid.h"
#include "model/description.h"
#include "model/model_ends.h"
#include "model/scan_preparation.h"
#include "model/training_record.h"

/* From pixels, as 0 to 1, to the network's input. */
typedef struct {
    pleat_standardize standardize; /* by channel, by image, or not at all */
    float *mean, *deviation;       /* of each channel; 0 and 1 unless standardising by channel */
    int64_t resize; /* an image's shorter side before its centre is cut out; 0 to just cover the
                       input */
    bool bicubic;   /* rather than bilinear */
    bool is_stated; /* by the file that the model was read from */
    /* That file's graph scales pixels of 0 to 255 itself, so a raw input holds such pixels. */
    bool in_graph;
} preprocessing;

/* Which of a run's epochs has scored best so far. Whole numbers are all 64 bits, as in the file. */
typedef struct {
    int64_t step, epoch; /* both 0 until a whole epoch has been scored */
    double score, loss;  /* a higher score is better, and then a lower loss */
    int64_t samples;     /* that were scored; another number makes the scores incomparable */
    int64_t gain_epoch;  /* the last one that raised the score */
    /* The number of a last epoch that was cut short, if it beat that one; else 0. It is kept apart
     * so that a run which is made longer has the same best as one that was so from the start. */
    int64_t short_winner;
    int64_t awaits_score; /* the run's step ended an epoch, which has not been scored */
    float *spare;         /* an arena with that epoch's weights, or else the last step's */
    bool is_swapped;      /* the latter, and the model has the former */
} best_epoch;

/* With the model's recipe, all that a run needs to go on as if it had never stopped. The order of
 * the data and every random choice follow from the seed and the step. */
typedef struct {
    int64_t step;      /* 0 if there is no run */
    int64_t images;    /* in the training set */
    double loss_sum;   /* over the images of the epoch so far */
    float *moments[2]; /* arenas like the weights': SGD's velocity, or AdamW's two */
    char *freeze;      /* the recipe's */
    char machine[128]; /* the instruction set, precision, threads and ranks of the choices */
    name_list choices; /* the tuner's */
    best_epoch best;
} training_state;

struct pleat_model {
    graph graph;
    float *weights;   /* the graph's arena */
    rank_split split; /* as it was opened */
    int part;         /* of the network, whose parameters it holds; see split_holder_at */
    sizes_text split_text;
    name_list classes;      /* one for each label; see task/loss.h */
    bool classes_are_named; /* rather than merely numbered */
    preprocessing preprocessing;
    /* SEGMENT or IMAGE, for which `scans` takes the place of the preprocessing; else AUTO. */
    pleat_task task;
    scan_preparation scans;
    bool scans_are_assumed; /* neither training nor the model's file has set them */
    /* See answer_task.h. */
    struct {
        pleat_task task;         /* MULTILABEL or REGRESSION; else AUTO */
        float *mean, *deviation; /* of each number of a regression; else NULL */
    } answers;
    pleat_train_options recipe;
    training_state run;
    training_record record;
    pleat_model_info info;
    model_ends ends; /* that the info points to */
    name_list files; /* that it was read from */
    /* While it is being trained, this copies the weights and moments back from the device. */
    pleat_status (*refresh)(void *trainer, pleat_error *error);
    /* While it is being trained, this fails if the run has diverged or collapsed. Collective. */
    pleat_status (*check_health)(void *trainer, const pleat_context *context, pleat_error *error);
    void *trainer; /* NULL unless it is being trained */
};

/* A model with zero weights, no classes, and statistics that change nothing. It takes over the
 * graph. */
pleat_status model_create(graph *g, pleat_model **model, pleat_error *error);
pleat_status model_parse(slice description, const data_outline *data, pleat_model **model,
                         pleat_error *error);

/* The same with no memory for the weights. */
pleat_status model_create_empty(graph *g, pleat_model **model, pleat_error *error);
void model_destroy(pleat_model *model);

/* Records that the graph's parameters are those of this part. */
void model_set_split(pleat_model *model, rank_split split, int part);

/* The split that runs the model on these ranks, which must hold its parts in order. */
pleat_status model_split_on(const pleat_model *model, const comm *world, rank_split *split,
                            pleat_error *error);

/* Gives one node, or all, their initial weights. */
void model_randomize_node(pleat_model *model, const node *n, uint64_t seed);
void model_randomize(pleat_model *model, uint64_t seed);

static inline int64_t labels_of(int64_t outputs)
{
    return outputs == 1 ? 2 : outputs;
}

static inline bool has_one_output(const pleat_model *model)
{
    return shape_values(graph_output(&model->graph)) == 1;
}

/* Names the labels. Any past the end of `names`, which may be empty, are named by their index. */
pleat_status model_set_classes(pleat_model *model, const name_list *names, pleat_error *error);
#define UNUSED_CLASS "unused-"

static inline bool is_unused_class(const char *name)
{
    return strncmp(name, UNUSED_CLASS, strlen(UNUSED_CLASS)) == 0;
}

/* Adds a path to the files that the model was read from. */
pleat_status model_note_file(pleat_model *model, const char *path, pleat_error *error);

/* Starts a run at step 0, with zero moments for the recipe's optimizer. */
pleat_status model_start_run(pleat_model *model, const pleat_train_options *recipe,
                             pleat_error *error);

/* Leaves the model with its weights and no run. */
void model_forget_run(pleat_model *model);

/* Makes this the model's recipe, with its own copy of `freeze`. */
pleat_status model_keep_recipe(pleat_model *model, const pleat_train_options *recipe,
                               pleat_error *error);

/* Whether the run has two sets of weights: its best epoch's, and its last step's. */
static inline bool has_spare_weights(const pleat_model *model)
{
    const training_state *run = &model->run;
    return !model->recipe.keep_last && run->best.step > 0 && run->best.step != run->step;
}

/* Whether the former are the ones to use. */
static inline bool keeps_earlier_weights(const pleat_model *model)
{
    return has_spare_weights(model) && !model->run.best.short_winner;
}

/* Gives the run that arena, unless it has it. */
pleat_status model_alloc_spare(pleat_model *model, pleat_error *error);

/* Brings the info up to date with the run. */
void model_describe_run(pleat_model *model);

/* Must come before the weights or the moments are read. */
static inline pleat_status model_refresh(const pleat_model *model, pleat_error *error)
{
    return model->refresh ? model->refresh(model->trainer, error) : PLEAT_OK;
}

bool model_is_finite(const pleat_model *model);

/* Refuses a model whose constants take its sigmoids past 0 or 1, where no loss is defined. */
pleat_status check_has_loss(const pleat_model *model, pleat_error *error);
