/* From a scan to its mask or its image, on the scan's own grid. */
#pragma once

#include "data/cases/prepared.h"
#include "formats/scan_writer.h"
#include "infer/windows/windows.h"

/* Gets each of the result's d * h rows once, in the file's order, on the first rank only: [w]
 * classes as uint16_t, or [w][c] floats. */
typedef struct {
    pleat_status (*take)(void *user, int64_t row, const void *voxels, pleat_error *error);
    void *user;
    bool marks_gaps; /* as for a scan_result that has them */
} row_sink;

/* Refuses a model that has no task on scans. The rest of this file is only for one that has. */
pleat_status check_works_on_scans(const pleat_windows *w, pleat_error *error);

scan_options options_for_scans(const pleat_windows *w);

/* What the model makes of an open scan, as a writer wants it. It points into `w`. */
pleat_status result_for_scan(const pleat_windows *w, const scan *image, scan_result *result,
                             pleat_error *error);

typedef enum {
    AS_SAVED,  /* an image that is on the scale of its scan comes back in the scan's units */
    AS_TARGETS /* on the scale of answer_read_image */
} image_units;

/* These are collective, and fill in w->info. */
pleat_status windows_predict_scan(pleat_windows *w, prepared_scan *prepared, image_units units,
                                  const row_sink *sink, pleat_error *error);
pleat_status windows_predict_case(pleat_windows *w, const pleat_dataset *data, int64_t index,
                                  const row_sink *sink, pleat_error *error); /* AS_TARGETS */
