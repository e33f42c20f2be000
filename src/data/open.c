#include "data/open.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"
#include "comm/sameness.h"
#include "data/answers.h"
#include "data/cases/case_set.h"
#include "data/cases/from_arrays.h"
#include "data/cases/inspect.h"
#include "data/hold_out.h"
#include "data/inspect.h"
#include "data/layouts/arrays.h"
#include "data/layouts/image_folders.h"
#include "data/layouts/locate.h"
#include "data/pixel_scale.h"
#include "data/shared_arrays.h"
#include "data/sources/content_hash.h"

_Static_assert(PLEAT_SPLIT_WHOLE_TRAIN + STORED_VALIDATION == PLEAT_SPLIT_VALIDATION &&
                   PLEAT_SPLIT_WHOLE_TRAIN + STORED_TEST == PLEAT_SPLIT_TEST,
               "the stored splits are in the order of the public ones");

static data_location location_for(const pleat_context *context,
                                  const pleat_dataset_options *options)
{
    const bool has_classes = options->folders_are_classes && options->task == PLEAT_TASK_AUTO;
    return (data_location){context, options,
                           .task = has_classes ? PLEAT_TASK_CLASSIFY : (pleat_task)options->task};
}

pleat_status dataset_find_splits(const pleat_context *context, const char *path,
                                 const pleat_dataset_options *options, int64_t *splits,
                                 pleat_error *error)
{
    data_location where = location_for(context, options);
    const pleat_status status = locate_data(path, &where, error);
    for (stored_split split = 0; status == PLEAT_OK && split < STORED_SPLITS; split++)
        *splits |= (int64_t)location_has(&where, split) << (PLEAT_SPLIT_WHOLE_TRAIN + split);
    location_free(&where);
    return status;
}

/* An .npz may hold test images with no labels. */
static bool can_serve(const data_location *where, stored_split split, bool wants_labels)
{
    return location_has(where, split) &&
           !(wants_labels && where->archive && where->labels[split].count == 0);
}

/* The `preferred` of the validation and test splits, else the other, else STORED_TRAIN. */
static stored_split split_apart(const data_location *where, stored_split preferred,
                                bool wants_labels)
{
    const stored_split other = preferred == STORED_TEST ? STORED_VALIDATION : STORED_TEST;
    return can_serve(where, preferred, wants_labels) ? preferred
           : can_serve(where, other, wants_labels)   ? other
                                                     : STORED_TRAIN;
}

/* Applies the divisor to what was loaded from `root`, a file or a folder, and identifies it. */
static pleat_status finish_loading(const char *root, pleat_dataset *data, pleat_error *error)
{
    TRY(dataset_divide_pixels(data, error));
    dataset_identify(data, is_folder(root) ? strlen(path_join(root, "").chars)
                                           : (size_t)(path_last(root) - root));
    return PLEAT_OK;
}

/* Loads a split as it is stored. */
static pleat_status load_split(const split_request *request, pleat_dataset *data,
                               pleat_error *error)
{
    const data_location *where = request->where;
    const name_list *images = &where->images[request->split];
    if (images->count == 0)
        return refuse_missing(where, request->split, "images", error);
    TRY(where->layout->load(request, data, error));
    const pleat_task task = (pleat_task)data->options.task;
    if (data->labels && (task == PLEAT_TASK_MULTILABEL || task == PLEAT_TASK_REGRESSION))
        TRY(answers_from_labels(data, task, error));
    return finish_loading(images->items[0], data, error);
}

static pleat_status check_trainable(const data_location *where, stored_split split,
                                    const pleat_dataset *data, pleat_error *error)
{
    if (where->layout->check_trainable)
        TRY(where->layout->check_trainable(data, error));
    return dataset_has_answers(data) ? PLEAT_OK : refuse_missing(where, split, "labels", error);
}

static stored_split stored_split_of(const data_location *where, pleat_split part)
{
    switch (part) {
    case PLEAT_SPLIT_TRAIN:
        return STORED_TRAIN;
    case PLEAT_SPLIT_HELD_OUT:
        return split_apart(where, STORED_VALIDATION, true);
    case PLEAT_SPLIT_EVALUATION:
        return split_apart(where, STORED_TEST, true);
    default:
        return (stored_split)(part - PLEAT_SPLIT_WHOLE_TRAIN);
    }
}

static pleat_status load_part(const void *user, pleat_dataset *data, pleat_error *error)
{
    const data_location *where = user;
    const pleat_context *context = where->context;
    const pleat_split part = (pleat_split)data->options.split;
    /* Training opens two parts, and `pleat data` three, and each should hear these once. */
    for (int64_t i = 0; i < where->remarks.count && !data->is_reopened; i++)
        if (part == PLEAT_SPLIT_HELD_OUT || part == PLEAT_SPLIT_WHOLE_TRAIN ||
            part == PLEAT_SPLIT_EVALUATION)
            context_notice(context, "%s", where->remarks.items[i]);
    const stored_split split = stored_split_of(where, part);
    TRY(load_split(&(split_request){context, where, split, .wants_labels = true}, data, error));

    const bool divided = split_apart(where, STORED_TEST, true) != STORED_TRAIN,
               for_training = part == PLEAT_SPLIT_TRAIN || part == PLEAT_SPLIT_HELD_OUT;
    data->is_undivided = !divided && part != PLEAT_SPLIT_TRAIN;
    data->stored_images = data->images.count;
    data->split = split_keys[split];
    data->has_training_part = location_has(where, STORED_TRAIN) &&
                              (split != STORED_TRAIN || part == PLEAT_SPLIT_HELD_OUT);
    if (!for_training)
        return PLEAT_OK;
    TRY(check_trainable(where, split, data, error));
    if (divided || (data->cases && data->images.count == 1)) /* one slide is enough to train on */
        return PLEAT_OK;
    if (part == PLEAT_SPLIT_HELD_OUT)
        context_notice(context,
                       "%s has no val or test split, so a fixed tenth of its training images is "
                       "held out%s%s%s",
                       where->path, data->groups ? ", in whole groups by '" : "", data->grouped_by,
                       data->groups ? "'" : "");
    return dataset_keep_part(data, part, error);
}

static pleat_status list_case_files(const case_set *set, name_list *files, pleat_error *error)
{
    for (const one_case *c = set->items; c < set->items + set->count + set->spare; c++) {
        for (int64_t i = 0; i < c->files.count; i++)
            TRY(names_add(files, c->files.items[i], error));
        TRY(names_add(files, c->answer_file, error));
    }
    return set->declared.path ? names_add(files, set->declared.path, error) : PLEAT_OK;
}

static pleat_status check_same_copies(const comm *world, const char *path,
                                      const pleat_dataset *data, pleat_error *error)
{
    name_list of_cases = {0};
    pleat_status status = comm_agree(
        world, data->cases ? list_case_files(data->cases, &of_cases, error) : PLEAT_OK, error);
    if (status == PLEAT_OK)
        status = comm_check_same_files(world, path, data->cases ? &of_cases : &data->images.files,
                                       error);
    names_free(&of_cases);
    return status;
}

/* It comes after a tenth is cut, so that a file gone bad moves no other across the cut. */
static pleat_status inspect(const pleat_context *context, const char *path, pleat_status loaded,
                            pleat_dataset *data, pleat_error *error)
{
    TRY(comm_agree(&context->world, loaded, error));
    if (context->world.size > 1)
        TRY(check_same_copies(&context->world, path, data, error));
    char identity[24];
    snprintf(identity, sizeof identity, "%" PRIx64, data->source_id);
    const int odd_rank = comm_find_difference(&context->world, identity).rank;
    if (odd_rank > 0)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "the ranks' files differ: rank %d finds other images or labels in %s than rank "
                    "0 does; give all the same copy",
                    odd_rank, data->name);
    if (data->cases)
        return cases_inspect(context, data, error);
    return source_is_in_memory(&data->images) ? PLEAT_OK : dataset_inspect(context, data, error);
}

/* Collective. */
static pleat_status load_located(const data_location *where, array_loader *load,
                                 pleat_dataset *data, pleat_error *error)
{
    TRY(dataset_load_shared(where->context,
                            where->layout && where->layout->holds_arrays ? where->path : NULL, load,
                            where, data, error));
    for (int64_t i = 0; i < where->remarks.count; i++)
        TRY(names_add(&data->remarks, where->remarks.items[i], error));
    return PLEAT_OK;
}

/* Collective. `located` is the outcome of finding `where`, which this frees. */
static pleat_status open_located(pleat_status located, data_location *where, array_loader *load,
                                 pleat_dataset *data, pleat_error *error)
{
    pleat_status status = comm_agree(&where->context->world, located, error);
    if (status == PLEAT_OK)
        status = load_located(where, load, data, error);
    location_free(where);
    return inspect(where->context, where->path, status, data, error);
}

/* Gives the data set its own copies, with which it can open another part later. */
static pleat_status keep_request(const char *path, const pleat_dataset_options *options,
                                 pleat_dataset *data, pleat_error *error)
{
    pleat_dataset_options *own = &data->options;
    *own = *options;
    const char **texts[] = {&own->labels,       &own->file_column,  &own->label_column,
                            &own->split_column, &own->group_column, &own->label_separator,
                            &own->label_pattern};
    for (int i = 0; i < COUNT_OF(texts); i++) {
        if (!*texts[i])
            continue;
        TRY(names_add(&data->texts, *texts[i], error));
        *texts[i] = data->texts.items[data->texts.count - 1];
    }
    data->path = strdup(path);
    return data->path ? PLEAT_OK : FAIL_MEMORY(error, strlen(path), "a name");
}

pleat_status dataset_open(const pleat_context *context, const char *path,
                          const pleat_dataset_options *options, pleat_dataset *data,
                          pleat_error *error)
{
    data_location where = location_for(context, options);
    pleat_status located = keep_request(path, options, data, error);
    if (located == PLEAT_OK)
        located = locate_data(path, &where, error);
    return open_located(located, &where, load_part, data, error);
}

pleat_status dataset_open_splits(const pleat_context *context, const char *path,
                                 const pleat_dataset_options *options, pleat_dataset parts[3],
                                 pleat_error faults[3], pleat_error *error)
{
    data_location where = location_for(context, options);
    const pleat_status located =
        comm_agree(&context->world, locate_data(path, &where, error), error);
    for (stored_split split = 0; split < STORED_SPLITS && located == PLEAT_OK; split++) {
        if (!comm_any(&context->world, location_has(&where, split)))
            continue;
        pleat_dataset *data = &parts[split];
        pleat_error *fault = &faults[split];
        pleat_status status =
            comm_agree(&context->world, keep_request(path, options, data, fault), fault);
        data->options.split = PLEAT_SPLIT_WHOLE_TRAIN + split;
        if (status == PLEAT_OK)
            status = load_located(&where, load_part, data, fault);
        if ((fault->status = inspect(context, path, status, data, fault)) != PLEAT_OK)
            dataset_clear(data);
    }
    location_free(&where);
    return located;
}

/* All the image files under a folder, which has no layout, or else one split of a lone file. */
static pleat_status load_images(const void *user, pleat_dataset *data, pleat_error *error)
{
    const data_location *where = user;
    const pleat_context *context = where->context;
    if (!where->layout) {
        TRY(list_image_files(where->path, data, error));
        return finish_loading(where->path, data, error);
    }
    const stored_split split = split_apart(where, STORED_TEST, false);
    TRY(load_split(&(split_request){context, where, split, .wants_labels = false}, data, error));
    if (split != STORED_TRAIN && location_has(where, STORED_TRAIN))
        context_notice(context, "%s has several splits; reading its %s images", where->path,
                       split_names[split]);
    free(data->labels);
    data->labels = NULL;
    names_free(&data->classes);
    return PLEAT_OK;
}

pleat_status dataset_open_images(const pleat_context *context, const char *path,
                                 const pleat_dataset_options *options, pleat_dataset *data,
                                 pleat_error *error)
{
    data_location where = {.context = context, .path = path};
    data->options = *options;
    const pleat_status located = is_folder(path) ? PLEAT_OK : locate_data(path, &where, error);
    return open_located(located, &where, load_images, data, error);
}

pleat_status dataset_from_cases(const pleat_context *context, const pleat_cases *cases,
                                pleat_dataset *data, pleat_error *error)
{
    TRY(comm_agree(&context->world, cases_from_arrays(cases, data, error), error));
    TRY(comm_check_same_number(&context->world, "the number of cases", (double)cases->n, error));
    TRY(cases_inspect(context, data, error));
    data->source_id =
        hash_content(0, data->images.fingerprints, (size_t)data->images.count * sizeof(uint64_t));
    return PLEAT_OK;
}

pleat_status dataset_from_array(const pleat_array *array, pleat_dataset *data, pleat_error *error)
{
    TRY(adopt_images(array, data, error));
    TRY(dataset_divide_pixels(data, error));
    dataset_identify(data, 0);
    return PLEAT_OK;
}
