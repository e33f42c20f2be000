/* Filtering images of any size with a bank of filters, in fp32 or fp64.
 *
 * An image is one or more planes of h x w pixels, each filtered on its own. With k filters, the
 * result is [k][planes][p][q]. It is fp64 for an image of fp64 or of 32- or 64-bit integers, and
 * fp32 for any other.
 *
 * A 3-D filter takes the planes of a volume together, and its mode and boundary hold along the
 * depth too, which then has its own size in the result.
 *
 * Let S be the sum of |weight| |pixel| over a result's window. The result is within 1e-4 S of the
 * exact value, or 1e-11 S in fp64, whatever lies outside that window.
 *
 * With a context that spans MPI ranks, pleat_filter_file and pleat_filter_array are collective.
 * Only rank 0's bank, image array and result are used, and other ranks may pass NULL for them. */
#ifndef PLEAT_FILTER_H
#define PLEAT_FILTER_H

#include <pleat/windows.h>

/* k filters of r x s weights, or of t x r x s. A bank never changes, and threads may share it. */
typedef struct pleat_filter_bank pleat_filter_bank;

/* Copies `weights`, which are [k][r][s] and finite. */
PLEAT_API pleat_status pleat_filter_bank_create(int64_t k, int64_t r, int64_t s,
                                                const double *weights, pleat_filter_bank **bank,
                                                pleat_error *error);

/* The same for 3-D filters, which are [k][t][r][s]. */
PLEAT_API pleat_status pleat_filter_bank_create_3d(int64_t k, int64_t t, int64_t r, int64_t s,
                                                   const double *weights, pleat_filter_bank **bank,
                                                   pleat_error *error);

/* `source` is a .npy, TIFF, FITS or NIfTI file, a text matrix, or, if there is no such file, one of
 * gaussian[:SIGMA], box[:SIZE], sobel, sobel-x, sobel-y, sobel-z, laplacian and
 * gabor[:WAVELENGTH[:ORIENTATIONS]]. */
PLEAT_API pleat_status pleat_filter_bank_open(const char *source, pleat_filter_bank **bank,
                                              pleat_error *error);
PLEAT_API void pleat_filter_bank_destroy(pleat_filter_bank *bank);

/* The size of the axis that the bank puts in front of an image's in a file: k, or 0 for a lone
 * r x s kernel, which puts none. */
PLEAT_API int64_t pleat_filter_bank_axis(const pleat_filter_bank *bank);

/* t, or 0 unless the filters are 3-D whatever the option `dims` says. */
PLEAT_API int64_t pleat_filter_bank_depth(const pleat_filter_bank *bank);

/* The weights, which the bank owns. Any of k, r and s may be NULL. A gaussian or a box is kept as a
 * column and a row until this asks for all r x s, and gives NULL if there is no memory for them. */
PLEAT_API const double *pleat_filter_bank_weights(const pleat_filter_bank *bank, int64_t *k,
                                                  int64_t *r, int64_t *s);

typedef enum pleat_filter_mode {
    PLEAT_FILTER_SAME = 0,  /* h x w, centred as scipy.ndimage centres */
    PLEAT_FILTER_VALID = 1, /* only the windows that lie inside the image */
    PLEAT_FILTER_FULL = 2   /* every window that touches the image */
} pleat_filter_mode;

/* What lies beyond the edges of a row a b c d. */
typedef enum pleat_boundary {
    PLEAT_BOUNDARY_ZERO = 0,    /* 0 0 | a b c d | 0 0 */
    PLEAT_BOUNDARY_REFLECT = 1, /* b a | a b c d | d c */
    PLEAT_BOUNDARY_MIRROR = 2,  /* c b | a b c d | c b */
    PLEAT_BOUNDARY_NEAREST = 3, /* a a | a b c d | d d */
    PLEAT_BOUNDARY_WRAP = 4     /* c d | a b c d | a b */
} pleat_boundary;

typedef struct pleat_filter_options {
    size_t size;
    int64_t mode;     /* a pleat_filter_mode */
    int64_t boundary; /* a pleat_boundary */
    int64_t flip;     /* nonzero: true convolution, in place of cross-correlation */
    int64_t verify; /* nonzero: compare with a plain serial sum; PLEAT_ERROR_DATA if they differ */
    /* NULL or "auto" chooses. Anything else is used or refused, never swapped. */
    const char *algo;     /* "direct", "separable", "winograd" or "fft[-fp16][-HxW]" */
    const char *parallel; /* "filter=N", "spatial=N", or both joined by a comma */
    int64_t memory; /* most bytes of buffers on each rank; 0: 512 MiB, more for a huge filter */
    /* Called on every rank now and then, with the share of the work that is done. Return nonzero
     * to end the call with PLEAT_ERROR_STOPPED. */
    int (*progress)(void *user, double done);
    void *user;
    int64_t channel_order; /* of a .npy image: a pleat_channel_order. Results are in planes */
    /* 3: a bank of k x r x s is one 3-D kernel, and a named one is made for volumes. 2: neither is.
     * 0: as docs/filter.md says, which for an image in memory is 2 unless the bank is 3-D. */
    int64_t dims;
    /* A pleat_axis_order: of the kernel, and of a .npy result, if the image is a NIfTI file. The
     * default is nibabel's XYZ. */
    int64_t axis_order;
    const char *hdu; /* of a FITS image: its number or EXTNAME; NULL finds it */
} pleat_filter_options;

PLEAT_API void pleat_filter_options_init(pleat_filter_options *options, size_t size);

/* What a call did; the same on every rank. */
typedef struct pleat_filter_report {
    size_t size;
    char algo[32], parallel[48];
    int64_t rank, shape[PLEAT_MAX_RANK]; /* of the result, as a .npy file has it */
    int64_t value_bytes;                 /* 4 or 8 */
    double seconds;
    double compute_seconds; /* of the slowest rank, without files and verifying */
    int64_t bytes_sent;     /* by all ranks */
    /* With `verify`. Of a job that would take the plain sum minutes, only some rows are checked. */
    int64_t values_checked;
    double largest_difference, largest_value;
    double relative_difference; /* the largest, as a share of the S of its own result */
} pleat_filter_report;

PLEAT_API void pleat_filter_report_init(pleat_filter_report *report, size_t size);

/* From a .npy, TIFF, FITS, NIfTI, PNG or JPEG file to one whose name ends in .npy, .tif, .tiff,
 * .fits, .nii, .nii.gz or .png. Neither need fit in memory, unless it is a PNG or a JPEG. `report`
 * may be NULL. docs/images.md says how headers are read, and what a result keeps of them. */
PLEAT_API pleat_status pleat_filter_file(pleat_context *context, const char *image_path,
                                         const pleat_filter_bank *bank, const char *result_path,
                                         const pleat_filter_options *options,
                                         pleat_filter_report *report, pleat_error *error);

/* An image in memory. Strides count pixels; those left 0 are as in a dense [planes][h][w]. */
typedef struct pleat_filter_image {
    size_t size;
    const void *pixels;
    int64_t type; /* a pleat_pixel_type; integers keep their raw values */
    int64_t planes, h, w;
    int64_t plane_stride, row_stride, column_stride;
    const char *dtype; /* in place of `type`, any that a pleat_array may have; or NULL */
    int64_t depth;     /* planes in each volume, for 3-D filters; 0: all of them */
} pleat_filter_image;

/* Sets `type` to PLEAT_PIXEL_F32, `planes` to 1, and the rest to 0. */
PLEAT_API void pleat_filter_image_init(pleat_filter_image *image, size_t size);

/* The height and width of the result for planes of h x w. */
PLEAT_API pleat_status pleat_filter_output_size(const pleat_filter_bank *bank, int64_t h, int64_t w,
                                                pleat_filter_mode mode, int64_t *p, int64_t *q,
                                                pleat_error *error);

/* The same for volumes of d x h x w, under any options. `sizes` become what pleat_filter_bank_axis
 * would be, and the result's depth, height and width. */
PLEAT_API pleat_status pleat_filter_output_size_3d(const pleat_filter_bank *bank, int64_t d,
                                                   int64_t h, int64_t w,
                                                   const pleat_filter_options *options,
                                                   int64_t *sizes, pleat_error *error);

/* From memory to memory. `result` must not overlap the image. Ranks gather it on rank 0. */
PLEAT_API pleat_status pleat_filter_array(pleat_context *context, const pleat_filter_image *image,
                                          const pleat_filter_bank *bank, void *result,
                                          const pleat_filter_options *options,
                                          pleat_filter_report *report, pleat_error *error);

#endif
