/* Cases as a model sees them, prepared once: in memory, or in a temporary file if they are large.
 */
#pragma once

#include "data/dataset.h"
#include "formats/spool.h"
#include "model/scan_preparation.h"

/* A stored class that counts for nothing. */
enum { STORED_IGNORED = MAX_SCAN_CLASSES };

/* Some voxels of a class, drawn evenly, as their indices in [d][h][w]. */
typedef struct {
    int64_t count, *voxels;
} spot_list;

/* [c][d][h][w] of floats, or of classes as bytes. */
typedef struct {
    int64_t offset;
    tensor_shape shape;
    int value_bytes;
} stored_array;

typedef struct {
    stored_array image, answer;
    double spacing[SPATIAL_AXES]; /* on the model's grid; 1 where it is not known */
    /* For each class that it has. The background's comes first, and may be empty. */
    spot_list *spots;
    int spot_lists;
    bool is_mostly_ignored;
} stored_case;

typedef struct {
    stored_case *cases;
    int64_t count;
    spool bytes;
} case_store;

/* Call store_free even on failure. */
pleat_status store_create(int threads, const pleat_dataset *data, const scan_preparation *how,
                          int64_t most_memory, case_store *store, pleat_error *error);
void store_free(case_store *store);

/* One channel of a box that may reach past the array, where it is 0 or STORED_IGNORED. Threads may
 * call this at once. */
pleat_status store_read(const case_store *store, const stored_array *array, int64_t channel,
                        const range box[SPATIAL_AXES], void *to, pleat_error *error);
