/* Tensors that a model keeps in files beside it: ONNX's "external data". */
#pragma once

#include <limits.h>

#include "formats/onnx/message.h"

static inline bool in_side_file(const Onnx__Tensor *tensor)
{
    return tensor->data_location == 1;
}

/* Once every symbolic link has been followed, the file must be inside the model's folder, or in the
 * very folder where the model's own links end, as in a Hugging Face cache. */
pleat_status side_file_find(const Onnx__Tensor *tensor, const char *model_path, char path[PATH_MAX],
                            pleat_error *error);

/* Reads the tensor's `size` bytes, or only checks that they are there if `bytes` is NULL. */
pleat_status side_file_read(const Onnx__Tensor *tensor, const char *model_path, void *bytes,
                            int64_t size, pleat_error *error);
