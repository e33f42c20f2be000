/* The arithmetic of `filter` on a GPU. Each block is copied there, and its results back,
 * where an engine on the CPU corrects those that are not accurate enough. */
#pragma once

#include "filter/engine.h"

typedef struct gpu_filter gpu_filter;

/* `weights` must outlive it. `largest` gives the sizes and strides of the largest block. Destroy
 * *made even on failure. */
pleat_status gpu_filter_create(gpu *g, const cpu_team *cpu, const filter_method *method,
                               const double *weights, int64_t k, const filter_block *largest,
                               gpu_filter **made, pleat_error *error);
void gpu_filter_destroy(gpu_filter *f);

/* The rows of each filter's results must follow each other without a gap. It sets
 * *met_outliers where filter_engine_run would. */
pleat_status gpu_filter_run(const gpu_filter *f, const filter_block *block, bool *met_outliers,
                            pleat_error *error);
