/* Making a model: a network from its source, fitted to the data, with new or trained weights. */
#pragma once

#include "backend/context.h"
#include "model/model.h"

/* From a built-in name or a file, or from the text of a description. */
pleat_status model_open(pleat_context *context, const char *source,
                        const pleat_model_options *options, pleat_model **model,
                        pleat_error *error);
pleat_status model_open_text(pleat_context *context, slice description,
                             const pleat_model_options *options, pleat_model **model,
                             pleat_error *error);

/* Only the graph, and how it would be trained. */
typedef struct {
    graph graph;
    int64_t batch;
    pleat_loss loss; /* of a segmentation; else PLEAT_LOSS_DEFAULT */
} training_outline;

pleat_status model_outline(pleat_context *context, const char *source,
                           const pleat_model_options *options, training_outline *outline,
                           pleat_error *error);
