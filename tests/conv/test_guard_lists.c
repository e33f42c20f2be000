/* The guard's sums over lists of non-zero values. Small integers make them exact. */
#include "conv/guard/internal.h"
#include "conv/plan.h"
#include "support.h"

#define UNWRITTEN 0.5F

static float *sparse_integers(int64_t count, rng *r)
{
    float *values = random_floats(count, r);
    for (int64_t i = 0; i < count; i++)
        values[i] = rng_below(r, 3) ? 0 : (float)(rng_below(r, 9) - 4);
    return values;
}

static void check_lists(const conv_task *task, const char *isa, rng *r)
{
    const conv_geometry *g = &task->geometry;
    pleat_context *context = test_context(3, false);
    context->cpu.kernels = kernels_select(isa);
    conv_plan plan;
    ASSERT_OK(conv_plan_create(context, &context->cpu, task, "direct", 512 * MIB, &plan, NULL));
    const int64_t n = g->n - 1, size = geometry_w_size(g), taps = geometry_taps(g);
    float *x = sparse_integers(n * geometry_x_size(g), r),
          *dy = sparse_integers(n * geometry_y_size(g), r), *exact = random_floats(size, r),
          *dw = random_floats(size, r),
          *scratch = random_floats(max64(conv_workspace_floats(&plan), lists_scratch(&plan)), r);
    conv_run(&plan, &(conv_call){.n = n, .x = x, .dy = dy, .dw = exact}, scratch);
    for (int own = X; own <= DY; own++) {
        assert_true(isfinite(lists_cost(&plan, own, 1, 1)));
        bool picked[300];
        for (int i = 0; i < COUNT_OF(picked); i++)
            picked[i] = rng_below(r, 10) > 0;
        for (int64_t i = 0; i < size; i++)
            dw[i] = UNWRITTEN;
        redo_from_lists(&plan, &(conv_call){.n = n, .x = x, .dy = dy, .dw = dw}, own, picked,
                        scratch);
        for (int64_t i = 0; i < size; i++)
            assert_true(
                dw[i] ==
                (picked[own == X ? i / taps % g->c : i / taps / g->c] ? exact[i] : UNWRITTEN));
    }
    free(x);
    free(dy);
    free(exact);
    free(dw);
    free(scratch);
    pleat_context_destroy(context);
}

static void lists_give_the_plain_sums_of_the_picked_channels(void **state)
{
    static const char *const problems[] = {
        "n=4,c=300,h=7,w=7,k=70,r=3,s=3,pad=1", "n=6,c=65,h=30,w=29,k=64,r=2,s=1,pad=0x2x3x0",
        "n=3,c=64,h=9,w=8,k=97,r=5,s=3,pad=4x1x0x5,dilation=1x3",
        "n=3,c=66,d=3,h=4,w=5,k=64,t=3,r=2,s=3,pad=1", "n=2,c=64,h=1,w=40,k=290,r=1,s=7"};
    const char *const isas[] = {NULL, "avx2", "portable"};
    rng r = rng_stream(1, RNG_SYNTHETIC, 0);
    for (int i = 0; i < 2 * COUNT_OF(problems); i++)
        check_lists(&(conv_task){.geometry = geometry_of(problems[i / 2]),
                                 .pass = PLEAT_GRAD_WEIGHT,
                                 .layout = i % 2 ? LAYOUT_NCHW : LAYOUT_NHWC},
                    isas[i % COUNT_OF(isas)], &r);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lists_give_the_plain_sums_of_the_picked_channels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
