/* Constants of an ONNX graph that a layer must hold, because their reader takes only images. */
#pragma once

#include "ops/onnx/forms.h"
#include "ops/onnx/order.h"

/* Makes *v an image in this order, if it is a constant. This overwrites im->result. */
pleat_status require_computed(importer *im, value *v, const axis_order *order, pleat_error *error);

/* Makes an image of im->result, a constant that is one sample's share of it. */
pleat_status give_each_sample(importer *im, pleat_error *error);
