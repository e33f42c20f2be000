/* From the nodes of a file to the layers of the draft graph. */
#pragma once

#include "model/onnx/scope.h"

/* Imports, in order, every node that is read. The inputs must have their layers. */
pleat_status interpret_all(importer *im, const Onnx__Graph *g, const scope *s, pleat_error *error);
