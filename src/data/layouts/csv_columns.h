/* Working out what the columns of a CSV file of images hold, from its first rows. */
#pragma once

#include "formats/csv.h"
#include "tensor/layout.h"

#define NO_COLUMN (-1)

typedef struct {
    int64_t count;
    int64_t needed;     /* a row may end after so many, since the rest are not used */
    int64_t first;      /* columns before this hold row numbers, or nothing */
    int64_t label;      /* or NO_COLUMN */
    int32_t *pixels;    /* which pixel each column holds, or NO_COLUMN; free it even on failure */
    bool label_is_sure; /* and not just taken to come first */
    bool names_colours; /* the header does, and so `pixels` has them plane by plane */
    tensor_shape shape;
    slice header;       /* its whole text; empty if there is none */
    int64_t first_line; /* of the data */
} csv_columns;

/* Reads past titles and the header, and leaves the first row of data in `row`. Some counts of
 * columns fit an image both with a label and without; `wants_labels` decides those. */
pleat_status csv_find_columns(csv_file *csv, bool wants_labels, csv_row *row, csv_columns *columns,
                              pleat_error *error);

pleat_status csv_has_labels(const char *path, bool *has_labels, pleat_error *error);
