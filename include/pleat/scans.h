/* What goes before and after prediction by windows: finding the scans, naming their results, and
 * drawing them. */
#ifndef PLEAT_SCANS_H
#define PLEAT_SCANS_H

#include <pleat/windows.h>

typedef struct pleat_scan {
    const char *const *files; /* one, or one for each channel */
    int64_t file_count;
    const char *name; /* its path under the folder, with no ending */
} pleat_scan;

/* The scan at `path`, or those at any depth under that folder, in order of name. nnU-Net's
 * NAME_0000, NAME_0001... are one scan, called NAME, if the model needs them all for its channels.
 * So is a lone NAME_0000 in imagesTr/ or imagesTs/ beside nnU-Net's dataset.json. Free *scans with
 * pleat_free. */
PLEAT_API pleat_status pleat_scans_find(const pleat_model *model, const char *path,
                                        pleat_scan **scans, int64_t *count, pleat_error *error);

#define PLEAT_MAX_ENDING 16

/* The ending, such as ".nii.gz", for a result that is named after its scan: the scan's own, if that
 * format can hold it. `ending` has PLEAT_MAX_ENDING bytes. Reads only headers, on this rank. */
PLEAT_API pleat_status pleat_windows_result_ending(const pleat_windows *windows,
                                                   const pleat_scan *input, char *ending,
                                                   pleat_error *error);

/* Nonzero if pleat_windows_predict_file wrote this file, or it is a pleat_picture, and so it
 * holds nobody's own work. */
PLEAT_API int64_t pleat_file_is_result(const char *path);

/* Panels side by side, which show one plane of a scan. Of a volume, it is the plane across the
 * slowest axis that has the most foreground, or else the middle one. Later releases may add fields
 * at the end. */
typedef struct pleat_picture {
    const void *png;
    int64_t png_bytes;
    int64_t panels;
    int64_t plane, planes; /* from 0, and the volume's depth */
} pleat_picture;

/* The colour of a class in pictures, as 0xRRGGBB. The background, class 0, is left clear. */
PLEAT_API int64_t pleat_class_colour(int64_t class_index);

/* Predicts a case, and draws its scan, its mask or target, and the result. A panel's longer side
 * has `side` pixels, up to 4096. Collective, but only the first rank gets a picture. Free it with
 * pleat_free. */
PLEAT_API pleat_status pleat_windows_draw_case(pleat_windows *windows, const pleat_dataset *data,
                                               int64_t index, int64_t side, pleat_picture **picture,
                                               pleat_error *error);

/* Draws a scan, and the result that was saved for it. It runs on this rank, and runs no network. */
PLEAT_API pleat_status pleat_windows_draw_result(const pleat_windows *windows,
                                                 const pleat_scan *input, const char *result,
                                                 int64_t side, pleat_picture **picture,
                                                 pleat_error *error);

/* Draws one image of a data set that has no cases, as a single panel. It is shrunk if its longer
 * side is over `side`. It runs on this rank. */
PLEAT_API pleat_status pleat_dataset_draw(pleat_context *context, const pleat_dataset *data,
                                          int64_t index, int64_t side, pleat_picture **picture,
                                          pleat_error *error);

#endif
