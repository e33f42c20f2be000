#include "data/layouts/listed_images.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"
#include "data/classes.h"
#include "data/labels/parts.h"
#include "data/labels/pattern.h"
#include "data/labels/split_lists.h"
#include "data/labels/table_files.h"
#include "data/layouts/image_splits.h"

typedef struct {
    data_location *where;
    image_index index;
    label_sheet sheet;
    pleat_error fault;       /* of reading the tables or the names */
    data_location folders;   /* the other reading */
    pleat_dataset by_folder; /* its training split; empty if there is no such reading */
} readings;

bool asks_for_listing(const pleat_dataset_options *options)
{
    return options->labels || options->file_column || options->label_column ||
           options->split_column || options->group_column || options->label_separator ||
           options->label_pattern;
}

static pleat_status read_labels(readings *r, const name_list *tables, pleat_error *error)
{
    const pleat_dataset_options *options = r->where->options;
    char *given = (char *)options->labels;
    const bool is_lone = !is_folder(r->where->path) && asks_for_listing(options);
    TRY(options->label_pattern ? sheet_add_names(&r->sheet, error)
        : given ? sheet_add_tables(&r->sheet, &(name_list){&given, 1, 1}, true, error)
                : sheet_add_tables(&r->sheet, tables, is_lone, error));
    TRY(sheet_take_split_lists(&r->sheet, error));
    return sheet_to_parts(&r->sheet, r->where->listed, error);
}

static pleat_status read_folders(readings *r, pleat_error *error)
{
    const data_location *where = r->where;
    r->folders =
        (data_location){.path = r->index.root, .options = where->options, .listed = where->listed};
    directory in = {0};
    pleat_status status = directory_list(r->index.root, &in, error);
    if (status == PLEAT_OK)
        status = locate_image_folders(r->index.root, &in, &r->folders, error);
    directory_free(&in);
    r->folders.listed = NULL;
    r->by_folder.options = *where->options;
    if (status == PLEAT_OK && location_has(&r->folders, STORED_TRAIN))
        status = layout_image_folders.load(
            &(split_request){where->context, &r->folders, STORED_TRAIN, true}, &r->by_folder,
            error);
    if (status != PLEAT_OK || r->by_folder.classes.count < 2)
        dataset_clear(&r->by_folder);
    return status == PLEAT_ERROR_MEMORY ? status : PLEAT_OK;
}

static int compare_paths(const void *path, const void *item)
{
    return strcmp(path, *(char *const *)item);
}

/* The class that the table gives a file; -1 if it has no row, and -2 if it has no one class. */
static int32_t listed_class(const pleat_dataset *parts, const char *path)
{
    for (const pleat_dataset *part = parts; part < parts + STORED_SPLITS; part++) {
        char **files = part->images.files.items,
             **found = files ? bsearch(path, files, (size_t)part->images.count, sizeof *files,
                                       compare_paths)
                             : NULL;
        if (found)
            return part->labels ? part->labels[found - files] : -2;
    }
    return -1;
}

typedef struct {
    int64_t first_misfit; /* an image that the two sort differently, or -1 */
    bool is_identical;    /* the table has all the images, under the folders' names */
} comparison;

static pleat_status compare(const readings *r, comparison *found, pleat_error *error)
{
    const pleat_dataset *folders = &r->by_folder, *table = &r->where->listed[STORED_TRAIN];
    /* Each class of either has one partner in the other, here plus 1. */
    int32_t *of_folder =
        memory_zeroed(folders->classes.count + table->classes.count, sizeof(int32_t));
    if (!of_folder)
        return FAIL_MEMORY(error, 4 * (folders->classes.count + table->classes.count), table->name);
    int32_t *of_label = of_folder + folders->classes.count;
    *found = (comparison){.first_misfit = -1, .is_identical = true};
    for (int64_t i = 0; i < folders->images.count && found->first_misfit < 0; i++) {
        const int32_t folder = folders->labels[i],
                      label = listed_class(r->where->listed, folders->images.files.items[i]);
        if (label >= 0 && !of_folder[folder] && !of_label[label]) {
            of_folder[folder] = label + 1;
            of_label[label] = folder + 1;
        }
        found->is_identical &=
            label >= 0 && strcmp(table->classes.items[label], folders->classes.items[folder]) == 0;
        if (label != -1 && of_folder[folder] != label + 1)
            found->first_misfit = i;
    }
    free(of_folder);
    return PLEAT_OK;
}

static void drop_listed(data_location *where)
{
    for (int split = 0; split < STORED_SPLITS; split++)
        dataset_clear(&where->listed[split]);
}

static pleat_status add_remarks(const name_list *remarks, data_location *where, pleat_error *error)
{
    for (int64_t i = 0; i < remarks->count; i++)
        TRY(names_add(&where->remarks, remarks->items[i], error));
    return PLEAT_OK;
}

static pleat_status take_listed(readings *r, pleat_error *error)
{
    data_location *where = r->where;
    const label_sheet *sheet = &r->sheet;
    pleat_dataset *first = NULL;
    for (int split = STORED_SPLITS - 1; split >= 0; split--) {
        if (where->listed[split].images.count == 0)
            continue;
        first = &where->listed[split];
        TRY(names_add(&where->images[split], r->index.root, error));
    }
    if (!first)
        return PLEAT_OK;
    TRY(report_faults(sheet, first, error));
    TRY(add_remarks(&sheet->remarks, where, error));
    if (sheet->fault_count == 0)
        return PLEAT_OK;
    path_text text;
    snprintf(text.chars, sizeof text.chars,
             "skipped %" PRId64 " that cannot be used, starting with %s", sheet->fault_count,
             sheet->faults.items[0]);
    return names_add(&where->remarks, text.chars, error);
}

static pleat_status keep_to_folders(readings *r, const char *table, const char *why,
                                    pleat_error *error)
{
    path_text text;
    snprintf(
        text.chars, sizeof text.chars,
        "the folders are taken for the classes, and %s is not used: %.1000s. To take the labels "
        "from it, pass --labels %s",
        table, why, table);
    drop_listed(r->where);
    return names_add(&r->where->remarks, text.chars, error);
}

/* As in Tiny ImageNet, whose training images are in class folders, and the others in a list. */
static pleat_status join_readings(readings *r, pleat_error *error)
{
    data_location *where = r->where;
    for (int split = STORED_VALIDATION; split < STORED_SPLITS; split++) {
        pleat_dataset *part = &where->listed[split];
        if (location_has(&r->folders, (stored_split)split) && !asks_for_listing(where->options))
            dataset_clear(part);
        int32_t *places;
        TRY(find_classes(&r->by_folder.classes, &part->classes, &places, error));
        int64_t known = 0;
        for (int64_t i = 0; i < part->classes.count; i++)
            known += places[i] >= 0;
        free(places);
        if (part->images.count > 0 && (known == 0 || !part->labels) &&
            !asks_for_listing(where->options))
            return keep_to_folders(r, r->sheet.sources.items[0], "its labels are not their names",
                                   error);
    }
    TRY(take_listed(r, error));
    for (int split = 0; split < STORED_SPLITS; split++)
        if (!location_has(where, (stored_split)split) &&
            location_has(&r->folders, (stored_split)split))
            TRY(names_add(&where->images[split], r->folders.images[split].items[0], error));
    where->listed[STORED_TRAIN] = r->by_folder;
    r->by_folder = (pleat_dataset){0};
    return add_remarks(&r->folders.remarks, where, error);
}

static pleat_status choose_reading(readings *r, const char *table, pleat_error *error)
{
    const pleat_dataset *parts = r->where->listed;
    /* Its name says that it is about where the images came from, or about other ones. */
    const bool is_aside =
        !r->sheet.are_plainly_labels &&
        name_has_word(path_last(table),
                      "credits attribution attributions license licenses licence licences "
                      "sources urls checksums test");
    if (r->fault.status != PLEAT_OK)
        return is_aside ? keep_to_folders(r, table, r->fault.message, error)
                        : FAIL(error, r->fault.status,
                               "%.900s. If the folders are the classes, pass --folders-are-classes",
                               r->fault.message);
    comparison found;
    TRY(compare(r, &found, error));
    if (r->sheet.goes_by_folders)
        found = (comparison){-1, found.first_misfit < 0 && found.is_identical};
    if (found.first_misfit >= 0 && !is_aside)
        return FAIL(
            error, PLEAT_ERROR_DATA,
            "%s can be read in two ways, which differ at %s: pass --folders-are-classes for "
            "%" PRId64 " classes from its folders, or --labels %s for %" PRId64 " from column '%s'",
            r->index.root, r->by_folder.images.files.items[found.first_misfit],
            r->by_folder.classes.count, table, parts->classes.count, r->sheet.label_name);
    if (found.first_misfit >= 0)
        return keep_to_folders(r, table, "it sorts the images in another way", error);
    bool tells_more = parts->groups || asks_for_listing(r->where->options);
    for (stored_split split = STORED_VALIDATION; split < STORED_SPLITS; split++)
        tells_more |= parts[split].images.count > 0 && !location_has(&r->folders, split);
    if (tells_more && found.is_identical)
        return take_listed(r, error);
    if (tells_more)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s has splits or groups, but fewer images than the folders, or not their "
                    "classes; %s--labels %s to go by the table, or --folders-are-classes to do "
                    "without it",
                    table,
                    r->sheet.goes_by_folders ? "give it a column of labels and pass " : "pass ",
                    table);
    drop_listed(r->where);
    return PLEAT_OK;
}

static pleat_status locate(readings *r, const char *root, const name_list *tables,
                           pleat_error *error)
{
    data_location *where = r->where;
    const pleat_dataset_options *options = where->options;
    const bool is_asked = asks_for_listing(options);
    const pleat_status listed = image_index_list(root, &r->index, error);
    if (listed != PLEAT_OK)
        return is_asked || listed == PLEAT_ERROR_MEMORY ? listed : PLEAT_OK;
    /* Images beside masks are cases, whatever table lies with them. */
    if (r->index.files.count == 0 || (r->index.has_masks && !is_asked &&
                                      options->task == PLEAT_TASK_AUTO && is_folder(where->path)))
        return PLEAT_OK;
    if (!(where->listed = memory_zeroed(STORED_SPLITS, sizeof *where->listed)))
        return FAIL_MEMORY(error, STORED_SPLITS * sizeof *where->listed, root);
    r->sheet = (label_sheet){where->context, options, .index = &r->index};
    const pleat_status status = r->fault.status = read_labels(r, tables, &r->fault);
    if (status == PLEAT_OK && r->sheet.count == 0)
        return is_asked && r->sheet.sources.count > 0
                   ? FAIL(error, PLEAT_ERROR_DATA,
                          "%s: column '%s' has no labels; pass --label-column with one that has",
                          r->sheet.sources.items[0], r->sheet.label_name)
                   : PLEAT_OK;
    const bool has_training = where->listed[STORED_TRAIN].images.count > 0;
    if (r->index.may_have_classes && is_folder(where->path) && !options->label_pattern &&
        status != PLEAT_ERROR_MEMORY &&
        (!is_asked || (status == PLEAT_OK && (!has_training || r->sheet.goes_by_folders))))
        TRY(read_folders(r, error));
    if (!r->by_folder.labels && r->sheet.goes_by_folders && status != PLEAT_ERROR_MEMORY) {
        drop_listed(where); /* the folders' own layout says why they are no classes */
        return PLEAT_OK;
    }
    if (!r->by_folder.labels)
        return status == PLEAT_OK ? take_listed(r, error)
                                  : FAIL(error, status, "%s", r->fault.message);
    if (status == PLEAT_OK && !has_training)
        return join_readings(r, error);
    return choose_reading(r, (r->sheet.sources.count > 0 ? &r->sheet.sources : tables)->items[0],
                          error);
}

pleat_status locate_listed_images(const char *root, const name_list *tables, data_location *where,
                                  pleat_error *error)
{
    readings r = {.where = where};
    where->layout = &layout_image_folders;
    const pleat_status status = locate(&r, root, tables, error);
    dataset_clear(&r.by_folder);
    location_free(&r.folders);
    sheet_free(&r.sheet);
    image_index_free(&r.index);
    return status;
}
