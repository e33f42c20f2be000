/* Shapes with more axes than a layer has. Neighbours merge at no cost, since that is a reshape. */
#pragma once

#include "ops/onnx/importer.h"

/* With leading axes of size 1. */
onnx_shape shape_with_rank(const onnx_shape *s, int rank);
/* If the value has more axes than a layer, merges those before this one, and those after it.
 * Returns the axis's new number. */
int fold_around(const importer *im, value *v, int axis);
/* A layer's shape for so many values, which keeps the last axes apart. */
tensor_shape shape_holding(onnx_shape sizes, int *spatial_axes);

/* For one or two values that are broadcast together and then reduced over *axes, and have more axes
 * than a layer: merges the neighbours that this treats alike, and gives the shape that the result
 * must get back. False if it has changed nothing. */
bool merge_like_axes(const importer *im, value *const *values, int count, unsigned *axes,
                     onnx_shape *result);
