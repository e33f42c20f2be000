/* A scan is an image or a volume in a NIfTI, TIFF or .npy file, or a *picture*: a PNG, JPEG, BMP,
 * GIF or WebP file. Any region of it can be read, so it may be larger than memory. Its shape is C,
 * D, H, W with the file's slowest axis first: NIfTI's k, j, i. One thread at a time may use a scan.
 */
#pragma once

#include <pleat/data.h>

#include "base/error.h"
#include "formats/element.h"
#include "formats/scan_geometry.h"
#include "tensor/region.h"

typedef enum { SCAN_NIFTI, SCAN_TIFF, SCAN_PICTURE, SCAN_NPY, SCAN_ARRAY } scan_format;

/* A voxel's label is the whole number that a mask stores for it: for a palette, the index. A grey
 * colour is its level, and any other LABEL_IS_COLOUR | 0xRRGGBB. Numbers are under 2^30 in size. */
enum { LABEL_IS_COLOUR = 1 << 30, MOST_PALETTE_COLOURS = 256 };

static inline bool label_is_colour(int32_t label)
{
    return label >= LABEL_IS_COLOUR;
}

typedef struct {
    int count;                             /* 0 if there is none */
    int32_t colours[MOST_PALETTE_COLOURS]; /* 0xRRGGBB */
} scan_palette;

/* {0} will do. */
typedef struct {
    bool is_mask;              /* it has one channel, and is read by scan_read_labels */
    pleat_channel_order order; /* of a .npy */
    /* What the caller knows of the shape, with 0 for what it does not; d is 1 for an image. It
     * settles which axes of a .npy or of an unlabelled TIFF stack are channels, and keeps a TIFF's
     * alpha if that makes up the count. The caller must still check the shape. */
    tensor_shape expected;
    bool keeps_alpha; /* of a TIFF that is no mask, whatever the count */
} scan_options;

typedef struct {
    char *path; /* for messages; the first of several files */
    scan_format format;
    tensor_shape shape;
    scan_geometry geometry;
    element_type type;    /* as it is stored, before any scaling */
    int bits;             /* of that type that are used, such as 1 or 12 */
    bool is_rgb;          /* its three channels are colours */
    scan_palette palette; /* of a mask */
    struct scan_source *source;
    bool is_lossy;  /* a JPEG, or such a WebP */
    bool has_alpha; /* a TIFF marks its last sample so; scan_options say if that is a channel */
    bool is_scaled; /* a TIFF's tags map its stored values to others */
} scan;

/* Reads only the header, and tells the format by the content. Call scan_close even on failure. */
pleat_status scan_open(const char *path, const scan_options *options, scan *image,
                       pleat_error *error);
void scan_close(scan *image); /* accepts {0} */

/* One scan with the channels of all the files, which must lie on one grid. */
pleat_status scan_open_channels(const char *const *paths, int64_t count,
                                const scan_options *options, scan *image, pleat_error *error);

/* Over the caller's values, which must outlive it. `strides` are those of C, D, H and W in
 * elements, or NULL for [c][d][h][w]. `name` stands for a path in messages. */
pleat_status scan_of_array(const char *name, tensor_shape shape, element_type type,
                           const void *values, const int64_t *strides, scan *image,
                           pleat_error *error);

/* The same for a row-major array, whose axes are read as those of a .npy file are. */
pleat_status scan_of_npy_array(const char *name, const pleat_array *array,
                               const scan_options *options, scan *image, pleat_error *error);

/* Refuses two GeoTIFFs, of any sizes, that do not cover the same ground. For scans that have just
 * been opened. */
pleat_status scan_check_same_ground(const scan *first, const scan *other, pleat_error *error);

/* Has a grey picture read as RGB, or an RGB one as grey, if that gives `channels`. Returns whether
 * it has so many now. */
bool scan_adapt_channels(scan *image, int64_t channels);

/* To [c][d][h][w] of the region: the values that the file means, scaled, and NaN where it has no
 * data. A compressed file that cannot be read in parts is unpacked, and so checked, by the first
 * call: into memory in its own type, or into a temporary file if it is large. */
pleat_status scan_read(scan *image, tensor_region region, float *to, pleat_error *error);

/* The same for a mask. Fails at a value that is not a whole number. */
pleat_status scan_read_labels(scan *mask, tensor_region region, int32_t *to, pleat_error *error);

/* The length of the ending, in any letter case, that makes this the name of a scan: 7 for .nii.gz,
 * 8 for .ome.tif. 0 for any other, and for .img, since its .hdr stands for both. */
int64_t scan_ending_length(const char *name);
