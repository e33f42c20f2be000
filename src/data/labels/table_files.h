/* Finding the label tables of a folder, and choosing among them. */
#pragma once

#include "data/labels/sheet.h"

/* Adds the files that may be label tables: those in the folder, or else those in its splits and
 * parts, or in the one folder that it wraps. */
pleat_status list_table_files(const directory *in, name_list *tables, pleat_error *error);

/* Whether the start of a table that was given alone could be that of a label table. */
bool may_list_images(const char *path);

/* Adds the rows of those tables that are to be used. The sheet stays without sources if none
 * labels its images, which is an error for one that `is_given`. */
pleat_status sheet_add_tables(label_sheet *sheet, const name_list *tables, bool is_given,
                              pleat_error *error);
