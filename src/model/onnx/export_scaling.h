/* A model's scaling of pixels, as nodes before its network; and of numbers, as nodes after it. */
#pragma once

#include "formats/onnx/writer.h"
#include "model/model.h"

/* From `pixels`, which are 0 to 255, to SCALED_INPUT. */
pleat_status write_scaling(writer *w, const pleat_model *model, const char *pixels,
                           pleat_error *error);

/* Gives a regression's `result`, of this rank, its units, by way of STANDARD_OUTPUT. */
const char *write_units(writer *w, const pleat_model *model, const char *result, int rank);
