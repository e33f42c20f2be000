/* A model keeps the options by which its labels were read, so that it is scored, and its run goes
 * on, against the same ones. */
#pragma once

#include "backend/context.h"
#include "data/dataset.h"

/* Free *text. It is NULL if none of those options is set. */
pleat_status label_options_to_json(const pleat_dataset *data, char **text, pleat_error *error);

/* As dataset_open, with the options that the file `model` keeps; <pleat/splits.h> has the rules. */
pleat_status dataset_open_for_model(const pleat_context *context, const char *path,
                                    const char *model, const pleat_dataset_options *options,
                                    pleat_dataset *data, pleat_error *error);
