/* Finding the row that reads an ONNX node: an op's, or one that makes no layer of its own. */
#pragma once

#include "ops/onnx/forms.h"

/* Every row in turn, and NULL past the last. */
const onnx_operator *operator_at(int index);

bool is_supported(const Onnx__Node *source);

/* Whether a row of its operator lists all of its attributes, with their types. */
bool has_known_attributes(const Onnx__Node *source);

/* Checks the current node's inputs and attributes against its row, and imports it. */
pleat_status import_node(importer *im, pleat_error *error);
