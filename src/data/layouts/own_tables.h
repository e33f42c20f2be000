/* The tables that pleat writes, which must not pass for data where they were saved beside some. */
#pragma once

#include <stdbool.h>

/* Whether the file has the header of `predict --csv` or of `train --log`, also after a spreadsheet
 * or pandas has saved it again. */
bool is_own_table(const char *path);
