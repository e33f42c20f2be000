#include "data_survey.h"

#include <stdlib.h>

const char *const split_keys[SPLITS] = {"train", "val", "test"};

static pleat_status add_problem(survey *s, const char *message, pleat_error *error)
{
    return json_array_append_new(s->problems, json_text(message)) == 0
               ? PLEAT_OK
               : OUT_OF_MEMORY(error, "the list of problems");
}

static pleat_status add_classes(survey *s, int index, pleat_error *error)
{
    split *part = &s->splits[index];
    const bool has_training_classes = index > 0 && s->splits[0].data && s->splits[0].info->classes;
    part->class_map = calloc((size_t)part->info->classes + 1, sizeof(int64_t));
    if (!part->class_map)
        return OUT_OF_MEMORY(error, "the classes");
    for (int64_t i = 0; i < part->info->classes; i++) {
        const char *name = part->info->class_names[i];
        const json_t *known = json_object_get(s->indices, name);
        part->class_map[i] =
            known ? json_integer_value(known) : (int64_t)json_array_size(s->classes);
        if (!known && (json_object_set_new(s->indices, name, json_integer(part->class_map[i])) ||
                       json_array_append_new(s->classes, json_text(name))))
            return OUT_OF_MEMORY(error, "the classes");
        if (has_training_classes && part->class_map[i] >= s->splits[0].info->classes) {
            printable_text text;
            snprintf(text.chars, sizeof text.chars, "class '%s' is in %s, but not in train", name,
                     split_keys[index]);
            TRY(add_problem(s, text.chars, error));
        }
    }
    return PLEAT_OK;
}

/* A split that cannot be opened is a problem to report. */
static pleat_status add_split(int index, const pleat_error *fault, survey *s, pleat_error *error)
{
    split *part = &s->splits[index];
    s->incomplete |= fault->status != PLEAT_OK;
    if (!part->data)
        return fault->status == PLEAT_OK ? PLEAT_OK : add_problem(s, fault->message, error);
    part->info = pleat_dataset_get_info(part->data);
    s->first = s->first ? s->first : part->info;
    s->incomplete |= part->info->skipped > 0;
    for (int64_t i = 0; i < part->info->skipped; i++)
        TRY(add_problem(s, part->info->skipped_messages[i], error));
    if (index == 0 && part->info->cases && part->info->cases->doubt)
        TRY(add_problem(s, part->info->cases->doubt, error));
    return add_classes(s, index, error);
}

void count_image(const split *part, int64_t image, int64_t *counts)
{
    const pleat_dataset_info *info = part->info;
    if (info->labels)
        counts[part->class_map[info->labels[image]]]++;
    for (int64_t i = 0; info->numbers && i < info->classes; i++)
        counts[part->class_map[i]]++;
    if (!info->label_starts)
        return;
    for (int64_t i = info->label_starts[image]; i < info->label_starts[image + 1]; i++)
        counts[part->class_map[info->label_lists[i]]]++;
}

static pleat_status count_classes(const survey *s, split *part, pleat_error *error)
{
    part->counts = calloc(json_array_size(s->classes) + 1, sizeof(int64_t));
    if (!part->counts)
        return OUT_OF_MEMORY(error, "the classes");
    for (int64_t i = 0; part->data && i < part->info->n; i++)
        count_image(part, i, part->counts);
    for (int64_t i = 0; part->data && part->info->cases && i < part->info->classes; i++)
        part->counts[part->class_map[i]] = part->info->cases->class_cases[i];
    return PLEAT_OK;
}

/* With no `training`, it is of the split's own tenth, which data of one image or group lack. */
static pleat_status find_overlap(survey *s, split *part, const pleat_dataset *training,
                                 pleat_error *error)
{
    uint8_t *flags = malloc((size_t)part->info->n);
    pleat_status status = flags ? pleat_dataset_find_overlap(part->data, training, flags, error)
                                : OUT_OF_MEMORY(error, "the held-out images");
    if (status == PLEAT_OK && !training &&
        !(s->tenth_counts = calloc(json_array_size(s->classes) + 1, sizeof(int64_t))))
        status = OUT_OF_MEMORY(error, "the classes");
    overlap *found = &part->held_out;
    for (int64_t i = 0; i < part->info->n && status == PLEAT_OK; i++) {
        found->images += flags[i] != 0;
        if (flags[i] & PLEAT_OVERLAP_COPY && found->copies++ == 0)
            found->first_copy = i;
        found->in_trained_groups += flags[i] == (PLEAT_OVERLAP_HELD_OUT | PLEAT_OVERLAP_GROUP);
        if (flags[i] && !training)
            count_image(part, i, s->tenth_counts);
    }
    free(flags);
    return status == PLEAT_ERROR_DATA ? PLEAT_OK : status;
}

static pleat_status find_overlaps(survey *s, bool has_others, pleat_error *error)
{
    split *training = s->splits;
    if (!training->data || !is_labelled(training->info))
        return PLEAT_OK;
    for (split *part = s->splits + 1; part < s->splits + SPLITS; part++) {
        if (!part->data || !is_labelled(part->info))
            continue;
        has_others = true;
        TRY(find_overlap(s, part, training->data, error));
    }
    return has_others ? PLEAT_OK : find_overlap(s, training, NULL, error);
}

pleat_status take_survey(const arguments *args, pleat_context *context, survey *s,
                         pleat_error *error)
{
    *s = (survey){.classes = json_array(), .indices = json_object(), .problems = json_array()};
    pleat_dataset_options options = dataset_options(args, PLEAT_SPLIT_WHOLE_TRAIN);
    options.skip_bad_files = 1;
    pleat_dataset *opened[SPLITS];
    pleat_error faults[SPLITS];
    TRY(pleat_dataset_open_splits(context, args->operands[0], &options, opened, faults, error));
    for (int i = 0; i < SPLITS; i++)
        s->splits[i].data = opened[i];
    for (int i = 0; i < SPLITS; i++)
        TRY(add_split(i, &faults[i], s, error));
    if (!s->first)
        return FAILURE(error, PLEAT_ERROR_DATA, "%s",
                       faults[faults[0].status   ? 0
                              : faults[1].status ? 1
                                                 : 2]
                           .message);
    for (int i = 0; i < SPLITS; i++)
        TRY(count_classes(s, &s->splits[i], error));
    return find_overlaps(s, faults[1].status || faults[2].status, error);
}

void free_survey(survey *s)
{
    for (int i = 0; i < SPLITS; i++) {
        pleat_dataset_destroy(s->splits[i].data);
        free(s->splits[i].class_map);
        free(s->splits[i].counts);
    }
    free(s->tenth_counts);
    json_decref(s->classes);
    json_decref(s->indices);
    json_decref(s->problems);
}
