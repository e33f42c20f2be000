/* Images that are read some rows at a time, and so may be larger than memory. Pixels come as
 * floats, or as doubles if a float cannot hold every value of their type. */
#pragma once

#include <pleat/data.h>

#include "base/arith.h"
#include "base/error.h"
#include "formats/element.h"
#include "formats/stack_axes.h"

/* What the first channels of a page are. Any others are alpha, or further bands. */
typedef enum {
    COLOURS_UNSTATED, /* three channels are RGB, and any other number grey */
    COLOURS_GREY,
    COLOURS_INVERTED_GREY, /* the least value is white */
    COLOURS_RGB
} raster_colours;

typedef struct {
    int64_t pages, channels, h, w; /* plane i is channel i % channels of page i / channels */
    bool has_pages, has_channels;  /* whether the array has that axis, even if of size 1 */
    int value_bytes;               /* of the values that reading gives */
    raster_colours colours;
    stack_axes stack; /* into which the axis of pages divides; none if it does not */
    /* Of a result that is not planes of floats: its integers, and whether a pixel's lie together.
     */
    element_type integers;
    bool interleaved;
    bool channels_are_unnamed; /* that axis is only the one before the height, and may be a depth */
} raster_shape;

static inline int64_t raster_planes(const raster_shape *shape)
{
    return shape->pages * shape->channels;
}

static inline bool raster_is_rgb(const raster_shape *shape)
{
    return shape->colours == COLOURS_RGB ||
           (shape->colours == COLOURS_UNSTATED && shape->channels == 3);
}

/* The axes in front of a page's own. */
stack_axes raster_page_axes(const raster_shape *shape);

/* Those and the rest. Writes up to PLEAT_MAX_RANK sizes, and returns how many. */
int raster_sizes(const raster_shape *shape, int64_t *sizes);

typedef struct {
    int index;          /* among raster_sizes, or -1 */
    int64_t size, step; /* planes lie `step` apart along it */
} volume_axis;

#define NO_DEPTH ((volume_axis){-1, 1, 1})

/* The axis that is named Z, or else the last before the height that is not one of channels. */
volume_axis raster_depth(const raster_shape *shape);

/* Of the formats whose headers a result carries, apart from TIFF. */
typedef enum { RASTER_PLAIN, RASTER_FITS, RASTER_NIFTI } raster_format;

typedef struct raster {
    raster_shape shape;
    const char *path; /* NULL for a caller's array */
    element_type type;
    /* Rows go `row_bytes` apart. Going down the image is fastest. */
    pleat_status (*read)(const struct raster *image, int64_t plane, range rows, char *to,
                         int64_t row_bytes, pleat_error *error);
    bool concurrent;      /* whether threads may read at once */
    int64_t good_rows;    /* reading fewer at a time wastes work */
    int64_t buffer_bytes; /* that reading takes */

    /* Uncompressed pixels are in memory, or else in a file from `offset` on. */
    const char *pixels;
    bool has_file;
    int fd;
    int64_t offset;
    int64_t page_stride, channel_stride, row_stride, column_stride; /* in pixels */
    bool column_major; /* so the first of the stack's axes runs fastest */

    void *owned;
    struct tiff_reader *tiff;
    raster_format format;
    void (*release)(void *owned); /* in place of free, unless it is NULL */
} raster;

/* What has been computed from an image, and may be saved with its header. */
typedef struct {
    raster_shape shape;
    const raster *source;         /* page i carries the tags of its page i % pages */
    int64_t down, across, behind; /* the pixel of the source at which the result starts */
} raster_result;

/* raster_file.c. Of .npy, TIFF, FITS, NIfTI, PNG or JPEG, told by the content. Only .npy needs an
 * `order`. Call raster_close even on failure. */
pleat_status raster_open(const char *path, pleat_channel_order order, raster *image,
                         pleat_error *error);
/* The same, where `hdu` is NULL or names the image of a FITS file. */
pleat_status raster_open_part(const char *path, pleat_channel_order order, const char *hdu,
                              raster *image, pleat_error *error);
void raster_close(raster *image); /* accepts {0} */

/* Over the caller's pixels. `strides` are those of the four axes. */
raster raster_of_array(raster_shape shape, element_type type, const void *pixels,
                       const int64_t strides[4]);

/* Fails if reading an array in memory would. */
pleat_status raster_check_array(const raster *image, pleat_error *error);

/* For an array in Fortran's order, which is best read down its columns. */
void raster_make_column_major(raster *image);

/* Takes every `step`th element of `from`. */
void raster_convert(element_type type, const char *from, int64_t step, void *to, int64_t count);

/* Fails if raster_convert would round one of them, which only a 64-bit integer can need. One that
 * becomes `no_data` may be rounded; pass NaN if there is none. */
pleat_status raster_check_exact(const char *path, element_type type, const char *from, int64_t step,
                                int64_t count, double no_data, pleat_error *error);

static inline int raster_value_bytes(element_type type)
{
    return type.size == 8 || (type.size == 4 && type.kind != ELEMENT_FLOAT) ? 8 : 4;
}

/* Element i of floats or doubles. */
static inline double real_at(const void *values, int value_bytes, int64_t i)
{
    return value_bytes == 8 ? ((const double *)values)[i] : ((const float *)values)[i];
}

static inline void set_real_at(void *values, int value_bytes, int64_t i, double value)
{
    if (value_bytes == 8)
        ((double *)values)[i] = value;
    else
        ((float *)values)[i] = (float)value;
}

/* picture.c. An 8-bit PNG with the pages in a grid, each scaled from its least value to its
 * greatest. RGB is in colour, and other channels go side by side. */
pleat_status picture_save(const char *path, const raster_shape *shape, const void *values,
                          pleat_error *error);
