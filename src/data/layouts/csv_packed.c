#include "data/layouts/csv_packed.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/memory.h"
#include "data/answers.h"
#include "data/labels/separator.h"
#include "data/layouts/array_labels.h"
#include "data/layouts/packed_header.h"

pleat_status packed_begin(const csv_file *csv, const pleat_dataset_options *options,
                          bool wants_labels, packed_table *p, pleat_error *error)
{
    TRY(read_packed_header(*csv, &p->table, &p->pixels, error));
    p->is_packed = p->pixels > 0;
    if (!p->is_packed)
        return PLEAT_OK;
    if (options->file_column || options->label_separator)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "%s holds the pixels themselves, so --file-column and --label-separator do "
                    "not apply",
                    csv->path);
    p->options = options;
    pleat_dataset_options taken = *options;
    taken.label_column = wants_labels ? options->label_column : "1"; /* any will do */
    TRY(choose_columns(&p->table, &taken, &p->columns, error));
    p->columns.label_count *= wants_labels;
    if (p->columns.label_count > 1 && p->columns.kind == CELLS_TEXT)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: several label columns must hold 0 or 1; pass --label-column with one, or "
                    "--task regression to fit their numbers",
                    csv->path);
    return PLEAT_OK;
}

void packed_free(packed_table *p)
{
    packed_header_free(&p->table);
    free(p->columns.labels);
    free(p->answers);
    free(p->groups);
}

/* Into p->table.row. */
static pleat_status read_row(packed_table *p, stored_split *split, pleat_error *error)
{
    label_table *t = &p->table;
    const csv_row *row = &t->row;
    do
        TRY(csv_next_row(&t->csv, &t->row, error));
    while (row->count > 0 && table_row_is_filler(t));
    if (row->count > t->names.count)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: line %" PRId64 " has %" PRId64 " columns, and not %" PRId64
                    "; mend it, or remove it",
                    t->csv.path, row->line, row->count, t->names.count);
    if (row->count == 0 || p->columns.split == NOT_A_COLUMN)
        return PLEAT_OK;
    *split = split_of_row(&p->columns, row);
    return *split != STORED_SPLITS
               ? PLEAT_OK
               : FAIL(error, PLEAT_ERROR_DATA,
                      "%s: line %" PRId64 ": '%.*s' is not train, val or test; mend it, or pass "
                      "--split-column none",
                      t->csv.path, row->line, SLICE_ARGS(cell_of(row, p->columns.split)));
}

static pleat_status make_room(packed_table *p, pleat_error *error)
{
    if (p->rows < p->capacity)
        return PLEAT_OK;
    p->capacity = 2 * p->capacity + 64;
    const int64_t bytes = float_bytes(p->capacity * p->columns.label_count);
    float *answers = realloc(p->answers, (size_t)bytes);
    p->answers = answers ? answers : p->answers;
    uint64_t *groups = realloc(p->groups, (size_t)p->capacity * sizeof *groups);
    p->groups = groups ? groups : p->groups;
    return answers && groups ? PLEAT_OK
                             : FAIL_MEMORY(error, bytes + 8 * p->capacity, p->table.csv.path);
}

/* A row with no group is one of its own. */
static pleat_status note_group(packed_table *p, pleat_error *error)
{
    const slice cell = cell_of(&p->table.row, p->columns.group);
    const bool has_group = cell.length > 0 && !is_missing_value(cell);
    p->groups[p->rows] = has_group ? loose_key(cell) : (uint64_t)p->rows;
    if (has_group || !p->options->group_column || p->columns.group == NOT_A_COLUMN)
        return PLEAT_OK;
    return FAIL(error, PLEAT_ERROR_DATA,
                "%s: line %" PRId64 ": column '%s' gives it no group; mend it, or remove the row",
                p->table.csv.path, p->table.row.line, p->table.names.items[p->columns.group]);
}

static pleat_status note_answers(packed_table *p, pleat_error *error)
{
    const int64_t count = p->columns.label_count;
    const bool are_marks = p->columns.kind == CELLS_MARKS;
    for (int64_t i = 0; i < count; i++) {
        const slice cell = cell_of(&p->table.row, p->columns.labels[i]);
        const mark found = mark_of_cell(cell);
        double value = meaning_of_mark(p->options, found) == PLEAT_MARK_YES;
        if (are_marks ? found == NO_MARK : !csv_number(cell, &value))
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s: line %" PRId64 ": column '%s' has '%.*s', and not %s; mend it, or "
                        "remove the row",
                        p->table.csv.path, p->table.row.line,
                        p->table.names.items[p->columns.labels[i]], SLICE_ARGS(cell),
                        are_marks ? "0 or 1" : "a number");
        csv_note_marks(&p->table.csv, cell, p->table.row.line);
        p->answers[p->rows * count + i] = (float)value;
    }
    return PLEAT_OK;
}

static bool has_label(const packed_table *p)
{
    for (int64_t i = 0; i < p->columns.label_count; i++)
        if (cell_of(&p->table.row, p->columns.labels[i]).length > 0)
            return true;
    return false;
}

/* The next that is of `split`, and that no option leaves out. */
static pleat_status find_row(packed_table *p, stored_split split, pleat_error *error)
{
    for (;;) {
        stored_split own = split;
        TRY(read_row(p, &own, error));
        if (p->table.row.count == 0)
            return refuse_open_marks(&p->marks, p->options, error);
        /* A split with no labels at all says nothing of how the others say no. */
        if (own != split && !has_label(p))
            continue;
        if (!note_marks(&p->table, p->table.csv.path, &p->columns, p->options, &p->marks) &&
            own == split)
            return PLEAT_OK;
    }
}

pleat_status packed_next_row(packed_table *p, stored_split split, csv_row *plain,
                             pleat_error *error)
{
    const csv_row *row = &p->table.row;
    TRY(find_row(p, split, error));
    plain->count = 0;
    if (row->count == 0)
        return PLEAT_OK;
    if (!plain->fields && !(plain->fields = memory_zeroed(1 + p->pixels, sizeof(slice))))
        return FAIL_MEMORY(error, 16 * p->pixels, p->table.csv.path);
    const bool has_labels = p->columns.label_count > 0;
    plain->fields[0] = settled_mark(&p->columns, p->options,
                                    cell_of(row, has_labels ? p->columns.labels[0] : NOT_A_COLUMN));
    if (p->columns.hold_marks && p->columns.label_count == 1 && plain->fields[0].length == 0)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: line %" PRId64 ": the label is missing; give it, or say what blanks mean "
                    "with --blanks no or skip",
                    p->table.csv.path, row->line);
    int64_t count = 0;
    slice cell = cell_of(row, p->table.file);
    for (slice pixel; (pixel = next_pixel(&cell)).length > 0;)
        if (++count <= p->pixels)
            plain->fields[count] = pixel;
    if (count != p->pixels)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: line %" PRId64 " has %" PRId64 " pixels, but the first image has %" PRId64
                    "; mend it, or remove it",
                    p->table.csv.path, row->line, count, p->pixels);
    *plain = (csv_row){plain->fields, 1 + count, 1 + count, row->line, row->text};
    if (!has_labels)
        return PLEAT_OK;
    TRY(make_room(p, error));
    TRY(note_group(p, error));
    if (p->columns.kind != CELLS_TEXT)
        TRY(note_answers(p, error));
    p->rows++;
    return PLEAT_OK;
}

pleat_status packed_plain_columns(const packed_table *p, const csv_row *first, csv_columns *columns,
                                  pleat_error *error)
{
    const char *path = p->table.csv.path;
    const bool has_text = p->columns.label_count > 0 && p->columns.kind == CELLS_TEXT;
    *columns = (csv_columns){.count = 1 + p->pixels,
                             .needed = 1 + p->pixels,
                             .first = 1,
                             .label = has_text ? 0 : NO_COLUMN,
                             .pixels = memory_zeroed(1 + p->pixels, sizeof(int32_t)),
                             .label_is_sure = true,
                             .shape = square_image_of(p->pixels),
                             .header = {"", 0},
                             .first_line = first->line};
    if (!columns->pixels)
        return FAIL_MEMORY(error, 4 * p->pixels, path);
    for (int32_t i = 0; i < columns->count; i++)
        columns->pixels[i] = i - 1;
    if (first->count == 0)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: this split has no rows that can be used", path);
    if (columns->shape.c == 0)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: line %" PRId64 " has %" PRId64 " pixels, which are not those of a square "
                    "grey or RGB image; save other shapes as arrays, with numpy.savez",
                    path, first->line, p->pixels);
    return PLEAT_OK;
}

static pleat_status give_answers(const packed_table *p, pleat_dataset *data, pleat_error *error)
{
    TRY(csv_check_marks(&p->table.csv, error));
    for (int64_t i = 0; i < p->columns.label_count; i++) {
        const char *name = p->table.names.items[p->columns.labels[i]];
        if (!name[0] || !is_utf8(name))
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s: column %" PRId64 " needs a name in UTF-8; mend the header", data->name,
                        p->columns.labels[i] + 1);
        TRY(names_add(&data->classes, name, error));
    }
    return p->columns.kind == CELLS_MARKS
               ? take_marks(data->name, p->answers, data, error)
               : answers_from_matrix(data, PLEAT_TASK_REGRESSION, p->answers, data->name, error);
}

/* Training opens two parts, and `pleat data` three. `remark` may be NULL. */
static void tell_once(const pleat_context *context, const pleat_dataset *data, const char *remark)
{
    const int64_t split = data->options.split;
    if (remark && !data->is_reopened &&
        (split == PLEAT_SPLIT_TRAIN || split == PLEAT_SPLIT_WHOLE_TRAIN))
        context_notice(context, "%s", remark);
}

/* A cell is not cut into labels here, so a mixture would pass for a class. */
static pleat_status refuse_lists(const pleat_context *context, const packed_table *p,
                                 const pleat_dataset *data, pleat_error *error)
{
    const char *column = p->table.names.items[p->columns.labels[0]];
    cell_reading reading;
    TRY(find_separator(&(label_cells){data->name, column, &data->classes, false}, p->options,
                       &reading, error));
    tell_once(context, data, reading.remark[0] ? reading.remark : NULL);
    return reading.separator
               ? FAIL(
                     error, PLEAT_ERROR_DATA,
                     "%s: column '%s' has lists of labels, which a table of pixels cannot; give "
                     "each label a column of 0 and 1, or pass --task classify if a cell is a class",
                     data->name, column)
               : PLEAT_OK;
}

pleat_status packed_finish(const pleat_context *context, packed_table *p, pleat_dataset *data,
                           pleat_error *error)
{
    const table_columns *columns = &p->columns;
    if (p->rows == 0)
        return PLEAT_OK;
    TRY(columns->kind == CELLS_TEXT ? refuse_lists(context, p, data, error)
                                    : give_answers(p, data, error));
    if (columns->group != NOT_A_COLUMN) {
        data->groups = p->groups;
        p->groups = NULL;
        name_groups(&p->table, columns, data->grouped_by);
    }
    char *const *names = p->table.names.items;
    text_buffer rule = {0};
    text_append(&rule, "%s: pixels in column '%s', labels in '%s'", data->name,
                names[p->table.file], names[columns->labels[0]]);
    if (columns->label_count > 1)
        text_append(&rule, " and %" PRId64 " more", columns->label_count - 1);
    if (columns->split != NOT_A_COLUMN)
        text_append(&rule, ", splits in '%s'", names[columns->split]);
    tell_once(context, data, describe_marks(columns->hold_marks, p->options, &rule));
    data->rule = rule.chars;
    return rule.failed ? FAIL_MEMORY(error, rule.length, data->name) : PLEAT_OK;
}

static pleat_status survey_rows(packed_table *p, int *splits, pleat_error *error)
{
    int with_labels = 0;
    while (p->is_packed && p->columns.split != NOT_A_COLUMN) {
        stored_split split = STORED_TRAIN;
        TRY(read_row(p, &split, error));
        if (p->table.row.count == 0)
            break;
        *splits |= 1 << split;
        with_labels |= has_label(p) << split;
    }
    if (with_labels)
        *splits &= with_labels | 1 << STORED_TRAIN;
    return PLEAT_OK;
}

pleat_status packed_survey(const char *path, const pleat_dataset_options *options, int *splits,
                           bool *has_labels, pleat_error *error)
{
    csv_file csv;
    packed_table p = {0};
    *splits = 0;
    pleat_status status = csv_open(path, &csv, error);
    /* An open choice among columns is left for the loader to report. */
    const bool is_open =
        status == PLEAT_OK && (!options || packed_begin(&csv, options, true, &p, NULL) != PLEAT_OK);
    *has_labels = is_open || !p.is_packed || p.columns.label_count > 0;
    const pleat_dataset_options none = {0};
    if (is_open) {
        packed_free(&p);
        p = (packed_table){0};
        status = packed_begin(&csv, options ? options : &none, false, &p, error);
    }
    if (status == PLEAT_OK)
        status = survey_rows(&p, splits, error);
    packed_free(&p);
    csv_close(&csv);
    return status;
}
