/* Whether a palette's indices or its colours are the labels. That goes by which entries the masks
 * use, and never by how often. */
#pragma once

#include "data/cases/labels.h"

/* What the masks of a set say of their palettes and colours. */
typedef struct {
    int32_t shown[MOST_PALETTE_COLOURS]; /* by each index; -1 if none uses it */
    const char *odd_file; /* the first in which an index has another colour than before; or NULL */
    bool stores_colours, has_colours, hides_labels;
} palette_use;

void survey_palettes(const case_set *set, palette_use *use);

/* Whether there are only greys, and index 0 is not the darkest. The background is then another by
 * the indices than by the greys. */
bool greys_are_reordered(const palette_use *use);

/* Turns labels that are indices of `palette` into their colours, which go to `colours`, if those
 * tell them apart and the mask shows no other. Else it changes nothing, and is false. */
bool match_by_colour(const one_case *c, const scan_palette *palette, known_labels *known,
                     int32_t colours[MAX_SCAN_CLASSES]);
