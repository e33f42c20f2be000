/* A *sheet* has what tables, or the names of files, say of each image, before that is made into
 * classes and splits. Start from {0} with the first three fields. */
#pragma once

#include "backend/context.h"
#include "data/labels/marks.h"
#include "data/labels/text_set.h"

typedef struct {
    uint64_t group;
    int64_t first_cell; /* -1 if its cells of marks are all empty, until that is settled */
    int32_t cell_count; /* 0 if it has no label */
    int32_t file;
    uint32_t line;  /* 0 for a row from a file's name */
    uint16_t table; /* among `sources` */
    uint8_t split, closeness;
} sheet_row;

typedef struct {
    const pleat_context *context;
    const pleat_dataset_options *options;
    image_index *index;

    sheet_row *rows;
    int64_t count, capacity;
    /* Numbers among `values`; or, for CELLS_NUMBERS, floats. */
    union sheet_cell {
        int32_t value;
        float number;
    } * cells;
    int64_t cell_count, cell_capacity;
    cell_kind kind;
    text_set values;  /* the cells' texts; or the names of the columns of marks or numbers */
    bool holds_marks; /* as in table_columns */
    marks_seen marks;

    name_list sources;       /* the tables' paths */
    char label_name[96];     /* of the first label column; empty for a pattern */
    char group_name[64];     /* empty if there are no groups */
    bool are_plainly_labels; /* as in table_columns */
    bool
        goes_by_folders; /* the tables have only splits or groups, and a label is a folder's name */
    text_buffer rule;
    name_list remarks;
    name_list faults; /* the first of those that sheet_add_fault was given */
    int64_t fault_count;
} label_sheet;

void sheet_free(label_sheet *sheet);

/* A row has the cells from its first_cell on. */
pleat_status sheet_add_cell(label_sheet *sheet, union sheet_cell cell, pleat_error *error);
pleat_status sheet_add_text(label_sheet *sheet, slice text, pleat_error *error);
pleat_status sheet_add_row(label_sheet *sheet, sheet_row row, pleat_error *error);

typedef struct {
    char chars[400];
} row_place;

/* As "labels.csv: line 7", or the path of its image. */
row_place place_of_row(const label_sheet *sheet, const sheet_row *row);

/* Notes why a row is left out, which is an error unless bad files are skipped. */
PRINTF_LIKE(4)
pleat_status sheet_add_fault(label_sheet *sheet, const sheet_row *row, pleat_error *error,
                             const char *format, ...);
PRINTF_LIKE(3)
pleat_status sheet_add_remark(label_sheet *sheet, pleat_error *error, const char *format, ...);
