#pragma once

#include "ops/onnx/order.h"

/* Joins images and constants along one of ONNX's axes, into im->result. */
pleat_status join_values(importer *im, value *const *parts, int count, int axis,
                         pleat_error *error);
