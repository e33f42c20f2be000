/* Where the voxels of an open scan come from. A format's file fills this in, and read.c reads it.
 */
#pragma once

#include "formats/array.h"
#include "formats/raster.h"
#include "formats/scan.h"
#include "formats/spool.h"

typedef enum { NO_CHANNEL_AXIS, CHANNELS_IN_FRONT, CHANNELS_BEHIND } channel_place;

typedef struct scan_source {
    bool is_mask;
    int64_t channels;           /* that are read, before colours are merged or repeated */
    channel_place channel_axis; /* as programs that read the file into an array have it */
    double scale, offset;       /* from stored values to those that they stand for */

    /* Page z of `array` is plane z. If `load` is set, it must run before the first read. */
    raster array;
    pleat_status (*load)(scan *image, pleat_error *error);
    char *data_path; /* of the voxels, if that is another file than the header's */
    spool unpacked;

    /* A TIFF is read as it lies, unless `array` has been set up. Channel c of plane z is sample
     * c % samples of page z * plane_pages + c / samples * channel_pages. */
    raster tiff;
    int64_t samples, plane_pages, channel_pages;
    bool dear_in_parts; /* reading a part decodes far more than that */

    struct nifti_2_header *nifti; /* in this processor's byte order, and widened if of version 1 */
    int nifti_version;

    scan *parts; /* one for each file of channels */
    int64_t part_count;
} scan_source;

/* Of a scan that has several; or else the scan itself. */
static inline const scan *scan_first_file(const scan *image)
{
    return image->source->parts ? image->source->parts : image;
}

/* Each takes a file whose first bytes say that it is of this format. */
pleat_status scan_open_nifti(reader *in, scan *image, pleat_error *error);
pleat_status scan_open_npy(reader *in, const scan_options *options, scan *image,
                           pleat_error *error);
pleat_status scan_open_tiff(const scan_options *options, scan *image, pleat_error *error);
pleat_status scan_open_picture(scan *image, pleat_error *error);

/* arrays.c. Sets `array` up for the scan's shape as it is stored, with the strides of C, D, H and W
 * in elements. */
void scan_set_array(scan *image, element_type type, const void *values, const int64_t strides[4]);

/* The same for the shape and order that a .npy header gives. Sets the scan's shape and type too. */
pleat_status scan_take_npy_axes(scan *image, file_array *array, const void *values,
                                const scan_options *options, pleat_error *error);

/* Has that array come from the file that `in` has open, from `offset` on: as it lies, or else once
 * it is unpacked. Fails if the file is too short. */
pleat_status scan_find_array(scan *image, const reader *in, int64_t offset, int64_t bytes,
                             pleat_error *error);
void scan_use_unpacked(scan *image);

/* tiff.c. One plane of a region, as floats or doubles by the TIFF's type. */
pleat_status scan_read_tiff(const scan *image, tensor_region region, char *to,
                            int64_t channel_bytes, pleat_error *error);

/* Copies its voxels to `array`. */
pleat_status scan_unpack_tiff(scan *image, pleat_error *error);

/* Rows that are best read together, from a multiple of this on. */
int64_t scan_tiff_band(const scan_source *source);

/* tiff_spacing.c. Of its pages' upright pixels, and from one page to the next. */
void scan_find_tiff_spacing(const raster *tiff, char depth_axis, double spacing[SPATIAL_AXES]);
