#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "data_cases.h"

enum { SPLITS = 3, MIXED_DUMP_SIZE = 224, DUMPED_FLOATS = 1 << 22 };
static const char *const split_keys[SPLITS] = {"train", "val", "test"};

typedef struct {
    pleat_dataset *data; /* NULL if the split is absent or unreadable */
    const pleat_dataset_info *info;
    int64_t *class_map; /* from its classes to the survey's */
    int64_t *counts;    /* of each of the survey's classes: its images, or the cases that have it */
} split;

typedef struct {
    split splits[SPLITS];
    const pleat_dataset_info *first; /* of the first split that could be read */
    json_t *classes;                 /* the training split's, then any that only the others have */
    json_t *indices;                 /* of those, by name */
    json_t *problems;                /* messages */
    bool incomplete;                 /* some file or split could not be read */
} survey;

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

/* A split that cannot be opened is a problem to report. `failure` keeps the first such. */
static pleat_status add_split(const arguments *args, pleat_context *context, int index, survey *s,
                              pleat_error *failure, pleat_error *error)
{
    pleat_dataset_options options = dataset_options(args, PLEAT_SPLIT_WHOLE_TRAIN + index);
    options.skip_bad_files = 1;
    split *part = &s->splits[index];
    pleat_error cause;
    if (pleat_dataset_open(context, args->operands[0], &options, &part->data, &cause) != PLEAT_OK) {
        *failure = failure->status == PLEAT_OK ? cause : *failure;
        s->incomplete = true;
        return add_problem(s, cause.message, error);
    }
    part->info = pleat_dataset_get_info(part->data);
    s->first = s->first ? s->first : part->info;
    s->incomplete |= part->info->skipped > 0;
    for (int64_t i = 0; i < part->info->skipped; i++)
        TRY(add_problem(s, part->info->skipped_messages[i], error));
    if (index == 0 && part->info->cases && part->info->cases->doubt)
        TRY(add_problem(s, part->info->cases->doubt, error));
    return add_classes(s, index, error);
}

static pleat_status take_survey(const arguments *args, pleat_context *context, survey *s,
                                pleat_error *error)
{
    int64_t present;
    const pleat_dataset_options options = dataset_options(args, PLEAT_SPLIT_WHOLE_TRAIN);
    TRY(pleat_dataset_find_splits_with(context, args->operands[0], &options, &present, error));
    pleat_error failure = {0};
    for (int i = 0; i < SPLITS; i++)
        if (present >> (PLEAT_SPLIT_WHOLE_TRAIN + i) & 1)
            TRY(add_split(args, context, i, s, &failure, error));
    if (!s->first)
        return FAILURE(error, PLEAT_ERROR_DATA, "%s", failure.message);
    for (split *part = s->splits; part < s->splits + SPLITS; part++) {
        part->counts = calloc(json_array_size(s->classes) + 1, sizeof(int64_t));
        if (!part->counts)
            return OUT_OF_MEMORY(error, "the classes");
        for (int64_t i = 0; part->data && part->info->labels && i < part->info->n; i++)
            part->counts[part->class_map[part->info->labels[i]]]++;
        for (int64_t i = 0; part->data && part->info->cases && i < part->info->classes; i++)
            part->counts[part->class_map[i]] = part->info->cases->class_cases[i];
    }
    return PLEAT_OK;
}

/* The split's own number for one of the survey's classes, or -1. Only for the few of cases. */
static int64_t own_class(const split *part, size_t class)
{
    int64_t own = part->data ? part->info->classes - 1 : -1;
    while (own >= 0 && part->class_map[own] != (int64_t) class)
        own--;
    return own;
}

static printable_text label_of_class(const survey *s, size_t class)
{
    const split *part = s->splits;
    while (own_class(part, class) < 0)
        part++;
    return label_text(part->info->cases->label_values[own_class(part, class)]);
}

static json_t *json_voxels(const survey *s, const split *part)
{
    json_t *voxels = json_array();
    for (size_t i = 0; i < json_array_size(s->classes); i++) {
        const int64_t own = own_class(part, i);
        json_array_append_new(voxels,
                              json_integer(own < 0 ? 0 : part->info->cases->class_voxels[own]));
    }
    return voxels;
}

static json_t *json_split(const survey *s, const split *part)
{
    json_t *counts = json_array();
    for (size_t i = 0; i < json_array_size(s->classes); i++)
        json_array_append_new(counts, json_integer(part->counts[i]));
    const pleat_dataset_info *info = part->info;
    json_t *shape =
        json_pack("[I, I, I]", (json_int_t)info->c, (json_int_t)info->h, (json_int_t)info->w);
    if (info->d != 1)
        json_array_insert_new(shape, 1, json_integer(info->d));
    json_t *object =
        json_pack("{s:I, s:o, s:b, s:o}", "samples", (json_int_t)info->n, "shape", shape,
                  "labelled", info->labels || info->has_targets || info->cases, "counts", counts);
    if (info->cases) {
        json_object_set_new(object, "voxels", json_voxels(s, part));
        add_split_keys(info, object);
    }
    return object;
}

static pleat_status report_json(const survey *s, pleat_error *error)
{
    json_t *splits = json_object();
    for (int i = 0; i < SPLITS; i++)
        if (s->splits[i].data)
            json_object_set_new(splits, split_keys[i], json_split(s, &s->splits[i]));
    json_t *report = json_pack("{s:s, s:O, s:o, s:O}", "format", s->first->format, "classes",
                               s->classes, "splits", splits, "problems", s->problems);
    if (s->first->cases) {
        json_t *labels = json_array();
        for (size_t i = 0; i < json_array_size(s->classes); i++)
            json_array_append_new(labels, json_string(label_of_class(s, i).chars));
        json_object_set_new(report, "labels", labels);
        add_report_keys(s->first, report);
    }
    return print_json(report, error);
}

/* For masks, it also gives each class's label, and its share of a split's voxels. */
static void print_counts(const survey *s)
{
    const bool of_masks = s->first->cases;
    printf("\n%-24s%s", "class", of_masks ? "   label" : "");
    for (int i = 0; i < SPLITS; i++)
        if (s->splits[i].data)
            printf(" %9s%s", split_keys[i], of_masks ? "   voxels" : "");
    for (size_t row = 0; row < json_array_size(s->classes); row++) {
        printf("\n%-24s", printable(json_string_value(json_array_get(s->classes, row))).chars);
        if (of_masks)
            printf(" %7s", label_of_class(s, row).chars);
        for (const split *part = s->splits; part < s->splits + SPLITS; part++) {
            if (part->data)
                printf(" %9" PRId64, part->counts[row]);
            if (part->data && of_masks)
                printf(" %7.3g%%", own_class(part, row) < 0
                                       ? 0
                                       : class_share(part->info, own_class(part, row)));
        }
    }
    putchar('\n');
}

static void report_text(const survey *s)
{
    const size_t classes = json_array_size(s->classes), problems = json_array_size(s->problems);
    printf("%-7s %s\n%-7s %zu\n", "format", s->first->format, "classes", classes);
    if (s->first->cases)
        print_case_settings(s->first);
    for (int i = 0; i < SPLITS; i++) {
        const pleat_dataset_info *info = s->splits[i].info;
        if (!info)
            continue;
        printf("%-7s %" PRId64, split_keys[i], info->n);
        if (info->cases) {
            print_case_sizes(info);
            continue;
        }
        printf(" image%s", info->n == 1 ? "" : "s");
        if (info->d > 1)
            printf(" of %" PRId64 "x%" PRId64 "x%" PRId64 "x%" PRId64, info->c, info->d, info->h,
                   info->w);
        else if (info->h > 0)
            printf(" of %" PRId64 "x%" PRId64 "x%" PRId64, info->c, info->h, info->w);
        else
            printf(" of several sizes, in %s", info->c == 1 ? "grey" : "colour");
        puts(info->labels ? "" : info->has_targets ? ", with targets" : ", with no labels");
    }
    if (classes > 0)
        print_counts(s);
    if (problems > 0)
        printf("\n%zu problem%s:\n", problems, problems == 1 ? "" : "s");
    for (size_t i = 0; i < problems; i++)
        printf("  %s\n", printable(json_string_value(json_array_get(s->problems, i))).chars);
}

/* One split, written piece by piece, since it may be larger than memory. */
typedef struct {
    pleat_context *context;
    const split *part;
    int64_t shape[4];
} split_dump;

static void write_npy_header(FILE *file, const char *type, const int64_t *shape, int rank)
{
    enum { PREFIX = 10, HEADER = 192 - PREFIX };
    fwrite("\x93NUMPY\1\0", 1, PREFIX - 2, file);
    fwrite(&(uint16_t){HEADER}, 2, 1, file);
    int length = fprintf(file, "{'descr': '%s', 'fortran_order': False, 'shape': (", type);
    for (int axis = 0; axis < rank; axis++)
        length += fprintf(file, "%" PRId64 ", ", shape[axis]);
    fprintf(file, "%-*s\n", HEADER - 1 - length, "), }");
}

static pleat_status write_images(void *user, FILE *file, pleat_error *error)
{
    const split_dump *d = user;
    const int64_t *shape = d->shape;
    write_npy_header(file, "<f4", shape, 4);
    const int64_t size = shape[1] * shape[2] * shape[3], most = DUMPED_FLOATS / size + 1;
    pleat_tensor batch = {4, {0, shape[1], shape[2], shape[3]}, pleat_alloc(most * size * 4)};
    pleat_status status = batch.values ? PLEAT_OK : OUT_OF_MEMORY(error, "the images");
    for (int64_t first = 0; first < shape[0] && status == PLEAT_OK && !ferror(file);
         first += most) {
        batch.shape[0] = shape[0] - first < most ? shape[0] - first : most;
        status = pleat_dataset_read(d->context, d->part->data, first, &batch, error);
        if (status == PLEAT_OK)
            fwrite(batch.values, sizeof(float), (size_t)(batch.shape[0] * size), file);
    }
    pleat_free(batch.values);
    return status;
}

static pleat_status write_labels(void *user, FILE *file, pleat_error *error)
{
    const split_dump *d = user;
    write_npy_header(file, "<i8", d->shape, 1);
    for (int64_t i = 0; i < d->shape[0]; i++)
        fwrite(&d->part->class_map[d->part->info->labels[i]], sizeof(int64_t), 1, file);
    return PLEAT_OK;
}

static pleat_status dump_split(pleat_context *context, const char *folder, const survey *s,
                               int index, pleat_error *error)
{
    const split *part = &s->splits[index];
    const pleat_dataset_info *info = part->info;
    split_dump d = {context,
                    part,
                    {info->n, info->c, info->h ? info->h : MIXED_DUMP_SIZE,
                     info->w ? info->w : MIXED_DUMP_SIZE}};
    for (int i = 0; i < SPLITS; i++)
        if (pleat_dataset_file(part->data, 0) && s->splits[i].data && s->splits[i].info->c == 3)
            d.shape[1] = 3;
    char path[PATH_MAX + NAME_MAX];
    snprintf(path, sizeof path, "%s/%s-images.npy", folder, split_keys[index]);
    TRY(pleat_file_save_stream(path, write_images, &d, error));
    snprintf(path, sizeof path, "%s/%s-labels.npy", folder, split_keys[index]);
    return info->labels ? pleat_file_save_stream(path, write_labels, &d, error) : PLEAT_OK;
}

static pleat_status dump(const arguments *args, pleat_context *context, const survey *s,
                         pleat_error *error)
{
    if (s->first->cases)
        return FAILURE(error, PLEAT_ERROR_UNSUPPORTED,
                       "%s: --dump is only for images with classes, and these are cases",
                       args->operands[0]);
    if (s->incomplete && !args->skip_bad_files)
        return FAILURE(error, PLEAT_ERROR_DATA,
                       "%s: nothing is dumped, since some files are unreadable; remove them, or "
                       "pass --skip-bad-files",
                       args->operands[0]);
    if (mkdir(args->dump, 0777) != 0 && errno != EEXIST)
        return FAILURE(error, PLEAT_ERROR_IO, "%s: cannot create: %s", args->dump, strerror(errno));
    for (int i = 0; i < SPLITS; i++)
        if (s->splits[i].data)
            TRY(dump_split(context, args->dump, s, i, error));
    return PLEAT_OK;
}

static pleat_status run(const arguments *args, pleat_context *context, pleat_error *error)
{
    survey s = {.classes = json_array(), .indices = json_object(), .problems = json_array()};
    pleat_status status = take_survey(args, context, &s, error);
    if (status == PLEAT_OK && args->json)
        status = report_json(&s, error);
    else if (status == PLEAT_OK)
        report_text(&s);
    if (status == PLEAT_OK && args->dump && launch_leads())
        status = dump(args, context, &s, error);
    for (int i = 0; i < SPLITS; i++) {
        pleat_dataset_destroy(s.splits[i].data);
        free(s.splits[i].class_map);
        free(s.splits[i].counts);
    }
    json_decref(s.classes);
    json_decref(s.indices);
    json_decref(s.problems);
    return status;
}

const command data_command = {
    .name = "data",
    .operands = "PATH",
    .summary = "Report a data set's format, classes, counts and unreadable files",
    .details =
        "PATH is a folder of images, as CLASS/ or {train,val,test}/CLASS/; a folder of IDX,\n"
        ".npy, CSV or CIFAR files; one such file or .npz; or a folder of scans with their masks "
        "or\n"
        "targets, such as images/ beside masks/. Every image is decoded.\n",
    .example = "pleat data pets --dump decoded",
    .min_operands = 1,
    .max_operands = 1,
    .flags = " task ignore-label mask-threshold dump skip-bad-files folders-are-classes "
             "exact-labels layout pixel-divisor ",
    .run = run,
};
