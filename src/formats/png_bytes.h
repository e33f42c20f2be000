/* A whole PNG file in memory. */
#pragma once

#include "base/error.h"
#include "tensor/shape.h"

/* Of [h][w][c] bytes, grey or RGB. `name` is for messages. Free *bytes even on failure. */
pleat_status encode_png(const char *name, tensor_shape shape, const uint8_t *pixels, void **bytes,
                        size_t *size, pleat_error *error);
