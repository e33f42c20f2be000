/* Prediction at any size, for networks that give a mask or an image: the network runs on windows of
 * a scan, and their results are joined. docs/windows.md has the rules. */
#ifndef PLEAT_WINDOWS_H
#define PLEAT_WINDOWS_H

#include <pleat/train.h>

/* The order in which a network that pleat did not train takes the axes of a scan. */
typedef enum pleat_axis_order {
    PLEAT_AXES_DEFAULT = 0, /* as the model says, else ZYX */
    PLEAT_AXES_ZYX = 1,     /* the file's slowest axis first, as in nnU-Net and SimpleITK */
    PLEAT_AXES_XYZ = 2      /* its fastest first, as in MONAI and nibabel */
} pleat_axis_order;

typedef struct pleat_window_options {
    size_t size;
    /* Depth, height and width of a window; a 0 takes the model's own. */
    int64_t patch[3];
    double overlap; /* the least share that neighbouring windows have in common: 0 to 0.95; 0.5 */
    int64_t mirror; /* nonzero: the mean over the flips of each window, along axes without sides */
    /* A network whose results each depend only on nearby pixels is tiled exactly, with halos, and
     * `overlap` is not used. Nonzero: its windows are blended as any other network's. */
    int64_t always_blend;
    int64_t axis_order;    /* a pleat_axis_order */
    int64_t channel_order; /* a pleat_channel_order, for arrays and .npy files */
    /* Bytes to stay within, if the network itself does; 0 for 2.5 GiB. Sums that do not fit wait in
     * a temporary file, which does not change the result. */
    int64_t memory_limit;
    /* Nonzero: this rank runs all windows itself and no call is collective, so that ranks can take
     * different scans. The model must not be split. */
    int64_t alone;
    /* Called as the work goes on, with windows for one scan, and cases for an evaluation. Return
     * nonzero, on any rank, to end it with PLEAT_ERROR_STOPPED. */
    int (*progress)(void *user, int64_t done, int64_t total);
    void *user;
} pleat_window_options;

PLEAT_API void pleat_window_options_init(pleat_window_options *options, size_t size);

/* A model that is ready to run on many scans, on one thread of the caller. The context and the
 * model must outlive it, and the model must not be trained meanwhile. Ranks share out the windows,
 * so all of them make every call. */
typedef struct pleat_windows pleat_windows;

PLEAT_API pleat_status pleat_windows_create(pleat_context *context, const pleat_model *model,
                                            const pleat_window_options *options,
                                            pleat_windows **windows, pleat_error *error);
PLEAT_API void pleat_windows_destroy(pleat_windows *windows);

/* Reads a scan from one file, or from a file for each channel, and prepares it as in training.
 * Saves its mask, or its image, on the scan's own grid and in the format that the ending of
 * `output` names. An older file there survives any failure. */
PLEAT_API pleat_status pleat_windows_predict_file(pleat_windows *windows, const char *const *inputs,
                                                  int64_t input_count, const char *output,
                                                  pleat_error *error);

/* The same for an array, whose axes are read as those of a .npy file. `spacing` may be NULL, or has
 * the millimetres between voxels along the depth, the height and the width. Every rank gets the
 * result; free result->values with pleat_free. */
PLEAT_API pleat_status pleat_windows_predict_array(pleat_windows *windows, const pleat_array *image,
                                                   const double *spacing, pleat_array *result,
                                                   pleat_error *error);

/* The network's first output for a batch of any size, with no preparation and no decoding. Both
 * tensors have the axes of the model's ends. With a patch in the options, windows are always
 * blended; without one, the result is that of the whole input. Every rank gets it; free
 * logits->values with pleat_free. */
PLEAT_API pleat_status pleat_windows_predict_raw(pleat_windows *windows, const pleat_tensor *input,
                                                 pleat_tensor *logits, pleat_error *error);

/* Of the latest prediction. Later releases may add fields at the end. */
typedef struct pleat_windows_info {
    int64_t windows;             /* that were run; the flips of one count once */
    int64_t patch[3];            /* their depth, height and width */
    int64_t is_exact;            /* nonzero if they were tiles with halos */
    int64_t shape[4];            /* channels, depth, height and width of the result */
    int64_t classes;             /* of a mask, with the background; 0 for an image */
    const int64_t *class_voxels; /* [classes] */
} pleat_windows_info;

/* Owned by `windows`. */
PLEAT_API const pleat_windows_info *pleat_windows_get_info(const pleat_windows *windows);

/* pleat_evaluate for cases with masks or target images, with a choice of windows. Each case is
 * scored on the grid of its own files. */
PLEAT_API pleat_status pleat_evaluate_windows(pleat_context *context, const pleat_model *model,
                                              const pleat_dataset *data,
                                              const pleat_window_options *options,
                                              pleat_evaluation **evaluation, pleat_error *error);

#endif
