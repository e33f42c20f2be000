/* From the rows of a label table to those of a sheet. */
#pragma once

#include "data/labels/sheet.h"

/* Rows are of `split`; or for STORED_SPLITS, of that of their image's folder. A column of splits
 * overrules both. */
pleat_status sheet_add_table(label_sheet *sheet, label_table *table, const table_columns *columns,
                             stored_split split, pleat_error *error);
