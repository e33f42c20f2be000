/* Models in ONNX files. docs/onnx.md lists the operators and the limits. */
#pragma once

#include "formats/onnx/message.h"
#include "model/model.h"

/* `input` fills the sizes that the file leaves symbolic, and is zeros if they are unknown.
 * `context` is for notices, and may be NULL. */
pleat_status onnx_read(const pleat_context *context, reader *in, tensor_shape input,
                       pleat_model **model, pleat_error *error);

/* `with_scaling` makes the graph take pixels of 0 to 255. */
pleat_status onnx_save(const pleat_model *model, const char *path, bool with_scaling,
                       pleat_error *error);
