/* Where windows lie along one axis, and what each counts for. The windows of a scan are every
 * combination of these, and a weight is the product of those along the axes. */
#pragma once

#include "base/arith.h"
#include "base/error.h"

/* Lengths are in pixels of the input, except for `results`. */
typedef struct {
    int64_t size;    /* of the scan */
    int64_t patch;   /* of the network's input */
    int64_t results; /* of its output: a multiple of the patch, unless that has the scan's size */
    double overlap;
    /* For exact tiles, and otherwise 0: the scan's size with the zeros after it, and the most that
     * a tile moves on from the one before, which leaves a halo on both sides. */
    int64_t padded, step, halo;
} axis_plan;

typedef struct {
    int64_t start;  /* in the scan; negative if it starts with zeros */
    int64_t origin; /* the same in the result */
    range used;     /* the pixels of the result that it adds to */
    float *weights; /* from its origin on. Those of all windows add up to 1 at each pixel. */
} window_place;

typedef struct {
    int64_t count, result_size;
    window_place *places; /* in order */
} axis_windows;

/* Free made->places with free(). */
pleat_status place_windows(const axis_plan *plan, axis_windows *made, pleat_error *error);

/* No window after this one adds to a pixel before the result. */
static inline int64_t finished_after(const axis_windows *windows, int64_t index)
{
    return index + 1 < windows->count ? windows->places[index + 1].used.first
                                      : windows->result_size;
}
