/* Operators that are folded as they are read, because all their inputs are constants. */
#pragma once

#include "ops/onnx/forms.h"

extern const onnx_operator constant_operators[];

/* `operation` is one of + - * /, on the two constant inputs. */
pleat_status fold_arithmetic(importer *im, char operation, pleat_error *error);

enum { MOST_FOLDED_INPUTS = 3 };

/* One number of the result, from one of each input. */
typedef pleat_status element_function(const importer *im, const double *numbers, double *result,
                                      pleat_error *error);

/* Of the current node's inputs, broadcast by NumPy's rules. */
pleat_status fold_elements(importer *im, bool integer, element_function *compute,
                           pleat_error *error);

/* Axis i of a constant or an image becomes what axis order[i] was. */
pleat_status transpose_value(importer *im, value *v, const int *order, pleat_error *error);

/* a * b or a / b, one of which is a multiple of a batch of open size. False if the result is not
 * such a multiple, or a known number. */
bool compute_with_batch(double a, char operation, double b, double *result);
pleat_status refuse_batch_size(pleat_error *error);

/* A position that may count from the end, clamped as Python's slices are. */
static inline int64_t slice_bound(int64_t position, int64_t size, int64_t least, int64_t most)
{
    return clamp64(position < 0 ? position + size : position, least, most);
}
