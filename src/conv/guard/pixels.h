/* How large single pixels are, and from that a tile's sources and a result's S. */
#pragma once

#include "conv/guard/internal.h"

/* Writes the sums of squares of some pixels of one image, of floats in the task's layout. */
void pixel_squares(const conv_plan *plan, const float *image, tensor_side side, range pixels,
                   float *squares);

/* For each pixel of a box of the source, sums over its channels. */
typedef struct {
    int64_t origin, steps[SPATIAL_AXES]; /* a pixel's place is the origin, and so many steps */
    float *squares, *scaled_sums, *scaled_squares;
} pixel_sizes;

pixel_sizes measure_box(const correlation_check *check, int64_t image,
                        const range box[SPATIAL_AXES], float *scratch);
int64_t measure_box_scratch(const conv_task *task, int64_t pixels);

/* The greatest mean over a row of the tile, in which a lone large pixel counts for more; 0 only if
 * all its pixels are. */
double tile_square(const pixel_sizes *sizes, const range box[SPATIAL_AXES],
                   const int64_t spacing[SPATIAL_AXES]);

/* What any filter's S over its gain is very likely to reach, in one window of a span of columns. */
double least_size(const correlation_check *check, const pixel_sizes *sizes, const result_window *w,
                  int64_t member);
