/* Images whose pixels are indices into a list of colours, as a GIF's are, and some BMPs'. */
#pragma once

#include "formats/codec.h"

enum { PALETTE_ROOM = 256, NO_INDEX = -1 };

typedef struct {
    int count;
    int32_t colours[PALETTE_ROOM]; /* 0xRRGGBB; those past the count are black */
    int transparent;               /* or NO_INDEX */
} image_palette;

/* Sets the shape and the facts. The image is grey if all the colours are. A mask keeps its indices,
 * and its palette unless that only says that each index is its own grey. */
pleat_status palette_set_shape(image_job *job, const image_palette *palette, int64_t h, int64_t w,
                               pleat_error *error);

/* Replaces job->image.pixels, a byte for each index, with the pixels of that shape. */
pleat_status palette_apply(image_job *job, const image_palette *palette, pleat_error *error);
