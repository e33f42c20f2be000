/* Tensors in files, and sets of images. */
#ifndef PLEAT_DATA_H
#define PLEAT_DATA_H

#include <pleat/core.h>

#define PLEAT_MAX_RANK 8

/* A row-major array of floats. */
typedef struct pleat_tensor {
    int rank;
    int64_t shape[PLEAT_MAX_RANK];
    float *values;
} pleat_tensor;

/* Reads a .npy or IDX file, gzipped or not, of any real element type. Free tensor->values with
 * pleat_free. */
PLEAT_API pleat_status pleat_tensor_load(const char *path, pleat_tensor *tensor,
                                         pleat_error *error);

/* Writes a .npy file. An older file at `path` survives any failure. */
PLEAT_API pleat_status pleat_tensor_save(const char *path, const pleat_tensor *tensor,
                                         pleat_error *error);

/* Finds out, before long work, whether a file could be saved at `path`. Changes nothing. */
PLEAT_API pleat_status pleat_check_writable(const char *path, pleat_error *error);

/* Images of one size, with or without labels. A data set never changes. */
typedef struct pleat_dataset pleat_dataset;

typedef enum pleat_split {
    PLEAT_SPLIT_TRAIN = 0,
    /* The test files, else the validation files, else a fixed tenth of the training files, which
     * PLEAT_SPLIT_TRAIN then leaves out. */
    PLEAT_SPLIT_HELD_OUT = 1
} pleat_split;

/* Loads one split of a folder of IDX or .npy files, such as MNIST's. */
PLEAT_API pleat_status pleat_dataset_open(pleat_context *context, const char *path,
                                          pleat_split split, pleat_dataset **dataset,
                                          pleat_error *error);

/* Loads unlabelled images from one IDX or .npy file: HxW, NxHxW, NxCxHxW or NxHxWxC. */
PLEAT_API pleat_status pleat_dataset_open_images(const char *path, pleat_dataset **dataset,
                                                 pleat_error *error);

typedef enum pleat_pixel_type {
    PLEAT_PIXEL_U8 = 0, /* 0 to 255, read as 0 to 1 */
    PLEAT_PIXEL_F32 = 1 /* read as it is */
} pleat_pixel_type;

typedef struct pleat_images {
    size_t size;
    int64_t n, c, h, w;
    pleat_pixel_type type;
    const void *pixels;    /* [n][c][h][w]; not copied, so it must outlive the data set */
    const int32_t *labels; /* [n], or NULL; copied */
    /* With names, labels are indices into them. Without, each distinct label is a class. */
    const char *const *class_names;
    int64_t classes;
} pleat_images;

PLEAT_API void pleat_images_init(pleat_images *images, size_t size);
PLEAT_API pleat_status pleat_dataset_from_memory(const pleat_images *images,
                                                 pleat_dataset **dataset, pleat_error *error);
PLEAT_API void pleat_dataset_destroy(pleat_dataset *dataset);

/* Writes n, c, h and w. */
PLEAT_API void pleat_dataset_shape(const pleat_dataset *dataset, int64_t shape[4]);

#endif
