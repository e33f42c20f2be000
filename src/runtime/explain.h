/* Notices on how an engine runs, where that may not be what the user expects. */
#pragma once

#include "runtime/engine.h"

/* For a context that asks for bf16. */
void explain_precision(pleat_context *context, const engine *e);

/* For training. It says nothing if there is no pipeline. */
void explain_pipeline(const pleat_context *context, const engine *e);
