/* Which tensors training may change. ONNX does not say, so the graph's structure decides. */
#pragma once

#include "ops/onnx/importer.h"

/* Marks the constants and the ties among the tensors of the live layers. */
pleat_status decide_what_learns(importer *im, const bool live[MAX_NODES], pleat_error *error);
