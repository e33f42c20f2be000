/* What blanks and -1 mean among labels of 0 and 1. Each says no if it is the table's only way to;
 * beside another, as in CheXpert, an option must say. */
#pragma once

#include "data/labels/sheet.h"

pleat_mark_meaning meaning_of_mark(const pleat_dataset_options *options, mark found);

void sheet_note_mark(label_sheet *sheet, const sheet_row *row, const char *column, mark found);

/* Comes once all rows are read. Refuses marks that are left open, and settles the rows that are
 * all blank. */
pleat_status sheet_settle_marks(label_sheet *sheet, pleat_error *error);
