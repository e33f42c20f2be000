#pragma once

#include "ops/onnx/importer.h"

/* For two images in one order, of which arithmetic is about to make a layer: moves `v` back before
 * any Expand that broadcasting with the other does as well. Only its layer is then of use. */
void skip_repeats(const importer *im, value *v, const value *other);
