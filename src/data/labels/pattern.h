/* Labels from the names of files. A *pattern* has {label}, and may have {group}; * for any text,
 * # for digits, ? for one character, and / between folders. */
#pragma once

#include "data/labels/sheet.h"

/* Adds a row for each file of the sheet's index that fits the options' pattern. */
pleat_status sheet_add_names(label_sheet *sheet, pleat_error *error);

/* A pattern that would sort most of these files into classes, or NULL. */
const char *likely_pattern(const name_list *files);
