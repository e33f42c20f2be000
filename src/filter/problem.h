/* The geometry of a filtering job. */
#pragma once

#include "filter/bank.h"
#include "formats/raster.h"

/* Result (y, x) has its window's first pixel at (y - top, x - left) of the image. */
typedef struct {
    raster_shape image;
    int64_t k, r, s;
    bool has_filter_axis;
    int64_t p, q, top, left;
    int64_t down, across; /* the pixel of the image on which result (0, 0) is centred */
    pleat_boundary boundary;
    bool flip;
} filter_problem;

pleat_status problem_of(const raster_shape *image, const pleat_filter_bank *bank,
                        const pleat_filter_options *options, filter_problem *problem,
                        pleat_error *error);

/* The result as an image, with each filter's pages in turn. */
raster_shape problem_result_raster(const filter_problem *problem);

/* Writes up to PLEAT_MAX_RANK sizes, and returns how many. */
int problem_result_shape(const filter_problem *problem, int64_t *shape);

/* Of one filter on one plane. */
static inline int64_t problem_plane_bytes(const filter_problem *problem)
{
    return problem->p * problem->q * problem->image.value_bytes;
}

static inline int64_t problem_result_bytes(const filter_problem *problem)
{
    return problem->k * raster_planes(&problem->image) * problem_plane_bytes(problem);
}

/* Which of `size` pixels stands at index i, however far outside; -1 for a zero. */
int64_t boundary_index(pleat_boundary boundary, int64_t i, int64_t size);
