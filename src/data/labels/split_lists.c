#include "data/labels/split_lists.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/content_hash.h"
#include "base/memory.h"

/* A file in several lists is of the latest split, so train_val_list.txt may hold val.txt's. */
typedef enum { IN_NO_LIST, IN_TRAINVAL, IN_TRAIN, IN_VALIDATION, IN_TEST, LIST_KINDS } list_kind;

typedef struct {
    label_sheet *sheet;
    uint8_t *kinds;               /* for each file, a bit for each kind of list that has it */
    path_text firsts[LIST_KINDS]; /* the first list of each kind; or empty */
    uint64_t hashes[LIST_KINDS];  /* of the files in those, in any order */
} split_lists;

static list_kind kind_of_name(const char *name)
{
    const char *ending = strrchr(name, '.');
    if (name[0] == '.' || !ending || !is_among(ending, ".txt"))
        return IN_NO_LIST;
    const stored_split split = split_of_words(slice_of(name));
    if (split != STORED_SPLITS)
        return (list_kind)(IN_TRAIN + (int)split);
    return name_has_word(name, "train training trainval") && !name_has_word(name, "test testing")
               ? IN_TRAINVAL
               : IN_NO_LIST;
}

static int is_list_name(const struct dirent *entry)
{
    return kind_of_name(entry->d_name) != IN_NO_LIST;
}

static pleat_status mark_files(split_lists *lists, label_table *table, list_kind kind,
                               pleat_error *error)
{
    uint64_t hash = 0;
    for (;;) {
        TRY(csv_next_row(&table->csv, &table->row, error));
        if (table->row.count == 0)
            break;
        image_query query = table->query;
        query.cell = cell_of(&table->row, table->file);
        const image_match match = image_index_find(lists->sheet->index, &query);
        if (match.closeness == MATCH_NONE)
            continue;
        lists->kinds[match.file] |= (uint8_t)(1 << kind);
        hash += hash_word(1, (uint64_t)match.file);
    }
    char *first = lists->firsts[kind].chars;
    if (first[0] && hash != lists->hashes[kind])
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%.400s and %.400s list different images for one split; move one away, or pass "
                    "--split-column none to use neither",
                    first, table->csv.path);
    if (!first[0])
        snprintf(first, sizeof(path_text), "%s", table->csv.path);
    lists->hashes[kind] = hash;
    return PLEAT_OK;
}

/* A text that names no image is something else, such as a log. */
static pleat_status read_list(split_lists *lists, const char *path, pleat_error *error)
{
    const char *labels = lists->sheet->sources.items[0];
    if (strcmp(path_last(path), path_last(labels)) == 0)
        return PLEAT_OK;
    label_table table;
    pleat_status status =
        table_open(path, lists->sheet->index, &(pleat_dataset_options){0}, &table, error);
    if (status == PLEAT_OK && table.file != NOT_A_COLUMN)
        status = mark_files(lists, &table, kind_of_name(path_last(path)), error);
    else if (status != PLEAT_ERROR_MEMORY)
        status = PLEAT_OK;
    table_close(&table);
    return status;
}

/* The folder may hold a million images, so only the lists' names are kept. */
static pleat_status read_lists_in(split_lists *lists, const char *folder, pleat_error *error)
{
    struct dirent **entries = NULL;
    const int count = scandir(folder, &entries, is_list_name, alphasort);
    pleat_status status = PLEAT_OK;
    for (int i = 0; i < count; i++) {
        if (status == PLEAT_OK)
            status = read_list(lists, path_join(folder, entries[i]->d_name).chars, error);
        free(entries[i]);
    }
    free(entries);
    return status;
}

static stored_split split_of_kinds(int kinds)
{
    return kinds >> IN_TEST         ? STORED_TEST
           : kinds >> IN_VALIDATION ? STORED_VALIDATION
                                    : STORED_TRAIN;
}

static pleat_status move_rows(const split_lists *lists, pleat_error *error)
{
    label_sheet *sheet = lists->sheet;
    int64_t held_out = 0, unlisted = 0;
    for (const sheet_row *row = sheet->rows; row < sheet->rows + sheet->count; row++) {
        held_out += split_of_kinds(lists->kinds[row->file]) != STORED_TRAIN;
        unlisted += !lists->kinds[row->file];
    }
    if (held_out == 0 || held_out == sheet->count) /* a lone table of one split is all the data */
        return PLEAT_OK;
    for (sheet_row *row = sheet->rows; row < sheet->rows + sheet->count; row++)
        row->split = (uint8_t)split_of_kinds(lists->kinds[row->file]);
    const char *before = "; splits from ";
    for (int kind = IN_TRAINVAL; kind < LIST_KINDS; kind++) {
        if (!lists->firsts[kind].chars[0])
            continue;
        text_append(&sheet->rule, "%s%s", before, path_last(lists->firsts[kind].chars));
        before = ", ";
    }
    if (unlisted == 0 || !(lists->firsts[IN_TRAINVAL].chars[0] || lists->firsts[IN_TRAIN].chars[0]))
        return PLEAT_OK;
    return sheet_add_remark(sheet, error,
                            "%s: the lists of the splits lack %" PRId64
                            " of its rows, which count as training ones",
                            sheet->sources.items[0], unlisted);
}

static pleat_status take_lists(split_lists *lists, pleat_error *error)
{
    const char *table = lists->sheet->sources.items[0], *root = lists->sheet->index->root;
    const int length = (int)(path_last(table) - table);
    path_text folder;
    snprintf(folder.chars, sizeof folder.chars, "%.*s", length > 0 ? length : 2,
             length > 0 ? table : "./");
    TRY(read_lists_in(lists, folder.chars, error));
    if (strcmp(folder.chars, path_join(root, "").chars) != 0)
        TRY(read_lists_in(lists, root, error));
    return move_rows(lists, error);
}

pleat_status sheet_take_split_lists(label_sheet *sheet, pleat_error *error)
{
    if (sheet->sources.count != 1 || sheet->options->split_column)
        return PLEAT_OK;
    for (int64_t i = 0; i < sheet->count; i++)
        if (sheet->rows[i].split != STORED_TRAIN)
            return PLEAT_OK;
    split_lists lists = {sheet, .kinds = memory_zeroed(sheet->index->files.count, 1)};
    const pleat_status status = lists.kinds
                                    ? take_lists(&lists, error)
                                    : FAIL_MEMORY(error, sheet->index->files.count, "the splits");
    free(lists.kinds);
    return status;
}
