/* The stages of model_open. */
#pragma once

#include "model/builtin.h"
#include "model/donor.h"
#include "model/unet.h"

typedef struct {
    pleat_context *context;
    const pleat_model_options *options;
    pleat_model_options resumed; /* what that points to, if a checkpoint has added to them */
    const builtin_model *builtin;
    donor source, init, checkpoint; /* those that there are have an open reader */
    donor *weights;                 /* the one that the weights come from, or NULL */
    pleat_task task;                /* SEGMENT, IMAGE or else AUTO */
    pleat_task answers;             /* MULTILABEL, REGRESSION or else AUTO */
    graph graph;
    bool new_head;       /* the weights' last layer is for other classes */
    int head;            /* the first node of that */
    bool measures_norms; /* the graph has been given batch norms that the weights lack */
    pleat_model *model;
} opening;

/* outline.c: the input with the sizes that the options ask for. */
tensor_shape with_asked_sizes(const opening *o, tensor_shape input);

data_outline outline_of(const opening *o);

/* For a source that has been read once: the images' size if it gives a feature map, else timm's,
 * under that of the outline. */
tensor_shape size_for_open_input(const opening *o);

/* fit.c: gives the graph the input and the classes that the options, weights and data call for. */
pleat_status fit_graph(opening *o, pleat_error *error);

/* The last convolution or dense layer of a network that ends in classes; else the node count. */
int head_of(const graph *g);

/* norms.c: changes the graph, if it is to be fine-tuned and looks as if batch norm was folded into
 * it. Once the model is filled, measure_norms sets the new layers; that is collective. */
enum { RESTORED_BATCH = 32 }; /* its recipe's at most, as for the built-in ImageNet networks */
pleat_status restore_norms(opening *o, pleat_error *error);
bool is_restored_norm(const opening *o, const node *n);
pleat_status measure_norms(const opening *o, pleat_error *error);

/* split.c: how the ranks are to share the graph; collective. */
pleat_status choose_split(const opening *o, rank_split *split, pleat_error *error);
int64_t intended_batch(const opening *o);

/* stages.c: gives each node its stage, if the split has a pipeline; collective. */
pleat_status choose_stages(opening *o, rank_split split, pleat_error *error);
int64_t intended_micro_batches(const opening *o, rank_split split);
void list_intended_frozen(const opening *o, bool *frozen); /* by node number */

/* preparation.c: how the new model prepares its images. */
pleat_status read_timm_config(const opening *o, donor *d, pleat_error *error);
pleat_status fill_preprocessing(const opening *o, pleat_error *error);

/* What the weights' file says of itself, or NULL. */
static inline const pleat_model *described(const opening *o)
{
    return o->weights ? o->weights->model : NULL;
}

/* scan_network.c. The data if they are cases, or else NULL. */
const pleat_dataset *cases_of(const opening *o);

/* Sets o->task from the options, the data and the weights that have been opened so far. */
pleat_status settle_task(opening *o, pleat_error *error);

/* The same from the graph, for options->for_scans. */
pleat_status infer_task(opening *o, pleat_error *error);

/* The channels that the cases call for in the output. */
int64_t outputs_for_cases(const opening *o);

/* The built-in U-Net for the cases, or for usual images if there are none. */
pleat_status plan_unet(const opening *o, bool by_slices, unet_plan *plan, pleat_error *error);

/* Sets o->graph to that, and says what was chosen. */
pleat_status read_unet(opening *o, pleat_error *error);

/* Its patch, rounded up until the network, whose size is free, takes it. */
pleat_status plan_patch_of(const opening *o, const graph *g, tensor_shape *patch,
                           pleat_error *error);

/* Changes the head's settings, if the cases need a new one. */
pleat_status fit_head_of_voxels(opening *o, pleat_error *error);

/* scan_model.c: the task, the preparation and the classes; and then the recipe. */
pleat_status fill_scans(const opening *o, pleat_error *error);
pleat_status fill_scan_recipe(const opening *o, pleat_error *error);
int64_t usual_batch_of_patches(pleat_task task, tensor_shape patch);

/* Whether the network takes a file's fastest axis first: as asked, or as its weights say. */
bool reverses_axes(const opening *o);

/* That of a run that segments; else PLEAT_LOSS_DEFAULT. It needs only the graph. */
pleat_status foresee_loss(const opening *o, pleat_loss *loss, pleat_error *error);

/* answers.c. Sets o->answers, as a part of settle_task. */
pleat_status settle_answers(opening *o, pleat_error *error);

/* For such a task: the model's task, the names of its outputs, and their units. */
pleat_status fill_answers(const opening *o, pleat_error *error);

/* fill.c: makes the model from the graph. */
pleat_status fill_model(opening *o, pleat_error *error);
