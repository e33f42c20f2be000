#include "conv/tuner.h"

#include <math.h>

#include "base/memory.h"
#include "base/random.h"
#include "conv/algorithm.h"
#include "conv/nchw.h"
#include "conv/plan.h"

/* The cost model is trusted this far: a plan estimated at more than this many times the cheapest
 * is not measured. One that was not fitted to the device is trusted less. */
#define TRUSTED_RATIO 1.6
#define UNFITTED_RATIO 3.0
#define MAX_CONTENDERS 9
#define MAX_ROUNDS 16
#define SAMPLE_MAX_FLOATS (16 * MIB)

typedef struct {
    int index;      /* among the plans */
    conv_plan plan; /* on the sample */
    double scale;   /* from the sample's time to the whole problem's */
    double seconds; /* best so far, for the whole problem */
    int runs;
} contender;

/* Keeps about `share` of the results, but along each axis enough for its edges to matter little. */
static void shorten_axes(conv_geometry *g, double share)
{
    const int64_t of_volume[] = {24, 48, 256}, of_image[] = {1, 192, 8192},
                  *least = g->planes.out > 1 ? of_volume : of_image;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        conv_axis *a = &g->axes[axis];
        const int64_t kept = max64((int64_t)(share * (double)a->out),
                                   max64(least[axis], 4 * axis_reach(a))),
                      dropped = clamp64(a->out - kept, 0, (a->in - 1) / a->stride);
        share *= (double)a->out / (double)(a->out - dropped);
        a->out -= dropped;
        a->in -= dropped * a->stride;
    }
}

/* A problem too large for the budget is measured on fewer images, then on smaller ones. */
static conv_task sample_task(const conv_plan *cheapest, double seconds)
{
    conv_task task = cheapest->whole;
    /* The guard would take the noise that stands in for packed filters for its own records. */
    task.guarded = task.guarded && !task.packed_once;
    const backend_traits *traits = device_traits(&task.device);
    const double assumed_cycles_per_second =
        traits->has_fitted_costs && cheapest->cpu.kernels->lanes == 16 ? 4e9 : CYCLES_PER_SECOND;
    /* Fewer images would leave a GPU's units idle, and favour other tiles. */
    const double most_floats =
        (double)(traits->uses_host_memory ? SAMPLE_MAX_FLOATS : traits->max_tensor_values);
    conv_geometry *g = &task.geometry;
    const double floats = (double)(g->n * (geometry_x_size(g) + geometry_y_size(g)));
    const double share =
        fmin(seconds * assumed_cycles_per_second / cheapest->cycles, most_floats / floats);
    if (share > 0.7)
        return task;
    const double images = share * (double)g->n;
    /* Small images need company, or the filters and the last, partial blocks would count too much.
     */
    const int64_t enough = ceil_div(6000, shape_pixels(geometry_y_shape(g)));
    g->n = min64(g->n, max64((int64_t)ceil(images), enough));
    if (g->n == 1 && images < 0.5)
        shorten_axes(g, images);
    return task;
}

static float *noise(const compute_device *device, int64_t count)
{
    enum { PERIOD = 4099 };
    float *values;
    if (device_alloc(device, count, "tuning", &values, NULL) != PLEAT_OK)
        return NULL;
    if (!device_traits(device)->uses_host_memory) {
        device_fill(device, values, 0.1F, count);
        return values;
    }
    rng r = rng_stream(0, RNG_SYNTHETIC, 0);
    rng_fill_uniform(&r, 1, values, min64(count, PERIOD));
    for (int64_t done = PERIOD; done < count; done += PERIOD)
        floats_copy(values + done, values, min64(PERIOD, count - done));
    return values;
}

static double best_seconds(const contender *field, int count)
{
    double best = INFINITY;
    for (int i = 0; i < count; i++)
        best = fmin(best, field[i].seconds);
    return best;
}

/* Short runs are queued several at a time, or the wait would be all that is measured. */
static double time_run(const conv_plan *plan, const conv_call *call, float *workspace)
{
    const double start = clock_seconds(), enough_cycles = 3e-4 * CYCLES_PER_SECOND;
    const compute_device *device = &plan->task.device;
    const int runs =
        device_traits(device)->queues_work ? (int)fmin(ceil(enough_cycles / plan->cycles), 16) : 1;
    for (int i = 0; i < runs; i++)
        conv_run(plan, call, workspace);
    device_finish(device, NULL);
    return (clock_seconds() - start) / runs;
}

/* Runs the contenders in turn, so that noise hits all alike, and drops the clear losers after each
 * round. The most promising go first, in case the time ends early. */
static void race(contender *field, int count, const conv_call *call, float *workspace,
                 double deadline)
{
    const double budget = deadline - clock_seconds();
    for (int round = 0, strikes = 0; round < MAX_ROUNDS; round++) {
        /* Nobody is dropped while time is plentiful, because one slow run may be bad luck. */
        strikes += clock_seconds() > deadline - 0.7 * budget;
        const double cutoff =
            strikes ? best_seconds(field, count) * (1.04 + 0.4 / (1 + strikes * strikes))
                    : INFINITY;
        int running = 0;
        for (int i = 0; i < count; i++)
            running += field[i].seconds <= cutoff;
        for (int i = 0; i < count && running > 1; i++) {
            const double start = clock_seconds();
            if (start > deadline && (round > 0 || i > 1))
                return;
            if (field[i].seconds > cutoff)
                continue;
            /* A run that compiles the kernels is not charged to anyone. */
            if (device_traits(&field[i].plan.task.device)->compiles_on_first_use &&
                field[i].runs == 0) {
                time_run(&field[i].plan, call, workspace);
                deadline += clock_seconds() - start;
            }
            field[i].seconds =
                fmin(field[i].seconds, time_run(&field[i].plan, call, workspace) * field[i].scale);
            field[i].runs++;
        }
    }
}

static bool measure(contender *field, int count, double deadline)
{
    const conv_task *task = &field[0].plan.whole;
    const compute_device *device = &task->device;
    const conv_geometry *g = &task->geometry;
    const int64_t n = task->layout == LAYOUT_LANES ? round_up(g->n, LANE_IMAGES) : g->n;
    int64_t workspace_floats = 0, filter_floats = geometry_w_size(g);
    for (int i = 0; i < count; i++) {
        workspace_floats = max64(workspace_floats, conv_workspace_floats(&field[i].plan));
        if (task->packed_once)
            filter_floats = max64(filter_floats, conv_packed_floats(&field[i].plan));
    }
    /* Filling these also maps their pages, which would otherwise be charged to the first run. */
    float *x = noise(device, n * geometry_x_size(g)), *y = noise(device, n * geometry_y_size(g));
    float *w = noise(device, filter_floats), *workspace = noise(device, workspace_floats);
    const bool ready = x && y && w && workspace;
    if (ready) {
        const conv_call call = {
            .n = g->n, .x = x, .dy = y, .w = w, .packed = w, .y = y, .dx = x, .dw = w};
        race(field, count, &call, workspace, deadline);
    }
    device_free(device, x);
    device_free(device, y);
    device_free(device, w);
    device_free(device, workspace);
    return ready && device_finish(device, NULL) == PLEAT_OK;
}

static void explain_estimate(const pleat_context *context, const conv_plan *plans, int index)
{
    if (index == 0)
        context_notice(context, "  %-28s chosen: the cost model's cheapest", plans[0].variant.name);
    else
        context_notice(context, "  %-28s not measured: estimated at %.2f times the cheapest",
                       plans[index].variant.name, plans[index].cycles / plans[0].cycles);
}

void tuner_explain_estimates(const pleat_context *context, const conv_plan *plans, int count)
{
    enum { MOST_LISTED = 4 };
    if (!context->verbose)
        return;
    for (int i = 0; i < min64(count, MOST_LISTED); i++)
        explain_estimate(context, plans, i);
    if (count > MOST_LISTED)
        context_notice(context, "  and %d more; verbose tuning lists them", count - MOST_LISTED);
}

static void explain_race(const pleat_context *context, const conv_plan *plans, int count,
                         const contender *field, int entered, int winner)
{
    for (int i = 0, next = 0; i < count; i++) {
        const contender *entry = next < entered && field[next].index == i ? &field[next++] : NULL;
        if (!entry || entry->runs == 0)
            explain_estimate(context, plans, i);
        else if (entry == &field[winner])
            context_notice(context, "  %-28s chosen: %.3f ms, best of %d", plans[i].variant.name,
                           1e3 * entry->seconds, entry->runs);
        else
            context_notice(context, "  %-28s lost: %.3f ms, %.2f times the winner, best of %d",
                           plans[i].variant.name, 1e3 * entry->seconds,
                           entry->seconds / field[winner].seconds, entry->runs);
    }
}

/* The cheapest plans, but no more than a few of one kind, since the model's errors come in kinds.
 */
static int enter_contenders(const conv_plan *plans, int count, const conv_task *sample,
                            contender *field)
{
    const double trusted =
        device_traits(&sample->device)->has_fitted_costs ? TRUSTED_RATIO : UNFITTED_RATIO;
    int entered = 0;
    for (int i = 0; i < count && entered < MAX_CONTENDERS; i++) {
        const conv_variant *variant = &plans[i].variant;
        int alike = 0;
        for (int j = 0; j < entered; j++)
            alike += variants_of_a_kind(&field[j].plan.variant, variant) &&
                     plan_has_slabs(&field[j].plan) == plan_has_slabs(&plans[i]);
        if (alike >= 3 + (variant->algorithm == &conv_direct) ||
            plans[i].cycles > trusted * plans[0].cycles)
            continue;
        const conv_task part =
            plan_has_slabs(&plans[i])
                ? nchw_slab_task(sample, float_bytes(nchw_buffer_floats(&plans[i].task)))
                : *sample;
        if (variant->algorithm->declines(&part))
            continue;
        const conv_plan plan = conv_plan_of(&plans[i].cpu, sample, &part, variant);
        field[entered++] = (contender){i, plan, plans[i].cycles / plan.cycles, INFINITY, 0};
    }
    return entered;
}

int tuner_fastest(const pleat_context *context, const conv_plan *plans, int count)
{
    const double deadline = clock_seconds() + context->tune_seconds;
    const conv_task sample = sample_task(&plans[0], context->tune_seconds / 25);
    contender field[MAX_CONTENDERS];
    const int entered = enter_contenders(plans, count, &sample, field);
    if (entered == 0 || (entered > 1 && !measure(field, entered, deadline)))
        return -1;
    int winner = 0;
    for (int i = 1; i < entered; i++)
        if (field[i].seconds < field[winner].seconds)
            winner = i;
    if (context->verbose)
        explain_race(context, plans, count, field, entered, winner);
    return field[winner].index;
}
