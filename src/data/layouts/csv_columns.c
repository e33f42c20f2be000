#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for strverscmp */
#include "data/layouts/csv_columns.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "data/layouts/array_labels.h"
#include "formats/directory.h"

#define LABEL_COLUMN_WORDS "label labels class classes target category digit"
#define INDEX_COLUMN_WORDS "id index idx imageid unnamed"

typedef struct {
    char chars[96];
} column_name;

static column_name name_of(slice field)
{
    column_name name;
    snprintf(name.chars, sizeof name.chars, "%.*s", SLICE_ARGS(field));
    return name;
}

static bool names_label(slice field)
{
    return has_word(name_of(field).chars, LABEL_COLUMN_WORDS) ||
           is_among(name_of(field).chars, "y");
}

static bool names_index(slice field)
{
    return field.length == 0 ||
           (has_word(name_of(field).chars, INDEX_COLUMN_WORDS) && !names_label(field));
}

/* As in pixel7, 3x14 or 783. */
static bool names_pixel(slice field)
{
    return field.length > 0 && isdigit((unsigned char)field.start[field.length - 1]);
}

static bool is_number(slice field)
{
    double unused;
    return csv_number(field, &unused);
}

static int64_t count_numbers(const csv_row *row)
{
    int64_t numbers = 0;
    for (int64_t i = 0; i < row->count; i++)
        numbers += is_number(row->fields[i]);
    return numbers;
}

typedef enum { NO_COUNT, PERHAPS_HEADER, SURELY_HEADER } counting;

/* pandas names columns 0, 1, 2... Pixels could count up too, but not past 255, nor beside a cell
 * that names the label or the index. Up to 5 they do so by chance. */
static counting counting_of(const csv_row *row)
{
    enum { BY_CHANCE = 5 };
    double value, last = -1;
    bool named = false;
    for (int64_t i = 0; i < row->count; i++) {
        if (!csv_number(row->fields[i], &value))
            named |= names_label(row->fields[i]) || names_index(row->fields[i]);
        else if (value == last + 1 || (last < 0 && value == 1))
            last = value;
        else
            return NO_COUNT;
    }
    if (last > 0 && (named || last > UINT8_MAX))
        return SURELY_HEADER;
    return last > BY_CHANCE && count_numbers(row) == row->count ? PERHAPS_HEADER : NO_COUNT;
}

/* Whether `header` is surely that, so that `row`, below it, must be meant as data. */
static bool outranks(const csv_row *header, const csv_row *row)
{
    bool labelled = false;
    for (int64_t i = 0; i < header->count; i++)
        labelled |= names_label(header->fields[i]);
    return header->count > 2 && row->count <= header->count &&
           (labelled || 2 * row->count < header->count);
}

/* Leaves in `header` the widest row before the data, or the last of the widest. */
static pleat_status skip_to_data(csv_file *csv, csv_row *header, csv_row *row, pleat_error *error)
{
    /* The widest row passed over that has a number: a title with a year, or a spoilt image. */
    int64_t doubtful_count = 0, doubtful_line = 0;
    for (;;) {
        TRY(csv_next_row(csv, row, error));
        if (row->count == 0)
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s: no rows of numbers; each row should hold one image's pixels",
                        csv->path);
        const int64_t numbers = counting_of(row) == SURELY_HEADER ? 0 : count_numbers(row);
        if (2 * numbers > row->count)
            break;
        const int64_t doubt = outranks(header, row) ? header->count : numbers > 0 ? row->count : 0;
        if (doubt > doubtful_count) {
            doubtful_count = doubt;
            doubtful_line = row->line;
        }
        if (row->count >= header->count) {
            const csv_row spare = *header;
            *header = *row;
            *row = spare;
        }
    }
    if (2 * doubtful_count > row->count)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: line %" PRId64 " is neither a header nor a row of numbers; mend it, or "
                    "remove it",
                    csv->path, doubtful_line);
    if (2 * header->count <= row->count) /* just a title */
        header->count = 0;
    if (header->count == 0 && counting_of(row) == PERHAPS_HEADER)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: line %" PRId64 " counts up, so it could be a header or an image; remove "
                    "it if it is a header, or else put one above it",
                    csv->path, row->line);
    return PLEAT_OK;
}

static pleat_status read_names(const char *path, const csv_row *header, csv_columns *columns,
                               pleat_error *error)
{
    while (columns->first < header->count - 1 && names_index(header->fields[columns->first]))
        columns->first++;
    for (int64_t i = columns->first; i < header->count; i++) {
        if (!names_label(header->fields[i]))
            continue;
        if (columns->label != NO_COLUMN)
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s: both column '%.*s' and column '%.*s' could be the label; keep one",
                        path, SLICE_ARGS(header->fields[columns->label]),
                        SLICE_ARGS(header->fields[i]));
        columns->label = i;
        columns->label_is_sure = true;
    }
    return PLEAT_OK;
}

/* With no name to go by, the label is the one column too many: the last if that alone is unlike a
 * pixel, and otherwise the first. */
static void place_label(const csv_row *header, const csv_row *row, bool wants_labels,
                        csv_columns *columns)
{
    const int64_t first = columns->first, last = columns->count - 1;
    const bool named = header->count > 0;
    const bool odd_first =
        !is_number(row->fields[first]) || (named && !names_pixel(header->fields[first]));
    const bool odd_last =
        !is_number(row->fields[last]) || (named && !names_pixel(header->fields[last]));
    const bool fits_without = square_image_of(last + 1 - first).c > 0;
    columns->label_is_sure = odd_first != odd_last;
    if (square_image_of(last - first).c > 0 &&
        (!fits_without || columns->label_is_sure || (wants_labels && !named)))
        columns->label = odd_last && !odd_first ? last : first;
}

/* Gives the pixels' columns their places from left to right, and returns the shape that they make.
 * With `names`, only columns that are named as pixels count. */
static tensor_shape list_pixels(const csv_row *names, csv_columns *columns)
{
    int32_t count = 0;
    for (int64_t i = 0; i < columns->count; i++) {
        const bool is_pixel =
            i >= columns->first && i != columns->label && (!names || names_pixel(names->fields[i]));
        columns->pixels[i] = is_pixel ? count++ : NO_COLUMN;
        if (is_pixel || i == columns->label)
            columns->needed = i + 1;
    }
    return square_image_of(count);
}

/* Cuts the number off the end of a name such as pixel7; -1 if it has none. */
static int64_t cut_number(slice *name)
{
    const char *end = name->start + name->length;
    while (names_pixel(*name))
        name->length--;
    const char *digits = name->start + name->length;
    int64_t number;
    return slice_to_sizes((slice){digits, end - digits}, &number, 1) ? number : -1;
}

/* Whether the pixels' names are one word with each number of a run, which starts at *least. */
static bool is_numbered(const csv_row *header, const csv_columns *columns, bool *seen,
                        int64_t *least)
{
    const int64_t size = shape_values(columns->shape);
    int64_t most = 0;
    slice word = {0};
    *least = INT64_MAX;
    for (int64_t i = 0; i < columns->count; i++) {
        if (columns->pixels[i] == NO_COLUMN)
            continue;
        slice name = header->fields[i];
        const int64_t number = cut_number(&name);
        word = word.start ? word : name;
        if (number < 0 || seen[number % size] || name.length != word.length ||
            memcmp(name.start, word.start, (size_t)word.length) != 0)
            return false;
        seen[number % size] = true;
        *least = min64(*least, number);
        most = max64(most, number);
    }
    return most - *least == size - 1;
}

/* A table whose columns were sorted by name has pixel10 before pixel2. */
static pleat_status order_pixels(const char *path, const csv_row *header, csv_columns *columns,
                                 pleat_error *error)
{
    bool *seen = memory_zeroed(shape_values(columns->shape), sizeof *seen);
    if (!seen)
        return FAIL_MEMORY(error, shape_values(columns->shape), path);
    int64_t least;
    const bool numbered = is_numbered(header, columns, seen, &least);
    free(seen);
    for (int64_t i = 0; numbered && i < columns->count; i++) {
        slice name = header->fields[i];
        if (columns->pixels[i] != NO_COLUMN)
            columns->pixels[i] = (int32_t)(cut_number(&name) - least);
    }
    return PLEAT_OK;
}

/* 0, 1 or 2 for a name such as r7, green_7 or pixel7_b; otherwise -1. */
static int colour_named(slice field)
{
    static const char *const colours[] = {"r red", "g green", "b blue"};
    column_name name = name_of(field);
    for (char *c = name.chars; *c; c++)
        *c = isalpha((unsigned char)*c) ? *c : ' ';
    for (int colour = 0; colour < COUNT_OF(colours); colour++)
        if (has_word(name.chars, colours[colour]))
            return colour;
    return -1;
}

/* Whether the header names each pixel's colour, and lists each colour's pixels in their order. */
static bool names_colours(const csv_row *header, const csv_columns *columns)
{
    column_name previous[3] = {0};
    int64_t counts[3] = {0};
    for (int64_t i = 0; i < columns->count; i++) {
        if (columns->pixels[i] == NO_COLUMN)
            continue;
        const int colour = colour_named(header->fields[i]);
        const column_name name = name_of(header->fields[i]);
        if (colour < 0 || strverscmp(previous[colour].chars, name.chars) > 0)
            return false;
        previous[colour] = name;
        counts[colour]++;
    }
    return columns->shape.c == 3 && counts[0] == counts[1] && counts[1] == counts[2];
}

static void place_colours(const csv_row *header, csv_columns *columns)
{
    const int32_t plane = (int32_t)(shape_pixels(columns->shape));
    int32_t next[] = {0, plane, 2 * plane};
    for (int64_t i = 0; i < columns->count; i++) {
        const int colour = colour_named(header->fields[i]);
        if (columns->pixels[i] != NO_COLUMN && colour >= 0)
            columns->pixels[i] = next[colour]++;
    }
}

static pleat_status interpret(const char *path, const csv_row *header, const csv_row *row,
                              bool wants_labels, csv_columns *columns, pleat_error *error)
{
    const bool named = header->count > 0;
    *columns = (csv_columns){.count = named ? header->count : row->count,
                             .label = NO_COLUMN,
                             .header = named ? header->text : (slice){"", 0},
                             .first_line = row->line};
    TRY(read_names(path, header, columns, error));
    const bool label_is_named = columns->label != NO_COLUMN;
    if (!label_is_named && row->count == columns->count)
        place_label(header, row, wants_labels, columns);
    columns->pixels = memory_zeroed(columns->count, sizeof *columns->pixels);
    if (!columns->pixels)
        return FAIL_MEMORY(error, 4 * columns->count, path);
    columns->shape = list_pixels(NULL, columns);
    if (columns->shape.c == 0 && label_is_named)
        columns->shape = list_pixels(header, columns);
    if (row->count > columns->count ||
        row->count < (columns->shape.c ? columns->needed : columns->count))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: line %" PRId64 " has %" PRId64 " columns, but the header has %" PRId64,
                    path, row->line, row->count, header->count);
    if (columns->shape.c == 0)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: line %" PRId64 " has %" PRId64 " columns, which are not a label and the "
                    "pixels of a square grey or RGB image, as 785 are for 28x28",
                    path, row->line, row->count);
    columns->names_colours = named && names_colours(header, columns);
    if (columns->names_colours)
        place_colours(header, columns);
    return named && !columns->names_colours ? order_pixels(path, header, columns, error) : PLEAT_OK;
}

pleat_status csv_find_columns(csv_file *csv, bool wants_labels, csv_row *row, csv_columns *columns,
                              pleat_error *error)
{
    csv_row header = {0};
    pleat_status status = skip_to_data(csv, &header, row, error);
    if (status == PLEAT_OK)
        status = interpret(csv->path, &header, row, wants_labels, columns, error);
    free(header.fields);
    return status;
}

pleat_status csv_has_labels(const char *path, bool *has_labels, pleat_error *error)
{
    csv_file csv;
    csv_row row = {0};
    csv_columns columns = {0};
    pleat_status status = csv_open(path, &csv, error);
    if (status == PLEAT_OK)
        status = csv_find_columns(&csv, true, &row, &columns, error);
    *has_labels = status == PLEAT_OK && columns.label != NO_COLUMN;
    free(columns.pixels);
    free(row.fields);
    csv_close(&csv);
    return status;
}
