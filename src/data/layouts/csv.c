/* A CSV file of pixels for each split, such as train.csv and test.csv. */
#include "data/groups.h"
#include "data/layouts/csv_packed.h"
#include "data/layouts/csv_table.h"
#include "data/layouts/layout.h"
#include "data/layouts/packed_header.h"

/* The file is of `split`, unless a column says otherwise. Kaggle's test.csv has no labels, and is
 * left out beside others. A damaged file is left for its loader to report. */
static pleat_status add_table(const char *file, stored_split split, bool is_alone,
                              data_location *where, pleat_error *error)
{
    const bool may_be_left_out = split != STORED_TRAIN && !is_alone;
    bool labelled = true;
    int splits = 0;
    bool is_packed;
    TRY(peek_for_packing(file, &is_packed, error));
    if (is_packed)
        TRY(packed_survey(file, where->options, &splits, &labelled, error));
    else if (may_be_left_out && csv_has_labels(file, &labelled, NULL) != PLEAT_OK)
        labelled = true;
    if (may_be_left_out && !labelled)
        return location_remark(where, file, "it has no labels", error);
    for (stored_split own = 0; own < STORED_SPLITS; own++)
        if (splits ? splits >> own & 1 : own == split)
            TRY(location_set(where->path, &where->images[own], file, own, "table", error));
    return PLEAT_OK;
}

static pleat_status find_tables(const folder_survey *folder, data_location *where,
                                pleat_error *error)
{
    const name_list *tables = &folder->files[FILE_TABLE];
    for (int64_t i = 0; i < tables->count; i++) {
        const stored_split split = split_of_name(tables->items[i]);
        if (split != STORED_SPLITS || tables->count == 1)
            TRY(add_table(tables->items[i], split == STORED_SPLITS ? STORED_TRAIN : split,
                          tables->count == 1, where, error));
    }
    return PLEAT_OK;
}

static pleat_status find_in_table(const char *path, data_location *where, pleat_error *error)
{
    return add_table(path, STORED_TRAIN, true, where, error);
}

/* Beside archives, tables are seldom the data. */
static pleat_status refuse_tables(const folder_survey *folder, pleat_error *error)
{
    return folder->files[FILE_TABLE].count > 1 && folder->files[FILE_ARCHIVE].count == 0
               ? refuse_several_files(folder, error)
               : PLEAT_OK;
}

static pleat_status load_split(const split_request *request, pleat_dataset *data,
                               pleat_error *error)
{
    const data_location *where = request->where;
    TRY(load_csv(request->context, where->images[request->split].items[0], request->split,
                 request->wants_labels, data, error));
    if (!data->groups || groups_are_asked(&data->options))
        return PLEAT_OK;
    return drop_idle_groups(
        data, location_has(where, STORED_VALIDATION) || location_has(where, STORED_TEST), error);
}

static pleat_status check_has_labels(const pleat_dataset *data, pleat_error *error)
{
    if (dataset_has_answers(data))
        return PLEAT_OK;
    return FAIL(error, PLEAT_ERROR_DATA,
                "%s: has pixels but no column of labels, so it serves only for prediction",
                data->name);
}

static path_text expected(const data_location *where, stored_split split, const char *role)
{
    return (path_text){"; expected files such as train.csv and test.csv"};
}

const data_layout layout_csv = {
    .find_in_folder = find_tables,
    .why_not = refuse_tables,
    .lone_file = FILE_TABLE,
    .find_in_file = find_in_table,
    .holds_arrays = true,
    .load = load_split,
    .check_trainable = check_has_labels,
    .expected = expected,
};
