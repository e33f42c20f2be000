/* The headers of NIfTI-1 and 2. Both are held as nifticlib's struct for the second, whose fields
 * are wider. nifticlib's own readers are not called: they print, and they replace NaNs with zeros.
 */
#pragma once

#include <nifti2_io.h>

#include "formats/reader.h"

/* A header and the four bytes that say whether extensions follow. */
enum { NIFTI_1_START = 352, NIFTI_2_START = 544 };

/* Whether the content starts with the size of such a header, in either byte order. */
bool is_nifti(const reader *in);

typedef struct {
    int version;
    bool big_endian;
    bool has_voxels; /* or else they are in an .img file */
} nifti_kind;

pleat_status nifti_read_fields(reader *in, nifti_2_header *fields, nifti_kind *kind,
                               pleat_error *error);

/* All that comes before the extensions in a .nii file, or else the voxels. Returns its size. */
int64_t nifti_store_fields(nifti_2_header fields, int version, int64_t extension_bytes,
                           char bytes[NIFTI_2_START]);

/* The two maps from (i, j, k, 1) to space, in the file's units. Each counts only if it has a code.
 */
nifti_dmat44 nifti_sform(const nifti_2_header *fields);
nifti_dmat44 nifti_qform(const nifti_2_header *fields);

/* For the same space, cut into voxels that are `sizes` times as large along i, j and k. */
void nifti_resize_voxels(nifti_2_header *fields, const double sizes[3]);

/* For a grid whose first voxel is that one, by i, j and k. */
void nifti_start_at(nifti_2_header *fields, const int64_t voxel[3]);

/* In one unit of the file's lengths. Lengths without a unit are taken for mm. */
double nifti_millimetres(const nifti_2_header *fields);

/* nifticlib's code for a type of real numbers, and back. The type's size is 0 if there is none. */
int16_t nifti_code_of_type(element_type type);
element_type nifti_type_of_code(int code);
