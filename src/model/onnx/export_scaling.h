/* A model's scaling of pixels, as nodes before its network. */
#pragma once

#include "formats/onnx/writer.h"
#include "model/model.h"

/* From `pixels`, which are 0 to 255, to SCALED_INPUT. */
pleat_status write_scaling(writer *w, const pleat_model *model, const char *pixels,
                           pleat_error *error);
