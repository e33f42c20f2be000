#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "data_cases.h"
#include "data_survey.h"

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

static json_t *json_counts(const survey *s, const int64_t *counts)
{
    json_t *list = json_array();
    for (size_t i = 0; i < json_array_size(s->classes); i++)
        json_array_append_new(list, json_integer(counts[i]));
    return list;
}

static json_t *json_overlap(const overlap *o)
{
    return json_pack("{s:I, s:I, s:I}", "samples", (json_int_t)o->images, "copies",
                     (json_int_t)o->copies, "in_trained_groups", (json_int_t)o->in_trained_groups);
}

typedef struct {
    double least, mean, most;
} number_range;

static number_range range_of_column(const pleat_dataset_info *info, int64_t column)
{
    number_range range = {info->numbers[column], 0, info->numbers[column]};
    for (int64_t i = 0; i < info->n; i++) {
        const double value = info->numbers[i * info->classes + column];
        range.least = value < range.least ? value : range.least;
        range.most = value > range.most ? value : range.most;
        range.mean += value / (double)info->n;
    }
    return range;
}

static json_t *json_ranges(const pleat_dataset_info *info)
{
    json_t *ranges = json_array();
    for (int64_t i = 0; i < info->classes; i++) {
        const number_range range = range_of_column(info, i);
        json_array_append_new(ranges, json_pack("{s:f, s:f, s:f}", "least", range.least, "mean",
                                                range.mean, "most", range.most));
    }
    return ranges;
}

static const char *task_of_images(const pleat_dataset_info *info)
{
    return info->label_starts                   ? "multilabel"
           : info->numbers || info->has_targets ? "regression"
           : info->labels                       ? "classify"
                                                : NULL;
}

static json_t *json_split(const survey *s, const split *part)
{
    const pleat_dataset_info *info = part->info;
    json_t *shape =
        json_pack("[I, I, I]", (json_int_t)info->c, (json_int_t)info->h, (json_int_t)info->w);
    if (info->d != 1)
        json_array_insert_new(shape, 1, json_integer(info->d));
    json_t *object =
        json_pack("{s:I, s:o, s:b, s:o}", "samples", (json_int_t)info->n, "shape", shape,
                  "labelled", is_labelled(info), "counts", json_counts(s, part->counts));
    if (info->rule)
        json_object_set_new(object, "rule", json_text(info->rule));
    if (info->numbers)
        json_object_set_new(object, "ranges", json_ranges(info));
    if (part > s->splits && part->held_out.images > 0)
        object = json_joined(object, json_overlap(&part->held_out));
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
    json_t *remarks = json_array();
    int64_t copies = 0;
    for (int64_t i = 0; i < s->first->remark_count; i++)
        json_array_append_new(remarks, json_text(s->first->remarks[i]));
    for (int i = 0; i < SPLITS; i++)
        copies += s->splits[i].held_out.copies;
    json_object_set_new(report, "task",
                        task_of_images(s->first) ? json_string(task_of_images(s->first))
                                                 : json_null());
    json_object_set_new(report, "rule",
                        json_text(s->first->rule ? s->first->rule : s->first->format));
    json_object_set_new(report, "remarks", remarks);
    json_object_set_new(report, "copies", json_integer(copies));
    if (s->tenth_counts)
        json_object_set_new(
            report, "held_out",
            json_joined(json_overlap(&s->splits[0].held_out),
                        json_pack("{s:o}", "counts", json_counts(s, s->tenth_counts))));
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
    const int64_t *tenth = of_masks ? NULL : s->tenth_counts;
    printf("%s", tenth ? "  held out" : "");
    for (size_t row = 0; row < json_array_size(s->classes); row++) {
        printf("\n%s", padded(json_string_value(json_array_get(s->classes, row)), 24).chars);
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
        if (tenth)
            printf(" %9" PRId64, tenth[row]);
    }
    putchar('\n');
}

static void print_ranges(const survey *s)
{
    printf("\n%-24s %-6s %12s %12s %12s\n", "column", "split", "least", "mean", "most");
    for (int i = 0; i < SPLITS; i++) {
        const pleat_dataset_info *info = s->splits[i].info;
        for (int64_t column = 0; info && info->numbers && column < info->classes; column++) {
            const number_range range = range_of_column(info, column);
            printf("%s %-6s %12.6g %12.6g %12.6g\n", padded(info->class_names[column], 24).chars,
                   split_keys[i], range.least, range.mean, range.most);
        }
    }
}

static void print_rules(const survey *s)
{
    const char *last = "";
    for (int i = 0; i < SPLITS; i++) {
        const char *rule = s->splits[i].info ? s->splits[i].info->rule : NULL;
        if (rule && strcmp(rule, last) != 0)
            printf("%-7s %s\n", last[0] ? "" : "rule", printable(rule).chars);
        last = rule ? rule : last;
    }
    if (s->first->label_starts || s->first->numbers)
        printf("%-7s %s\n", "task", task_of_images(s->first));
}

static void print_overlaps(const survey *s)
{
    const char *before = "\n";
    for (int i = 0; i < SPLITS; i++) {
        const overlap *o = &s->splits[i].held_out;
        if (o->images == 0)
            continue;
        printf("%s%" PRId64 " of the %" PRId64 " %s %s", before, o->copies, o->images,
               i == 0 ? "held-out" : split_keys[i], s->first->cases ? "cases" : "images");
        printf(o->copies == 1 ? " is a copy of a training one" : " are copies of training ones");
        const char *example =
            o->copies > 0 ? pleat_dataset_file(s->splits[i].data, o->first_copy) : NULL;
        if (example)
            printf(" (%s%s)", printable(example).chars, o->copies > 1 ? " and others" : "");
        if (o->in_trained_groups > 0)
            printf(", and %" PRId64 " more share a group with one", o->in_trained_groups);
        puts(o->copies + o->in_trained_groups > 0 ? "; those are not scored" : "");
        before = "";
    }
}

static void report_text(const survey *s)
{
    const size_t classes = json_array_size(s->classes), problems = json_array_size(s->problems);
    printf("%-7s %s\n", "format", s->first->format);
    print_rules(s);
    printf("%-7s %zu\n", s->first->numbers ? "columns" : "classes", classes);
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
        puts(info->has_targets ? ", with targets" : is_labelled(info) ? "" : ", with no labels");
    }
    if (s->first->numbers)
        print_ranges(s);
    else if (classes > 0)
        print_counts(s);
    print_overlaps(s);
    if (problems > 0)
        printf("\n%zu problem%s:\n", problems, problems == 1 ? "" : "s");
    for (size_t i = 0; i < problems; i++)
        printf("  %s\n", printable(json_string_value(json_array_get(s->problems, i))).chars);
}

static pleat_status run(const arguments *args, pleat_context *context, pleat_error *error)
{
    survey s;
    pleat_status status = take_survey(args, context, &s, error);
    if (status == PLEAT_OK && args->json)
        status = report_json(&s, error);
    else if (status == PLEAT_OK)
        report_text(&s);
    if (status == PLEAT_OK && args->dump && launch_leads())
        status = dump_splits(args, context, &s, error);
    free_survey(&s);
    return status;
}

const command data_command = {
    .name = "data",
    .operands = "PATH",
    .summary = "Report how a data set is read: its rule, classes, counts, copies and bad files",
    .details =
        "PATH is a folder of images, as CLASS/ or {train,val,test}/CLASS/, or with a table of "
        "their\n"
        "labels; a folder of IDX, .npy, CSV or CIFAR files; one such file or .npz; or a folder of "
        "scans\n"
        "with their masks or targets, such as images/ beside masks/. Every image is decoded.\n",
    .example = "pleat data pets --dump decoded",
    .min_operands = 1,
    .max_operands = 1,
    .flags =
        LABEL_FLAGS " task ignore-label mask-threshold dump skip-bad-files folders-are-classes "
                    "exact-labels layout pixel-divisor alpha ",
    .run = run,
};
