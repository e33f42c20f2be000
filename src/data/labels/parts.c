#include "data/labels/parts.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"
#include "data/answers.h"
#include "data/groups.h"
#include "data/labels/meaning.h"

static int by_file(const void *left, const void *right)
{
    const sheet_row *a = left, *b = right;
    const int64_t keys[][2] = {
        {a->file, b->file}, {a->split, b->split}, {a->table, b->table}, {a->line, b->line}};
    for (int i = 0; i < COUNT_OF(keys); i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1] ? -1 : 1;
    return 0;
}

/* Most tables are in order already. */
static void sort_rows(label_sheet *sheet)
{
    int64_t ordered = 1;
    while (ordered < sheet->count && by_file(&sheet->rows[ordered - 1], &sheet->rows[ordered]) < 0)
        ordered++;
    if (ordered < sheet->count)
        qsort(sheet->rows, (size_t)sheet->count, sizeof *sheet->rows, by_file);
}

/* The rows from `first` on that are of the same file, and with `in_split` of the same split. */
static range run_from(const label_sheet *sheet, int64_t first, bool in_split)
{
    const sheet_row *rows = sheet->rows;
    range run = {first, first + 1};
    while (run.end < sheet->count && rows[run.end].file == rows[first].file &&
           (!in_split || rows[run.end].split == rows[first].split))
        run.end++;
    return run;
}

/* Where 007.jpg has a row of its own, the row of 7 is of an image that is missing. */
static pleat_status drop_loose_rows(label_sheet *sheet, pleat_error *error)
{
    int64_t kept = 0;
    for (range run = {0}; run.end < sheet->count;) {
        run = run_from(sheet, run.end, false);
        bool has_close = false;
        for (int64_t i = run.first; i < run.end; i++)
            has_close |= sheet->rows[i].closeness > MATCH_LOOSE;
        for (int64_t i = run.first; i < run.end; i++) {
            const sheet_row row = sheet->rows[i];
            if (has_close && row.closeness == MATCH_LOOSE)
                TRY(sheet_add_fault(sheet, &row, error,
                                    "its image is missing, since %s has another row",
                                    sheet->index->files.items[row.file]));
            else
                sheet->rows[kept++] = row;
        }
    }
    sheet->count = kept;
    return PLEAT_OK;
}

static pleat_status remark_on_unlisted(label_sheet *sheet, pleat_error *error)
{
    const image_index *index = sheet->index;
    int64_t counts[STORED_SPLITS + 1] = {0}, firsts[STORED_SPLITS + 1] = {0},
                                   listed[STORED_SPLITS + 1] = {0};
    for (int64_t file = 0, row = 0; file < index->files.count; file++) {
        while (row < sheet->count && sheet->rows[row].file < file)
            row++;
        const int split = index->splits[file];
        if (row < sheet->count && sheet->rows[row].file == file)
            listed[split]++;
        else if (counts[split]++ == 0)
            firsts[split] = file;
    }
    for (int split = 0; split <= STORED_SPLITS; split++)
        if (counts[split] > 0 && (listed[split] > 0 || !index->may_have_classes))
            TRY(sheet_add_remark(
                sheet, error, "%" PRId64 " image%s no label, and %s not used: %s%s", counts[split],
                counts[split] == 1 ? " has" : "s have", counts[split] == 1 ? "is" : "are",
                index->files.items[firsts[split]], counts[split] == 1 ? "" : " and others"));
    return PLEAT_OK;
}

/* A split in which no row has a label is there for prediction. */
static void drop_unlabelled_splits(label_sheet *sheet)
{
    bool has_labels[STORED_SPLITS] = {0};
    for (int64_t i = 0; i < sheet->count; i++)
        has_labels[sheet->rows[i].split] |= sheet->rows[i].cell_count > 0;
    int64_t kept = 0;
    for (int64_t i = 0; i < sheet->count; i++)
        if (has_labels[sheet->rows[i].split])
            sheet->rows[kept++] = sheet->rows[i];
    sheet->count = kept;
}

/* Among zeros and ones, an empty row is not one that has none of the labels. */
static pleat_status settle_blank_rows(label_sheet *sheet, pleat_error *error)
{
    const int64_t blanks = sheet->options->blanks;
    const bool is_open_blank =
        blanks == PLEAT_MARK_AUTO &&
        (has_mark(&sheet->marks, MARK_NO) || has_mark(&sheet->marks, MARK_MINUS_ONE));
    int64_t kept = 0;
    for (int64_t i = 0; i < sheet->count; i++) {
        sheet_row row = sheet->rows[i];
        if (row.first_cell < 0 && is_open_blank)
            TRY(sheet_add_fault(sheet, &row, error,
                                "the labels are missing, unless --blanks no makes them 0"));
        if (row.first_cell < 0 && (is_open_blank || blanks == PLEAT_MARK_SKIP))
            continue;
        if (row.first_cell < 0 && sheet->kind == CELLS_TEXT && blanks == PLEAT_MARK_NO) {
            row.first_cell = sheet->cell_count;
            row.cell_count = 1;
            TRY(sheet_add_text(sheet, slice_of("0"), error));
        }
        row.first_cell = max64(row.first_cell, 0);
        sheet->rows[kept++] = row;
    }
    sheet->count = kept;
    return PLEAT_OK;
}

static pleat_status settle_marks(label_sheet *sheet, pleat_error *error)
{
    const char *remark = describe_marks(sheet->holds_marks, sheet->options, &sheet->rule);
    if (remark)
        TRY(names_add(&sheet->remarks, remark, error));
    TRY(refuse_open_marks(&sheet->marks, sheet->options, error));
    return settle_blank_rows(sheet, error);
}

static pleat_status drop_unlabelled_rows(label_sheet *sheet, pleat_error *error)
{
    int64_t kept = 0;
    for (int64_t i = 0; i < sheet->count; i++)
        if (sheet->rows[i].cell_count > 0)
            sheet->rows[kept++] = sheet->rows[i];
        else
            TRY(sheet_add_fault(sheet, &sheet->rows[i], error, "the label is missing%s",
                                sheet->holds_marks ? ", unless --blanks no makes it 0" : ""));
    sheet->count = kept;
    return PLEAT_OK;
}

static int compare_labels(const void *left, const void *right)
{
    return *(const int32_t *)left - *(const int32_t *)right;
}

/* Writes the labels of some rows, rising and distinct, and returns how many there are. With no
 * `to`, it returns how many there can be at most. */
static int64_t list_labels(const label_sheet *sheet, const sheet_meaning *meaning, range run,
                           int32_t *to)
{
    int64_t count = 0, distinct = 0;
    for (const sheet_row *row = sheet->rows + run.first; row < sheet->rows + run.end; row++) {
        for (int64_t cell = row->first_cell; cell < row->first_cell + row->cell_count; cell++) {
            const int64_t *starts = meaning->starts + sheet->cells[cell].value;
            if (to)
                memcpy(to + count, meaning->labels + starts[0],
                       (size_t)(starts[1] - starts[0]) * sizeof *to);
            count += starts[1] - starts[0];
        }
    }
    if (!to)
        return count;
    qsort(to, (size_t)count, sizeof *to, compare_labels);
    for (int64_t i = 0; i < count; i++)
        if (i == 0 || to[i] != to[i - 1])
            to[distinct++] = to[i];
    return distinct;
}

/* Of a row that has just one. */
static int32_t label_of(const label_sheet *sheet, const sheet_meaning *meaning,
                        const sheet_row *row)
{
    return meaning->labels[meaning->starts[sheet->cells[row->first_cell].value]];
}

static bool rows_agree(const label_sheet *sheet, const sheet_meaning *meaning, const sheet_row *a,
                       const sheet_row *b)
{
    if (meaning->task != PLEAT_TASK_REGRESSION)
        return label_of(sheet, meaning, a) == label_of(sheet, meaning, b);
    return memcmp(sheet->cells + a->first_cell, sheet->cells + b->first_cell,
                  (size_t)a->cell_count * sizeof *sheet->cells) == 0;
}

/* Sets *other to the first of an image's rows that disagrees with its first, or to NULL. */
static pleat_status find_disagreement(const label_sheet *sheet, const sheet_meaning *meaning,
                                      range run, const sheet_row **other, pleat_error *error)
{
    *other = NULL;
    for (int64_t i = run.first; i < run.end; i++) {
        const sheet_row *row = &sheet->rows[i];
        if (meaning->task != PLEAT_TASK_REGRESSION &&
            list_labels(sheet, meaning, (range){i, i + 1}, NULL) != 1)
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s does not have just one label, which the task classify needs; mend "
                        "it, or pass --task multilabel",
                        place_of_row(sheet, row).chars);
        if (!*other && !rows_agree(sheet, meaning, &sheet->rows[run.first], row))
            *other = row;
    }
    return PLEAT_OK;
}

/* Rows that disagree on an image may be a slip, or one for each of its labels. Only the task tells.
 */
static pleat_status drop_disputed_images(label_sheet *sheet, const sheet_meaning *meaning,
                                         pleat_error *error)
{
    int64_t kept = 0;
    for (range run = {0}; run.end < sheet->count;) {
        run = run_from(sheet, run.end, true);
        const sheet_row *first = &sheet->rows[run.first], *other;
        const char *path = sheet->index->files.items[first->file];
        TRY(find_disagreement(sheet, meaning, run, &other, error));
        if (other && sheet->options->task == PLEAT_TASK_AUTO)
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s gives %s another label than line %" PRIu32
                        " does; pass --task multilabel if an image has a row for each of its "
                        "labels. If it is a slip, mend it, or pass --task classify "
                        "--skip-bad-files to leave such images out",
                        place_of_row(sheet, other).chars, path, first->line);
        if (other)
            TRY(sheet_add_fault(sheet, other, error,
                                "it gives %s another label than line %" PRIu32 " does", path,
                                first->line));
        else
            sheet->rows[kept++] = *first;
    }
    sheet->count = kept;
    return PLEAT_OK;
}

static pleat_status take_room(const label_sheet *sheet, const sheet_meaning *meaning,
                              stored_split split, pleat_dataset *part, pleat_error *error)
{
    int64_t count = 0, labels = 0, table = 0;
    for (range run = {0}; run.end < sheet->count;) {
        run = run_from(sheet, run.end, true);
        if (sheet->rows[run.first].split != split)
            continue;
        table = sheet->rows[run.first].table;
        count++;
        labels +=
            meaning->task == PLEAT_TASK_MULTILABEL ? list_labels(sheet, meaning, run, NULL) : 0;
    }
    if (count == 0)
        return PLEAT_OK;
    snprintf(part->name, sizeof part->name, "%s",
             sheet->sources.count > 0 ? sheet->sources.items[table] : sheet->index->root);
    part->format = "images";
    part->is_from_table = sheet->sources.count > 0;
    part->images =
        (data_source){.count = count,
                      .kind = &source_image_files,
                      .files = {memory_zeroed(count, sizeof(char *)), .capacity = count}};
    part->groups = sheet->group_name[0] ? memory_zeroed(count, sizeof *part->groups) : NULL;
    if (!part->images.files.items || (sheet->group_name[0] && !part->groups))
        return FAIL_MEMORY(error, 16 * count, part->name);
    for (int64_t i = 0; i < meaning->classes.count; i++)
        TRY(names_add(&part->classes, meaning->classes.items[i], error));
    return meaning->task == PLEAT_TASK_MULTILABEL   ? answers_alloc_lists(part, labels, error)
           : meaning->task == PLEAT_TASK_REGRESSION ? answers_alloc_numbers(part, error)
                                                    : dataset_alloc_labels(part, error);
}

static pleat_status add_image(label_sheet *sheet, const sheet_meaning *meaning, range run,
                              pleat_dataset *part, pleat_error *error)
{
    const sheet_row *row = &sheet->rows[run.first];
    const int64_t at = part->images.files.count;
    char **path = &sheet->index->files.items[row->file];
    if (run.end < sheet->count && sheet->rows[run.end].file == row->file) { /* in two splits */
        TRY(names_add(&part->images.files, *path, error));
    } else {
        part->images.files.items[part->images.files.count++] = *path;
        *path = NULL;
    }
    if (part->groups)
        part->groups[at] = row->group;
    int64_t *starts = part->answers.starts;
    if (starts)
        starts[at + 1] =
            starts[at] + list_labels(sheet, meaning, run, part->answers.labels + starts[at]);
    else if (part->labels)
        part->labels[at] = label_of(sheet, meaning, row);
    for (int64_t i = 0; part->answers.numbers && i < part->classes.count; i++)
        answer_numbers(part, at)[i] = sheet->cells[row->first_cell + i].number;
    return PLEAT_OK;
}

static pleat_status settle_groups(label_sheet *sheet, pleat_dataset *parts, pleat_error *error)
{
    const bool has_splits =
        parts[STORED_VALIDATION].images.count + parts[STORED_TEST].images.count > 0;
    bool keeps = false;
    for (pleat_dataset *part = parts; part < parts + STORED_SPLITS; part++) {
        if (part->groups && !groups_are_asked(sheet->options))
            TRY(drop_idle_groups(part, has_splits, error));
        if (part->groups)
            memcpy(part->grouped_by, sheet->group_name, sizeof part->grouped_by);
        keeps |= part->groups != NULL;
    }
    if (keeps)
        text_append(&sheet->rule, "; groups by '%s'", sheet->group_name);
    return PLEAT_OK;
}

static pleat_status fill_parts(label_sheet *sheet, sheet_meaning *meaning, pleat_dataset *parts,
                               pleat_error *error)
{
    TRY(find_meaning(sheet, meaning, error));
    if (meaning->task != PLEAT_TASK_MULTILABEL) {
        TRY(drop_unlabelled_rows(sheet, error));
        TRY(drop_disputed_images(sheet, meaning, error));
    }
    for (stored_split split = 0; split < STORED_SPLITS; split++)
        TRY(take_room(sheet, meaning, split, &parts[split], error));
    for (range run = {0}; run.end < sheet->count;) {
        run = run_from(sheet, run.end, true);
        TRY(add_image(sheet, meaning, run, &parts[sheet->rows[run.first].split], error));
    }
    TRY(settle_groups(sheet, parts, error));
    for (pleat_dataset *part = parts; part < parts + STORED_SPLITS; part++)
        if (part->images.count > 0 &&
            (sheet->rule.failed || !(part->rule = strdup(sheet->rule.chars))))
            return FAIL_MEMORY(error, sheet->rule.length, part->name);
    return PLEAT_OK;
}

static pleat_status refuse_faults(const label_sheet *sheet, pleat_error *error)
{
    char others[64] = "";
    if (sheet->fault_count > 1)
        snprintf(others, sizeof others, " (and %" PRId64 " more cannot be used)",
                 sheet->fault_count - 1);
    return FAIL(error, PLEAT_ERROR_DATA, "%s%s; mend that%s", sheet->faults.items[0], others,
                sheet->count > 0 ? ", or pass --skip-bad-files to go on without" : "");
}

pleat_status sheet_to_parts(label_sheet *sheet, pleat_dataset parts[STORED_SPLITS],
                            pleat_error *error)
{
    image_index_end_lookups(sheet->index);
    sort_rows(sheet);
    TRY(drop_loose_rows(sheet, error));
    drop_unlabelled_splits(sheet);
    if (sheet->count == 0)
        return sheet->fault_count > 0 ? refuse_faults(sheet, error) : PLEAT_OK;
    TRY(settle_marks(sheet, error));
    TRY(remark_on_unlisted(sheet, error));
    sheet_meaning meaning = {0};
    const pleat_status status = fill_parts(sheet, &meaning, parts, error);
    meaning_free(&meaning);
    return status == PLEAT_OK && sheet->count == 0 && sheet->fault_count > 0
               ? refuse_faults(sheet, error)
               : status;
}

pleat_status report_faults(const label_sheet *sheet, pleat_dataset *part, pleat_error *error)
{
    if (sheet->fault_count > 0 && !sheet->options->skip_bad_files)
        return refuse_faults(sheet, error);
    for (int64_t i = 0; i < sheet->faults.count; i++)
        TRY(names_add(&part->skipped, sheet->faults.items[i], error));
    if (sheet->fault_count == sheet->faults.count)
        return PLEAT_OK;
    char rest[sizeof part->name + 64];
    snprintf(rest, sizeof rest, "%s: %" PRId64 " more cannot be used", part->name,
             sheet->fault_count - sheet->faults.count);
    return names_add(&part->skipped, rest, error);
}
