/* Writing BMP, GIF and WebP files. Rows are given from the top down. */
#pragma once

#include "data_files.h"

typedef struct {
    int bits;
    int header_bytes; /* 0 for the usual 40 */
    bool top_down;
    int compression;
    uint32_t masks[4]; /* for compression 3 */
    const int32_t *palette;
    int colours;
    int gap; /* bytes before the pixels */
} bmp_style;

/* `stored` is all that follows the header, the palette and the gap. */
void write_bmp_bytes(const char *path, int h, int w, bmp_style style, const void *stored, int size);

/* Each pixel is an index, or a number such as 0xAARRGGBB. */
void write_bmp(const char *path, int h, int w, bmp_style style, const uint32_t *pixels);

/* Of 4 colours, as 0xRRGGBB, and with `count` indices, which should be h * w. `transparent` is an
 * index, or -1. */
void write_gif(const char *path, int h, int w, const int32_t palette[4], int transparent,
               const uint8_t *indices, int count);

/* Of RGB or RGBA. */
void write_webp(const char *path, int h, int w, int channels, bool lossy, const uint8_t *pixels);
