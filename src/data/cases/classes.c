#include "data/cases/classes.h"

#include <stdio.h>
#include <string.h>

#include "data/cases/pairing.h"
#include "data/cases/palettes.h"
#include "formats/directory.h"

enum { WHITE = 255, FEW_LABELS = 8, MANY_LABELS = 32, VOC_VOID = LABEL_IS_COLOUR | 0xe0e0c0 };

/* The distinct labels of all masks, in the order of classes, without the ignored one. */
typedef struct {
    int32_t labels[MOST_LABELS];
    int64_t voxels[MOST_LABELS];
    const char *files[MOST_LABELS]; /* the first with each */
    int count;
    const char *overflow; /* the first file for whose labels there was no room */
} label_tally;

void adopt_ignored_label(case_set *set)
{
    if (!set->has_ignored_label) {
        set->has_ignored_label = set->declared.has_ignored_label;
        set->ignored_label = set->declared.ignored_label;
    }
}

static known_labels with_ignored(const case_set *set, const int32_t *labels, int64_t classes)
{
    const dataset_json *declared = &set->declared;
    return (known_labels){labels,
                          classes,
                          {set->ignored_label, declared->ignored_label},
                          set->has_ignored_label + declared->has_ignored_label};
}

known_labels labels_of_set(const pleat_dataset *data)
{
    return with_ignored(data->cases, data->cases->labels, data->classes.count);
}

static bool follows_json(const pleat_dataset *data)
{
    return data->cases->declared.classes.count > 0 && !data->options.mask_threshold;
}

pleat_status check_declared_labels(const pleat_dataset *data, one_case *c, pleat_error *error)
{
    const dataset_json *declared = &data->cases->declared;
    if (!follows_json(data))
        return PLEAT_OK;
    /* A JPEG has only a foreground, whatever its label. */
    for (int i = 0; c->facts.is_lossy && declared->classes.count == 2 && i < c->facts.label_count;
         i++)
        c->labels[i].stored = c->labels[i].shown =
            declared->labels[class_after_cut(declared->labels, c->labels[i].stored)];
    const known_labels known = with_ignored(data->cases, declared->labels, declared->classes.count);
    for (int64_t i = 0; i < declared->classes.count; i++)
        c->labels_are_shown |= label_is_colour(declared->labels[i]);
    return match_labels(c, &known, declared->path, &c->labels_are_shown, error);
}

static void add_to_tally(label_tally *tally, int32_t label, int64_t voxels, const char *file)
{
    int at = 0;
    while (at < tally->count && label_precedes(tally->labels[at], label))
        at++;
    if (at < tally->count && tally->labels[at] == label) {
        tally->voxels[at] += voxels;
        return;
    }
    if (tally->count == MAX_SCAN_CLASSES) {
        tally->overflow = tally->overflow ? tally->overflow : file;
        return;
    }
    for (int i = tally->count++; i > at; i--) {
        tally->labels[i] = tally->labels[i - 1];
        tally->voxels[i] = tally->voxels[i - 1];
        tally->files[i] = tally->files[i - 1];
    }
    tally->labels[at] = label;
    tally->voxels[at] = voxels;
    tally->files[at] = file;
}

static void take_tally(const case_set *set, bool shown, label_tally *tally)
{
    const known_labels none = with_ignored(set, NULL, 0);
    *tally = (label_tally){0};
    for (const one_case *c = set->items; c < set->items + set->count + set->spare; c++) {
        for (const mask_label *l = c->labels; l < c->labels + c->facts.label_count; l++)
            if (class_of_label(&none, *l, shown) != CLASS_IGNORED)
                add_to_tally(tally, label_as(*l, shown), l->voxels, c->answer_file);
        if (c->facts.has_more_labels && !tally->overflow)
            tally->overflow = c->answer_file;
    }
}

/* A palette's indices are the labels, unless a program chose them as it saved each file. Then an
 * index has several colours, or a colour several indices. Greys out of order leave a doubt. */
static bool are_labels_shown(const pleat_dataset *data, const palette_use *use)
{
    case_set *set = data->cases;
    if (use->stores_colours || use->odd_file)
        return true;
    if (use->hides_labels)
        return false;
    label_tally stored, shown;
    take_tally(set, false, &stored);
    take_tally(set, true, &shown);
    if (shown.count < stored.count || !greys_are_reordered(use) || data->options.exact_labels)
        return shown.count < stored.count;
    snprintf(set->doubt, sizeof set->doubt,
             "%s: its palette has only greys, and index 0 is not the darkest, so either could be "
             "the background; pass --exact-labels if the indices are the labels; if the greys are, "
             "pass --mask-threshold 128 for two classes, or list them in dataset.json",
             stored.files[0]);
    return true;
}

/* Whether each mask counts from 1 with no gap, and most stop short of the highest label. */
static bool seem_objects(const case_set *set, const label_tally *tally)
{
    int64_t short_ones = 0;
    for (const one_case *c = set->items; c < set->items + set->count; c++) {
        for (const mask_label *l = c->labels; l < c->labels + c->facts.label_count; l++)
            if (l->stored > c->facts.label_count)
                return false;
        short_ones += c->facts.label_count < tally->count;
    }
    return 2 * short_ones > set->count;
}

/* Whether there are many labels that are rare beside the commonest after the background, as blends
 * of two are. Among greys, that is white. */
static bool seem_soft_edges(const label_tally *tally)
{
    const int last = tally->count - 1;
    int64_t commonest = 0, all = 0, rare = 0;
    for (int i = 1; i <= last; i++) {
        commonest = max64(commonest, tally->voxels[i]);
        all += tally->voxels[i];
    }
    for (int i = 1; i <= last; i++)
        rare += tally->voxels[i] < commonest / 100;
    if (label_is_colour(tally->labels[last]))
        return tally->count > MANY_LABELS && 4 * rare > 3 * (int64_t)last;
    return tally->labels[last] == WHITE && tally->voxels[last] == commonest &&
           tally->labels[last - 1] > 2 * WHITE / 3 &&
           (tally->count > MANY_LABELS || 2 * commonest > all);
}

static bool seem_targets(const case_set *set, const label_tally *tally)
{
    return tally->count > MANY_LABELS && has_word(set->items->answer_file, TARGET_WORDS);
}

/* The place of a label that often marks voxels to leave out, if it stands apart; or -1. */
static int find_void_label(const case_set *set, const label_tally *tally)
{
    const int last = tally->count - 1;
    if (set->has_ignored_label || tally->count < 3)
        return -1;
    if (tally->labels[1] < 0)
        return 1;
    return tally->labels[last] == WHITE && tally->labels[last - 1] <= 2 * last &&
                   tally->labels[last - 1] < WHITE - 1
               ? last
               : -1;
}

static void note_doubt(const pleat_dataset *data, const label_tally *tally)
{
    case_set *set = data->cases;
    const char *ways_out =
        "pass --mask-threshold 1 if each object has a number of its own, "
        "--mask-threshold 128 if edges are soft, or --task image if they are pictures";
    const int lone = find_void_label(set, tally);
    if (tally->overflow)
        snprintf(set->doubt, sizeof set->doubt,
                 "%s: with it, the masks have over the limit of %d classes; %s", tally->overflow,
                 MAX_SCAN_CLASSES, ways_out);
    else if (data->options.exact_labels || set->doubt[0])
        return;
    else if (tally->count > FEW_LABELS &&
             (seem_objects(set, tally) || seem_soft_edges(tally) || seem_targets(set, tally)))
        snprintf(set->doubt, sizeof set->doubt,
                 "%s: it and the other masks have %d labels, which may not be classes; %s; "
                 "pass --exact-labels if each is a class",
                 tally->files[tally->count - 2], tally->count, ways_out);
    else if (lone >= 0)
        snprintf(set->doubt, sizeof set->doubt,
                 "%s: the label %d stands apart from the others, %d to %d; pass --ignore-label %d "
                 "if it marks voxels to leave out, %sor --exact-labels if it is a class",
                 tally->files[lone], tally->labels[lone], tally->labels[0],
                 tally->labels[tally->count - 1 - (lone > 1)], tally->labels[lone],
                 tally->count == 3 ? "--mask-threshold 1 if all but 0 is one class, " : "");
}

/* Among colours with no black, the commonest is the background. That changes no voxel's colour, but
 * the mean Dice leaves it out. */
static void put_background_first(const pleat_context *context, const pleat_dataset *data,
                                 label_tally *tally)
{
    if (tally->count == 0 || tally->labels[0] == 0 ||
        !label_is_colour(tally->labels[tally->count - 1]))
        return;
    int commonest = 0;
    for (int i = 1; i < tally->count; i++)
        commonest = tally->voxels[i] > tally->voxels[commonest] ? i : commonest;
    const int32_t background = tally->labels[commonest];
    for (int i = commonest; i > 0; i--)
        tally->labels[i] = tally->labels[i - 1];
    tally->labels[0] = background;
    if (data->options.split == PLEAT_SPLIT_TRAIN)
        context_notice(context,
                       "%s: the masks have no black, so their commonest colour, %s, is the "
                       "background, which the mean Dice leaves out; dataset.json can name another",
                       data->name, format_label(background).chars);
}

/* Index 0 is nearly always a declared label, so a mask of one colour fits either way. It follows
 * the others. */
static pleat_status settle_declared_palettes(pleat_dataset *data, const palette_use *use,
                                             pleat_error *error)
{
    case_set *set = data->cases;
    const dataset_json *declared = &set->declared;
    const known_labels known = with_ignored(set, declared->labels, declared->classes.count);
    for (const one_case *c = set->items; c < set->items + set->count; c++)
        set->labels_are_shown |= c->facts.has_palette && c->labels_are_shown;
    for (one_case *c = set->items; set->labels_are_shown && c < set->items + set->count; c++) {
        c->labels_are_shown |= c->facts.has_palette;
        TRY(match_labels(c, &known, declared->path, &c->labels_are_shown, error));
    }
    if (!set->labels_are_shown && use->odd_file && !data->options.exact_labels)
        snprintf(set->doubt, sizeof set->doubt,
                 "%s: an index of its palette has another colour than in the masks before it; pass "
                 "--exact-labels if the indices are the labels, or else give each class its colour "
                 "in dataset.json, as in \"road\": \"#ff8000\"",
                 use->odd_file);
    return PLEAT_OK;
}

static pleat_status take_declared_classes(pleat_dataset *data, pleat_error *error)
{
    case_set *set = data->cases;
    const dataset_json *declared = &set->declared;
    for (int64_t i = 0; i < declared->classes.count; i++) {
        if (is_ignored(set, declared->labels[i]))
            continue;
        set->labels[data->classes.count] = declared->labels[i];
        set->labels_are_shown |= label_is_colour(declared->labels[i]);
        TRY(names_add(&data->classes, declared->classes.items[i], error));
    }
    return PLEAT_OK;
}

pleat_status settle_classes(const pleat_context *context, pleat_dataset *data, pleat_error *error)
{
    case_set *set = data->cases;
    palette_use use;
    survey_palettes(set, &use);
    if (follows_json(data)) {
        TRY(take_declared_classes(data, error));
        return settle_declared_palettes(data, &use, error);
    }
    if (use.shown[WHITE] == VOC_VOID && !use.odd_file && !set->has_ignored_label &&
        !data->options.exact_labels) {
        context_notice(context, "%s: label 255 is ignored, since the palette is PASCAL VOC's",
                       data->name);
        set->has_ignored_label = true;
        set->ignored_label = use.stores_colours ? VOC_VOID : WHITE;
    }
    set->labels_are_shown = are_labels_shown(data, &use);
    for (int64_t i = 0; i < set->count; i++)
        set->items[i].labels_are_shown = set->labels_are_shown;
    label_tally tally;
    take_tally(set, set->labels_are_shown, &tally);
    note_doubt(data, &tally);
    put_background_first(context, data, &tally);
    const name_list *names = &set->declared.classes;
    for (int i = 0; i < tally.count; i++) {
        set->labels[i] = tally.labels[i];
        TRY(names_add(&data->classes,
                      names->count == 2
                          ? names->items[class_after_cut(set->declared.labels, tally.labels[i])]
                          : format_label(tally.labels[i]).chars,
                      error));
    }
    return PLEAT_OK;
}

void take_classes(const pleat_dataset *data, scan_preparation *how)
{
    const case_set *set = data->cases;
    how->classes = data->classes.count;
    memcpy(how->labels, set->labels, sizeof how->labels);
    how->labels_are_shown = set->labels_are_shown;
    how->palette = set->labels_are_shown ? (scan_palette){0} : set->palette;
    how->has_ignored_label = set->has_ignored_label;
    how->ignored_label = set->ignored_label;
    how->mask_threshold = (int32_t)data->options.mask_threshold;
}

void count_classes(pleat_dataset *data)
{
    case_set *set = data->cases;
    const known_labels known = labels_of_set(data);
    set->info.ignored_voxels = 0;
    for (int i = 0; i < MAX_SCAN_CLASSES; i++)
        set->class_voxels[i] = set->class_cases[i] = 0;
    for (const one_case *c = set->items; c < set->items + set->count; c++) {
        for (int i = 0; i < c->facts.label_count; i++) {
            const int32_t class = class_of_label(&known, c->labels[i], c->labels_are_shown);
            set->info.ignored_voxels += class == CLASS_IGNORED ? c->labels[i].voxels : 0;
            if (class >= 0) {
                set->class_voxels[class] += c->labels[i].voxels;
                set->class_cases[class]++;
            }
        }
    }
}
