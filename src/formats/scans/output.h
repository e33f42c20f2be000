/* What writer.c asks of a format. It hands over rows of stored values in the file's order. */
#pragma once

#include "base/save.h"
#include "formats/scan_writer.h"
#include "formats/scans/source.h"

typedef struct {
    pending_file file;
    const char *ending; /* in lower case */
    scan *like;         /* the first file of a scan that has several */
    scan_result result;
    element_type type;
    int64_t samples; /* of a voxel: an image's channels, or 3 for a mask in colour */
    /* Channels follow each other after so many rows; 0 if those of a voxel lie together. The format
     * sets it as it begins. */
    int64_t channel_rows;
    int32_t no_data; /* what integers have at a gap, if the file can say so */
    bool has_no_data;
    void *state; /* the format's own */
} scan_output;

static inline int64_t output_row_bytes(const scan_output *out)
{
    return out->result.shape.w * out->type.size * (out->channel_rows > 0 ? 1 : out->samples);
}

/* How many of the result's voxels there are for one of the scan's. */
static inline double output_zoom(const scan_output *out, int axis)
{
    return (double)out->result.shape.size[axis] / (double)out->like->shape.size[axis];
}

typedef struct {
    bool has_colours; /* and so may have images of integers */
    pleat_status (*begin)(scan_output *out, pleat_error *error);
    pleat_status (*write_row)(scan_output *out, const void *row, pleat_error *error);
    pleat_status (*finish)(scan_output *out, pleat_error *error);
    void (*release)(scan_output *out); /* whether or not the others succeeded */
} output_format;

extern const output_format nifti_output, npy_output, png_output, tiff_output;
