#include "filter/problem.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"

/* SciPy centres an even filter on the later of its two middle weights, before any flip. */
static int64_t centre_tap(const pleat_filter_options *options, int64_t taps)
{
    return (taps - (options->flip != 0)) / 2;
}

static int64_t padding_before(const pleat_filter_options *options, int64_t taps)
{
    return options->mode == PLEAT_FILTER_VALID  ? 0
           : options->mode == PLEAT_FILTER_FULL ? taps - 1
                                                : centre_tap(options, taps);
}

pleat_status problem_of(const raster_shape *image, const pleat_filter_bank *bank,
                        const pleat_filter_options *options, filter_problem *problem,
                        pleat_error *error)
{
    if ((uint64_t)options->mode > PLEAT_FILTER_FULL)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "there is no mode %" PRId64, options->mode);
    if ((uint64_t)options->boundary > PLEAT_BOUNDARY_WRAP)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "there is no boundary %" PRId64,
                    options->boundary);
    if (min64(raster_planes(image), min64(image->h, image->w)) < 1 ||
        max64(image->h, image->w) > MAX_DIMENSION)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "an image of %s is empty or too large",
                    format_sizes((int64_t[]){raster_planes(image), image->h, image->w}, 3).chars);
    const int growth = options->mode == PLEAT_FILTER_FULL    ? 1
                       : options->mode == PLEAT_FILTER_VALID ? -1
                                                             : 0;
    *problem = (filter_problem){.image = *image,
                                .k = bank->k,
                                .r = bank->r,
                                .s = bank->s,
                                .has_filter_axis = !bank->is_matrix,
                                .p = image->h + growth * (bank->r - 1),
                                .q = image->w + growth * (bank->s - 1),
                                .top = padding_before(options, bank->r),
                                .left = padding_before(options, bank->s),
                                .boundary = (pleat_boundary)options->boundary,
                                .flip = options->flip};
    problem->down = centre_tap(options, bank->r) - problem->top;
    problem->across = centre_tap(options, bank->s) - problem->left;
    if (problem->p < 1 || problem->q < 1)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "a kernel of %" PRId64 "x%" PRId64 " is larger than the image of %" PRId64
                    "x%" PRId64 ", so mode valid has no results; use same or full",
                    bank->r, bank->s, image->h, image->w);
    if (problem->has_filter_axis + raster_page_axes(image).rank + image->has_channels >
        MAX_STACK_RANK)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "the result would be over the limit of %d axes; merge some of the image's",
                    PLEAT_MAX_RANK);
    const int64_t sizes[] = {problem->k, raster_planes(image), problem->p, problem->q};
    int64_t count;
    if (!checked_product(sizes, COUNT_OF(sizes), &count))
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED, "a result of %s is too large",
                    format_sizes(sizes, COUNT_OF(sizes)).chars);
    return PLEAT_OK;
}

raster_shape problem_result_raster(const filter_problem *problem)
{
    raster_shape shape = problem->image;
    shape.stack = raster_page_axes(&shape);
    if (problem->has_filter_axis)
        shape.stack = stack_repeated(&shape.stack, problem->k);
    shape.has_pages = shape.stack.rank > 0;
    shape.pages *= problem->k;
    shape.h = problem->p;
    shape.w = problem->q;
    return shape;
}

int problem_result_shape(const filter_problem *problem, int64_t *shape)
{
    const stack_axes stack = problem_result_raster(problem).stack;
    int rank = stack.rank;
    memcpy(shape, stack.sizes, (size_t)rank * sizeof *shape);
    if (problem->image.has_channels)
        shape[rank++] = problem->image.channels;
    shape[rank++] = problem->p;
    shape[rank++] = problem->q;
    return rank;
}

int64_t boundary_index(pleat_boundary boundary, int64_t i, int64_t size)
{
    if (i >= 0 && i < size)
        return i;
    if (boundary == PLEAT_BOUNDARY_ZERO)
        return -1;
    if (boundary == PLEAT_BOUNDARY_NEAREST || size == 1)
        return i < 0 ? 0 : size - 1;
    const int64_t period = boundary == PLEAT_BOUNDARY_WRAP      ? size
                           : boundary == PLEAT_BOUNDARY_REFLECT ? 2 * size
                                                                : 2 * size - 2;
    i -= floor_div(i, period) * period;
    return i < size ? i : period - i - (boundary == PLEAT_BOUNDARY_REFLECT);
}
