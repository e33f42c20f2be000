/* Models in ONNX files. docs/onnx.md lists the operators and the limits. */
#pragma once

#include "formats/onnx/message.h"
#include "model/model.h"

/* What fills the sizes that a file leaves symbolic. */
typedef struct {
    tensor_shape image; /* zeros where it is unknown */
    /* Arrays like the first inputs, which go before that. */
    const pleat_tensor *examples;
    int64_t example_count;
} known_sizes;

/* `context` is for notices, and may be NULL. */
pleat_status onnx_read(const pleat_context *context, reader *in, known_sizes input,
                       pleat_model **model, pleat_error *error);

/* `with_scaling` makes the graph take pixels of 0 to 255. */
pleat_status onnx_save(const pleat_model *model, const char *path, bool with_scaling,
                       pleat_error *error);
