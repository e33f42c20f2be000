#include "infer/windows/placing.h"

#include <math.h>

#include "base/memory.h"
#include "tensor/region.h"

static int64_t count_windows(const axis_plan *plan)
{
    const int64_t spare = max64(plan->padded, plan->size) - plan->patch;
    if (spare <= 0)
        return 1;
    if (plan->padded)
        return ceil_div(spare, plan->step) + 1;
    const double steps = ceil((double)spare / ((1 - plan->overlap) * (double)plan->patch));
    return min64((int64_t)steps, spare) + 1;
}

/* Ties go to the even number, as in Python and NumPy. */
static int64_t nearest_quotient(int64_t a, int64_t b)
{
    const int64_t down = a / b, twice_rest = 2 * (a % b);
    return down + (twice_rest > b || (twice_rest == b && down % 2 == 1));
}

static int64_t start_of(const axis_plan *plan, int64_t index, int64_t count)
{
    if (plan->padded)
        return min64(index * plan->step, plan->padded - plan->patch);
    return count == 1 ? -((plan->patch - plan->size) / 2)
                      : nearest_quotient(index * (plan->size - plan->patch), count - 1);
}

/* In pixels of the input. */
static range share_of(const axis_plan *plan, int64_t index, int64_t count, int64_t start)
{
    if (!plan->padded)
        return range_overlap((range){start, start + plan->patch}, (range){0, plan->size});
    const int64_t first = index * plan->step + plan->halo;
    return (range){index == 0 ? 0 : min64(first, plan->size),
                   index == count - 1 ? plan->size : min64(first + plan->step, plan->size)};
}

static double gaussian(const axis_plan *plan, int64_t place)
{
    const double deviations =
        ((double)place - (double)(plan->results - 1) / 2) * 8 / (double)plan->results;
    return exp(-deviations * deviations / 2);
}

/* The sum of the weights is a product over the axes too, so each axis can divide by its own. Then
 * the sums need no second array, and no pass of division. */
static void weigh(const axis_plan *plan, const axis_windows *windows, double *totals)
{
    const window_place *end = windows->places + windows->count;
    for (const window_place *w = windows->places; w < end; w++)
        for (int64_t at = w->used.first; at < w->used.end; at++)
            totals[at] += gaussian(plan, at - w->origin);
    for (const window_place *w = windows->places; w < end; w++)
        for (int64_t at = w->used.first; at < w->used.end; at++)
            w->weights[at - w->origin] = (float)(gaussian(plan, at - w->origin) / totals[at]);
}

pleat_status place_windows(const axis_plan *plan, axis_windows *made, pleat_error *error)
{
    const int64_t count = count_windows(plan), scale = plan->results / plan->patch;
    const bool is_whole = plan->patch == plan->size;
    const size_t each = sizeof(window_place) + (size_t)float_bytes(plan->results);
    *made = (axis_windows){count, is_whole ? plan->results : plan->size * scale,
                           memory_zeroed(count, each)};
    double *totals = memory_zeroed(made->result_size, sizeof *totals);
    if (!made->places || !totals) {
        free(totals);
        return FAIL_MEMORY(error, (double)count * (double)each, "the windows' weights");
    }
    float *weights = (float *)(made->places + count);
    for (int64_t i = 0; i < count; i++) {
        const int64_t start = start_of(plan, i, count);
        const range share = share_of(plan, i, count, start);
        made->places[i] =
            (window_place){start, start * scale,
                           is_whole && count == 1 ? (range){0, plan->results}
                                                  : (range){share.first * scale, share.end * scale},
                           weights + i * plan->results};
    }
    weigh(plan, made, totals);
    free(totals);
    return PLEAT_OK;
}
