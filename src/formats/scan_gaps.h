/* A scan's gaps: the voxels at which none of its channels has data. */
#pragma once

#include "formats/scan.h"

/* True if its tags say that it may have some, or if it holds floats and a search finds one. */
pleat_status scan_has_gaps(scan *image, bool *has_gaps, pleat_error *error);

/* The stored value that marks them; NaN if there is no such number. */
double scan_gap_value(const scan *image);

/* Start from {image}. It holds a band of rows, so that a tile is not decoded for each. */
typedef struct {
    scan *image;
    float *band;
    int64_t plane;
    range rows;
} gap_reader;

/* Sets *row to [w] values that are NaN at the gaps, and last until the next call. */
pleat_status gaps_in_row(gap_reader *in, int64_t z, int64_t y, const float **row,
                         pleat_error *error);
void gap_reader_close(gap_reader *in);
