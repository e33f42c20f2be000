/* Writing and opening data files, for the tests of the data layer. */
#pragma once

#include <stdio.h>

#include <jpeglib.h>

#include "data/dataset.h"
#include "support.h"

/* Each uses a context of its own, and so starts `notices` afresh. */
pleat_status open_with(const char *path, pleat_split split, bool skip_bad_files,
                       pleat_dataset **data);
pleat_status open_split(const char *path, pleat_split split, pleat_dataset **data);
pleat_status open_images(const char *path, pleat_dataset **data);
int64_t split_size(const char *path, pleat_split split);

/* `expected` has the class of each image, joined by blanks. */
void assert_labels(const pleat_dataset *data, const char *expected);

/* These create the folders on the way to `path`. */
void make_parents(const char *path);
void write_text(const char *path, const char *text);

/* Returns the size. The values may take up to 800 bytes. */
size_t make_npy(char bytes[static 1024], const char *type, const char *order, const char *shape,
                const void *values, size_t size);
void write_npy(const char *path, const char *type, const char *order, const char *shape,
               const void *values, size_t size);

/* Adds such an array to an archive, or replaces one. `method` is libzip's. */
void add_npz_member(const char *path, const char *name, int method, const char *type,
                    const char *shape, const void *values, size_t size);

/* `values` has a byte for each sample, or a uint16_t at depth 16. Entry i of a palette is
 * (i, 2i, 3i), and entry 0 is transparent. */
void write_png(const char *path, int h, int w, int colour_type, int depth, bool interlaced,
               const void *values);

/* An 8-bit grey PNG of one value. */
void write_flat_png(const char *path, int h, int w, uint8_t value);

typedef struct {
    J_COLOR_SPACE given, stored; /* of the values, and in the file */
    bool progressive;
    int orientation; /* 0 for no EXIF; an odd one is written big-endian */
} jpeg_style;

void write_jpeg(const char *path, int h, int w, jpeg_style style, const uint8_t *values);
