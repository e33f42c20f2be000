/* What blanks and -1 mean among labels of 0 and 1. Each says no if it is the table's only way to;
 * beside another, as in CheXpert, an option must say. */
#pragma once

#include "data/labels/columns.h"

/* For each way to say no, the first cell that does; its line is 0 if there is none. Start from {0}.
 */
typedef struct {
    struct {
        const char *path; /* borrowed */
        int64_t line;
        char column[96];
    } first[MARK_EMPTY + 1];
} marks_seen;

static inline bool has_mark(const marks_seen *seen, mark kind)
{
    return seen->first[kind].line > 0;
}

pleat_mark_meaning meaning_of_mark(const pleat_dataset_options *options, mark found);

/* Notes the ways in which the table's present row says no, and returns whether an option leaves it
 * out for one. `path` must outlive `seen`. */
bool note_marks(const label_table *table, const char *path, const table_columns *columns,
                const pleat_dataset_options *options, marks_seen *seen);

/* A lone column of marks has two classes, once an option says what its blanks or -1 are. */
slice settled_mark(const table_columns *columns, const pleat_dataset_options *options, slice cell);

/* Comes once all rows are noted. This is no fault of some rows, which could be passed over. */
pleat_status refuse_open_marks(const marks_seen *seen, const pleat_dataset_options *options,
                               pleat_error *error);

/* Adds what the options make of marks to a rule. If they have no effect, it returns a remark on
 * that, and otherwise NULL. */
const char *describe_marks(bool holds_marks, const pleat_dataset_options *options,
                           text_buffer *rule);
