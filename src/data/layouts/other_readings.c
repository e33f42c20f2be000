#include "data/layouts/other_readings.h"

#include "data/labels/pattern.h"
#include "data/labels/table_files.h"

pleat_status offer_other_readings(const char *folder, pleat_status status, pleat_error *error)
{
    if (status != PLEAT_ERROR_DATA || !error)
        return status;
    name_list images = {0}, tables = {0};
    directory in = {0};
    const pleat_error cause = *error;
    const bool is_listed = directory_find_images(folder, INT64_MAX, &images, NULL) == PLEAT_OK;
    const char *pattern = is_listed ? likely_pattern(&images) : NULL;
    if (directory_list(folder, &in, NULL) == PLEAT_OK)
        (void)list_table_files(&in, &tables, NULL); /* the refusal stands without it */
    if (pattern)
        error_set(error, status,
                  "%s. If the labels are in the files' names, pass --label-pattern '%s'",
                  cause.message, pattern);
    else if (tables.count > 0)
        error_set(error, status, "%s. If the labels are in a table such as %s, pass it as --labels",
                  cause.message, tables.items[0]);
    else
        error_set(error, status,
                  "%s. Labels may also come from a table, with --labels, or from names, with "
                  "--label-pattern",
                  cause.message);
    names_free(&images);
    names_free(&tables);
    directory_free(&in);
    return status;
}
