/* The ONNX operators that can be imported. A new one is a function and a row in operators.c. */
#pragma once

#include "model/onnx/importer.h"

/* Sets im->result from im->node and im->inputs. */
typedef pleat_status import_function(importer *im, pleat_error *error);

bool is_supported(const Onnx__Node *source);

/* Checks the current node's inputs and attributes against its row, and imports it. */
import_function import_node;

/* import_windows.c */
import_function import_conv, import_max_pool, import_average_pool, import_global_average_pool,
    import_global_max_pool, import_reduce_mean, import_pad, import_averaging_product;

/* import_linear.c */
import_function import_gemm, import_matmul, import_batch_norm, import_add, import_sub, import_mul,
    import_div;

/* import_activations.c */
import_function import_relu, import_sigmoid, import_tanh, import_swish, import_clip, import_dropout,
    import_softmax;

/* import_shapes.c */
import_function import_identity, import_cast, import_flatten, import_reshape, import_squeeze,
    import_unsqueeze, import_concat;

/* import_constants.c */
import_function import_constant, import_constant_of_shape, import_shape, import_gather,
    import_slice, import_transpose, import_expand, fold_concat;

/* `operation` is one of + - * /, on the two constant inputs. */
pleat_status fold_arithmetic(importer *im, char operation, pleat_error *error);

/* Transposes a constant of rank 2 in place. A stored one is not read for that. */
pleat_status transpose_matrix(importer *im, value *matrix, pleat_error *error);

/* The number that was written before it became a float: 0.1, not 0.100000001. */
double decimal_of(double rounded);
