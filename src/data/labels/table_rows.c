#include "data/labels/table_rows.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"

enum {
    MOST_CELL_BYTES = 1 << 14, /* whose doubled quotes are undone */
    IN_ANOTHER_SPLIT = 8       /* a bit of the closeness of a row, until its table is read */
};

typedef struct {
    label_sheet *sheet;
    label_table *table;
    const table_columns *columns;
    stored_split split;
    int32_t *values;   /* for marks and numbers: that of each label column's name */
    bool names_repeat; /* between the folders of splits, so that each has its own */
} table_reading;

static const char *label_name(const table_reading *r, int64_t i)
{
    return r->table->names.items[r->columns->labels[i]];
}

static slice label_cell(const table_reading *r, int64_t i)
{
    return cell_of(&r->table->row, r->columns->labels[i]);
}

static bool is_missing(const table_reading *r, slice cell)
{
    return !r->sheet->options->exact_labels && is_missing_value(cell);
}

/* A quote inside a cell is still doubled. */
static slice undoubled(slice cell, char text[static MOST_CELL_BYTES])
{
    if (cell.length > MOST_CELL_BYTES || !memchr(cell.start, '"', (size_t)cell.length))
        return cell;
    int64_t length = 0;
    for (int64_t i = 0; i < cell.length; i++) {
        text[length++] = cell.start[i];
        i += cell.start[i] == '"' && i + 1 < cell.length && cell.start[i + 1] == '"';
    }
    return (slice){text, length};
}

/* These three add a row's cells. They set *bad to the first column that they cannot take. */
static pleat_status add_texts(table_reading *r, int64_t *bad, pleat_error *error)
{
    for (int64_t i = 0; i < r->columns->label_count; i++) {
        const slice cell = settled_mark(r->columns, r->sheet->options, label_cell(r, i));
        char text[MOST_CELL_BYTES];
        if (is_missing(r, cell)) {
            *bad = i;
            break;
        }
        if (cell.length > 0)
            TRY(sheet_add_text(r->sheet, undoubled(cell, text), error));
    }
    return PLEAT_OK;
}

static pleat_status add_marks(table_reading *r, int64_t *bad, pleat_error *error)
{
    for (int64_t i = 0; i < r->columns->label_count && *bad < 0; i++) {
        const mark found = mark_of_cell(label_cell(r, i));
        if (found == NO_MARK)
            *bad = i;
        else if (meaning_of_mark(r->sheet->options, found) == PLEAT_MARK_YES)
            TRY(sheet_add_cell(r->sheet, (union sheet_cell){r->values[i]}, error));
    }
    return PLEAT_OK;
}

static pleat_status add_numbers(table_reading *r, int64_t *bad, pleat_error *error)
{
    label_sheet *sheet = r->sheet;
    const int64_t first = sheet->cell_count;
    for (int64_t i = 0; i < r->columns->label_count; i++)
        TRY(sheet_add_cell(sheet, (union sheet_cell){0}, error));
    for (int64_t i = 0; i < r->columns->label_count && *bad < 0; i++) {
        double value;
        if (!csv_number(label_cell(r, i), &value)) {
            *bad = i;
            break;
        }
        csv_note_marks(&r->table->csv, label_cell(r, i), r->table->row.line);
        sheet->cells[first + r->values[i]].number = (float)value;
    }
    return PLEAT_OK;
}

static bool is_unlabelled(const table_reading *r)
{
    for (int64_t i = 0; i < r->columns->label_count; i++)
        if (label_cell(r, i).length > 0)
            return false;
    return true;
}

static pleat_status add_row_of_folder(label_sheet *sheet, sheet_row row, pleat_error *error)
{
    const char *path = image_index_path(sheet->index, row.file), *end = path_last(path),
               *start = end;
    if (end == path)
        return sheet_add_fault(sheet, &row, error, "%s is in no class's folder", path);
    for (start--; start > path && start[-1] != '/';)
        start--;
    row.first_cell = sheet->cell_count;
    TRY(sheet_add_text(sheet, (slice){start, end - 1 - start}, error));
    return sheet_add_row(sheet, row, error);
}

static pleat_status add_labelled_row(table_reading *r, sheet_row row, pleat_error *error)
{
    label_sheet *sheet = r->sheet;
    int64_t bad = -1;
    row.first_cell = sheet->cell_count;
    if (is_unlabelled(r))
        row.first_cell = r->columns->hold_marks ? -1 : row.first_cell;
    else if (note_marks(r->table, sheet->sources.items[row.table], r->columns, sheet->options,
                        &sheet->marks))
        return PLEAT_OK;
    else
        TRY((sheet->kind == CELLS_TEXT    ? add_texts
             : sheet->kind == CELLS_MARKS ? add_marks
                                          : add_numbers)(r, &bad, error));
    if (bad < 0)
        return sheet_add_row(sheet, row, error);
    sheet->cell_count = row.first_cell;
    const slice cell = label_cell(r, bad);
    return sheet_add_fault(sheet, &row, error, "column '%s' has '%.*s', which is %s",
                           label_name(r, bad), SLICE_ARGS(cell),
                           sheet->kind == CELLS_MARKS ? "neither 0 nor 1"
                           : sheet->kind == CELLS_NUMBERS
                               ? "not a plain number such as -1234.5, as --task regression needs"
                               : "no label, unless --exact-labels makes it one");
}

static bool is_no_data(const label_table *table)
{
    return table->row.text.start[0] == '#' || table_row_is_filler(table);
}

static pleat_status add_row(table_reading *r, pleat_error *error)
{
    label_sheet *sheet = r->sheet;
    const label_table *table = r->table;
    const table_columns *columns = r->columns;
    const image_index *index = sheet->index;
    const stored_split told =
        columns->split == NOT_A_COLUMN ? STORED_SPLITS : split_of_row(columns, &table->row);
    char text[MOST_CELL_BYTES];
    image_query query = table->query;
    query.cell = undoubled(cell_of(&table->row, table->file), text);
    query.row = &table->row;
    query.split = told != STORED_SPLITS          ? told
                  : query.split != STORED_SPLITS ? query.split
                                                 : STORED_TRAIN;
    const image_match match = image_index_find(index, &query);
    sheet_row row = {.file = match.file,
                     .line = (uint32_t)min64(table->row.line, UINT32_MAX),
                     .table = (uint16_t)(sheet->sources.count - 1),
                     .closeness = (uint8_t)match.closeness};
    if (match.closeness == MATCH_NONE)
        return is_no_data(table) || (query.split != STORED_TRAIN && is_unlabelled(r))
                   ? PLEAT_OK
                   : sheet_add_fault(sheet, &row, error, "no image in %s is called '%.*s'",
                                     index->root, SLICE_ARGS(query.cell));
    if (match.rival >= 0)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: '%.*s' could be %s or %s; put the folder in the table, or give the folder "
                    "that is meant as the data, with --labels",
                    place_of_row(sheet, &row).chars, SLICE_ARGS(query.cell),
                    index->files.items[match.file], index->files.items[match.rival]);
    if (table->row.count > table->names.count && table->header.length > 0)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s has %" PRId64 " columns, but the header has %" PRId64
                    "; put quotes around a cell that has several labels",
                    place_of_row(sheet, &row).chars, table->row.count, table->names.count);
    if (columns->split != NOT_A_COLUMN && told == STORED_SPLITS)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: column '%s' has '%.*s', which is not train, val or test; mend it, or pass "
                    "--split-column none to use all rows",
                    place_of_row(sheet, &row).chars, table->names.items[columns->split],
                    SLICE_ARGS(cell_of(&table->row, columns->split)));
    const stored_split by_folder = (stored_split)index->splits[match.file];
    row.split = (uint8_t)(told != STORED_SPLITS        ? told
                          : r->split != STORED_SPLITS  ? r->split
                          : by_folder != STORED_SPLITS ? by_folder
                                                       : STORED_TRAIN);
    r->names_repeat |= match.repeats_in_splits;
    if (by_folder != STORED_SPLITS && by_folder != query.split &&
        !memchr(query.cell.start, '/', (size_t)query.cell.length))
        row.closeness |= IN_ANOTHER_SPLIT;
    const slice group = cell_of(&table->row, columns->group);
    const bool has_group = group.length > 0 && !is_missing(r, group);
    if (!has_group && columns->group != NOT_A_COLUMN && sheet->options->group_column)
        return sheet_add_fault(sheet, &row, error, "column '%s' gives it no group",
                               table->names.items[columns->group]);
    row.group = has_group ? loose_key(group) : (uint64_t)match.file;
    return sheet->goes_by_folders ? add_row_of_folder(sheet, row, error)
                                  : add_labelled_row(r, row, error);
}

/* Where train/ and test/ both count from 1, a missing train/7.png is not test/7.png. */
static pleat_status drop_namesakes(table_reading *r, int64_t first, pleat_error *error)
{
    label_sheet *sheet = r->sheet;
    int64_t kept = first;
    for (int64_t i = first; i < sheet->count; i++) {
        sheet_row row = sheet->rows[i];
        if (r->names_repeat && row.closeness & IN_ANOTHER_SPLIT) {
            TRY(sheet_add_fault(sheet, &row, error, "the only such image, %s, is of another split",
                                sheet->index->files.items[row.file]));
            continue;
        }
        row.closeness &= IN_ANOTHER_SPLIT - 1;
        sheet->rows[kept++] = row;
    }
    sheet->count = kept;
    return PLEAT_OK;
}

static void describe(const table_reading *r)
{
    label_sheet *sheet = r->sheet;
    const table_columns *columns = r->columns;
    char *const *names = r->table->names.items;
    text_append(&sheet->rule, "%s%s: files in column '%s', %s in ", sheet->rule.length ? "; " : "",
                r->table->csv.path, names[r->table->file],
                columns->kind == CELLS_NUMBERS ? "numbers" : "labels");
    if (columns->label_count == 0)
        text_append(&sheet->rule, "the names of their folders");
    else if (columns->label_count == 1)
        text_append(&sheet->rule, "'%s'", label_name(r, 0));
    else
        text_append(&sheet->rule, "%" PRId64 " columns from '%s' to '%s'", columns->label_count,
                    label_name(r, 0), label_name(r, columns->label_count - 1));
    if (columns->split != NOT_A_COLUMN)
        text_append(&sheet->rule, ", splits in '%s'", names[columns->split]);
}

/* Several tables must say the same kind of thing, though their columns may be in any order. */
static pleat_status join_columns(table_reading *r, pleat_error *error)
{
    label_sheet *sheet = r->sheet;
    const table_columns *columns = r->columns;
    const bool is_first = sheet->sources.count == 0;
    const int64_t known = sheet->values.texts.count;
    if (is_first) {
        sheet->kind = columns->kind;
        sheet->are_plainly_labels = columns->are_plainly_labels;
        sheet->goes_by_folders = columns->label_count == 0;
        snprintf(sheet->label_name, sizeof sheet->label_name, "%s",
                 sheet->goes_by_folders ? "class" : label_name(r, 0));
    }
    sheet->holds_marks |= columns->hold_marks;
    for (int64_t i = 0; i < columns->label_count && columns->kind != CELLS_TEXT; i++)
        TRY(text_set_add(&sheet->values, slice_of(label_name(r, i)), &r->values[i], error));
    const int64_t distinct = sheet->values.texts.count;
    if (columns->kind != CELLS_TEXT && is_first && distinct < columns->label_count)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: two label columns have the same name; rename one",
                    r->table->csv.path);
    if (!is_first &&
        (sheet->kind != columns->kind ||
         (columns->kind != CELLS_TEXT && (distinct > known || known != columns->label_count))))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s has other label columns than %s; pass --label-column with those that both "
                    "have, or --labels with one of the tables",
                    r->table->csv.path, sheet->sources.items[0]);
    name_groups(r->table, columns, sheet->group_name);
    return names_add(&sheet->sources, r->table->csv.path, error);
}

static pleat_status add_rows(table_reading *r, pleat_error *error)
{
    TRY(join_columns(r, error));
    describe(r);
    const int64_t first = r->sheet->count;
    for (;;) {
        TRY(csv_next_row(&r->table->csv, &r->table->row, error));
        if (r->table->row.count == 0)
            break;
        TRY(add_row(r, error));
    }
    TRY(csv_check_marks(&r->table->csv, error));
    return drop_namesakes(r, first, error);
}

pleat_status sheet_add_table(label_sheet *sheet, label_table *table, const table_columns *columns,
                             stored_split split, pleat_error *error)
{
    table_reading r = {sheet, table, columns, split,
                       .values = memory_zeroed(columns->label_count, sizeof(int32_t))};
    const pleat_status status = r.values
                                    ? add_rows(&r, error)
                                    : FAIL_MEMORY(error, 4 * columns->label_count, table->csv.path);
    free(r.values);
    return status;
}
