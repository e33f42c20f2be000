#include "data/cases/labels.h"

#include <stdio.h>

#include "base/memory.h"

enum { WHITE = 255, HALF_WHITE = 128, JPEG_NOISE = 48 };

int32_t shown_label(const scan *mask, int32_t stored)
{
    if (stored >= 0 && stored < mask->palette.count)
        return label_of_colour(mask->palette.colours[stored]);
    const bool is_picture = mask->format == SCAN_PICTURE || mask->format == SCAN_TIFF;
    return is_picture && mask->bits < 8 && stored >= 0 && stored < 1 << mask->bits
               ? stored * WHITE / ((1 << mask->bits) - 1)
               : stored;
}

/* An optimiser lists each colour once and in any order, so black may be anywhere. A palette that is
 * filled up with black has it many times. */
static bool keeps_its_order(const scan_palette *palette)
{
    int blacks = 0;
    for (int i = 0; i < palette->count; i++)
        blacks += palette->colours[i] == 0;
    return palette->count > 0 && (palette->colours[0] == 0 || blacks != 1);
}

/* A colour's is that of its brightest part, or else its index. */
static int32_t level_of(const scan *mask, bool by_index, int32_t stored)
{
    const int32_t shown = shown_label(mask, stored);
    if (!label_is_colour(shown))
        return shown;
    return by_index ? stored
                    : (int32_t)max64(shown >> 16 & WHITE, max64(shown >> 8 & WHITE, shown & WHITE));
}

label_cut cut_for(const case_set *set, int64_t threshold, bool is_lossy)
{
    return (label_cut){is_lossy && threshold <= 1 ? HALF_WHITE : (int32_t)threshold,
                       set->has_ignored_label && !is_lossy, set->ignored_label};
}

void cut_labels(label_cut cut, const scan *mask, int32_t *labels, int64_t count)
{
    const bool by_index = keeps_its_order(&mask->palette);
    int32_t foreground = cut.threshold > 1 ? WHITE : 1;
    if (cut.has_ignored_label && cut.ignored_label == foreground)
        foreground = WHITE + 1 - foreground;
    for (int64_t i = 0; cut.threshold > 0 && i < count;) {
        const int32_t stored = labels[i];
        const bool ignored =
            cut.has_ignored_label &&
            (stored == cut.ignored_label || shown_label(mask, stored) == cut.ignored_label);
        const int32_t result = ignored ? cut.ignored_label
                               : level_of(mask, by_index, stored) >= cut.threshold ? foreground
                                                                                   : 0;
        for (; i < count && labels[i] == stored; i++)
            labels[i] = result;
    }
}

static void add_labels(const int32_t *values, int64_t count, case_facts *facts, mask_label *labels)
{
    for (int64_t first = 0, end = 0; first < count && !facts->has_more_labels; first = end) {
        while (end < count && values[end] == values[first])
            end++;
        int at = 0;
        while (at < facts->label_count && labels[at].stored != values[first])
            at++;
        facts->has_more_labels = at == MOST_LABELS;
        if (at == facts->label_count && !facts->has_more_labels)
            labels[facts->label_count++] = (mask_label){values[first], values[first], 0};
        if (!facts->has_more_labels)
            labels[at].voxels += end - first;
    }
}

/* Of a JPEG's voxels that are not black. */
typedef struct {
    int64_t grey, white;
} shades;

static void add_shades(const scan *mask, const int32_t *values, int64_t count, shades *seen)
{
    for (int64_t i = 0; i < count; i++) {
        const int32_t level = level_of(mask, false, values[i]);
        seen->white += level > WHITE - JPEG_NOISE;
        seen->grey += level >= JPEG_NOISE && level <= WHITE - JPEG_NOISE;
    }
}

pleat_status count_labels(const pleat_dataset *data, scan *mask, case_facts *facts,
                          mask_label *labels, pleat_error *error)
{
    facts->is_lossy = mask->is_lossy;
    const label_cut cut = cut_for(data->cases, data->options.mask_threshold, facts->is_lossy);
    facts->is_rgb = mask->is_rgb;
    facts->has_palette = mask->palette.count > 0 && cut.threshold == 0;
    const int64_t bytes = slab_voxels(mask->shape, 0) * (int64_t)sizeof(int32_t);
    int32_t *values = memory_alloc(bytes);
    pleat_status status = values ? PLEAT_OK : FAIL_MEMORY(error, bytes, mask->path);
    shades seen = {0};
    for (int64_t i = 0; i < slab_count(mask->shape) && status == PLEAT_OK; i++) {
        const int64_t voxels = slab_voxels(mask->shape, i);
        status = scan_read_labels(mask, slab_at(mask->shape, i), values, error);
        if (status != PLEAT_OK)
            break;
        if (facts->is_lossy && !data->options.mask_threshold)
            add_shades(mask, values, voxels, &seen);
        cut_labels(cut, mask, values, voxels);
        add_labels(values, voxels, facts, labels);
    }
    free(values);
    TRY(status);
    for (int i = 0; i < facts->label_count && cut.threshold == 0; i++)
        labels[i].shown = shown_label(mask, labels[i].stored);
    if (seen.grey > seen.white / 3 + 16)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: a lossy WebP or a JPEG keeps no exact labels, and this one is not just "
                    "black and white; "
                    "save the masks as PNG, or pass --mask-threshold N for two classes",
                    mask->path);
    return PLEAT_OK;
}

int32_t class_of_label(const known_labels *known, mask_label label, bool shown)
{
    const int32_t value = label_as(label, shown);
    for (int i = 0; i < known->ignored_count; i++)
        if (value == known->ignored[i] ||
            (label_is_colour(label.shown) && label.shown == known->ignored[i]))
            return CLASS_IGNORED;
    for (int32_t i = 0; i < known->classes; i++)
        if (value == known->of_classes[i])
            return i;
    return CLASS_UNKNOWN;
}

/* The first that is not known, or NULL. */
static const mask_label *find_unknown(const one_case *c, const known_labels *known, bool shown)
{
    for (const mask_label *label = c->labels; label < c->labels + c->facts.label_count; label++)
        if (class_of_label(known, *label, shown) == CLASS_UNKNOWN)
            return label;
    return NULL;
}

pleat_status match_labels(const one_case *c, const known_labels *known, const char *owner,
                          bool *shown, pleat_error *error)
{
    enum { MOST_NAMED = 6 };
    const mask_label *unknown = find_unknown(c, known, *shown);
    if (!unknown && c->facts.has_more_labels)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: it has more labels than %s", c->answer_file,
                    owner);
    if (!unknown)
        return PLEAT_OK;
    if (!c->facts.has_more_labels && !find_unknown(c, known, !*shown)) {
        *shown = !*shown;
        return PLEAT_OK;
    }
    char list[MOST_NAMED * 16] = "";
    for (int i = 0, length = 0; i < min64(known->classes, MOST_NAMED); i++)
        length += snprintf(list + length, sizeof list - (size_t)length, "%s%.11s", i ? ", " : "",
                           format_label(known->of_classes[i]).chars);
    const char *more = known->classes > MOST_NAMED ? " and more" : "";
    const int32_t value = label_as(*unknown, *shown);
    bool in_colour = c->facts.is_rgb && value == WHITE, knows_colours = false;
    for (int i = 0; i < c->facts.label_count; i++)
        in_colour |= label_is_colour(label_as(c->labels[i], *shown));
    for (int i = 0; i < known->classes; i++)
        knows_colours |= label_is_colour(known->of_classes[i]);
    const bool is_grey = in_colour && value >= 0 && value <= WHITE;
    const sizes_text label = format_label(is_grey ? LABEL_IS_COLOUR | value * 0x010101 : value);
    const char *quote = label.chars[0] == '#' ? "'" : ""; /* a shell takes # for a comment */
    return FAIL(
        error, PLEAT_ERROR_DATA,
        "%s: unknown label %s, where %s has %s%s; %spass --ignore-label %s%s%s to leave its "
        "voxels out%s",
        c->answer_file, label.chars, owner, list, more,
        in_colour && !knows_colours ? "save the masks with those numbers in place of colours, or "
                                    : "",
        quote, label.chars, quote,
        known->classes == 2 ? ", or --mask-threshold 1 if it is the foreground" : "");
}
