/* Which columns of a label table hold the labels, the split and the group. */
#pragma once

#include "data/labels/table.h"

typedef enum {
    CELLS_TEXT,  /* each has a label, or several */
    CELLS_MARKS, /* each says whether the image has the label that names its column */
    CELLS_NUMBERS
} cell_kind;

/* Start from {0}, and free `labels` even on failure. */
typedef struct {
    int64_t *labels, label_count; /* 0 for a table that only lists files */
    cell_kind kind;
    bool hold_marks;         /* also true for a lone column of 0 and 1, whose kind is text */
    bool are_plainly_labels; /* an option or their name says so */
    int64_t split, group;    /* or NOT_A_COLUMN */
    /* The split of the rows that are marked in a column such as is_valid; else STORED_SPLITS. */
    stored_split marked_split;
} table_columns;

pleat_status choose_columns(label_table *table, const pleat_dataset_options *options,
                            table_columns *columns, pleat_error *error);

/* Writes the name of the column of groups, if there is one. Models keep it, so a name that they
 * cannot hold gives way to the column's number. */
void name_groups(const label_table *table, const table_columns *columns, char name[static 64]);

/* Whether the cell says that it has no value, as NA does. */
bool is_missing_value(slice cell);

/* The last three are ways to say no. Mixed, -1 and nothing may mean "unknown"; see marks.h. */
typedef enum { NO_MARK, MARK_YES, MARK_NO, MARK_MINUS_ONE, MARK_EMPTY } mark;
mark mark_of_cell(slice cell);

/* The task that so many rows of marks have, of which some have several labels and some none.
 * PLEAT_TASK_AUTO if those are few enough to be slips, so that the user must say. */
pleat_task task_of_marks(int64_t rows, int64_t with_several, int64_t with_none);

/* STORED_SPLITS if the row's cell tells none. */
stored_split split_of_row(const table_columns *columns, const csv_row *row);
