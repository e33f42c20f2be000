/* Where a pipeline's stages begin. Each is a run of the graph's nodes, and may begin at any. */
#pragma once

#include "compile/price.h"

/* The tags of messages tell the micro-batches in hand apart, and a stage has up to twice this. */
#define MAX_STAGES 128

typedef struct {
    rank_split split;
    int64_t batch;         /* of all ranks */
    int64_t micro_batches; /* from 1 on */
    const bool *frozen;    /* by node number; optional */
} pipeline_work;

/* Runs are cut for this machine and for a fixed link, and not for measured ones, so that a command
 * always gets the same stages. Call rank_machine_free. */
rank_machine nominal_machine(const pleat_context *context);

/* Sets each node's `stage`, so that the slowest stage is as quick as can be, with its messages. It
 * is PLEAT_ERROR_ARGUMENT if there are too many stages. */
pleat_status cut_stages(rank_machine *machine, const pipeline_work *work, graph *g,
                        pleat_error *error);

/* A run keeps its cuts among its choices, because other cuts may fuse other layers and so round
 * otherwise. The second returns false, and leaves the graph alone, unless they make so many stages.
 */
pleat_status note_stage_cuts(const graph *g, name_list *choices, pleat_error *error);
bool repeat_stage_cuts(const name_list *choices, int stages, graph *g);

/* Enough to keep the stages busy, unless that would leave ranks with no samples. It is 1 if there
 * is no pipeline. */
int64_t busy_micro_batches(rank_split split, int64_t batch);

/* For training that does not say: as many, unless that would leave batch norm with few samples. */
int64_t usual_micro_batches(const graph *g, rank_split split, int64_t batch);
