/* A CSV file of pixels for each split, such as train.csv and test.csv. */
#include "data/layouts/csv_columns.h"
#include "data/layouts/csv_table.h"
#include "data/layouts/layout.h"

static pleat_status find_tables(const folder_survey *folder, data_location *where,
                                pleat_error *error)
{
    const name_list *tables = &folder->files[FILE_TABLE];
    for (int64_t i = 0; i < tables->count; i++) {
        const char *file = tables->items[i];
        stored_split split = split_of_name(file);
        if (split == STORED_SPLITS && tables->count > 1)
            continue;
        split = split == STORED_SPLITS ? STORED_TRAIN : split;
        /* Kaggle's test.csv has no labels. A damaged file is left for its loader to report. */
        bool labelled;
        if (split != STORED_TRAIN && tables->count > 1 &&
            csv_has_labels(file, &labelled, NULL) == PLEAT_OK && !labelled)
            TRY(location_remark(where, file, "it has no labels", error));
        else
            TRY(location_set(folder->path, &where->images[split], file, split, "table", error));
    }
    return PLEAT_OK;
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
    return load_csv(request->context, request->where->images[request->split].items[0],
                    request->wants_labels, data, error);
}

static pleat_status check_has_labels(const pleat_dataset *data, pleat_error *error)
{
    if (data->labels)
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
    .holds_arrays = true,
    .load = load_split,
    .check_trainable = check_has_labels,
    .expected = expected,
};
