/* Descriptions of well-known networks. */
#pragma once

#include "model/description.h"

typedef void describe_function(tensor_shape input, text_buffer *text);

/* With the tensor names of torchvision. */
describe_function describe_lenet5, describe_lenet5_tanh, describe_alexnet, describe_vgg16,
    describe_resnet18, describe_resnet20, describe_resnet50, describe_mobilenet_v2;

/* With timm's. */
describe_function describe_efficientnet_b0, describe_mobilenet_v3_large, describe_convnext_atto;
