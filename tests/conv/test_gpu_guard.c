/* On a GPU, Winograd and FFT run on ordinary data, and give way where they would break the bound.
 */
#include <math.h>

#include "gpu_support.h"
#include "reference_conv.h"

typedef enum { ORDINARY, SPIKE, NOT_A_NUMBER, HUGE_WEIGHT, BRIGHT_CORNER, TINY, KINDS } data_kind;

static void spoil(data_kind kind, float *source, int64_t count, float *other)
{
    if (kind == SPIKE || kind == NOT_A_NUMBER)
        source[count / 3] = kind == SPIKE ? 1e8F : NAN;
    if (kind == HUGE_WEIGHT)
        other[5] = 1e8F;
    for (int64_t i = 0; i < count; i++)
        source[i] *= kind == TINY ? 1e-30F : kind == BRIGHT_CORNER && i < 3 ? 1e7F : 1;
}

static double *widened(const float *values, int64_t count, bool absolute)
{
    double *wide = calloc((size_t)count, sizeof *wide);
    for (int64_t i = 0; i < count; i++)
        wide[i] = absolute ? fabsf(values[i]) : values[i];
    return wide;
}

/* The result in fp64, or each result's S. The case is in NCHW. */
static double *reference_of(const conv_case *c, bool absolute)
{
    const conv_geometry *g = &c->task.geometry;
    double *arrays[] = {[PLEAT_FORWARD] = widened(c->y, c->y_floats, absolute),
                        [PLEAT_GRAD_INPUT] = widened(c->x, c->x_floats, absolute),
                        [PLEAT_GRAD_WEIGHT] = widened(c->w, geometry_w_size(g), absolute)};
    reference_conv(g, c->task.pass, arrays[PLEAT_GRAD_INPUT], arrays[PLEAT_GRAD_WEIGHT], NULL,
                   arrays[PLEAT_FORWARD]);
    free(arrays[(c->task.pass + 1) % 3]);
    free(arrays[(c->task.pass + 2) % 3]);
    return arrays[c->task.pass];
}

static bool keeps_the_bound(const conv_case *c)
{
    int64_t count;
    const float *got = case_result(c, &count);
    double *expected = reference_of(c, false), *sums = reference_of(c, true);
    bool keeps = true;
    for (int64_t i = 0; i < count; i++)
        keeps &= isnan(expected[i]) ? isnan(got[i]) : fabs(got[i] - expected[i]) <= 1e-4 * sums[i];
    free(expected);
    free(sums);
    return keeps;
}

/* Whether the guard let the transform run: its bits are then those of the same plan without one. */
static bool has_transformed(const conv_case *c, const conv_plan *plan, bool *bare_keeps_bound)
{
    int64_t count;
    const float *result = case_result(c, &count);
    float *guarded = nan_floats(count);
    memcpy(guarded, result, (size_t)count * sizeof *result);
    conv_task task = plan->task;
    task.guarded = false;
    const conv_plan bare = conv_plan_of(&plan->cpu, &task, &task, &plan->variant);
    case_error(c, &bare);
    *bare_keeps_bound = c->task.layout != LAYOUT_NCHW || keeps_the_bound(c);
    const bool same = memcmp(guarded, result, (size_t)count * sizeof *result) == 0;
    free(guarded);
    return same;
}

static void check_algorithm(const char *problem, const char *algo)
{
    pleat_context *context = device_context();
    int rescued = 0;
    for (int trial = 0; trial < 6 * KINDS; trial++) {
        const data_kind kind = trial / 6;
        const pleat_pass pass = trial % 3;
        const conv_task task = {geometry_of(problem),
                                pass,
                                trial % 2 ? LAYOUT_NCHW : LAYOUT_NHWC,
                                .packed_once = pass == PLEAT_FORWARD && kind % 2,
                                .device = context_device(context),
                                .guarded = true};
        conv_plan plan;
        ASSERT_OK(
            conv_plan_create(context, &context->cpu, &task, algo, 64 * MIB, &plan, &last_error));
        assert_true(plan.needs.guards_itself);
        conv_case c = case_create(&task, task.geometry.n, false, false, &(rng){1});
        spoil(kind, pass == PLEAT_GRAD_INPUT ? c.y : c.x,
              pass == PLEAT_GRAD_INPUT ? c.y_floats : c.x_floats,
              pass == PLEAT_GRAD_WEIGHT ? c.y : c.w);
        const double error = case_error(&c, &plan);
        assert_true(kind != ORDINARY || error < MAX_RELATIVE_ERROR);
        assert_true(task.layout != LAYOUT_NCHW || keeps_the_bound(&c));
        bool bare_keeps_bound;
        if (has_transformed(&c, &plan, &bare_keeps_bound) != (kind == ORDINARY))
            fail_msg("%s, %s, layout %d, data %d", algo, conv_pass_name(pass), task.layout, kind);
        rescued += !bare_keeps_bound;
        case_free(&c);
    }
    assert_true(rescued >= 6);
}

static void winograd(void **state)
{
    check_algorithm("n=2,c=12,h=14,w=13,k=8,r=3,s=3,pad=1", "winograd-f4");
}

static void fft_in_groups(void **state)
{
    check_algorithm("n=2,c=8,h=15,w=19,k=12,r=4,s=7,pad=1,groups=2", "fft-16");
}

/* Equal terms round the same way again and again. */
static void long_direct_sums_keep_the_bound(void **state)
{
    pleat_context *context = device_context();
    const conv_task task = {geometry_of("n=1,c=512,d=3,h=3,w=4,k=2,t=3,r=3,s=3"), PLEAT_FORWARD,
                            LAYOUT_NCHW, .device = context_device(context), .guarded = true};
    conv_plan plan;
    ASSERT_OK(
        conv_plan_create(context, &context->cpu, &task, "direct-32x32", MIB, &plan, &last_error));
    conv_case c = case_create(&task, 1, false, false, &(rng){1});
    ASSERT_NEAR(case_error(&c, &plan), 0, MAX_RELATIVE_ERROR);
    for (int trial = 1; trial < 8; trial++) {
        for (int64_t i = 0; i < c.x_floats; i++)
            c.x[i] = 0.1F * (float)trial;
        for (int64_t i = 0; i < geometry_w_size(&task.geometry); i++)
            c.w[i] = 1;
        case_error(&c, &plan);
        assert_true(keeps_the_bound(&c));
    }
    case_free(&c);
}

static void a_large_volume_is_taken(void **state)
{
    pleat_context *context = device_context();
    const conv_task task = {geometry_of("n=1,c=32,d=256,h=256,w=256,k=32,t=3,r=3,s=3,pad=1"),
                            .device = context_device(context), .guarded = true};
    conv_plan plan;
    ASSERT_OK(conv_plan_create(context, &context->cpu, &task, NULL, MIB, &plan, &last_error));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(winograd), cmocka_unit_test(fft_in_groups),
                                       cmocka_unit_test(long_direct_sums_keep_the_bound),
                                       cmocka_unit_test(a_large_volume_is_taken)};
    return device_is_missing() ? SKIPPED : cmocka_run_group_tests(tests, NULL, NULL);
}
