/* Writing a mask or an image that lies where a scan does, so that a viewer overlays the two. Rows
 * are compressed and written as they come, and the file gets its name when it is whole. */
#pragma once

#include "formats/scan.h"

enum { MOST_MASK_CLASSES = 1 << 16 };

typedef struct {
    /* Of the scan's own size, or another that covers the same space. A mask has one channel. */
    tensor_shape shape;

    /* A mask stores labels[class], or without `labels` the class. Only PNG and TIFF have colours;
     * the others store the class if any label is one. */
    int64_t classes; /* 0 for an image */
    const int32_t *labels;
    const scan_palette *palette; /* for PNG and TIFF; may be NULL */

    /* Of an image: 8 or 16 rounds and clips it to unsigned integers in a PNG or a TIFF. With 0, a
     * PNG has the bits of the scan. All else is fp32. */
    int bits;

    /* Voxels without data come as NaN, or as the class after the last. A TIFF marks them with its
     * GDAL_NODATA, which for a mask is `ignored_label` if that will do. Other formats have NaN if
     * they can, and else 0 or the background. */
    bool has_gaps;
    const int32_t *ignored_label; /* may be NULL */
} scan_result;

/* The ending, such as ".nii.gz", for a result that is named after its scan: the scan's own if that
 * format can hold it. It may point into like->path. */
const char *scan_result_ending(const scan *like, const scan_result *result);

/* The axes of a result as an array, such as a .npy file holds: [channels x] [depth x] height x
 * width, or with the channels last if the scan has them there. Returns the rank. */
int scan_result_axes(const scan *like, const scan_result *result, int64_t sizes[1 + SPATIAL_AXES],
                     bool *channels_last);

/* Whether the file has the mark that this writer leaves, and that a program which saves it anew
 * drops. */
bool scan_is_result(const char *path);

typedef struct scan_writer scan_writer;

/* The format follows the ending of `path`: .nii, .nii.gz, .tif, .tiff, .png or .npy. All arguments
 * must outlive the writer, whose calls count as uses of the scan. Call scan_writer_close even on
 * failure. */
pleat_status scan_writer_open(const char *path, scan *like, const scan_result *result,
                              scan_writer **writer, pleat_error *error);

/* The next `count` of the d * h rows: [count][w] classes as uint16_t, or [count][w][c] floats. */
pleat_status scan_writer_append(scan_writer *writer, const void *rows, int64_t count,
                                pleat_error *error);

/* After the last row. */
pleat_status scan_writer_finish(scan_writer *writer, pleat_error *error);

/* Discards a file that is not finished. Accepts NULL. */
void scan_writer_close(scan_writer *writer);
