/* From the importer's draft to a model. */
#pragma once

#include "model/model.h"
#include "ops/onnx/importer.h"

/* A model of the layers that lead to the draft's outputs, with their weights. */
pleat_status assemble_model(importer *im, pleat_model **model, pleat_error *error);
