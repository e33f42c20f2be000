/* The arithmetic of `filter`: a block of results from a padded block of the image. Files, edges
 * and ranks are the caller's business, so this is all that another device has to provide. */
#pragma once

#include "filter/method.h"

/* Its results keep the promise of accuracy.h. */
typedef struct filter_engine filter_engine;

/* The memory that an engine takes, and what a hard image may add to that. */
int64_t filter_engine_bytes(const filter_method *method, int64_t k, int threads);
int64_t filter_engine_reserve_bytes(const filter_method *method, int64_t k, int threads);

/* What it takes more for blocks that have a pixel_source; 0 if it does not take those. */
int64_t filter_engine_source_bytes(const filter_method *method, int threads);

typedef enum {
    ENGINE_COMPUTES,
    ENGINE_CORRECTS /* results that another device has made by the same method */
} engine_role;

/* `weights` are method_weights for each filter, and must outlive it. Destroy *engine even on
 * failure. */
pleat_status filter_engine_create(const cpu_team *cpu, const filter_method *method,
                                  const double *weights, int64_t k, engine_role role,
                                  filter_engine **engine, pleat_error *error);
void filter_engine_destroy(filter_engine *engine);

/* `circular_rms` is NULL, or another device's fp16_circular_rms for each pair and filter. It sets
 * *met_outliers if an FFT had to work around NaN or infinite pixels. */
pleat_status filter_engine_run(filter_engine *engine, const filter_block *block,
                               const double *circular_rms, bool *met_outliers, pleat_error *error);
