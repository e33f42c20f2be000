/* Running and exporting a layer whose result is a view of its input. Views count both as CxDxHxW.
 */
#pragma once

#include "ops/moves/move.h"
#include "ops/onnx/forms.h"

pleat_status prepare_reordering(layer *l, tensor_view view, pleat_error *error);
void reorder_forward(const layer *l, const layer_call *call);
void reorder_backward(const layer *l, const layer_call *call);

/* The members of a runner, whose `prepare` calls prepare_reordering. */
#define REORDERING(preparation) \
    .prepare = (preparation), .forward = reorder_forward, .backward = reorder_backward

/* As Reshape, Transpose and Reshape, for a form whose rank is RESHAPES. */
void write_reordering(layer_writer *l, tensor_view view);
/* The last of those nodes, which is a layer again, and not only a view. */
import_function import_reordering;
