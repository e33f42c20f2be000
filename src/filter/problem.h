/* The geometry of a filtering job. */
#pragma once

#include "filter/bank.h"
#include "formats/raster.h"

/* Result (z, y, x) has its window's first pixel at (z - front, y - top, x - left) of its volume.
 * Under flat filters, each plane is a volume of its own. */
typedef struct {
    raster_shape image;
    int64_t k, t, r, s;
    bool has_filter_axis;
    volume_axis depth;
    int64_t o, p, q, front, top, left; /* a volume of results is o x p x q */
    int64_t behind, down, across;      /* the pixel on which its first result is centred */
    pleat_boundary boundary;
    bool flip;
} filter_problem;

pleat_status problem_of(const raster_shape *image, const pleat_filter_bank *bank,
                        const pleat_filter_options *options, filter_problem *problem,
                        pleat_error *error);

/* The result as an image, with each filter's pages in turn. */
raster_shape problem_result_raster(const filter_problem *problem);

static inline int64_t problem_volumes(const filter_problem *problem)
{
    return raster_planes(&problem->image) / problem->depth.size;
}

/* Of one filter. */
static inline int64_t problem_result_planes(const filter_problem *problem)
{
    return problem_volumes(problem) * problem->o;
}

/* Which plane of the image, or of one filter's results, is plane z of a volume of that `depth`. */
static inline int64_t problem_plane(const filter_problem *problem, int64_t volume, int64_t depth,
                                    int64_t z)
{
    const int64_t step = problem->depth.step;
    return (volume / step * depth + z) * step + volume % step;
}

/* Of one filter on one plane. */
static inline int64_t problem_plane_bytes(const filter_problem *problem)
{
    return problem->p * problem->q * problem->image.value_bytes;
}

static inline int64_t problem_result_bytes(const filter_problem *problem)
{
    return problem->k * problem_result_planes(problem) * problem_plane_bytes(problem);
}

/* Which of `size` pixels stands at index i, however far outside; -1 for a zero. */
int64_t boundary_index(pleat_boundary boundary, int64_t i, int64_t size);
