/* Finding the delimiter, the header and the column of pixels of a packed table; see csv_packed.h.
 */
#pragma once

#include "data/labels/table.h"

/* Pixels lie between blanks or commas, perhaps in a list's brackets. Empty after the last. */
static inline slice next_pixel(slice *cell)
{
    static const bool separates[UINT8_MAX + 1] = {
        [' '] = true,  [','] = true, ['\t'] = true, ['\r'] = true,
        ['\n'] = true, ['['] = true, [']'] = true};
    const char *at = cell->start, *const end = at + cell->length;
    while (at < end && separates[(uint8_t)*at])
        at++;
    const char *const start = at;
    while (at < end && !separates[(uint8_t)*at])
        at++;
    *cell = (slice){at, end - at};
    return (slice){start, at - start};
}

/* Sets *pixels to those in each cell, or to 0 if the table is not packed. `table` starts as {0},
 * borrows the text of `csv`, and is left at its first row of data. */
pleat_status read_packed_header(csv_file csv, label_table *table, int64_t *pixels,
                                pleat_error *error);

/* Frees all but that text. Call it even on failure. */
void packed_header_free(label_table *table);

/* Reads only the start of the file. Fails only for lack of memory. */
pleat_status peek_for_packing(const char *path, bool *is_packed, pleat_error *error);
