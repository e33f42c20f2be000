/* Descriptions of well-known networks, with the tensor names of torchvision. */
#pragma once

#include "model/description.h"

typedef void describe_function(tensor_shape input, text_buffer *text);

describe_function describe_lenet5, describe_lenet5_tanh, describe_alexnet, describe_vgg16,
    describe_resnet18, describe_resnet20, describe_resnet50, describe_mobilenet_v2;
