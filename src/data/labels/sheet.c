#include "data/labels/sheet.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/memory.h"

enum { MOST_LISTED_FAULTS = 100 };

void sheet_free(label_sheet *sheet)
{
    free(sheet->rows);
    free(sheet->cells);
    text_set_free(&sheet->values);
    names_free(&sheet->sources);
    free(sheet->rule.chars);
    names_free(&sheet->remarks);
    names_free(&sheet->faults);
}

/* Returns the array with room for one more item; or NULL, and the array is as it was. */
static void *with_room(void *items, int64_t count, int64_t *capacity, size_t item_size)
{
    if (count < *capacity)
        return items;
    const int64_t more = count / 2 + 1024;
    void *grown = memory_can_hold(more * (int64_t)item_size)
                      ? realloc(items, (size_t)(count + more) * item_size)
                      : NULL;
    *capacity += grown ? more : 0;
    return grown;
}

pleat_status sheet_add_cell(label_sheet *sheet, union sheet_cell cell, pleat_error *error)
{
    void *cells = with_room(sheet->cells, sheet->cell_count, &sheet->cell_capacity, sizeof cell);
    if (!cells)
        return FAIL_MEMORY(error, 6 * sheet->cell_count, "the labels");
    sheet->cells = cells;
    sheet->cells[sheet->cell_count++] = cell;
    return PLEAT_OK;
}

pleat_status sheet_add_text(label_sheet *sheet, slice text, pleat_error *error)
{
    union sheet_cell cell;
    TRY(text_set_add(&sheet->values, text, &cell.value, error));
    return sheet_add_cell(sheet, cell, error);
}

pleat_status sheet_add_row(label_sheet *sheet, sheet_row row, pleat_error *error)
{
    void *rows = with_room(sheet->rows, sheet->count, &sheet->capacity, sizeof row);
    if (!rows)
        return FAIL_MEMORY(error, 48 * sheet->count, "the rows of labels");
    sheet->rows = rows;
    row.cell_count = row.first_cell < 0 ? 0 : (int32_t)(sheet->cell_count - row.first_cell);
    sheet->rows[sheet->count++] = row;
    return PLEAT_OK;
}

row_place place_of_row(const label_sheet *sheet, const sheet_row *row)
{
    row_place place;
    if (row->line > 0)
        snprintf(place.chars, sizeof place.chars, "%.360s: line %" PRIu32,
                 sheet->sources.items[row->table], row->line);
    else
        snprintf(place.chars, sizeof place.chars, "%s", sheet->index->files.items[row->file]);
    return place;
}

pleat_status sheet_add_fault(label_sheet *sheet, const sheet_row *row, pleat_error *error,
                             const char *format, ...)
{
    if (sheet->fault_count++ >= MOST_LISTED_FAULTS)
        return PLEAT_OK;
    char text[800];
    const int length = snprintf(text, sizeof text, "%s: ", place_of_row(sheet, row).chars);
    va_list values;
    va_start(values, format);
    vsnprintf(text + length, sizeof text - (size_t)length, format, values);
    va_end(values);
    return names_add(&sheet->faults, text, error);
}

pleat_status sheet_add_remark(label_sheet *sheet, pleat_error *error, const char *format, ...)
{
    char text[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    return names_add(&sheet->remarks, text, error);
}
