/* A flat image in memory as a pixel_source, padded as its band would be. */
#pragma once

#include "filter/method.h"
#include "filter/problem.h"

typedef struct {
    const filter_problem *problem;
    const raster *image;
    int64_t plane;
} padded_array;

/* Whether an image can be one. */
static inline bool is_plain_array(const raster *image)
{
    return image->pixels && !image->path;
}

/* `array` must outlive it. */
pixel_source source_of_array(const padded_array *array);
