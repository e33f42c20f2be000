#include "data/labels/columns.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"

/* Never taken for the label, unless an option names them. */
#define ASIDE_WORDS "unnamed remark remarks note notes comment comments url license licence"
#define ROW_NUMBER_NAMES "id index idx no row rowid"

enum { SAMPLED_ROWS = 256 };

void name_groups(const label_table *table, const table_columns *columns, char name[static 64])
{
    if (columns->group == NOT_A_COLUMN)
        return;
    const char *own = table->names.items[columns->group];
    if (own[0] && strlen(own) < 64 && is_utf8(own))
        snprintf(name, 64, "%s", own);
    else
        snprintf(name, 64, "%" PRId64, columns->group + 1);
}

bool is_missing_value(slice cell)
{
    return cell.length > 1 && strchr("Nn<#", cell.start[0]) &&
           (is_listed(cell, "NA N/A <NA> NaN null") || csv_is_error(cell));
}

mark mark_of_cell(slice cell)
{
    double value;
    if (cell.length == 0)
        return MARK_EMPTY;
    if (csv_number(cell, &value))
        return value == 1    ? MARK_YES
               : value == 0  ? MARK_NO
               : value == -1 ? MARK_MINUS_ONE
                             : NO_MARK;
    return is_listed(cell, "true yes x") ? MARK_YES
           : is_listed(cell, "false no") ? MARK_NO
                                         : NO_MARK;
}

pleat_task task_of_marks(int64_t rows, int64_t with_several, int64_t with_none)
{
    if (with_several + with_none == 0)
        return PLEAT_TASK_CLASSIFY;
    return with_several > 1 && 10 * (with_several + with_none) >= rows ? PLEAT_TASK_MULTILABEL
                                                                       : PLEAT_TASK_AUTO;
}

stored_split split_of_row(const table_columns *columns, const csv_row *row)
{
    const slice cell = cell_of(row, columns->split);
    if (columns->marked_split == STORED_SPLITS)
        return split_of_value(cell);
    const stored_split unmarked =
        columns->marked_split == STORED_TRAIN ? STORED_TEST : STORED_TRAIN;
    const mark found = mark_of_cell(cell);
    return found == MARK_YES ? columns->marked_split : found == MARK_NO ? unmarked : STORED_SPLITS;
}

/* Of the first rows: whether most hold a split in a column, or only marks in the label columns. */
typedef struct {
    bool has_splits, has_marks;
} column_sample;

static pleat_status sample_rows(label_table *table, const table_columns *columns,
                                column_sample *sample, pleat_error *error)
{
    csv_file csv = table->csv;
    int64_t rows = 0, with_split = 0, with_marks = 0;
    for (; rows < SAMPLED_ROWS; rows++) {
        TRY(csv_next_row(&csv, &table->row, error));
        if (table->row.count == 0)
            break;
        with_split += split_of_row(columns, &table->row) != STORED_SPLITS;
        int64_t marks = 0;
        for (int64_t i = 0; i < columns->label_count; i++)
            marks += mark_of_cell(cell_of(&table->row, columns->labels[i])) != NO_MARK;
        with_marks += marks == columns->label_count;
    }
    *sample = (column_sample){2 * with_split > rows, 10 * with_marks >= 9 * rows};
    return PLEAT_OK;
}

static stored_split split_marked_by(const char *name)
{
    return name_is_among(name, "isvalid isval isvalidation")           ? STORED_VALIDATION
           : name_is_among(name, "istest")                             ? STORED_TEST
           : name_is_among(name, "istrain istraining istrainingimage") ? STORED_TRAIN
                                                                       : STORED_SPLITS;
}

static bool is_none(const label_table *table, const char *given)
{
    return is_among(given, "none") && table_find_column(table, slice_of(given)) == NOT_A_COLUMN;
}

static pleat_status choose_split(label_table *table, const char *given, table_columns *columns,
                                 pleat_error *error)
{
    const name_list *names = &table->names;
    if (given && !is_none(table, given)) {
        TRY(table_need_column(table, slice_of(given), "--split-column", &columns->split, error));
        columns->marked_split = split_marked_by(names->items[columns->split]);
    }
    for (int64_t i = 0; i < names->count && !given; i++) {
        const char *name = names->items[i];
        table_columns trial = {.split = i, .marked_split = split_marked_by(name)};
        column_sample sample = {.has_splits = name_is_among(name, "split usage partition") ||
                                              trial.marked_split != STORED_SPLITS};
        if (!sample.has_splits &&
            name_has_word(name, "split set subset dataset phase stage mode fold"))
            TRY(sample_rows(table, &trial, &sample, error));
        if (!sample.has_splits)
            continue;
        if (columns->split != NOT_A_COLUMN)
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s: both column '%s' and column '%s' could tell the split; pass "
                        "--split-column with one of them, or with none",
                        table->csv.path, names->items[columns->split], name);
        columns->split = i;
        columns->marked_split = trial.marked_split;
    }
    return PLEAT_OK;
}

/* From the widest kind of group to the narrowest. */
static const char *const group_names[] = {"patient patientid", "subject subjectid", "lesionid"};

static pleat_status choose_group(const label_table *table, const char *given,
                                 table_columns *columns, pleat_error *error)
{
    if (given && !is_none(table, given))
        return table_need_column(table, slice_of(given), "--group-column", &columns->group, error);
    for (int kind = 0; kind < COUNT_OF(group_names) && !given; kind++)
        for (int64_t i = 0; i < table->names.count && columns->group == NOT_A_COLUMN; i++)
            if (name_is_among(table->names.items[i], group_names[kind]) && i != table->file)
                columns->group = i;
    return PLEAT_OK;
}

static pleat_status add_given(const label_table *table, slice name, table_columns *columns,
                              pleat_error *error)
{
    int64_t first = table_find_column(table, slice_trim(name)), last = first;
    if (first == NOT_A_COLUMN) {
        const slice from = slice_cut(&name, ":");
        TRY(table_need_column(table, from, "--label-column", &first, error));
        TRY(table_need_column(table, name.start ? name : from, "--label-column", &last, error));
    }
    for (int64_t i = min64(first, last); i <= max64(first, last); i++) {
        for (int64_t earlier = 0; earlier < columns->label_count; earlier++)
            if (columns->labels[earlier] == i)
                return FAIL(error, PLEAT_ERROR_ARGUMENT, "--label-column has '%s' twice",
                            table->names.items[i]);
        columns->labels[columns->label_count++] = i;
    }
    return PLEAT_OK;
}

static pleat_status take_given(const label_table *table, const char *given, table_columns *columns,
                               pleat_error *error)
{
    const bool is_one = table_find_column(table, slice_of(given)) != NOT_A_COLUMN;
    for (slice rest = slice_of(given); rest.start;)
        TRY(add_given(table, slice_cut(&rest, is_one ? "" : ","), columns, error));
    columns->are_plainly_labels = true;
    return PLEAT_OK;
}

/* Lists the columns that have no other job. */
static void list_free_columns(const label_table *table, table_columns *columns)
{
    for (int64_t i = 0; i < table->names.count; i++) {
        const char *name = table->names.items[i];
        if (!table->names_files[i] && i != columns->split && i != columns->group && name[0] &&
            (name_has_word(name, LABEL_COLUMN_NAMES) ||
             (!name_has_word(name, ASIDE_WORDS) && !name_is_among(name, ROW_NUMBER_NAMES))))
            columns->labels[columns->label_count++] = i;
    }
}

/* Keeps the one column whose name passes the test, if there is just one. */
static bool keep_only(const label_table *table, bool (*test)(const char *, const char *),
                      table_columns *columns)
{
    int64_t found = 0, count = 0;
    for (int64_t i = 0; i < columns->label_count; i++)
        if (test(table->names.items[columns->labels[i]], LABEL_COLUMN_NAMES) && count++ == 0)
            found = columns->labels[i];
    if (count == 1) {
        columns->labels[0] = found;
        columns->label_count = 1;
        columns->are_plainly_labels = true;
    }
    return count == 1;
}

static pleat_status refuse_open_choice(const label_table *table, table_columns *columns,
                                       pleat_error *error)
{
    if (table->header.length == 0)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s has no header to say which of its %" PRId64
                    " columns is the label; pass --label-column with its number, from 1",
                    table->csv.path, table->names.count);
    columns->label_count = 0;
    list_free_columns(table, columns);
    name_list offered = {0};
    pleat_status status = PLEAT_OK;
    for (int64_t i = 0; i < columns->label_count && status == PLEAT_OK; i++)
        status = names_add(&offered, table->names.items[columns->labels[i]], error);
    const columns_text text = format_columns(&offered);
    names_free(&offered);
    TRY(status);
    return FAIL(error, PLEAT_ERROR_DATA,
                "%s: its header does not say which column is the label; pass --label-column with "
                "one of %s, or with several joined by commas",
                table->csv.path, text.chars);
}

static pleat_status guess_labels(label_table *table, pleat_task task, table_columns *columns,
                                 pleat_error *error)
{
    list_free_columns(table, columns);
    /* Tiny ImageNet's list has a box after each label. */
    if (table->header.length == 0 && is_among(path_last(table->csv.path), "val_annotations.txt"))
        columns->label_count = min64(columns->label_count, 1);
    if (keep_only(table, name_is_among, columns) || columns->label_count < 2)
        return PLEAT_OK;
    column_sample sample;
    TRY(sample_rows(table, columns, &sample, error));
    /* With class_id among columns of 0 and 1, either it or all of them could be meant. */
    const bool are_marks = sample.has_marks && task != PLEAT_TASK_REGRESSION,
               one_is_named = keep_only(table, name_has_word, columns);
    return are_marks != one_is_named ? PLEAT_OK : refuse_open_choice(table, columns, error);
}

pleat_status choose_columns(label_table *table, const pleat_dataset_options *options,
                            table_columns *columns, pleat_error *error)
{
    *columns = (table_columns){.labels = memory_zeroed(table->names.count, sizeof(int64_t)),
                               .split = NOT_A_COLUMN,
                               .group = NOT_A_COLUMN,
                               .marked_split = STORED_SPLITS};
    if (!columns->labels)
        return FAIL_MEMORY(error, 8 * table->names.count, table->csv.path);
    TRY(choose_split(table, options->split_column, columns, error));
    TRY(choose_group(table, options->group_column, columns, error));
    TRY(options->label_column ? take_given(table, options->label_column, columns, error)
                              : guess_labels(table, (pleat_task)options->task, columns, error));
    /* Where the label is the patient, as in telling people apart, each must be on both sides. */
    for (int64_t i = 0; i < columns->label_count && !options->group_column; i++)
        columns->group = columns->group == columns->labels[i] ? NOT_A_COLUMN : columns->group;
    column_sample sample = {0};
    if (columns->label_count > 0)
        TRY(sample_rows(table, columns, &sample, error));
    columns->hold_marks = sample.has_marks && options->task != PLEAT_TASK_REGRESSION;
    columns->kind = options->task == PLEAT_TASK_REGRESSION && columns->label_count > 0
                        ? CELLS_NUMBERS
                    : sample.has_marks && columns->label_count > 1 ? CELLS_MARKS
                                                                   : CELLS_TEXT;
    return PLEAT_OK;
}
