#include "definition.h"

static const op_example examples[] = {{"19x9x5", "", .result = "855"},
                                      {"37", "", .result = "37"},
                                      {"3x11", "", .result = "33"},
                                      {"2x3x4x5", "", .result = "120"},
                                      {0}};

DEFINE_OP(flatten, copy_input, examples)
