/* A *packed* table has all of an image's pixels in one cell, as FER2013's emotion,pixels,Usage. Its
 * other columns are read as those of a label table are. */
#pragma once

#include "backend/context.h"
#include "data/dataset.h"
#include "data/labels/marks.h"
#include "data/layouts/csv_columns.h"

/* Start from {0}. */
typedef struct {
    bool is_packed;
    label_table table; /* its `file` is the column of pixels, and its text is the caller's */
    table_columns columns;
    const pleat_dataset_options *options;
    marks_seen marks; /* in the rows of all splits */
    int64_t pixels;   /* in each cell */
    float *answers;   /* [rows][labels], unless the label is a text */
    uint64_t *groups; /* [rows], if a column has them */
    int64_t rows, capacity;
} packed_table;

/* Sets p->is_packed, and reads the header if it is. `csv` is at its start, and stays there.
 * `options` must outlive `p`. Call packed_free even on failure. */
pleat_status packed_begin(const csv_file *csv, const pleat_dataset_options *options,
                          bool wants_labels, packed_table *p, pleat_error *error);
void packed_free(packed_table *p);

/* Gives the next row of `split`, or of any if no column tells those, as a plain table would have
 * it: a label, which may be empty, and then the pixels. */
pleat_status packed_next_row(packed_table *p, stored_split split, csv_row *plain,
                             pleat_error *error);
pleat_status packed_plain_columns(const packed_table *p, const csv_row *first, csv_columns *columns,
                                  pleat_error *error);

/* Gives the data set its rule, and the groups and the marks or numbers of the rows that were read,
 * if they have any. */
pleat_status packed_finish(const pleat_context *context, packed_table *p, pleat_dataset *data,
                           pleat_error *error);

/* Sets bit 1 << split for each that a column gives some row; none if there is no such column.
 * Beside rows with labels, a val or test split that has none does not count, unless `options` is
 * NULL, as for prediction. */
pleat_status packed_survey(const char *path, const pleat_dataset_options *options, int *splits,
                           bool *has_labels, pleat_error *error);
