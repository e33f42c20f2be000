/* Bringing a scan to the orientation and spacing of a model, and a result back.
 *
 * The axes are first flipped and swapped, which is exact. So whatever is computed on the model's
 * grid has the same bits however the file was oriented. Both grids cover the same space. A voxel is
 * interpolated linearly, or where the grid gets coarser is the mean of those that it covers. */
#pragma once

#include "formats/scan.h"

/* {0} takes every scan as it lies. */
typedef struct {
    scan_orientation orientation;
    double spacing[SPATIAL_AXES]; /* mm along the model's axes; 0 leaves an axis as it is */
    bool reverse_axes;            /* the model sees a volume as W, H, D, and an image as W, H */
} regrid_goal;

typedef struct {
    axes_turn turn; /* from the file's axes to the model's */
    /* In the file, with the model's axes, and on the model's grid. */
    tensor_shape stored, turned, shape;
    double spacing[SPATIAL_AXES]; /* of the file, along the model's axes; 0 if unknown */
} regrid;

/* From the file's axes to the model's. */
axes_turn regrid_turn(tensor_shape shape, const scan_geometry *geometry, const regrid_goal *goal);

/* What either side does not state is left as it is, and an image stays an image. Fails, naming
 * `path`, if the spacings are so far apart that one of them must be wrong. */
pleat_status regrid_plan(const char *path, tensor_shape shape, const scan_geometry *geometry,
                         const regrid_goal *goal, regrid *grid, pleat_error *error);

/* For a result that is `factors` times as fine along the model's axes, on both grids. */
regrid regrid_enlarged(const regrid *grid, const int64_t factors[SPATIAL_AXES]);

static inline bool regrid_resamples(const regrid *grid)
{
    return !same_shape(grid->turned, grid->shape);
}

/* A region of the model's grid, to [c][d][h][w]. Its bits do not depend on the region or on the
 * threads. Beside `to`, it takes a few planes of memory. */
pleat_status regrid_read(const regrid *grid, scan *image, tensor_region region, int threads,
                         float *to, pleat_error *error);

/* The same for a mask. Each voxel gets the label with the most weight. */
pleat_status regrid_read_labels(const regrid *grid, scan *mask, tensor_region region, int threads,
                                int32_t *to, pleat_error *error);

/* Where a result goes once it is back on the file's grid. */
typedef struct {
    int64_t channels;    /* of the result on the model's grid: class scores, or an image's */
    int64_t voxel_bytes; /* that decoding gives */
    /* From `count` voxels, `pitch` floats apart, to classes or final values. Threads call it at
     * once. Scores are interpolated before it, so edges are smooth on a finer grid. */
    void (*decode)(void *user, const float *values, int64_t pitch, int64_t count, void *to);
    /* Gets each of the file's d * h rows once, in order, as scan_writer_append wants them. */
    pleat_status (*take)(void *user, int64_t row, const void *voxels, pleat_error *error);
    void *user;
} regrid_sink;

/* Holds only the rows of scores that border on some yet to come. Decoded rows wait until those
 * before them in the file are there: to the end, if the file's slowest axis is flipped or swapped.
 */
typedef struct regrid_return regrid_return;

/* Call regrid_return_close even on failure; it accepts NULL. */
pleat_status regrid_return_open(const regrid *grid, const regrid_sink *sink, int threads,
                                regrid_return **back, pleat_error *error);
void regrid_return_close(regrid_return *back);

/* Whole rows of the model's grid: voxel (z, y, x) has its channels side by side, from
 * values[(z - planes.first) * strides[0] + (y - rows.first) * strides[1] + x * strides[2]] on. Give
 * each row once, in any order. With the last, the sink has had all of its own. */
pleat_status regrid_return_rows(regrid_return *back, range planes, range rows, const float *values,
                                const int64_t strides[SPATIAL_AXES], pleat_error *error);
