/* ONNX's arithmetic between two values: images, constants, or one of each. */
#pragma once

#include "ops/onnx/forms.h"

extern const op op_add, op_broadcast_add, op_sub, op_mul, op_div, op_pow, op_min, op_max;

extern const onnx_operator arithmetic_operators[];

/* Sets im->result. The operation is one of + - * / ^, or < and > for the lesser and the greater. */
pleat_status combine_values(importer *im, char operation, value a, value b, pleat_error *error);

/* Turns im->result, a layer without a bias, into alpha * result + beta * addend. The addend may be
 * NULL. */
pleat_status scale_and_shift_result(importer *im, double alpha, double beta, value *addend,
                                    pleat_error *error);
