/* The weighted sums of windows' results. They are held in *bands*, each some whole rows of one
 * plane with the channels last. A band is *open* only from the first window that adds to it to the
 * last, so memory follows the overlap of two layers of windows. Bands for which there is no room
 * even so wait in a temporary file, which costs far less than running windows again. */
#pragma once

#include "formats/spool.h"
#include "infer/windows/placing.h"
#include "tensor/region.h"

/* Is handed finished rows of one plane of the result, as [rows][w][c]. */
typedef struct {
    pleat_status (*take)(void *user, int64_t plane, range rows, const float *values,
                         pleat_error *error);
    void *user;
} band_sink;

typedef struct {
    const window_place *places[SPATIAL_AXES];
    unsigned flips; /* a bit for each axis along which the network saw it reversed */
} window;

/* Room for bands, in *slots* that are numbered from 0. */
typedef struct {
    int64_t slots, spare_count, *spare;
} slot_list;

typedef struct {
    tensor_shape result, patch; /* the second is the network's output */
    int threads;
    int64_t band_rows, band_floats, plane_bands;
    struct band *bands; /* [plane % patch.d][band] */
    slot_list in_memory, in_file;
    float *memory;
    spool file;
    float *copies;      /* for each thread, of a band of the file's */
    float *row_weights; /* [patch.w][c] */
} window_sums;

/* For windows that come layer by layer, and row by row. `room` is in bytes. Call window_sums_free
 * even on failure; it accepts {0}. */
pleat_status window_sums_create(tensor_shape result, tensor_shape patch, const axis_windows *layers,
                                int64_t room, int threads, window_sums *made, pleat_error *error);
void window_sums_free(window_sums *sums);

/* Adds `share` of a window's output, [d][h][w][c]. */
pleat_status window_sums_add(window_sums *sums, const window *w, float share, const float *output,
                             pleat_error *error);

/* Hands over, and closes, the bands of these planes that end at or before `end_row`. */
pleat_status window_sums_finish(window_sums *sums, range planes, int64_t end_row,
                                const band_sink *sink, pleat_error *error);
