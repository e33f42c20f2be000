/* An example must come back from a description and from ONNX as it went in. */
#pragma once

#include "definition.h"

/* Works in the current folder. Returns false if those formats cannot hold the example: they have
 * one input, which is not a volume. */
bool check_round_trips(const op *kind, const op_example *example);
