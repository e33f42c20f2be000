/* By Cauchy and Schwarz, a transform's error is at most a known share of the product of two norms:
 * the largest of any pixel and of any filter, or in a weight gradient of any channel of x and of
 * dy. The guard compares that with S, the sum of |w||x|, of a sample of results. */
#include "conv/gpu/guard.h"

#include <math.h>

#include "backend/gpu/kernels/guard_params.h"

enum { SAMPLES = 64, SAMPLED_TERMS = 2048, PIXEL_GROUPS = 1024 };

/* The least S, over the product of the two norms, that keeps the bound. The errors are those
 * of conv/rounding.c. */
static double least_sum(const guarded_transform *t)
{
    const conv_geometry *g = &t->task->geometry;
    const int size = t->transform->size;
    const double additions = (double)min64(ceil_div(product_depth(t->product), t->product->splits),
                                           t->product->longest_sum);
    const double of_transform = !t->transform->taps ? 1 : size == 4 ? 1 : size == 6 ? 4 : 27;
    const double of_any_sign = of_transform * 1.5e-6 * sqrt(1 + additions / 40);
    const double of_one_sign = (size == 8 ? 1.5e-6 : 0.75e-6) * sqrt(1 + additions / 16);
    /* A pixel of x lies in the tiles of several results. */
    const double tile_results = t->source.step_h * t->source.step_w,
                 overlap =
                     (double)(ceil_div(size, t->source.step_h) * ceil_div(size, t->source.step_w)) /
                     (size * size);
    const double error = is_grad_weight(t->task)
                             ? sqrt(overlap) * (of_any_sign + of_one_sign * sqrt(tile_results))
                             : of_any_sign + of_one_sign * sqrt((double)geometry_taps(g));
    return error / (t->task->arithmetic == VALUES_BF16 ? 1e-2 : 1e-4);
}

bool gpu_guard_is_worth_trying(const guarded_transform *t)
{
    const conv_geometry *g = &t->task->geometry;
    /* For normal values. The largest pixel stands out less the more channels it has. */
    const double channels = (double)source_side(t->task).channels, headroom = 2;
    const double usual = is_grad_weight(t->task)
                             ? 0.64
                             : 0.64 * sqrt((double)geometry_taps(g) / (double)g->groups) /
                                   (1 + 3.5 / sqrt(channels));
    return t->transform->type == VALUES_FP32 && gpu_slab(t->task).n == g->n &&
           headroom * least_sum(t) < usual;
}

static int64_t source_norms(const conv_task *task)
{
    return round_up(is_grad_weight(task) ? task->geometry.c : PIXEL_GROUPS, LINE);
}

/* The scratch is [sampled S][squared norms of the source][of the other][for channel sums]. */
int64_t gpu_guard_scratch_floats(const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    return SAMPLES + source_norms(task) + round_up(result_side(task).channels, LINE) +
           max64(max64(gpu_channel_sums_scratch(g->c), gpu_channel_sums_scratch(g->k)),
                 gpu_channel_sums_scratch(g->c / g->groups));
}

double gpu_guard_seconds(const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    const double waiting = 3e-5;
    const int64_t image = is_grad_weight(task)  ? geometry_x_size(g) + geometry_y_size(g)
                          : is_grad_input(task) ? geometry_y_size(g)
                                                : geometry_x_size(g);
    return waiting + gpu_sweep_seconds(task->device.gpu, (double)(g->n * image));
}

/* Leaves the largest squared norm that each group of threads met, and returns their number. */
static int64_t measure_pixels(const conv_task *task, const conv_call *call, float *norms)
{
    enum { SECTOR = 8 };
    const tensor_side side = source_side(task);
    const side_steps steps = steps_of_side(side, task->layout);
    pixel_norm_params p = {.pixels = divisor_of(side_pixels(side)),
                           .count = (int)(call->n * side_pixels(side)),
                           .channels = (int)side.channels,
                           .lanes = steps.channel == 1 && side.channels >= SECTOR ? SECTOR : 1,
                           .image_step = (int)steps.image,
                           .pixel_step = (int)steps.along[AXIS_W],
                           .channel_step = (int)steps.channel};
    gpu_grid grid = grid_of_threads((int64_t)p.count * p.lanes);
    grid.groups[0] = p.groups = (int)min64(grid.groups[0], PIXEL_GROUPS);
    GPU_LAUNCH(task->device.gpu, kernel_in("guard", "largest_pixels"), grid, p,
               call_source(task, call), norms);
    return grid.groups[0];
}

/* The same for the weights of each result channel. Those of an input gradient's groups are added
 * up, which errs on the safe side. */
static int64_t measure_filters(const conv_task *task, const float *w, float *norms, float *scratch)
{
    const conv_geometry *g = &task->geometry;
    const bool back = is_grad_input(task);
    const tensor_shape shape = back ? image_shape(g->c / g->groups, 1, geometry_taps(g))
                                    : image_shape(g->k, 1, geometry_w_size(g) / g->k);
    gpu_channel_sums(task->device.gpu, LAYOUT_NCHW, w, back ? g->k : 1, shape, SUMS_OF_SQUARES,
                     norms, scratch);
    return shape.c;
}

bool gpu_guard_passes(const guarded_transform *t, const conv_call *call, float *scratch)
{
    const conv_task *task = t->task;
    const conv_geometry *g = &task->geometry;
    const tensor_side result = result_side(task);
    const int64_t channels = source_side(task).channels / g->groups;
    float *source = scratch + SAMPLES, *other = source + source_norms(task),
          *work = other + round_up(result.channels, LINE);
    sample_params p = {.source = t->source,
                       .other = t->other,
                       .rows = divisor_of(result.h),
                       .cols = divisor_of(result.w),
                       .channels = divisor_of(channels),
                       .taps_across = divisor_of(g->cols.taps),
                       .width = divisor_of(result.channels / g->groups),
                       .results = (int)result.channels,
                       .pixels = (int)(call->n * side_pixels(result)),
                       .terms = (int)(channels * geometry_taps(g)),
                       .is_gradient = is_grad_weight(task),
                       .source_norms = (int)g->c,
                       .other_norms = (int)g->k};
    p.step = (int)ceil_div(p.is_gradient ? p.pixels : p.terms, SAMPLED_TERMS);
    if (p.is_gradient) {
        gpu_channel_sums(task->device.gpu, task->layout, call->x, call->n, geometry_x_shape(g),
                         SUMS_OF_SQUARES, source, work);
        gpu_channel_sums(task->device.gpu, task->layout, call->dy, call->n, geometry_y_shape(g),
                         SUMS_OF_SQUARES, other, work);
    } else {
        p.source_norms = (int)measure_pixels(task, call, source);
        p.other_norms = (int)measure_filters(task, call->w, other, work);
    }
    GPU_LAUNCH(task->device.gpu, kernel_in("guard", "sample_sums"),
               grid_of_threads((int64_t)SAMPLES * GROUP_THREADS), p, call_source(task, call),
               p.is_gradient ? call->dy : call->w, source, other, scratch);

    /* If three in four of a sample are large enough, the median of all is too. */
    float sums[SAMPLES] = {0};
    gpu_download(task->device.gpu, sums, scratch, SAMPLES, NULL);
    const double least = least_sum(t);
    int enough = 0;
    for (int i = 0; i < SAMPLES; i++)
        enough += sums[i] >= least;
    return 4 * enough >= 3 * SAMPLES;
}
