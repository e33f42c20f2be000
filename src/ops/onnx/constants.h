/* Operators that are folded as they are read, because all their inputs are constants. */
#pragma once

#include "ops/onnx/forms.h"

extern const onnx_operator constant_operators[];

/* `operation` is one of + - * /, on the two constant inputs. */
pleat_status fold_arithmetic(importer *im, char operation, pleat_error *error);

/* Transposes a constant of rank 2 in place. A stored one is not read for that. */
pleat_status transpose_matrix(importer *im, value *matrix, pleat_error *error);
