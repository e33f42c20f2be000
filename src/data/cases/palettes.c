#include "data/cases/palettes.h"

static void note_use(const one_case *c, palette_use *use)
{
    for (const mask_label *l = c->labels; l < c->labels + c->facts.label_count; l++) {
        use->stores_colours |= label_is_colour(l->stored);
        if (!c->facts.has_palette || l->stored < 0 || l->stored >= MOST_PALETTE_COLOURS)
            continue;
        if (!use->odd_file && use->shown[l->stored] >= 0 && use->shown[l->stored] != l->shown)
            use->odd_file = c->answer_file;
        use->has_colours |= label_is_colour(l->shown);
        use->shown[l->stored] = l->shown;
        for (const mask_label *other = c->labels; other < l; other++)
            use->hides_labels |= other->shown == l->shown;
    }
}

void survey_palettes(const case_set *set, palette_use *use)
{
    *use = (palette_use){0};
    for (int i = 0; i < MOST_PALETTE_COLOURS; i++)
        use->shown[i] = -1;
    for (int64_t i = 0; i < set->count + set->spare; i++)
        note_use(&set->items[i], use);
}

bool greys_are_reordered(const palette_use *use)
{
    for (int i = 1; !use->has_colours && i < MOST_PALETTE_COLOURS; i++)
        if (use->shown[i] >= 0 && use->shown[i] < use->shown[0])
            return true;
    return false;
}

static bool is_index(const scan_palette *palette, int32_t label)
{
    return label >= 0 && label < palette->count;
}

bool match_by_colour(const one_case *c, const scan_palette *palette, known_labels *known,
                     int32_t colours[MAX_SCAN_CLASSES])
{
    known_labels by_colour = *known;
    by_colour.of_classes = colours;
    for (int32_t *label = by_colour.ignored; label < by_colour.ignored + known->ignored_count;
         label++)
        *label = is_index(palette, *label) ? label_of_colour(palette->colours[*label]) : *label;
    for (by_colour.classes = 0; by_colour.classes < known->classes; by_colour.classes++) {
        const int32_t index = known->of_classes[by_colour.classes];
        if (!is_index(palette, index))
            return false;
        const mask_label own = {index, label_of_colour(palette->colours[index]), 0};
        if (class_of_label(&by_colour, own, true) != CLASS_UNKNOWN)
            return false;
        colours[by_colour.classes] = own.shown;
    }
    for (const mask_label *l = c->labels; l < c->labels + c->facts.label_count; l++) {
        if (class_of_label(&by_colour, *l, true) == CLASS_UNKNOWN)
            return false;
        for (const mask_label *other = c->labels; other < l; other++)
            if (other->shown == l->shown)
                return false;
    }
    *known = by_colour;
    return true;
}
