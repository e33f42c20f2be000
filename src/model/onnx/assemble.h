/* From the importer's draft to a model. */
#pragma once

#include "model/model.h"
#include "ops/onnx/importer.h"

/* A model of the layers that lead to `output`, with their weights. */
pleat_status assemble_model(importer *im, int output, pleat_model **model, pleat_error *error);
