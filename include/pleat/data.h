/* Tensors in files, and sets of images. */
#ifndef PLEAT_DATA_H
#define PLEAT_DATA_H

#include <pleat/core.h>
#include <stdio.h>

#define PLEAT_MAX_RANK 8

/* A row-major array of floats. */
typedef struct pleat_tensor {
    int64_t rank;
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

/* Writes several as one .npz file, each under its name. */
PLEAT_API pleat_status pleat_tensors_save(const char *path, const char *const *names,
                                          const pleat_tensor *tensors, int64_t count,
                                          pleat_error *error);

/* The same for any bytes. */
PLEAT_API pleat_status pleat_file_save(const char *path, const void *bytes, int64_t size,
                                       pleat_error *error);

/* The same for a file that `write` makes piece by piece. Nothing is saved if that fails. */
PLEAT_API pleat_status pleat_file_save_stream(const char *path,
                                              pleat_status (*write)(void *user, FILE *file,
                                                                    pleat_error *error),
                                              void *user, pleat_error *error);

/* Finds out, before long work, whether a file could be saved at `path`. Changes nothing. */
PLEAT_API pleat_status pleat_file_check_writable(const char *path, pleat_error *error);

/* Images, with or without labels. Only pleat_dataset_keep_unseen changes a data set; otherwise
 * threads may share it. Image files are decoded each time that they are used; all other formats are
 * held in memory. */
typedef struct pleat_dataset pleat_dataset;

typedef enum pleat_split {
    PLEAT_SPLIT_TRAIN = 0,
    /* To score while training: the validation images, else the test images, else a fixed tenth of
     * the training images, which PLEAT_SPLIT_TRAIN then leaves out. */
    PLEAT_SPLIT_HELD_OUT = 1,
    /* These three are the splits as they are stored, with nothing held out. A lone file, or a
     * folder with no splits, has only the first, and that may lack labels. */
    PLEAT_SPLIT_WHOLE_TRAIN = 2,
    PLEAT_SPLIT_VALIDATION = 3,
    PLEAT_SPLIT_TEST = 4,
    /* To score a finished model: the test images, else the validation images, else all that there
     * are. pleat_dataset_keep_unseen then takes out those that it was trained on. */
    PLEAT_SPLIT_EVALUATION = 5
} pleat_split;

/* Where the channels of an array or a CSV row lie. */
typedef enum pleat_channel_order {
    PLEAT_CHANNELS_AUTO = 0, /* as its shape or its header says; refused if they leave it open */
    PLEAT_CHANNELS_LAST = 1, /* pixel by pixel */
    PLEAT_CHANNELS_FIRST = 2 /* plane by plane */
} pleat_channel_order;

/* What a network is trained to do. Segmentation and the image task learn from *cases*: each is a
 * scan, which is an image or a volume of any size, with its mask or its target. */
typedef enum pleat_task {
    PLEAT_TASK_AUTO = 0, /* as the data or the model say */
    PLEAT_TASK_CLASSIFY = 1,
    PLEAT_TASK_SEGMENT = 2,    /* a class for each voxel */
    PLEAT_TASK_IMAGE = 3,      /* an image from an image, as in denoising and super-resolution */
    PLEAT_TASK_MULTILABEL = 4, /* any number of labels for an image */
    PLEAT_TASK_REGRESSION = 5  /* one or more numbers for an image */
} pleat_task;

/* A label is the number that a mask stores, or the level of a grey. Any other colour is this, plus
 * its 0xRRGGBB. */
#define PLEAT_LABEL_COLOUR (1 << 30)

/* What a blank or a -1 means in a table's label columns of 0 and 1. */
typedef enum pleat_mark_meaning {
    PLEAT_MARK_AUTO = 0, /* no, if the table has no other way to say so; otherwise refused */
    PLEAT_MARK_NO = 1,
    PLEAT_MARK_SKIP = 2, /* the image is left out */
    PLEAT_MARK_YES = 3   /* only for -1 */
} pleat_mark_meaning;

/* What becomes of the band that a TIFF marks as alpha, as programs do any fourth one. */
typedef enum pleat_alpha {
    /* Only a model with a channel for it gets it. Training is refused if it may be a measurement.
     */
    PLEAT_ALPHA_AUTO = 0,
    PLEAT_ALPHA_DROP = 1, /* it is transparency, which a new model leaves out */
    PLEAT_ALPHA_KEEP = 2  /* it is a channel like the others */
} pleat_alpha;

typedef struct pleat_dataset_options {
    size_t size;
    int64_t split;          /* a pleat_split */
    int64_t skip_bad_files; /* nonzero: decode each image file once, and leave out the bad ones */
    /* Nonzero: folders are classes even where their names or their layout say that they are splits,
     * parts, folds or masks, which is otherwise refused. */
    int64_t folders_are_classes;
    int64_t channel_order; /* a pleat_channel_order */
    /* 1 or 255: stored pixels are divided by this, and a model takes them as they then are. 0:
     * integers become 0 to 1, floats stay, and a model refuses a scale that is not its own. */
    int64_t pixel_divisor;
    /* Nonzero: each spelling is a class, even where it looks like a slip, which is otherwise
     * refused: Cat beside cat, or a rare word among numbers. So is each label of masks. */
    int64_t exact_labels;
    int64_t task; /* a pleat_task */
    /* If the first is nonzero, voxels with this label count in no loss and no score. */
    int64_t has_ignored_label, ignored_label;
    /* If above 0, masks have two classes: labels under this are background, and the rest are not.
     */
    int64_t mask_threshold;
    /* The texts below may be NULL, and are copied. The first is the path of a table that lists
     * image files with their labels; without it, one that lies beside the images is found. */
    const char *labels;
    /* Columns of the table, by name or by number from 1, where its header leaves them open. Several
     * label columns are joined by commas, and FIRST:LAST is a run of them. */
    const char *file_column, *label_column;
    const char *split_column; /* of train, val and test; "none" reads no such column */
    /* Images with the same value here, such as a patient's, stay on one side of the tenth that is
     * held out, and none is scored if the model was trained on another. */
    const char *group_column;
    const char *label_separator; /* the one character between several labels in a cell */
    /* Takes labels from the names of files, as "{label}.*" does from cat.0.jpg. It may have a
     * {group} too, and folders. */
    const char *label_pattern;
    int64_t blanks, uncertain; /* a pleat_mark_meaning for empty cells, and one for -1 */
    int64_t alpha;             /* a pleat_alpha */
} pleat_dataset_options;

PLEAT_API void pleat_dataset_options_init(pleat_dataset_options *options, size_t size);

/* Sets bit 1 << split for each of the three stored splits that `path` has. */
PLEAT_API pleat_status pleat_dataset_find_splits(pleat_context *context, const char *path,
                                                 int64_t *splits, pleat_error *error);

/* The same as these options would have the folders read. */
PLEAT_API pleat_status pleat_dataset_find_splits_with(pleat_context *context, const char *path,
                                                      const pleat_dataset_options *options,
                                                      int64_t *splits, pleat_error *error);

/* Opens one split of: a folder of image files, such as CLASS/ or {train,val,test}/CLASS/; a
 * folder of IDX, .npy, CSV or CIFAR files; one .npz, CSV or CIFAR file; or a folder of cases, such
 * as images/ beside masks/. Cases are all read once, which finds any damage. */
PLEAT_API pleat_status pleat_dataset_open(pleat_context *context, const char *path,
                                          const pleat_dataset_options *options,
                                          pleat_dataset **dataset, pleat_error *error);

/* Opens images for prediction, without labels: one IDX, .npy, .npz, CSV, CIFAR or image file,
 * or all the image files under a folder, in order of name. The split is not used. */
PLEAT_API pleat_status pleat_dataset_open_images(pleat_context *context, const char *path,
                                                 const pleat_dataset_options *options,
                                                 pleat_dataset **dataset, pleat_error *error);

typedef enum pleat_pixel_type {
    PLEAT_PIXEL_U8 = 0,
    PLEAT_PIXEL_F32 = 1,
    PLEAT_PIXEL_U16 = 2,
    PLEAT_PIXEL_F64 = 3
} pleat_pixel_type;

typedef struct pleat_images {
    size_t size;
    int64_t n, c, h, w;
    int64_t type;          /* PLEAT_PIXEL_U8, read as 0 to 1, or PLEAT_PIXEL_F32, read as it is */
    const void *pixels;    /* [n][c][h][w]; not copied, so it must outlive the data set */
    const int32_t *labels; /* [n], or NULL; copied */
    /* With names, labels are indices into them. Without, each distinct label is a class. */
    const char *const *class_names;
    int64_t classes;
    int64_t pixel_divisor; /* as in pleat_dataset_options; the pixels may then be copied */
    int64_t d;             /* the depth of volumes, whose pixels are [n][c][d][h][w]; else 0 */
    /* In place of labels: for each image, what the network's first output should be. Training then
     * lowers the mean squared error. May be NULL; copied. */
    const pleat_tensor *targets;
    /* For a network with several inputs: those after the first, which go in as they are; copied. */
    const pleat_tensor *other_inputs;
    int64_t other_input_count;
    /* With PLEAT_TASK_MULTILABEL or PLEAT_TASK_REGRESSION, `targets` is [n][classes]: 0 or 1 for
     * each label, or the numbers. The class names, if any, are those of its columns. */
    int64_t task;
} pleat_images;

PLEAT_API void pleat_images_init(pleat_images *images, size_t size);
PLEAT_API pleat_status pleat_dataset_from_memory(const pleat_images *images,
                                                 pleat_dataset **dataset, pleat_error *error);

/* A row-major array of any real type, as a .npy file holds one. */
typedef struct pleat_array {
    size_t size;
    const void *values;
    const char *dtype; /* NumPy's name for their type, such as "<f4", ">i2" or "|u1" */
    int64_t rank;
    int64_t shape[PLEAT_MAX_RANK];
} pleat_array;

PLEAT_API void pleat_array_init(pleat_array *array, size_t size);

/* What pleat_dataset_open_images makes of a .npy file with this array. Bytes and floats with their
 * channels first are not copied, so the values must outlive the data set. */
PLEAT_API pleat_status pleat_dataset_from_array(const pleat_array *array,
                                                const pleat_dataset_options *options,
                                                pleat_dataset **dataset, pleat_error *error);

/* Cases in the caller's arrays, whose values are not copied, and must outlive the data set. */
typedef struct pleat_cases {
    size_t size;
    int64_t n;
    const pleat_array *scans; /* [n], each CxHxW or CxDxHxW */
    /* [n]: masks, as HxW or DxHxW; or targets, which have channels first as the scans do. */
    const pleat_array *answers;
    const double *spacings; /* [n][3] mm along D, H and W, or NULL */
} pleat_cases;

PLEAT_API void pleat_cases_init(pleat_cases *cases, size_t size);

/* The task is PLEAT_TASK_SEGMENT unless given. The split is not used: it has all of them. */
PLEAT_API pleat_status pleat_dataset_from_cases(pleat_context *context, const pleat_cases *cases,
                                                const pleat_dataset_options *options,
                                                pleat_dataset **dataset, pleat_error *error);

PLEAT_API void pleat_dataset_destroy(pleat_dataset *dataset);

/* Of a data set of cases. Sizes and spacings are along D, H and W, with the file's slowest axis
 * first, once each scan is turned to `orientation`. Later releases may add fields. */
typedef struct pleat_cases_info {
    int64_t smallest[3], median[3], largest[3];
    double spacing[3];   /* the median, in mm; 0 if the files do not say */
    char orientation[4]; /* the commonest, as nibabel names it, such as "RAS"; or empty */
    const char *const *channel_names; /* [c] from dataset.json, or NULL */
    /* For each class: its label, its voxels, and the cases that have any. */
    const int32_t *label_values;
    const int64_t *class_voxels, *class_cases;
    int64_t has_ignored_label, ignored_label, ignored_voxels;
    /* Why the labels cannot be a new model's classes until an option settles it; or NULL. */
    const char *doubt;
    int64_t target_channels, upscale[3]; /* for PLEAT_TASK_IMAGE: a target's size over its scan's */
} pleat_cases_info;

/* It belongs to the data set, as do all that it points to. Later releases may add fields. */
typedef struct pleat_dataset_info {
    int64_t n, c, h, w; /* h and w are 0 when the files differ in size */
    int64_t classes;
    const char *const *class_names;
    const int32_t *labels; /* [n] indices into class_names, or NULL */
    const char *format;    /* images, idx, npy, npz, csv, cifar10, cifar100, cases or memory */
    /* A hash of the whole stored split, wherever it lies: of its labels, and of its pixels or the
     * names of its files. A tenth and the other nine have the same one. */
    uint64_t source_id;
    int64_t is_part; /* nonzero for the tenth that pleat holds out, and for the other nine */
    int64_t skipped; /* files that skip_bad_files left out */
    const char *const *skipped_messages; /* each "PATH: cause" */
    int64_t left_out; /* training images that pleat_dataset_keep_unseen found and took out */
    const int64_t *former_indices; /* [n] from before it did; NULL if left_out is 0 */
    const char *split;   /* that it is, or was cut from: train, val or test; NULL if it has none */
    int64_t d;           /* the depth of volumes, 0 if it varies, and otherwise 1 */
    int64_t has_targets; /* nonzero: in place of a label, each image has an array to fit */
    int64_t task;        /* a pleat_task for cases and for the two below; else PLEAT_TASK_AUTO */
    const pleat_cases_info *cases; /* NULL unless the samples are cases */
    /* For PLEAT_TASK_MULTILABEL, in place of `labels`: image i has those from label_starts[i] up to
     * label_starts[i + 1] in label_lists, in rising order. It may have none. */
    const int64_t *label_starts;
    const int32_t *label_lists;
    const float *numbers; /* [n][classes] for PLEAT_TASK_REGRESSION; class_names are the columns' */
    const uint64_t *groups; /* [n] hashes, the same for the images of a group; or NULL */
    const char *rule;       /* where the labels of image files came from, in words; or NULL */
    int64_t remark_count;
    const char *const *remarks; /* on rows and files that were passed over */
    int64_t is_from_table;      /* nonzero: a table lists its image files, and `rule` names that */
} pleat_dataset_info;

PLEAT_API const pleat_dataset_info *pleat_dataset_get_info(const pleat_dataset *dataset);

/* The path of an image; NULL if it has no file of its own, or there is no such image. */
PLEAT_API const char *pleat_dataset_file(const pleat_dataset *dataset, int64_t index);

/* The same for the mask or the target of a case. */
PLEAT_API const char *pleat_dataset_answer_file(const pleat_dataset *dataset, int64_t index);

/* Decodes images from `first` on into an NCHW tensor whose shape and values the caller has set up.
 * Integer pixels become 0 to 1. Grey and colour are converted, and an image file of another size is
 * scaled to cover the tensor's, and cropped. */
PLEAT_API pleat_status pleat_dataset_read(pleat_context *context, const pleat_dataset *dataset,
                                          int64_t first, const pleat_tensor *images,
                                          pleat_error *error);

/* Random changes to training images and patches. Combine them with |. */
typedef enum pleat_augment {
    PLEAT_AUGMENT_FLIP = 1,  /* mirror half, left to right; patches along any axis without sides */
    PLEAT_AUGMENT_SHIFT = 2, /* move by up to an eighth of the shorter side, and fill with black */
    PLEAT_AUGMENT_CROP = 4,  /* scale up 35 to 100% of the area, of an aspect from 3:4 to 4:3 */
    /* The rest are only for patches of cases, and all but the first only for segmentation. */
    PLEAT_AUGMENT_TRANSPOSE = 8,  /* swap H and W in half, if their spacings are alike */
    PLEAT_AUGMENT_ROTATE = 16,    /* turn some by up to 30 degrees */
    PLEAT_AUGMENT_ZOOM = 32,      /* scale some by 0.75 to 1.33 */
    PLEAT_AUGMENT_INTENSITY = 64, /* change the brightness, contrast and gamma of some */
    PLEAT_AUGMENT_NOISE = 128,    /* add noise to some */
    PLEAT_AUGMENT_SHADE = 256     /* add a broad glow or shadow to some */
} pleat_augment;

#endif
