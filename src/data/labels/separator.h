/* Telling cells with several labels, as "cat dog" may be, from names such as "red fox". */
#pragma once

#include "data/labels/sheet.h"

/* Sets *separator to the character between labels, or to 0 if each cell is one. Where both readings
 * are likely, it fails with the option for each. */
pleat_status find_separator(label_sheet *sheet, char *separator, pleat_error *error);

/* The part of a cell that holds its labels: all but the brackets of a list such as ['a', 'b']. */
slice labels_of_cell(const char *cell, char separator);

/* Takes the next label from those, without blanks and quotes. Its start is NULL after the last. */
slice next_label(slice *rest, char separator);
