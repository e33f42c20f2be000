/* The recipe and the state of a run, as JSON text. The optimizer's moments are tensors. */
#pragma once

#include "model/model.h"

#define KEY_TRAINING "pleat.training"

/* Free the text. NULL if memory runs out. */
char *training_to_json(const pleat_model *model);

/* The oldest version of the format whose readers understand all of that text. */
int training_version(const pleat_model *model);

/* Sets the model's recipe, and its run without the moments. */
pleat_status training_from_json(const char *text, pleat_model *model, pleat_error *error);

/* "optimizer.KIND.TENSOR", with the name that PyTorch gives moment `index` of the model's
 * optimizer; empty if it has no such moment. The spare weights count as a third one. */
enum { SPARE_WEIGHTS = 2, RUN_ARENAS };

typedef struct {
    char chars[sizeof(tensor_name) + 32];
} moment_name;

#define MOMENT_PREFIX "optimizer."
moment_name name_of_moment(const pleat_model *model, int index, const node *n, int tensor);
