/* Arithmetic with a constant for each channel, which becomes a bias or a layer of constants. */
#pragma once

#include "ops/onnx/forms.h"

extern const onnx_operator arithmetic_operators[];

/* Turns im->result, a layer without a bias, into alpha * result + beta * addend. The addend is a
 * constant, or NULL. */
pleat_status scale_and_shift_result(importer *im, double alpha, double beta, value *addend,
                                    pleat_error *error);
