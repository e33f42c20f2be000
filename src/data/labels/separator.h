/* Telling cells with several labels, as "cat dog" may be, from names such as "red fox". */
#pragma once

#include "data/labels/columns.h"

typedef struct {
    const char *path, *column; /* the table's, and the name in its header */
    const name_list *texts;    /* each distinct cell */
    bool has_several;          /* rows or columns already give some image several labels */
} label_cells;

typedef struct {
    char separator;    /* between labels; 0 if each cell is one */
    char remark[1024]; /* on the other reading; empty if there is none to speak of */
} cell_reading;

/* The options, the header and the separators choose the reading. What the words are never does: if
 * they speak against it, this fails with the option for each reading. */
pleat_status find_separator(const label_cells *cells, const pleat_dataset_options *options,
                            cell_reading *reading, pleat_error *error);

/* The character between labels, if bars, semicolons or brackets show it; or 0. */
char sure_separator(const name_list *texts);

/* The part of a cell that holds its labels: all but the brackets of a list such as ['a', 'b']. */
slice labels_of_cell(const char *cell, char separator);

/* Takes the next label from those, without blanks and quotes. Its start is NULL after the last. */
slice next_label(slice *rest, char separator);
