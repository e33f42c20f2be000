/* Which axes of an array are channels, depth, height and width, where its file does not say. */
#pragma once

#include "formats/scans/source.h"

typedef struct {
    tensor_shape shape;
    int64_t strides[4]; /* of C, D, H and W */
    channel_place channel_axis;
} axes_reading;

/* Takes the reading that agrees best with the options, and of equals D, H, W or C, D, H, W. Fails
 * if the last axis could as well be channels. */
pleat_status choose_axes(const char *path, int rank, const int64_t *sizes, const int64_t *strides,
                         const scan_options *options, axes_reading *reading, pleat_error *error);
