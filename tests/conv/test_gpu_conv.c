/* Every convolution kernel of a GPU, through the harness of the CPU's. The arguments are for a
 * simulator: "direct" and "transforms" run small shapes of those, and "race" a kernel that lacks
 * its barrier. */
#include <math.h>
#include <stdio.h>

#include "backend/gpu/product_tiles.h"
#include "gpu_support.h"
#include "reference_conv.h"

static int64_t checked;
static bool simulated;
static value_type arithmetic;

/* In that mode Oclgrind runs two groups of each launch, so the results mean nothing. */
static bool results_count(void)
{
    return !getenv("OCLGRIND_QUICK");
}

/* Each variant whose name starts with `algo`, in all passes. */
static void check_problem(const char *problem, tensor_layout layout, const char *algo)
{
    const pleat_context *context = device_context();
    rng r = {7};
    for (pleat_pass pass = PLEAT_FORWARD; pass <= PLEAT_GRAD_WEIGHT; pass++) {
        /* Without a stride, the input gradient runs the same code as the forward pass. */
        if (simulated && pass == PLEAT_GRAD_INPUT && !strstr(problem, "stride"))
            continue;
        const conv_task task = {.geometry = geometry_of(problem),
                                .pass = pass,
                                .layout = layout,
                                .relu = pass != PLEAT_GRAD_WEIGHT,
                                .arithmetic = arithmetic,
                                .device = context_device(context)};
        conv_case c = case_create(&task, task.geometry.n, true, true, &r);
        variant_list variants;
        list_all_variants(&task, &context->cpu, &variants);
        const int64_t before = checked;
        for (const conv_variant *v = variants.items; v < variants.items + variants.count; v++) {
            if (strncmp(v->name, algo, strlen(algo)) != 0)
                continue;
            const conv_plan plan = conv_plan_of(&context->cpu, &task, &task, v);
            const double error = case_error(&c, &plan);
            if (results_count() && error > (v->name[0] == 'd'           ? 0
                                            : arithmetic == VALUES_BF16 ? MAX_BF16_ERROR
                                                                        : MAX_RELATIVE_ERROR))
                fail_msg("%s, %s of %s: error %g", v->name, conv_pass_name(pass), problem, error);
            checked++;
        }
        assert_true(checked > before);
        case_free(&c);
    }
}

static void every_tile_with_and_without_vectors(void **state)
{
    check_problem("n=2,c=4,h=1,w=3,k=8,r=1,s=2,pad=0x1", LAYOUT_NHWC, "direct");
    check_problem("n=1,c=2,h=5,w=4,k=5,r=3,s=2", LAYOUT_NHWC, "direct");
    for (int variant = 0; variant < product_variant(FORM_DENSE, 0, false, VALUES_FP32); variant++)
        assert_true(!program_has_variant(PROGRAM_PRODUCT, variant) ||
                    device_context()->gpu->modules[PROGRAM_PRODUCT][variant]);
}

static void split_sums_and_phases(void **state)
{
    check_problem("n=1,c=24,h=3,w=3,k=4,r=3,s=3", LAYOUT_NHWC, "direct-32x32");
    check_problem("n=1,c=2,h=5,w=4,k=2,r=2,s=3,stride=2x3,dilation=2x1,pad=1", LAYOUT_NCHW,
                  "direct-32x32");
}

static void depthwise(void **state)
{
    check_problem("n=2,c=3,h=3,w=11,k=3,r=1,s=5,pad=1,groups=3", LAYOUT_NHWC, "direct");
    check_problem("n=1,c=3,h=3,w=21,k=3,r=2,s=3,stride=1x2,dilation=1x3,groups=3", LAYOUT_NCHW,
                  "direct");
}

static void winograd(void **state)
{
    check_problem("n=1,c=4,h=6,w=5,k=4,r=3,s=3,pad=1", LAYOUT_NHWC, "winograd");
    check_problem("n=1,c=2,h=7,w=6,k=3,r=5,s=5,pad=1", LAYOUT_NHWC, "winograd");
}

static void fft_of_16(void **state)
{
    check_problem("n=1,c=2,h=9,w=14,k=1,r=4,s=7,pad=1", LAYOUT_NHWC, "fft-16");
}

static void fft_of_32(void **state)
{
    check_problem("n=1,c=1,h=20,w=9,k=1,r=17,s=2", LAYOUT_NHWC, "fft-32");
}

static void fft_in_bf16(void **state)
{
    arithmetic = VALUES_BF16;
    check_problem("n=1,c=4,h=9,w=14,k=4,r=4,s=7,pad=1", LAYOUT_NHWC, "fft-bf16-16");
    check_problem("n=1,c=1,h=20,w=19,k=3,r=17,s=2", LAYOUT_NCHW, "fft-bf16-32");
    if (!simulated) {
        check_problem("n=9,c=24,h=60,w=57,k=128,r=3,s=5,pad=2x0x1x3,groups=2", LAYOUT_NHWC,
                      "fft-bf16-16");
        assert_non_null(device_context()->gpu->modules[PROGRAM_PRODUCT][product_variant(
            FORM_CORRELATE, 1, true, VALUES_BF16)]);
    }
    arithmetic = VALUES_FP32;
}

/* The worst error of the forward variants in bf16, for pixels of scale * (mean + noise), under
 * filters that sum to 0 or to anything. */
static double error_in_bf16(double scale, float mean, bool sum_to_0)
{
    const pleat_context *context = device_context();
    const conv_task task = {geometry_of("n=2,c=3,h=45,w=38,k=5,r=6,s=7"), PLEAT_FORWARD,
                            LAYOUT_NCHW, .arithmetic = VALUES_BF16,
                            .device = context_device(context)};
    const int64_t taps = geometry_taps(&task.geometry), weights = geometry_w_size(&task.geometry);
    conv_case c = case_create(&task, task.geometry.n, false, false, &(rng){3});
    double *x = calloc((size_t)(c.x_floats + weights), sizeof *x), *w = x + c.x_floats, worst = 0;
    for (int64_t i = 0; i < c.x_floats; i++)
        x[i] = c.x[i] = (float)(scale * (mean + c.x[i]));
    for (int64_t i = 0; i < weights; i++)
        w[i] = c.w[i] = sum_to_0 && i % taps >= taps / 2 ? -c.w[i - taps / 2] : c.w[i];
    reference_conv(&task.geometry, PLEAT_FORWARD, x, w, NULL, c.expected);
    variant_list variants;
    list_all_variants(&task, &context->cpu, &variants);
    for (const conv_variant *v = variants.items; v < variants.items + variants.count; v++) {
        const conv_plan plan = conv_plan_of(&context->cpu, &task, &task, v);
        if (!strstr(v->name, "bf16"))
            continue;
        assert_true(isfinite(case_error(&c, &plan)));
        double difference = 0, norm = 0;
        for (int64_t i = 0; i < c.y_floats; i++) {
            difference += pow(c.y[i] - c.expected[i], 2);
            norm += pow(c.expected[i], 2);
        }
        worst = fmax(worst, sqrt(difference / norm));
    }
    free(x);
    case_free(&c);
    return worst;
}

static void bf16_bears_any_scale_and_a_large_mean(void **state)
{
    const double errors[] = {error_in_bf16(1, 0, false), error_in_bf16(1e30, 0, false),
                             error_in_bf16(1e-30, 0, false), error_in_bf16(1, 1000, false),
                             error_in_bf16(1, 1000, true)};
    for (int i = 0; i < COUNT_OF(errors); i++) {
        print_message("spectra in bf16 are off by %.1e\n", errors[i]);
        assert_true(errors[i] > MAX_RELATIVE_ERROR && errors[i] < MAX_BF16_ERROR);
    }
}

static void shapes_that_break_other_tools(void **state)
{
    static const char *const problems[] = {"n=5,c=2,h=11,w=14,k=3,r=3,s=3,pad=4",
                                           "n=16,c=3,h=10,w=10,k=5,r=1,s=1,pad=1",
                                           "n=1,c=4,h=5,w=5,k=4,r=1,s=1,stride=2",
                                           "n=1,c=4,h=5,w=5,k=4,r=3,s=3,dilation=2,pad=2,groups=4",
                                           "n=1,c=2,h=6,w=6,k=2,r=3,s=3,stride=2,pad=0x0x1x1",
                                           "n=2,c=4,h=3,w=9,k=4,r=2,s=2,stride=1000x4,pad=1"};
    for (int i = 0; i < COUNT_OF(problems); i++)
        check_problem(problems[i], LAYOUT_NHWC, "");
}

static void several_tiles_groups_and_blocks(void **state)
{
    check_problem("n=3,c=136,h=9,w=8,k=140,r=3,s=3,pad=1", LAYOUT_NHWC, "direct");
    check_problem("n=2,c=19,h=15,w=14,k=70,r=3,s=4,pad=1", LAYOUT_NHWC, "direct");
    check_problem("n=2,c=4,h=7,w=6,k=6,r=3,s=4,stride=2x3,dilation=2x1,pad=2,groups=2", LAYOUT_NCHW,
                  "");
    check_problem("n=4,c=35,h=17,w=11,k=35,r=3,s=5,pad=1,groups=35", LAYOUT_NHWC, "direct");
    check_problem("n=5,c=40,h=44,w=37,k=24,r=3,s=3,pad=1,groups=2", LAYOUT_NHWC, "");
    check_problem("n=2,c=6,h=30,w=41,k=9,r=5,s=5,pad=2x0x1x3,groups=3", LAYOUT_NCHW, "");
}

static void volumes(void **state)
{
    check_problem("n=2,c=4,d=5,h=4,w=6,k=8,t=3,r=2,s=3,pad=1", LAYOUT_NHWC, "direct");
    check_problem("n=1,c=3,d=7,h=5,w=6,k=2,t=4,r=3,s=2,stride=3x2x1,dilation=1x2x2,pad=2x1x0",
                  LAYOUT_NCHW, "direct");
    check_problem("n=2,c=5,d=6,h=4,w=11,k=5,t=3,r=2,s=3,stride=2x1x1,pad=1,groups=5", LAYOUT_NHWC,
                  "direct");
}

static void launches_and_batches_are_split_at_their_limits(void **state)
{
    const char *const problem = "n=5,c=8,h=9,w=9,k=8,r=3,s=3,pad=1,groups=2";
    gpu *g = device_context()->gpu;
    const gpu before = *g;
    check_problem(problem, LAYOUT_NHWC, "winograd-f4");
    const int64_t whole = g->counts.launches - before.counts.launches;
    g->max_groups[0] = g->max_groups[1] = 1;
    g->max_groups[2] = 5;
    check_problem(problem, LAYOUT_NHWC, "winograd-f4");
    assert_true(g->counts.launches - before.counts.launches > 4 * whole);
    check_problem("n=5,c=8,h=9,w=9,k=8,r=3,s=3,stride=2", LAYOUT_NHWC, "direct-32x32");
    memcpy(g->max_groups, before.max_groups, sizeof g->max_groups);
    g->max_floats = 1400;
    check_problem(problem, LAYOUT_NHWC, "");
    check_problem("n=5,c=8,h=9,w=9,k=8,r=3,s=3,groups=8", LAYOUT_NCHW, "direct");
    g->max_floats = before.max_floats;
}

static int run_planted_race(void)
{
    const gpu *g = device_context()->gpu;
    void *module, *function;
    const char *source = "__kernel void race(void) { __local volatile int a[2];"
                         "a[get_local_id(0)] = 1; a[get_local_id(0) ^ 1] += 1; }";
    return g->driver->compile(g->session, source, &module, NULL, NULL) ||
           g->driver->find(g->session, module, "race", &function, NULL) ||
           g->driver->launch(g->session, function, (int64_t[]){1, 1, 1}, 2, NULL, 0, NULL) ||
           gpu_finish(device_context()->gpu, NULL);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest direct[] = {
        cmocka_unit_test(every_tile_with_and_without_vectors),
        cmocka_unit_test(split_sums_and_phases),
        cmocka_unit_test(depthwise),
    };
    const struct CMUnitTest transforms[] = {
        cmocka_unit_test(winograd),
        cmocka_unit_test(fft_of_16),
        cmocka_unit_test(fft_of_32),
        cmocka_unit_test(fft_in_bf16),
    };
    const struct CMUnitTest large[] = {
        cmocka_unit_test(bf16_bears_any_scale_and_a_large_mean),
        cmocka_unit_test(shapes_that_break_other_tools),
        cmocka_unit_test(several_tiles_groups_and_blocks),
        cmocka_unit_test(volumes),
        cmocka_unit_test(launches_and_batches_are_split_at_their_limits),
    };
    const char *mode = argc > 1 ? argv[1] : "";
    if (device_is_missing())
        return SKIPPED;
    if (strcmp(mode, "race") == 0)
        return run_planted_race();
    simulated = argc > 1;
    int failures = 0;
    if (!simulated || strcmp(mode, "direct") == 0)
        failures += cmocka_run_group_tests(direct, NULL, NULL);
    if (!simulated || strcmp(mode, "transforms") == 0)
        failures += cmocka_run_group_tests(transforms, NULL, NULL);
    if (!simulated)
        failures += cmocka_run_group_tests(large, NULL, NULL);
    printf("%d plans checked\n", (int)checked);
    return failures;
}
