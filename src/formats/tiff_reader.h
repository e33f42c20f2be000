/* An open TIFF: tiff_pages.c lists its pages, tiff_read.c reads them, and tiff_write.c carries
 * their tags. */
#pragma once

#include <string.h>

#include "formats/stack.h"
#include "formats/tiff_colours.h"

typedef struct {
    tiff_place place;
    uint64_t mask; /* the directory that marks its pixels of no data, or 0 */
} tiff_page;

typedef struct tiff_reader {
    /* The first reads all but those samples of a colour that lie in planes of their own. */
    tiff_decoder decoders[MOST_COLOUR_SAMPLES], mask;
    tiff_page *pages; /* in the order of the stack */
    int64_t page_count, page_room;
    /* Of the first page. Its GDAL tags hold for any page that has none. */
    text_buffer description, no_data, metadata;
    stack_description stack;
} tiff_reader;

/* Whether it is Aperio's. The other pages of such a slide are smaller copies and photographs of its
 * label, though no tag says so. */
static inline bool tiff_is_slide(const tiff_reader *t)
{
    return t->description.chars && strncmp(t->description.chars, "Aperio ", 7) == 0;
}

/* With the first decoder open. Sets the pages, and the image's shape and needs. */
pleat_status tiff_list_pages(tiff_reader *t, raster *image, pleat_error *error);

/* Of the page that the first decoder is at. Empty if there is none. */
slice tiff_no_data_text(const tiff_reader *t);
slice tiff_metadata_text(const tiff_reader *t);
