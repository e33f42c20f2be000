/* Tensors that a model keeps in files beside it: ONNX's "external data". */
#pragma once

#include "io/onnx/message.h"

static inline bool in_side_file(const Onnx__Tensor *tensor)
{
    return tensor->data_location == 1;
}

/* Reads the tensor's `size` bytes, or only checks that they are there if `bytes` is NULL. The file
 * must be inside the folder of `model_path` once every symbolic link has been followed. */
pleat_status side_file_read(const Onnx__Tensor *tensor, const char *model_path, void *bytes,
                            int64_t size, pleat_error *error);
