/* Arithmetic with a constant for each of a layer's channels, or one for all. That becomes a bias, a
 * learnt scale, or a layer of constants, which takes in any more such arithmetic. */
#pragma once

#include "ops/onnx/forms.h"

/* Whether the constant, which has its numbers, can be taken for one of + - * /. */
bool suits_channels(char operation, const value *constant, bool comes_first);

pleat_status combine_by_channel(importer *im, char operation, const value *x, const value *constant,
                                bool comes_first, pleat_error *error);

/* Whether adding the constant would make it the bias of x's layer. */
bool is_bias_of(const importer *im, const value *x, const value *constant);

/* For a term of a residual sum. If that is a layer with weights, times an initializer, the factors
 * are a layer scale, and learn. */
pleat_status find_layer_scale(importer *im, const value *term, pleat_error *error);
