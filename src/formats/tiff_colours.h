/* From the samples of a TIFF's pixel to the grey or RGB that a viewer shows. */
#pragma once

#include "formats/tiff_decoder.h"

enum { MOST_COLOUR_SAMPLES = 4 };

typedef struct tiff_colours {
    raster_colours shown;
    int samples, channels; /* that make the colour, and that it has; others pass as they are */
    /* One channel, from the samples. NULL if they are the channels already. */
    double (*convert)(const struct tiff_colours *colours, const double *samples, int channel);
    double white;               /* the greatest sample */
    const uint16_t *palette[3]; /* libtiff's, until it goes to another directory */
} tiff_colours;

/* Of the page that the decoder has described. */
pleat_status tiff_find_colours(const tiff_decoder *d, tiff_colours *colours, pleat_error *error);
