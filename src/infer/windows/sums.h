/* The weighted sums of windows' results. They are held in *bands*, each some whole rows of one
 * plane with the channels last. A band exists only from the first window that adds to it to the
 * last, so memory follows the overlap of two layers of windows. */
#pragma once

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

typedef struct {
    tensor_shape result, patch; /* the second is the network's output */
    int threads;
    int64_t band_rows, plane_bands;
    range rows;         /* that are being summed; the first band starts with them */
    struct band *open;  /* [plane % patch.d][band] */
    float *spare;       /* a list of unused bands, each of which starts with the next */
    float *row_weights; /* [patch.w][c] */
} window_sums;

/* Call window_sums_free even on failure; it accepts {0}. */
pleat_status window_sums_create(tensor_shape result, tensor_shape patch, int threads,
                                window_sums *made, pleat_error *error);
void window_sums_free(window_sums *sums);

int64_t rows_in_a_band(tensor_shape result, int threads);

/* Adds `share` of a window's output, [d][h][w][c], to sums->rows. */
pleat_status window_sums_add(window_sums *sums, const window *w, float share, const float *output,
                             pleat_error *error);

/* Hands over, and forgets, the bands of these planes that end at or before `end_row`. */
pleat_status window_sums_finish(window_sums *sums, range planes, int64_t end_row,
                                const band_sink *sink, pleat_error *error);
