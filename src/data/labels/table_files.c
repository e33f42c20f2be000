#include "data/labels/table_files.h"

#include "base/memory.h"
#include "data/labels/table_rows.h"
#include "data/layouts/folder_names.h"
#include "data/layouts/layout.h"
#include "data/layouts/own_tables.h"

#define LABEL_FILE_WORDS "label labels groundtruth truth"
#define RESULT_FILE_WORDS "submission submissions prediction predictions preds"

enum { MOST_TABLES = 256, MOST_DEPTH = 3 };

static bool is_table_name(const char *name)
{
    const char *ending = strrchr(name, '.');
    if (!ending || without_image_ending(slice_of(name)).length == ending - name)
        return false;
    if (is_among(ending, ".gz"))
        while (ending > name && *--ending != '.')
            ;
    if (name_has_word(name, RESULT_FILE_WORDS))
        return false;
    const slice kind = {ending, (int64_t)strcspn(ending + 1, ".") + 1};
    return is_listed(kind, ".csv .tsv") ||
           (is_listed(kind, ".txt") && (name_has_word(name, LABEL_FILE_WORDS " annotations") ||
                                        split_of_words(slice_of(name)) != STORED_SPLITS));
}

static pleat_status list_from(const directory *in, int depth, name_list *tables, pleat_error *error)
{
    const int64_t before = tables->count;
    for (int64_t i = 0; i < in->files.count && tables->count <= MOST_TABLES; i++)
        if (is_table_name(path_last(in->files.items[i])) && !is_own_table(in->files.items[i]))
            TRY(names_add(tables, in->files.items[i], error));
    const bool has_own = tables->count > before;
    for (int64_t i = 0; i < in->folders.count && !has_own && depth < MOST_DEPTH; i++) {
        const char *folder = in->folders.items[i], *name = path_last(folder);
        if (in->folders.count > 1 && !folder_roles(name) && !name_has_word(name, "meta metadata") &&
            split_of_words(slice_of(name)) == STORED_SPLITS)
            continue;
        directory inner = {0};
        pleat_status status = directory_list(folder, &inner, error);
        if (status == PLEAT_OK)
            status = list_from(&inner, depth + 1, tables, error);
        directory_free(&inner);
        if (status == PLEAT_ERROR_MEMORY) /* any other fault is for the layouts to report */
            return status;
    }
    return PLEAT_OK;
}

pleat_status list_table_files(const directory *in, name_list *tables, pleat_error *error)
{
    TRY(list_from(in, 0, tables, error));
    if (tables->count > MOST_TABLES) /* one for each image, as with the boxes of a detector */
        names_free(tables);
    return PLEAT_OK;
}

bool may_list_images(const char *path)
{
    reader in;
    char head[sizeof in.head + 1] = "";
    const bool is_open = reader_open(path, &in, NULL) == PLEAT_OK;
    for (int64_t i = 0, length = 0; is_open && i < in.head_size; i++)
        if (in.head[i]) /* which makes UTF-16 legible enough */
            head[length++] = (char)in.head[i];
    reader_close(&in);
    int lines = 0;
    for (const char *c = head; *c; c++)
        lines += *c == '\n';
    return name_has_word(head, "file filename filepath fname path image img jpg jpeg png") ||
           (lines > 2 && name_has_word(head, "id"));
}

typedef struct {
    const char *path;
    label_table table;
    table_columns columns;
    pleat_error doubt; /* why its columns could not be chosen, if they could not */
    bool is_used;
    bool only_divides; /* it has splits or groups, but no labels */
} candidate;

static pleat_status examine(label_sheet *sheet, candidate *c, bool is_given, pleat_error *error)
{
    const image_index *index = sheet->index;
    pleat_status status = table_open(c->path, index, sheet->options, &c->table, &c->doubt);
    /* One that cannot be read is reported if it is named as the labels, or its cells as the images.
     */
    const bool is_meant =
        c->table.names.count > 1 ||
        (!c->table.csv.text.chars && name_has_word(path_last(c->path), LABEL_FILE_WORDS));
    if (status == PLEAT_OK && c->table.file != NOT_A_COLUMN)
        status = choose_columns(&c->table, sheet->options, &c->columns, &c->doubt);
    if (status == PLEAT_ERROR_MEMORY || (status != PLEAT_OK && is_given))
        return FAIL(error, status, "%s", c->doubt.message);
    c->doubt.status = status;
    const bool divides = c->table.file != NOT_A_COLUMN &&
                         (c->columns.split != NOT_A_COLUMN || c->columns.group != NOT_A_COLUMN);
    c->is_used = status != PLEAT_OK
                     ? is_meant
                     : c->columns.label_count > 0 || (divides && index->may_have_classes);
    c->only_divides = status == PLEAT_OK && divides && c->columns.label_count == 0;
    if (c->is_used || !is_given)
        return PLEAT_OK;
    if (c->table.file != NOT_A_COLUMN)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s names images, but has no column of labels beside %s", c->path,
                    format_columns(&c->table.names).chars);
    return FAIL(error, PLEAT_ERROR_DATA,
                "%s: no column names the images in %s, such as %s; give the folder that holds the "
                "table's images as the data, or pass --file-column",
                c->path, index->root, image_index_path(index, 0));
}

static stored_split split_of_table(const candidate *c)
{
    return c->table.query.split;
}

static int likelihood(const candidate *c)
{
    return 2 * name_has_word(path_last(c->path), LABEL_FILE_WORDS) + (c->doubt.status == PLEAT_OK);
}

static bool are_rivals(const candidate *a, const candidate *b)
{
    const int64_t length = path_last(a->path) - a->path;
    return a != b && a->is_used && b->is_used && split_of_table(a) == split_of_table(b) &&
           path_last(b->path) - b->path == length && strncmp(a->path, b->path, (size_t)length) == 0;
}

static pleat_status set_aside_unlabelled(label_sheet *sheet, candidate *c, const candidate *other,
                                         pleat_error *error)
{
    c->is_used = false;
    return sheet_add_remark(sheet, error, "%s is not used: it has no such labels as %s has",
                            c->path, path_last(other->path));
}

static pleat_status set_aside(label_sheet *sheet, candidate *c, const candidate *other,
                              pleat_error *error)
{
    c->is_used = false;
    if (c->doubt.status != PLEAT_OK && sheet->options->label_column)
        return PLEAT_OK;
    return sheet_add_remark(sheet, error, "%s is not used, since %s is; pass --labels to choose it",
                            c->path, path_last(other->path));
}

/* Tables are not joined, so to pass over one with the splits or groups would be to leak. */
static pleat_status check_dividers(candidate *all, int64_t count, pleat_error *error)
{
    for (candidate *c = all; c < all + count; c++) {
        for (const candidate *other = all; other < all + count && c->only_divides; other++) {
            if (!other->is_used || other->only_divides)
                continue;
            c->is_used = false;
            if (split_of_words(slice_of(path_last(c->path))) == STORED_SPLITS &&
                other->doubt.status == PLEAT_OK && split_of_table(other) == STORED_SPLITS &&
                other->columns.split == NOT_A_COLUMN && other->columns.group == NOT_A_COLUMN)
                return FAIL(error, PLEAT_ERROR_DATA,
                            "%s has the labels, and %s has splits or groups; join them into one "
                            "table, or pass --labels %s to do without those",
                            other->path, c->path, other->path);
        }
    }
    return PLEAT_OK;
}

/* One table serves each split of a folder. Beside one for training, those of no split are other
 * things, such as lists of classes or of boxes. */
static pleat_status choose(label_sheet *sheet, candidate *all, int64_t count, pleat_error *error)
{
    TRY(check_dividers(all, count, error));
    for (candidate *c = all; c < all + count; c++) {
        const bool is_unlabelled_test =
            c->doubt.status != PLEAT_OK && split_of_table(c) == STORED_TEST;
        for (const candidate *other = all; other < all + count && c->is_used; other++) {
            if (other == c || !other->is_used)
                continue;
            if (is_unlabelled_test && other->doubt.status == PLEAT_OK) {
                TRY(set_aside_unlabelled(sheet, c, other, error));
            } else if ((split_of_table(c) == STORED_SPLITS &&
                        split_of_table(other) == STORED_TRAIN) ||
                       (are_rivals(c, other) && likelihood(other) > likelihood(c))) {
                TRY(set_aside(sheet, c, other, error));
            }
        }
    }
    for (const candidate *c = all; c < all + count; c++)
        for (const candidate *other = c + 1; other < all + count; other++)
            if (are_rivals(c, other))
                return FAIL(error, PLEAT_ERROR_DATA,
                            "both %s and %s could hold the labels; pass --labels with one of them",
                            c->path, other->path);
    return PLEAT_OK;
}

/* Kaggle's test.csv has the columns of train.csv but for the label, and perhaps just one more. */
static bool lacks_the_label(const candidate *c, const candidate *training)
{
    if (!training || c == training || c->only_divides || c->columns.are_plainly_labels ||
        c->table.header.length == 0 || training->table.header.length == 0)
        return false;
    const char *own = c->table.names.items[c->columns.labels[0]];
    const int64_t same = table_find_column(&training->table, slice_of(own));
    for (int64_t i = 0; i < training->columns.label_count; i++)
        if (training->columns.labels[i] == same)
            return c->columns.label_count < training->columns.label_count;
    return true;
}

static pleat_status add_chosen(label_sheet *sheet, candidate *all, int64_t count,
                               pleat_error *error)
{
    const candidate *training = NULL;
    int64_t used = 0;
    for (const candidate *c = all; c < all + count; c++) {
        if (c->is_used && c->doubt.status != PLEAT_OK)
            return FAIL(error, c->doubt.status, "%s", c->doubt.message);
        if (c->is_used && (split_of_table(c) == STORED_TRAIN || split_of_table(c) == STORED_SPLITS))
            training = c;
    }
    for (candidate *c = all; c < all + count; c++) {
        const bool is_held_out =
            split_of_table(c) == STORED_VALIDATION || split_of_table(c) == STORED_TEST;
        if (c->is_used && is_held_out && lacks_the_label(c, training))
            TRY(set_aside_unlabelled(sheet, c, training, error));
        used += c->is_used;
    }
    /* A lone table is all the data, whatever it is called. */
    for (candidate *c = all; c < all + count; c++)
        if (c->is_used)
            TRY(sheet_add_table(sheet, &c->table, &c->columns,
                                used > 1 ? split_of_table(c) : STORED_SPLITS, error));
    return PLEAT_OK;
}

pleat_status sheet_add_tables(label_sheet *sheet, const name_list *tables, bool is_given,
                              pleat_error *error)
{
    candidate *all = memory_zeroed(tables->count, sizeof *all);
    pleat_status status =
        all ? image_index_begin_lookups(sheet->index, error)
            : FAIL_MEMORY(error, tables->count * (int64_t)sizeof *all, "the tables");
    for (int64_t i = 0; i < tables->count && status == PLEAT_OK; i++) {
        all[i].path = tables->items[i];
        if (i > 0 && is_gzipped_copy(all[i].path, all[i - 1].path))
            continue;
        status = examine(sheet, &all[i], is_given, error);
        if (!all[i].is_used)
            table_close(&all[i].table);
    }
    if (status == PLEAT_OK)
        status = choose(sheet, all, tables->count, error);
    if (status == PLEAT_OK)
        status = add_chosen(sheet, all, tables->count, error);
    for (int64_t i = 0; all && i < tables->count; i++) {
        table_close(&all[i].table);
        free(all[i].columns.labels);
    }
    free(all);
    return status;
}
