/* Scans, masks and targets as a model sees them. Training, evaluation and prediction all read
 * through these. One thread at a time may use each. */
#pragma once

#include "data/dataset.h"
#include "data/regrid.h"
#include "model/scan_preparation.h"

typedef struct {
    scan file;
    regrid grid; /* grid.shape is the size on the model's grid */
    /* The rules, settled for this scan. `gain` comes first. */
    channel_scaling scaling[MAX_SCAN_CHANNELS];
    float gain;
} prepared_scan;

/* For opening a scan that is to be prepared for a model with this patch. */
scan_options options_for_model(const scan_preparation *how, tensor_shape patch);

/* Takes over an open scan, even on failure, and leaves it {0}. Converts grey and colour, refuses
 * other channels than the model's, and reads it once if its own values set its scale. Call
 * prepared_close even on failure. */
pleat_status prepared_adopt(scan *image, const scan_preparation *how, int threads,
                            prepared_scan *prepared, pleat_error *error);

/* The same for the scan of a case, which is not read again for its scale. */
pleat_status prepared_open_case(const pleat_dataset *data, int64_t index,
                                const scan_preparation *how, prepared_scan *prepared,
                                pleat_error *error);
void prepared_close(prepared_scan *prepared); /* accepts {0} */

/* A region of the model's grid, to [c][d][h][w]. Where the file has no data, it is 0. */
pleat_status prepared_read(prepared_scan *prepared, tensor_region region, int threads, float *to,
                           pleat_error *error);

/* The grids of a case, without opening it. */
pleat_status case_grid(const pleat_dataset *data, int64_t index, const scan_preparation *how,
                       regrid *grid, pleat_error *error);

/* Of what the network makes of an input of this shape; a mask has one channel. */
tensor_shape target_shape(const scan_preparation *how, tensor_shape input);

/* See check_cases_fit. */
pleat_status check_case_fits(const pleat_dataset *data, int64_t index, const scan_preparation *how,
                             pleat_error *error);

/* The mask or the target of a case. */
typedef struct {
    prepared_scan scan;          /* scan.grid.shape is the size in which it is read */
    struct label_table *classes; /* NULL for a target */
    bool is_scaled;
} case_answer;

typedef enum {
    /* As the case's scan lies in its file. A target has its stored values, scaled only to
     * `target_white`, and NaN where it has no data. */
    ON_FILE_GRID,
    ON_MODEL_GRID /* and a target is scaled as the network's output is */
} answer_grid;

/* Call answer_close even on failure; it accepts {0}. */
pleat_status answer_open(const pleat_dataset *data, int64_t index, const scan_preparation *how,
                         answer_grid grid, case_answer *answer, pleat_error *error);
void answer_close(case_answer *answer);

/* The model's class for each voxel of a region, or -1 where it is ignored. */
pleat_status answer_read_classes(case_answer *mask, tensor_region region, int threads, int32_t *to,
                                 pleat_error *error);

/* To [c][d][h][w]. */
pleat_status answer_read_image(case_answer *target, tensor_region region, int threads, float *to,
                               pleat_error *error);
