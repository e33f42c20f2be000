#include "guard_trial.h"

#include <math.h>

#include "conv/nchw.h"
#include "reference_conv.h"

double draw_uniform(rng *r)
{
    return ((double)rng_below(r, 1 << 30) + 0.5) / (1 << 30);
}

static double normal(rng *r)
{
    return sqrt(-2 * log(draw_uniform(r))) * cos(2 * M_PI * draw_uniform(r));
}

trial trial_create(const conv_task *task, rng *r)
{
    const conv_geometry *g = &task->geometry;
    trial t = {
        .task = *task,
        .sides = {[X] = x_side(g),
                  [Y] = y_side(g),
                  [W] = {.size = {g->planes.taps, g->rows.taps, g->cols.taps}, g->c / g->groups}}};
    t.task.guarded = true;
    for (int i = 0; i < 3; i++) {
        t.counts[i] = pixel_offset(t.sides[i], i == W ? g->k : g->n, 0, 0);
        t.values[i] = calloc((size_t)t.counts[i], sizeof(double));
        for (int64_t j = 0; j < t.counts[i]; j++)
            t.values[i][j] = normal(r);
    }
    return t;
}

void trial_free(trial *t)
{
    for (int i = 0; i < 3; i++)
        free(t->values[i]);
    free(t->sizes);
    free(t->bias);
    free((float *)t->ending.residual);
}

static value_type type_of(const trial *t, int tensor)
{
    return tensor == W ? VALUES_FP32 : t->task.type;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

void trial_solve(trial *t)
{
    const pleat_pass pass = t->task.pass;
    double *magnitudes[3];
    for (int i = 0; i < 3; i++) {
        magnitudes[i] = calloc((size_t)t->counts[i], sizeof(double));
        for (int64_t j = 0; j < t->counts[i]; j++) {
            const float value = (float)t->values[i][j];
            t->values[i][j] =
                type_of(t, i) == VALUES_BF16 ? bf16_to_float(bf16_from_float(value)) : value;
            magnitudes[i][j] = fabs(t->values[i][j]);
        }
    }
    reference_conv(&t->task.geometry, pass, t->values[X], t->values[W], NULL, t->values[Y]);
    reference_conv(&t->task.geometry, pass, magnitudes[X], magnitudes[W], NULL, magnitudes[Y]);
    t->sizes = magnitudes[pass];
    double *sorted = calloc((size_t)t->counts[pass], sizeof(double));
    size_t count = 0;
    for (int64_t j = 0; j < t->counts[pass]; j++)
        if (t->sizes[j] > 0 && isfinite(t->sizes[j]))
            sorted[count++] = t->sizes[j];
    qsort(sorted, count, sizeof *sorted, ascending);
    t->median = count ? sorted[(count - 1) / 2] : 0;
    free(sorted);
    free(magnitudes[(pass + 1) % 3]);
    free(magnitudes[(pass + 2) % 3]);
}

void trial_add_bias_and_relu(trial *t, rng *r)
{
    const tensor_side side = t->sides[t->task.pass];
    t->task.relu = true;
    strncat(t->story, "bias and ReLU", sizeof t->story - strlen(t->story) - 1);
    t->bias = floats_alloc(side.channels);
    rng_fill_uniform(r, (float)fmin(t->median / 8, 1e30), t->bias, side.channels);
    for (int64_t j = 0; j < t->counts[t->task.pass]; j++) {
        double *result = &t->values[t->task.pass][j];
        *result += t->bias[j / side_pixels(side) % side.channels];
        *result = *result < 0 ? 0 : *result;
    }
}

static int64_t stored_at(const trial *t, int tensor, int64_t i)
{
    const tensor_side side = t->sides[tensor];
    const int64_t plane = side_pixels(side), size = plane * side.channels;
    return tensor == W || t->task.layout == LAYOUT_NCHW
               ? i
               : i / size * size + i % plane * side.channels + i % size / plane;
}

void trial_add_ending(trial *t, rng *r)
{
    const int pass = (int)t->task.pass;
    float *residual = floats_alloc(t->counts[pass]);
    rng_fill_uniform(r, (float)(t->median / 8), residual, t->counts[pass]);
    t->ending = (conv_ending){residual, ACTIVATION_LEAKY_RELU, {.alpha = 0.5F}};
    for (int64_t j = 0; j < t->counts[pass]; j++) {
        const double sum = t->values[pass][j] + residual[stored_at(t, pass, j)];
        t->values[pass][j] = sum < 0 ? sum / 2 : sum;
    }
}

float *trial_run(const trial *t, const conv_plan *plan)
{
    const int pass = (int)t->task.pass;
    float *arrays[3];
    for (int i = 0; i < 3; i++) {
        arrays[i] = nan_floats(t->counts[i]);
        for (int64_t j = 0; i != pass && j < t->counts[i]; j++) {
            if (type_of(t, i) == VALUES_BF16)
                ((bf16 *)arrays[i])[stored_at(t, i, j)] = bf16_from_float((float)t->values[i][j]);
            else
                arrays[i][stored_at(t, i, j)] = (float)t->values[i][j];
        }
    }
    float *workspace = nan_floats(conv_workspace_floats(plan)),
          *packed = nan_floats(conv_packed_floats(plan)), *results = floats_alloc(t->counts[pass]);
    conv_call call = {.n = t->task.geometry.n, .x = arrays[X], .w = arrays[W], .y = arrays[Y]};
    if (pass == X)
        call = (conv_call){.n = call.n, .dy = arrays[Y], .w = arrays[W], .dx = arrays[X]};
    if (pass == W)
        call = (conv_call){.n = call.n, .x = arrays[X], .dy = arrays[Y], .dw = arrays[W]};
    call.bias = t->bias;
    call.ending = t->ending;
    if (plan->task.packed_once) {
        conv_pack(plan, call.w, packed, workspace);
        call.packed = packed;
        call.w = NULL;
    }
    conv_run(plan, &call, workspace);
    for (int64_t j = 0; j < t->counts[pass]; j++)
        results[j] = value_of(type_of(t, pass), arrays[pass], stored_at(t, pass, j));
    for (int i = 0; i < 3; i++)
        free(arrays[i]);
    free(workspace);
    free(packed);
    return results;
}

double worst_share(const trial *t, const conv_plan *plan)
{
    const double tolerance = t->task.arithmetic == VALUES_BF16 ? 1e-2 : 1e-4,
                 *exact = t->values[t->task.pass];
    float *results = trial_run(t, plan);
    double worst = 0;
    for (int64_t j = 0; j < t->counts[t->task.pass]; j++) {
        if (isfinite(exact[j]) && t->sizes[j] > 1e38)
            continue;
        if (!isfinite(exact[j]) != !isfinite(results[j]))
            worst = INFINITY;
        else if (isfinite(exact[j]) && results[j] != exact[j])
            worst =
                fmax(worst, fabs(results[j] - exact[j]) / tolerance / fmax(t->sizes[j], t->median));
    }
    free(results);
    return worst;
}

void hold_to_bound(const trial *t, const conv_plan *plan)
{
    const double share = worst_share(t, plan);
    if (share > 1)
        fail_msg("%s on %s, %s of %s, layout %d, type %d, %s: %g times the bound",
                 plan->variant.name, plan->cpu.kernels->name, conv_pass_name(t->task.pass),
                 geometry_format(&t->task.geometry).chars, t->task.layout, t->task.type, t->story,
                 share);
}

/* One variant of each algorithm. `task` is the trial's own, or a slab of it. */
static int hold_task(const trial *t, const conv_task *task, const cpu_team *cpu, rng *r)
{
    int held = 0;
    for (int i = 0; conv_algorithm_at(task, i); i++) {
        static variant_list list;
        list.count = 0;
        if (!conv_algorithm_at(task, i)->declines(task))
            conv_algorithm_at(task, i)->list_variants(task, cpu, &list);
        if (list.count == 0)
            continue;
        const conv_plan plan =
            conv_plan_of(cpu, &t->task, task, &list.items[rng_below(r, list.count)]);
        if ((has_guard(&plan) || guard_approves(&plan)) && conv_workspace_floats(&plan) < 2 * MIB) {
            hold_to_bound(t, &plan);
            held += has_guard(&plan);
        }
    }
    return held;
}

int hold_algorithms(const trial *t, rng *r)
{
    int tables = 0;
    while (test_kernels_at(tables))
        tables++;
    const int threads = (int)between(r, 1, 2);
    const cpu_team cpu = {.kernels = test_kernels_at((int)rng_below(r, tables)),
                          .threads = threads,
                          .workers = threads};
    const int held = hold_task(t, &t->task, &cpu, r);
    if (!conv_takes_slabs(&t->task))
        return held;
    const conv_geometry *g = &t->task.geometry;
    const conv_task slab = nchw_slab_task(
        &t->task, float_bytes(geometry_x_size(g) + geometry_y_size(g)) << rng_below(r, 5) >> 2);
    return held + hold_task(t, &slab, &cpu, r);
}

conv_plan plan_for(const conv_task *task, const char *algo)
{
    pleat_context *context = plain_context();
    conv_plan plan;
    ASSERT_OK(
        conv_plan_estimate(context, &context->cpu, task, algo, 512 * MIB, &plan, &last_error));
    return plan;
}
