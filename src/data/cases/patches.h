/* Drawing patches from cases. What a patch is depends on the seed, the epoch and its index, and on
 * nothing else. */
#pragma once

#include "data/samples.h"

typedef struct patch_source patch_source;

/* Prepares all cases, and holds them in a temporary file if they take over `most_memory` bytes.
 * Call patches_destroy even on failure; it accepts NULL. */
pleat_status patches_create(int threads, const sample_source *source, int64_t most_memory,
                            patch_source **made, pleat_error *error);
void patches_destroy(patch_source *patches);

/* Writes one, and its target, as CDHW. Threads may call this at once. */
pleat_status patch_render(const sample_source *source, int64_t index, int64_t epoch, float *image,
                          float *target, pleat_error *error);
