/* The layer only marks logits. The softmax itself belongs to the loss. */
#include "definition.h"

static const op_example examples[] = {{"7", "", .result = "7"},
                                      {"3x5", "", .refusal = "not a feature map"},
                                      {"3x4x5", "", .refusal = "not a feature map"},
                                      {"3x2x1x1", "", .refusal = "not a feature map"},
                                      {0}};

DEFINE_OP(softmax, copy_input, examples)
