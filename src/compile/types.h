/* The types of the tensors that pass between a pipeline's stages. */
#pragma once

#include "compile/setup.h"
#include "compile/stage.h"

/* Collective among `stages`. Gives each port the type that its tensor would have in one process, so
 * that bf16 travels as bf16. The stage's net must then be set up with its `output_types`. */
pleat_status choose_port_types(const graph *shard, const net_setup *setup, const comm *stages,
                               pipeline_stage *s, pleat_error *error);
