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
    const volume_axis depth = bank->is_3d ? raster_depth(image) : NO_DEPTH;
    if (bank->is_3d && depth.index < 0)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "a 3-D kernel needs a volume, and the image has no depth");
    const int growth = options->mode == PLEAT_FILTER_FULL    ? 1
                       : options->mode == PLEAT_FILTER_VALID ? -1
                                                             : 0;
    *problem = (filter_problem){.image = *image,
                                .k = bank->k,
                                .t = bank->t,
                                .depth = depth,
                                .o = depth.size + growth * (bank->t - 1),
                                .front = padding_before(options, bank->t),
                                .r = bank->r,
                                .s = bank->s,
                                .has_filter_axis = !bank->is_lone,
                                .p = image->h + growth * (bank->r - 1),
                                .q = image->w + growth * (bank->s - 1),
                                .top = padding_before(options, bank->r),
                                .left = padding_before(options, bank->s),
                                .boundary = (pleat_boundary)options->boundary,
                                .flip = options->flip};
    problem->behind = centre_tap(options, bank->t) - problem->front;
    problem->down = centre_tap(options, bank->r) - problem->top;
    problem->across = centre_tap(options, bank->s) - problem->left;
    const int64_t kernel[] = {bank->t, bank->r, bank->s},
                  volume[] = {depth.size, image->h, image->w};
    if (problem->o < 1 || problem->p < 1 || problem->q < 1)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "a kernel of %s is larger than the image of %s, so mode valid has no results; "
                    "use same or full",
                    format_sizes(kernel + !bank->is_3d, 2 + bank->is_3d).chars,
                    format_sizes(volume + !bank->is_3d, 2 + bank->is_3d).chars);
    if (problem->has_filter_axis + raster_page_axes(image).rank + image->has_channels >
        MAX_STACK_RANK)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "the result would be over the limit of %d axes; merge some of the image's",
                    PLEAT_MAX_RANK);
    const int64_t sizes[] = {problem->k, problem_volumes(problem), problem->o, problem->p,
                             problem->q};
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
    if (problem->depth.index == shape.stack.rank) {
        shape.channels = problem->o;
    } else if (problem->depth.index >= 0) {
        shape.stack.sizes[problem->depth.index] = problem->o;
        shape.pages = stack_count(&shape.stack);
    }
    if (problem->has_filter_axis)
        shape.stack = stack_repeated(&shape.stack, problem->k);
    shape.has_pages = shape.stack.rank > 0;
    shape.pages *= problem->k;
    shape.h = problem->p;
    shape.w = problem->q;
    return shape;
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
