#include "data/layouts/packed_header.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"
#include "data/labels/columns.h"
#include "data/layouts/array_labels.h"

#define PIXEL_NAMES "pixels image"

enum { PEEKED_BYTES = 2 << 20, MOST_TITLES = 8, MOST_COLUMNS = 4096, FEWEST_UNNAMED = 16 };

/* 0 if the cell has anything else. */
static int64_t count_numbers(slice cell)
{
    int64_t count = 0;
    double unused;
    for (slice pixel; (pixel = next_pixel(&cell)).length > 0; count++)
        if (!csv_number(pixel, &unused))
            return 0;
    return count;
}

/* Whether cell `i` is all the pixels of a plain row, whose label is the delimiter being tried. */
static bool is_plain_row(const csv_row *row, int64_t i)
{
    const slice cell = row->fields[i];
    const bool is_alone = row->count == 2 && row->fields[1 - i].length == 0;
    return cell.start[0] == ',' || (is_alone && (cell.start[cell.length - 1] == ',' ||
                                                 memchr(cell.start, '\t', (size_t)cell.length)));
}

/* Whether a cell before the first sound row is that of a damaged row, and not a name or a title. */
static bool is_damaged_image(slice cell, bool follows_header)
{
    if (is_missing_value(cell))
        return true;
    int64_t numbers = 0, others = 0;
    double unused;
    for (slice word; (word = next_pixel(&cell)).length > 0;)
        ++*(csv_number(word, &unused) ? &numbers : &others);
    return others == 0 ? numbers > 1 || follows_header : numbers > 2 * others;
}

/* By the column's name; or else it has a square image, as the `next` row does too, if it has one.
 */
static int64_t find_pixels(const csv_row *header, const csv_row *row, const csv_row *next)
{
    for (int64_t i = 0; i < row->count; i++) {
        const int64_t count = count_numbers(row->fields[i]);
        const bool is_named = is_listed(cell_of(header, i), PIXEL_NAMES);
        if (count > 0 && !is_named && is_plain_row(row, i))
            continue;
        if (is_named ? count >= 4
                     : row->count > 1 && count >= FEWEST_UNNAMED && square_image_of(count).c > 0 &&
                           (next->count == 0 || count_numbers(cell_of(next, i)) == count))
            return i;
    }
    return NOT_A_COLUMN;
}

static pleat_status name_columns(const csv_row *header, int64_t count, label_table *table,
                                 pleat_error *error)
{
    table->header = header->count > 0 ? header->text : (slice){"", 0};
    for (int64_t i = 0; i < max64(count, header->count); i++) {
        char name[MAX_LABEL_BYTES + 1];
        if (header->count > 0)
            snprintf(name, sizeof name, "%.*s", SLICE_ARGS(cell_of(header, i)));
        else
            snprintf(name, sizeof name, "%" PRId64, i + 1);
        TRY(names_add(&table->names, name, error));
    }
    table->names_files = memory_zeroed(table->names.count, sizeof(bool));
    if (!table->names_files)
        return FAIL_MEMORY(error, table->names.count, table->csv.path);
    table->names_files[table->file] = true;
    return PLEAT_OK;
}

/* Rows that are too wide or cannot be read count as none: the delimiter may be wrong, or the text
 * cut short. */
static pleat_status read_any_row(csv_file *csv, csv_row *row, pleat_error *error)
{
    pleat_error cause;
    const pleat_status status = csv_next_row(csv, row, &cause);
    if (status != PLEAT_OK || row->count > MOST_COLUMNS) {
        free(row->fields);
        *row = (csv_row){0};
    }
    return status == PLEAT_ERROR_MEMORY ? FAIL(error, status, "%s", cause.message) : PLEAT_OK;
}

/* The first sound row, of `width` cells, is at table->csv, and `lines` come before it from `csv`
 * on. Those may be titles, the header, and damaged rows, which must be read so that they are
 * reported. */
static pleat_status take_header(csv_file csv, int lines, int64_t width, csv_row *row,
                                label_table *table, pleat_error *error)
{
    csv_file header = {0};
    bool is_settled = false; /* but for a later line that names the pixels */
    for (int i = 0; i < lines; i++) {
        const csv_file here = csv;
        TRY(read_any_row(&csv, row, error));
        const slice cell = cell_of(row, table->file);
        const bool is_full = row->count >= width,
                   is_named = is_full && is_listed(cell, PIXEL_NAMES);
        if (is_settled && !is_named)
            continue;
        const bool is_row = is_damaged_image(cell, header.next);
        if (is_row && !header.next)
            table->csv = here;
        if (!is_row && is_full) {
            header = here;
            table->csv = csv;
        }
        is_settled = is_row || is_named;
    }
    row->count = 0;
    if (header.next)
        TRY(read_any_row(&header, row, error));
    return name_columns(row, width, table, error);
}

/* `rows` take turns as the header, the row that is tried, and the one after it. */
static pleat_status try_delimiter(csv_file csv, csv_row rows[3], label_table *table,
                                  int64_t *pixels, pleat_error *error)
{
    const csv_file start = csv;
    rows[0].count = 0;
    for (int i = 0; i <= MOST_TITLES; i++) {
        csv_row *header = &rows[i % 3], *row = &rows[(i + 1) % 3], *next = &rows[(i + 2) % 3];
        table->csv = csv;
        TRY(read_any_row(&csv, row, error));
        if (row->count == 0)
            break;
        csv_file onward = csv;
        TRY(read_any_row(&onward, next, error));
        header->count = header->count < row->count ? 0 : header->count; /* just a title */
        table->file = find_pixels(header, row, onward.next < onward.end ? next : &(csv_row){0});
        if (table->file != NOT_A_COLUMN) {
            *pixels = count_numbers(row->fields[table->file]);
            return take_header(start, i, row->count, header, table, error);
        }
    }
    return PLEAT_OK;
}

/* The blanks between pixels outnumber the delimiter, so each of those is tried. */
pleat_status read_packed_header(csv_file csv, label_table *table, int64_t *pixels,
                                pleat_error *error)
{
    *pixels = 0;
    /* So long a first line is a row of plain pixels, and would be slow to try. */
    if (csv.end - csv.next >= PEEKED_BYTES && !memchr(csv.next, '\n', PEEKED_BYTES))
        return PLEAT_OK;
    csv_row rows[3] = {0};
    pleat_status status = PLEAT_OK;
    for (const char *c = ",;\t|"; *c && status == PLEAT_OK && *pixels == 0; c++) {
        csv.delimiter = *c;
        status = try_delimiter(csv, rows, table, pixels, error);
    }
    for (int i = 0; i < COUNT_OF(rows); i++)
        free(rows[i].fields);
    return status;
}

void packed_header_free(label_table *table)
{
    table->csv = (csv_file){0};
    table_close(table);
}

pleat_status peek_for_packing(const char *path, bool *is_packed, pleat_error *error)
{
    reader in = {0};
    label_table table = {0};
    int64_t pixels = 0;
    char *text = malloc(PEEKED_BYTES);
    pleat_status status = text ? reader_open(path, &in, NULL) : PLEAT_ERROR_MEMORY;
    const int64_t size = status == PLEAT_OK ? reader_some(&in, (uint8_t *)text, PEEKED_BYTES) : 0;
    int length = 0;
    for (int i = 0; i < size; i++) /* what is left of UTF-16 or of a byte-order mark is ASCII */
        if (text[i] != 0 && (uint8_t)text[i] < 0x80)
            text[length++] = text[i];
    if (length > 0)
        status = read_packed_header((csv_file){.path = path, .next = text, .end = text + length},
                                    &table, &pixels, NULL);
    *is_packed = pixels > 0;
    packed_header_free(&table);
    reader_close(&in);
    free(text);
    return status == PLEAT_ERROR_MEMORY ? FAIL_MEMORY(error, PEEKED_BYTES, path) : PLEAT_OK;
}
