/* Chosen shapes on every algorithm; check_random_convs has the random ones. */
#include <math.h>

#include "support.h"

static void check_problem(const char *problem, int stride)
{
    rng r = {7};
    int64_t checked = 0;
    for (pleat_pass pass = PLEAT_FORWARD; pass <= PLEAT_GRAD_WEIGHT; pass++) {
        for (tensor_layout layout = LAYOUT_NHWC;
             layout <= (stride == 1 ? LAYOUT_NHWC : LAYOUT_NCHW); layout++) {
            const conv_task task = {
                .geometry = geometry_of(problem), .pass = pass, .layout = layout};
            conv_case c = case_create(&task, task.geometry.n, true, true, &r);
            for (int isa = 0; test_kernels_at(isa); isa++)
                assert_int_equal(
                    check_variants(
                        &c,
                        &(cpu_team){.kernels = test_kernels_at(isa), .threads = 2, .workers = 2},
                        64 * KIB, stride, &r, &checked),
                    0);
            case_free(&c);
        }
    }
    assert_true(checked > 0);
}

static void assert_output_size(const char *problem, int64_t rows, int64_t cols)
{
    const conv_geometry g = geometry_of(problem);
    assert_int_equal(g.rows.out, rows);
    assert_int_equal(g.cols.out, cols);
}

static void padding_may_exceed_the_filter(void **state)
{
    assert_output_size("n=5,c=2,h=11,w=14,k=3,r=3,s=3,pad=4", 17, 20);
    check_problem("n=5,c=2,h=11,w=14,k=3,r=3,s=3,pad=4", 1);
}

static void a_padded_pointwise_border_is_bias_alone(void **state)
{
    assert_output_size("n=16,c=3,h=10,w=10,k=5,r=1,s=1,pad=1", 12, 12);
    check_problem("n=16,c=3,h=10,w=10,k=5,r=1,s=1,pad=1", 2);
}

static void pixels_that_no_window_touches_get_zero(void **state)
{
    check_problem("n=1,c=4,h=5,w=5,k=4,r=1,s=1,stride=2", 2);
    check_problem("n=2,c=3,h=4,w=9,k=2,r=2,s=2,stride=9x4", 2);
}

static void dilated_depthwise(void **state)
{
    check_problem("n=1,c=4,h=5,w=5,k=4,r=3,s=3,dilation=2,pad=2,groups=4", 2);
}

static void padding_after_only(void **state)
{
    assert_output_size("n=1,c=2,h=6,w=6,k=2,r=3,s=3,stride=2,pad=0x0x1x1", 3, 3);
    check_problem("n=1,c=2,h=6,w=6,k=2,r=3,s=3,stride=2,pad=0x0x1x1", 2);
}

static void every_transform_with_whole_and_ragged_lines(void **state)
{
    check_problem("n=1,c=19,h=20,w=11,k=17,r=5,s=5,pad=2", 1);
}

static void sums_longer_than_one_block(void **state)
{
    check_problem("n=2,c=300,h=5,w=6,k=70,r=3,s=3,pad=1", 4);
    check_problem("n=3,c=70,h=6,w=5,k=700,r=1,s=1", 30);
    check_problem("n=9,c=4,h=90,w=80,k=3,r=3,s=3,pad=1", 6);
    check_problem("n=530,c=2,h=5,w=5,k=3,r=3,s=3", 30);
}

static void large_depthwise_filters(void **state)
{
    check_problem("n=2,c=20,h=24,w=30,k=20,r=31,s=31,pad=15,groups=20", 2);
}

static conv_plan plan_for(pleat_context *context, const conv_task *task, const char *algo)
{
    conv_plan plan;
    ASSERT_OK(conv_plan_create(context, &context->cpu, task, algo, context->workspace_limit, &plan,
                               &last_error));
    return plan;
}

static void check_task(const conv_task *task, const char *algo)
{
    pleat_context *context = test_context(2, false);
    const conv_plan plan = plan_for(context, task, algo);
    conv_case c = case_create(task, task->geometry.n, false, true, &(rng){8});
    ASSERT_NEAR(case_error(&c, &plan), 0,
                task->arithmetic == VALUES_BF16 ? MAX_BF16_ERROR : MAX_RELATIVE_ERROR);
    case_free(&c);
    pleat_context_destroy(context);
}

static void check_algorithm(const char *problem, pleat_pass pass, const char *algo)
{
    check_task(&(conv_task){.geometry = geometry_of(problem), .pass = pass}, algo);
}

static void swept_filters_in_ragged_chunks_and_slabs(void **state)
{
    for (pleat_pass pass = PLEAT_FORWARD; pass <= PLEAT_GRAD_WEIGHT; pass++) {
        conv_task task = {.geometry = geometry_of("n=3,c=135,h=9,w=6,k=141,r=3,s=3,pad=1"),
                          .pass = pass};
        check_task(&task, "winograd-f7-swept32");
        check_task(&task, "fft-8-swept64");
        task.arithmetic = VALUES_BF16;
        task.type = VALUES_BF16;
        check_task(&task, "winograd-f4-swept64");
        check_task(&task, "winograd-bf16-f2-swept32");
    }
}

static void rows_in_phases_and_in_several_blocks(void **state)
{
    const char *const problems[] = {"n=2,c=3,h=37,w=270,k=70,r=7,s=7,stride=2,pad=3",
                                    "n=2,c=3,h=50,w=23,k=9,r=11,s=4,stride=4x5,pad=13x5x0x6",
                                    "n=9,c=17,h=19,w=6,k=20,r=3,s=3,stride=2x1,pad=1"};
    for (int i = 0; i < COUNT_OF(problems); i++) {
        check_algorithm(problems[i], PLEAT_FORWARD, "winograd-rows");
        check_algorithm(problems[i], PLEAT_GRAD_WEIGHT, "winograd-rows");
    }
    for (pleat_pass pass = PLEAT_FORWARD; pass <= PLEAT_GRAD_WEIGHT; pass++)
        check_algorithm("n=2,c=67,h=9,w=130,k=5,r=5,s=2,pad=2", pass, "winograd-rows");
    check_algorithm("n=1,c=341,h=16,w=16,k=2,r=3,s=3,pad=1", PLEAT_FORWARD, "winograd-rows-f8");
    assert_non_null(conv_winograd_rows.declines(
        &(conv_task){.geometry = geometry_of("n=1,c=342,h=16,w=16,k=2,r=3,s=3,pad=1")}));
}

static void buffers_large_enough_to_be_streamed(void **state)
{
    check_algorithm("n=3,c=1,h=300,w=300,k=32,r=1,s=1", PLEAT_FORWARD, "direct");
    check_algorithm("n=1,c=1,h=300,w=300,k=112,r=1,s=1", PLEAT_FORWARD, "direct");
    check_task(&(conv_task){.geometry = geometry_of("n=2,c=2,h=300,w=300,k=96,r=1,s=1"),
                            .arithmetic = VALUES_BF16,
                            .type = VALUES_BF16},
               "direct-bf16");
    check_algorithm("n=1,c=176,h=7,w=7,k=176,r=3,s=3,pad=1", PLEAT_FORWARD, "winograd-f7-staged96");
    check_algorithm("n=2,c=32,h=20,w=20,k=48,r=3,s=3", PLEAT_GRAD_INPUT, "fft-32-staged96");
    check_algorithm("n=40,c=16,h=10,w=10,k=16,r=3,s=3", PLEAT_GRAD_WEIGHT, "fft-48-staged96");
}

static void results_do_not_depend_on_threads_when_deterministic(void **state)
{
    const char *const algos[] = {NULL,
                                 "direct",
                                 "direct-lanes",
                                 "winograd-f4-fused6",
                                 "winograd-f6-staged96",
                                 "winograd-rows",
                                 "fft",
                                 "fft-24-swept32"};
    for (pleat_pass pass = PLEAT_FORWARD; pass <= PLEAT_GRAD_WEIGHT; pass++) {
        const conv_task task = {.geometry = geometry_of("n=20,c=20,h=17,w=19,k=24,r=3,s=3,pad=1"),
                                .pass = pass};
        conv_case c = case_create(&task, 20, false, true, &(rng){9});
        int64_t floats;
        const float *result = case_result(&c, &floats);
        float *first = floats_alloc(floats);
        for (int i = 0; i < 4 * COUNT_OF(algos); i++) {
            pleat_context *context = test_context((int[]){1, 2, 5, 19}[i % 4], true);
            const conv_plan plan = plan_for(context, &task, algos[i / 4]);
            ASSERT_NEAR(case_error(&c, &plan), 0, MAX_RELATIVE_ERROR);
            if (i % 4 == 0)
                floats_copy(first, result, floats);
            assert_memory_equal(first, result, (size_t)float_bytes(floats));
            pleat_context_destroy(context);
        }
        free(first);
        case_free(&c);
    }
}

static void the_weight_gradient_can_reuse_the_forward_transform(void **state)
{
    pleat_context *context = test_context(2, false);
    conv_task task = {.geometry = geometry_of("n=7,c=20,h=30,w=30,k=18,r=7,s=7,pad=3")};
    const conv_plan forward = plan_for(context, &task, "fft-24-staged96");
    task.pass = PLEAT_GRAD_WEIGHT;
    const conv_plan gradient = plan_for(context, &task, "fft-24-fused6"),
                    other = plan_for(context, &task, "fft-16");
    assert_int_equal(conv_kept_floats(&forward, &other), 0);
    const conv_plan swept = plan_for(context, &task, "fft-24-swept32");
    assert_int_equal(conv_kept_floats(&forward, &swept), 0);
    assert_true(conv_kept_floats(&forward, &gradient) > 0);

    conv_case c = case_create(&task, 6, false, false, &(rng){10});
    ASSERT_NEAR(case_error(&c, &gradient), 0, MAX_RELATIVE_ERROR);
    const int64_t weights = geometry_w_size(&task.geometry);
    float *kept = floats_alloc(conv_kept_floats(&forward, &gradient)),
          *y = floats_alloc(c.y_floats), *dw = floats_alloc(weights);
    float *workspace =
        floats_alloc(conv_workspace_floats(&forward) + conv_workspace_floats(&gradient));
    conv_run(&forward, &(conv_call){.n = 6, .x = c.x, .w = c.w, .y = y, .kept = kept}, workspace);
    memset(c.x, 0xff, (size_t)float_bytes(c.x_floats));
    conv_run(&gradient, &(conv_call){.n = 6, .x = c.x, .dy = c.y, .dw = dw, .kept = kept},
             workspace);
    assert_memory_equal(dw, c.w, (size_t)float_bytes(weights));
    free(kept);
    free(y);
    free(dw);
    free(workspace);
    case_free(&c);
    pleat_context_destroy(context);
}

/* How far from one NaN pixel, in rows or columns, the forward pass gives NaN. */
static int64_t nan_reach(const char *algo)
{
    enum { SIZE = 60, AT = 31 };
    pleat_context *context = test_context(1, false);
    const conv_task task = {.geometry = geometry_of("n=2,c=1,h=60,w=60,k=1,r=3,s=3,pad=1")};
    const conv_plan plan = plan_for(context, &task, algo);
    conv_case c = case_create(&task, 2, false, false, &(rng){11});
    c.x[AT * SIZE + AT] = NAN;
    assert_true(isinf(case_error(&c, &plan)));
    int64_t reach = 0;
    for (int64_t i = 0; i < c.y_floats; i++)
        if (isnan(c.y[i]))
            reach = max64(reach, max64(llabs(i / SIZE - AT), llabs(i % SIZE - AT)));
    case_free(&c);
    pleat_context_destroy(context);
    return reach;
}

static void a_nan_stays_within_the_tiles_that_read_it(void **state)
{
    assert_int_equal(nan_reach("direct"), 1);
    assert_in_range(nan_reach("winograd-f4"), 1, 4);
    assert_in_range(nan_reach("winograd-f7"), 1, 7);
    assert_in_range(nan_reach("winograd-lanes-f6"), 1, 6);
    assert_in_range(nan_reach("winograd-rows-f8"), 1, 8);
    assert_in_range(nan_reach("fft-16"), 1, 14);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(padding_may_exceed_the_filter),
        cmocka_unit_test(a_padded_pointwise_border_is_bias_alone),
        cmocka_unit_test(pixels_that_no_window_touches_get_zero),
        cmocka_unit_test(dilated_depthwise),
        cmocka_unit_test(padding_after_only),
        cmocka_unit_test(every_transform_with_whole_and_ragged_lines),
        cmocka_unit_test(sums_longer_than_one_block),
        cmocka_unit_test(large_depthwise_filters),
        cmocka_unit_test(swept_filters_in_ragged_chunks_and_slabs),
        cmocka_unit_test(rows_in_phases_and_in_several_blocks),
        cmocka_unit_test(buffers_large_enough_to_be_streamed),
        cmocka_unit_test(results_do_not_depend_on_threads_when_deterministic),
        cmocka_unit_test(the_weight_gradient_can_reuse_the_forward_transform),
        cmocka_unit_test(a_nan_stays_within_the_tiles_that_read_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
