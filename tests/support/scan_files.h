/* Writing NIfTI files byte by byte, and reading scans whole, for tests. */
#pragma once

#include "data_files.h"
#include "formats/scan.h"

typedef struct {
    int64_t sizes[7]; /* i, j, k and on, up to the first 0 */
    int code, bytes;  /* NIfTI's for the type, and its size; 0 for fp32 */
    bool second, big_endian;
    double slope, intercept;
    int units;
    double pixdim[4]; /* qfac, then the spacings; 0 for 1 */
    int qform_code, sform_code;
    double quaternion[3], offset[3], sform[3][4];
    int padding; /* bytes between the header and the voxels */
} nifti_style;

/* Through gzip if `path` ends in .gz. A .hdr gets its .img. `values` are little-endian. */
void write_nifti(const char *path, nifti_style style, const void *values);

/* The same with fp32 values [d][h][w] that run toward S, A and R, 1 mm apart. */
void write_plain_nifti(const char *path, int64_t d, int64_t h, int64_t w, const float *values);

scan open_scan(const char *path, scan_options options);

/* Free the result. */
float *read_whole_scan(scan *image);
int32_t *read_whole_mask(scan *mask);

/* `shape` is as format_shape gives it. Also reads a few random regions, which must agree. */
void assert_scan(const char *path, scan_options options, const char *shape, const float *values);
void assert_mask(const char *path, const char *shape, const int32_t *labels);

tensor_region random_region(tensor_shape shape, rng *r);

/* That `part` has the very bits of a region of `whole`, both floats or both labels. */
void assert_is_part(const void *part, tensor_region region, const void *whole, tensor_shape shape);
