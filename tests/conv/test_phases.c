/* The algorithms of src/conv/phases/ and src/conv/unrolled/, on shapes that reach each of their
 * ways. */
#include "conv/phases/phases.h"
#include "support.h"

typedef struct {
    int plans, swept, dots, joint, in_place, spills, late, segments, backward_gradient, by_plane;
} ways_taken;

static void note_ways(const conv_plan *plan, ways_taken *ways)
{
    const conv_plan own = plan_of_a_group(plan);
    const phasing p = phasing_of(&own);
    ways->plans++;
    ways->swept += p.swept;
    ways->dots += p.dots;
    ways->joint += p.joint;
    ways->in_place += p.result.in_place;
    ways->spills += p.spills;
    ways->late += p.source.axes[AXIS_W].phases > p.source.axes[AXIS_W].stride;
    ways->segments += p.is_fft && p.axes[AXIS_W].segments > 1;
    ways->backward_gradient += p.backward && plan->task.pass == PLEAT_GRAD_WEIGHT;
    ways->by_plane += p.source.by_plane;
}

/* Checks `count` variants, drawn from those whose names hold `word`. */
static void check_some(const conv_case *c, const cpu_team *cpu, const char *word, int count, rng *r,
                       ways_taken *ways)
{
    static variant_list list;
    list_all_variants(&c->task, cpu, &list);
    int found = 0;
    for (int i = 0; i < list.count; i++)
        if (list.items[i].algorithm->pack == phases_pack && strstr(list.items[i].name, word))
            list.items[found++] = list.items[i];
    for (; count > 0 && found > 0; count--) {
        conv_variant *drawn = &list.items[rng_below(r, found)];
        const conv_plan plan = conv_plan_of(cpu, &c->task, &c->task, drawn);
        const double error = case_error(c, &plan), bound = drawn->algorithm == &conv_direct_thin ? 0
                                                           : c->task.type == VALUES_BF16
                                                               ? MAX_BF16_ERROR
                                                               : MAX_RELATIVE_ERROR;
        if (error > bound)
            fail_msg("%s on %s: %s of %s, layout %d: error %g", drawn->name, cpu->kernels->name,
                     conv_pass_name(c->task.pass), geometry_format(&c->task.geometry).chars,
                     c->task.layout, error);
        note_ways(&plan, ways);
        *drawn = list.items[--found];
    }
}

/* All passes, in NHWC, NCHW and NHWC of bf16, as a transposed layer so that dx has a bias. */
static ways_taken check_problem(const char *problem, const char *word, int count)
{
    static rng r = {21};
    ways_taken ways = {0};
    for (int i = 0; i < 9; i++) {
        const value_type type = i / 3 == 2 ? VALUES_BF16 : VALUES_FP32;
        conv_task task = {.geometry = geometry_of(problem),
                          .pass = (pleat_pass)(i % 3),
                          .layout = i / 3 == 1 ? LAYOUT_NCHW : LAYOUT_NHWC,
                          .arithmetic = type,
                          .type = type};
        task.transposed = task.pass == PLEAT_GRAD_INPUT;
        task.relu = task.pass != PLEAT_GRAD_WEIGHT && rng_below(&r, 2);
        task.packed_once = task.pass != PLEAT_GRAD_WEIGHT && rng_below(&r, 4) == 0;
        conv_case c = case_create(&task, task.geometry.n, true, rng_below(&r, 4), &r);
        for (int isa = 0; test_kernels_at(isa); isa++) {
            const int threads = (int)between(&r, 1, 3);
            const cpu_team cpu = {
                .kernels = test_kernels_at(isa), .threads = threads, .workers = threads};
            check_some(&c, &cpu, word, count, &r, &ways);
        }
        case_free(&c);
    }
    assert_true(ways.plans > 0);
    return ways;
}

static void long_filters_go_in_segments(void **state)
{
    const ways_taken ways =
        check_problem("n=2,c=1,h=1,w=500,k=20,r=1,s=251,pad=0x30", "fft-line", 3);
    assert_true(ways.segments > 0 && ways.dots > 0);
    assert_true(check_problem("n=1,c=2,h=1,w=700,k=17,r=1,s=97,stride=1x3", "fft", 2).segments > 0);
}

static void short_filters_along_any_one_axis(void **state)
{
    check_problem("n=2,c=16,h=1,w=150,k=32,r=1,s=3,pad=0x1", "line", 3);
    check_problem("n=2,c=19,h=5,w=17,k=16,r=1,s=7,pad=0x3", "line", 3);
    check_problem("n=2,c=16,h=17,w=5,k=21,r=7,s=1,pad=3x0", "line", 3);
    check_problem("n=1,c=9,d=9,h=3,w=4,k=16,t=3,r=1,s=1,pad=1x0x0", "line", 2);
}

static void dilated_signals_are_sub_images(void **state)
{
    check_problem("n=2,c=16,h=1,w=70,k=18,r=1,s=5,pad=0x7,dilation=1x3", "line", 3);
    check_problem("n=1,c=5,h=30,w=3,k=16,r=3,s=1,pad=20x0,dilation=32x1", "line", 2);
}

static void phases_of_unequal_length(void **state)
{
    check_problem("n=2,c=16,h=14,w=15,k=32,r=3,s=3,stride=2,pad=1", "phases", 4);
    check_problem("n=1,c=17,h=23,w=20,k=9,r=7,s=5,stride=3x2,pad=9x0x0x4", "phases", 4);
    check_problem("n=1,c=16,d=7,h=8,w=9,k=16,t=3,r=3,s=3,stride=2,pad=1", "phases", 4);
    check_problem("n=1,c=6,h=7,w=30,k=7,r=1,s=5,stride=3x2", "phases", 2);
}

static void late_phases_read_a_second_copy(void **state)
{
    assert_true(check_problem("n=2,c=16,h=16,w=16,k=16,r=4,s=4,stride=2,pad=1", "f4x4", 1).late >
                0);
    assert_true(check_problem("n=1,c=18,h=8,w=8,k=21,r=4,s=4,stride=2,pad=1", "f4x4", 1).late > 0);
}

static void many_filters_are_swept(void **state)
{
    const ways_taken ways =
        check_problem("n=70,c=48,h=3,w=3,k=100,r=4,s=4,stride=2,pad=1", "swept64", 1);
    assert_true(ways.swept > 0 && ways.spills > 0);
}

static void groups_are_layers_of_their_own(void **state)
{
    check_problem("n=2,c=48,h=1,w=40,k=51,r=1,s=32,pad=0x16,groups=3", "fft-line", 2);
    check_problem("n=1,c=34,h=9,w=8,k=64,r=3,s=3,stride=2,pad=1,groups=2", "phases", 2);
}

static void stems_and_heads(void **state)
{
    assert_true(check_problem("n=1,c=3,h=30,w=41,k=32,r=7,s=7,stride=2,pad=3", "phases", 3).joint >
                0);
    assert_true(check_problem("n=1,c=2,h=23,w=20,k=3,r=9,s=9,stride=3,pad=5", "x1-", 1).joint > 0);
    const ways_taken stem = check_problem("n=2,c=2,d=5,h=9,w=33,k=32,t=3,r=3,s=3,pad=1", "thin", 2);
    assert_true(stem.in_place > 0 && stem.dots > 0 && stem.by_plane > 0);
    check_problem("n=2,c=3,h=20,w=45,k=45,r=3,s=3,stride=2,pad=1", "thin", 2);
    assert_true(check_problem("n=2,c=35,h=12,w=19,k=4,r=3,s=3,pad=1", "", 4).backward_gradient > 0);
    check_problem("n=2,c=32,h=9,w=35,k=3,r=1,s=1", "thin", 2);
    check_problem("n=2,c=300,h=4,w=5,k=1,r=1,s=1,pad=1", "thin", 1);
}

static void check_exactly(const char *problem, const char *algo, tensor_layout layout)
{
    rng r = {23};
    int64_t checked = 0;
    for (pleat_pass pass = PLEAT_FORWARD; pass <= PLEAT_GRAD_WEIGHT; pass++) {
        const conv_task task = {.geometry = geometry_of(problem),
                                .pass = pass,
                                .layout = layout,
                                .relu = pass == PLEAT_FORWARD,
                                .transposed = pass == PLEAT_GRAD_INPUT};
        conv_case c = case_create(&task, task.geometry.n, true, true, &r);
        c.algo = algo;
        for (int isa = 0; test_kernels_at(isa); isa++) {
            const cpu_team cpu = {.kernels = test_kernels_at(isa), .threads = 2, .workers = 2};
            assert_int_equal(check_variants(&c, &cpu, MIB, 1, &r, &checked), 0);
        }
        case_free(&c);
    }
    assert_true(checked > 0);
}

static void check_planes(const char *problem)
{
    check_exactly(problem, "direct-planes", LAYOUT_NCHW);
}

static void thin_layers_with_pixels_in_the_lanes(void **state)
{
    check_planes("n=2,c=3,d=3,h=41,w=37,k=13,t=2,r=3,s=3,stride=1x2x2,pad=1");
    check_planes("n=1,c=26,h=21,w=33,k=2,r=3,s=5,pad=0x6x4x1");
    check_planes("n=2,c=1,h=4,w=1503,k=7,r=3,s=10,stride=1x5,pad=1");
    check_planes("n=1,c=2,h=1,w=900,k=5,r=1,s=40,stride=1x17");
}

static void few_outputs_leave_the_filters_where_they_are(void **state)
{
    for (tensor_layout layout = LAYOUT_NHWC; layout <= LAYOUT_NCHW; layout++) {
        check_exactly("n=2,c=80,h=2,w=3,k=110,r=4,s=4,stride=2,pad=1", "direct-unrolled", layout);
        check_exactly("n=1,c=80,d=3,h=4,w=9,k=70,t=3,r=3,s=3,stride=2,pad=1,dilation=1x1x2",
                      "direct-unrolled", layout);
        check_exactly("n=1,c=160,h=7,w=7,k=21,r=3,s=3,pad=1", "direct-unrolled", layout);
        check_exactly("n=4,c=208,h=5,w=5,k=139,r=1,s=1", "direct-unrolled", layout);
        check_exactly("n=3,c=48,h=5,w=9,k=37,r=2,s=3,stride=2", "direct-unrolled", layout);
    }
}

static void check_bits(const char *problem, const char *algo, tensor_layout layout)
{
    const conv_task task = {
        .geometry = geometry_of(problem), .pass = PLEAT_GRAD_WEIGHT, .layout = layout};
    conv_case c = case_create(&task, task.geometry.n, false, false, &(rng){24});
    int64_t floats;
    const float *dw = case_result(&c, &floats);
    float *first = nan_floats(floats);
    for (int threads = 1; threads <= 3; threads += 2) {
        pleat_context *context = test_context(threads, true);
        conv_plan plan;
        ASSERT_OK(conv_plan_create(context, &context->cpu, &task, algo, context->workspace_limit,
                                   &plan, &last_error));
        ASSERT_NEAR(case_error(&c, &plan), 0, MAX_RELATIVE_ERROR);
        if (threads == 1)
            memcpy(first, dw, (size_t)floats * sizeof *dw);
        assert_memory_equal(first, dw, (size_t)floats * sizeof *dw);
        pleat_context_destroy(context);
    }
    free(first);
    case_free(&c);
}

/* The first has so many blocks that each share sums them in several rounds. */
static void long_sums_do_not_depend_on_threads_when_deterministic(void **state)
{
    check_bits("n=2,c=2,h=1,w=60000,k=3,r=1,s=3", "winograd-line-f4-fused12", LAYOUT_NHWC);
    check_bits("n=9,c=17,h=20,w=20,k=18,r=3,s=3,stride=2", "winograd-phases", LAYOUT_NCHW);
    check_bits("n=9,c=3,h=40,w=40,k=18,r=3,s=3", "direct-planes", LAYOUT_NCHW);
}

static void results_large_enough_to_be_streamed(void **state)
{
    const conv_task task = {.geometry = geometry_of("n=1,c=1,h=1,w=140000,k=64,r=1,s=2"),
                            .relu = true};
    rng r = {22};
    ways_taken ways = {0};
    conv_case c = case_create(&task, 1, true, true, &r);
    check_some(&c, &plain_context()->cpu, "thin", 1, &r, &ways);
    check_some(&c, &plain_context()->cpu, "winograd-line", 1, &r, &ways);
    assert_int_equal(ways.plans, 2);
    case_free(&c);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(long_filters_go_in_segments),
        cmocka_unit_test(short_filters_along_any_one_axis),
        cmocka_unit_test(dilated_signals_are_sub_images),
        cmocka_unit_test(phases_of_unequal_length),
        cmocka_unit_test(late_phases_read_a_second_copy),
        cmocka_unit_test(many_filters_are_swept),
        cmocka_unit_test(groups_are_layers_of_their_own),
        cmocka_unit_test(stems_and_heads),
        cmocka_unit_test(thin_layers_with_pixels_in_the_lanes),
        cmocka_unit_test(few_outputs_leave_the_filters_where_they_are),
        cmocka_unit_test(long_sums_do_not_depend_on_threads_when_deterministic),
        cmocka_unit_test(results_large_enough_to_be_streamed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
