/* The harness puts a *probe* after each input of a graph. It adds a parameter, which is all zeros
 * and has a value for each of the batch's. So that parameter's gradient is the input's, under any
 * split. In a bf16 network it hands its input on in bf16. */
#pragma once

#include "graph/op.h"

extern const op op_probe;

node probe_of(int input, int64_t samples);
