/* Notices on how an engine runs, where that may not be what the user expects. */
#pragma once

#include "compile/net.h"

/* For a context that asks for bf16. */
void explain_precision(pleat_context *context, const net *network);

/* For training in two stages or more. */
void explain_pipeline(const pleat_context *context, const graph *whole, int stages, int64_t batch,
                      int64_t micro_batches);
