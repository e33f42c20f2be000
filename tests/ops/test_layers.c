/* Layers together, and at the edges of their range, against their definitions. test_ops has each
 * op alone. With "device", on a GPU. */
#include "harness/everywhere.h"
#include "ops/batchnorm.h"

static void check_smooth(const char *layers)
{
    check_network((trial_plan){"3x9x10", .layers = layers});
}

static void check_kinked(const char *layers)
{
    check_network((trial_plan){"3x9x10", layers, .has_inner_kinks = true});
}

#define FIRST "conv first filters=5 kernel=3 pad=1\n"
#define LAST "\ndense outputs=4"

static void activations_between_layers(void **state)
{
    check_smooth(FIRST "silu\nconv filters=3 kernel=1\nsigmoid" LAST);
    check_smooth(FIRST "dropout rate=0\nconv filters=4 kernel=9x9\navgpool kernel=1x2\ntanh");
    check_kinked("dense outputs=70\nrelu\ndense outputs=33 bias=no" LAST "\nrelu");
    check_kinked("relu\n" FIRST "relu\nmaxpool kernel=2\nrelu" LAST);
    check_kinked(FIRST "avgpool kernel=2\nrelu\nrelu" LAST);
}

static void branches_add_their_gradients(void **state)
{
    check_kinked(FIRST "add from=first,first,first,first,first,first,first,first\nrelu6" LAST);
    check_kinked(FIRST "relu a\nconv b filters=5 kernel=3 pad=1\nadd from=a,b,first\nrelu c\n"
                       "add from=c,c" LAST);
    check_smooth("conv b filters=3 kernel=1\nadd from=input,b" LAST);
    check_smooth(FIRST "conv b filters=17 kernel=1\nconcat from=b,input,first,b" LAST);
    check_smooth(FIRST "flatten a\nglobal_avgpool from=first\nflatten b\nconcat from=a,b" LAST);
    check_smooth("conv a filters=19 kernel=1\nglobal_avgpool\nsigmoid gate\nmul from=a,gate" LAST);
    check_smooth(FIRST "mul from=first,first" LAST);
}

static void batch_norm_between_layers(void **state)
{
    check_smooth(FIRST "batchnorm\ndense outputs=37\nbatchnorm eps=0.1\nsilu" LAST);
    check_kinked("batchnorm\n" FIRST "batchnorm\nrelu\nmaxpool kernel=2\n"
                 "conv filters=16 kernel=1 bias=no\nbatchnorm\nrelu6" LAST);
    check_smooth("conv filters=37 kernel=1\nconv filters=37 kernel=3 stride=2 pad=1 groups=37\n"
                 "batchnorm\nsilu\navgpool kernel=3 stride=2\nconv filters=33 kernel=1" LAST);
}

static void residual_blocks(void **state)
{
    check_kinked(FIRST
                 "batchnorm\nrelu a\nconv filters=5 kernel=3 pad=1\nbatchnorm b\n"
                 "add from=b,a\nrelu c\nconv filters=18 kernel=3 stride=2 pad=1\nbatchnorm d\n"
                 "conv filters=18 kernel=1 stride=2 from=c\nbatchnorm e\nadd from=d,e\n"
                 "relu6" LAST);
    check_smooth(FIRST "batchnorm a\nadd b from=a,first\nsilu c\nbatchnorm d\nadd e from=d,c\n"
                       "add from=e,e,e" LAST);
}

static void lenet(void **state)
{
    check_network((trial_plan){"1x28x28",
                               "conv filters=6 kernel=5 pad=2\nrelu\nmaxpool kernel=2\n"
                               "conv filters=16 kernel=5\nrelu\nmaxpool kernel=2\n"
                               "conv filters=120 kernel=5\nrelu\ndense outputs=10",
                               .samples = 3, .has_inner_kinks = true});
}

static void batch_norm_of_a_large_mean(void **state)
{
    check_network((trial_plan){"1x80x100", "batchnorm", .input_scale = 0.125F, .input_mean = 1e4F});
}

static outcome train(const trial *t)
{
    return run_trial(t, &(trial_mode){.training = true},
                     &(run_setup){chosen_context(), context_device(chosen_context()), LAYOUT_NHWC,
                                  .memory = SHARED_ARENA});
}

static outcome train_once(trial_plan plan, trial *t)
{
    ASSERT_OK(trial_create(plan, t, &last_error));
    return train(t);
}

static void batch_norm_of_one_value_keeps_its_variance(void **state)
{
    trial t;
    outcome o = train_once((trial_plan){"1", "batchnorm", .samples = 1}, &t);
    const parameter *p = output_node(&t.graph, 0)->params;
    ASSERT_NEAR(o.outputs[0][0], t.weights[p[NORM_BIAS].offset], 0);
    ASSERT_NEAR(o.weights[p[NORM_VARIANCE].offset], t.weights[p[NORM_VARIANCE].offset], 0);
    outcome_free(&o);
    trial_free(&t);
}

/* Factors have 8 bits, so the sums are exact. */
static void a_dense_gradient_large_enough_to_be_streamed(void **state)
{
    enum { FEATURES = 4112, UNITS = 2051 };
    trial t;
    outcome o = train_once((trial_plan){"4112", .layers = "dense outputs=2051 bias=no"}, &t);
    const float *dw = o.gradients + output_node(&t.graph, 0)->params[WEIGHT].offset;
    int64_t wrong = 0;
    for (int64_t unit = 0; unit < UNITS; unit++) {
        for (int64_t feature = 0; feature < FEATURES; feature++) {
            double sum = 0;
            for (int64_t i = 0; i < t.n; i++)
                sum += (double)t.dy[0][i * UNITS + unit] * t.inputs[0][i * FEATURES + feature];
            wrong += dw[unit * FEATURES + feature] != sum;
        }
    }
    assert_int_equal(wrong, 0);
    outcome_free(&o);
    trial_free(&t);
}

static void check_same_number(float actual, float expected)
{
    if (actual != expected && !(isnan(actual) && isnan(expected)))
        fail_msg("%g should be %g", actual, expected);
}

/* Each channel has one pair of x and dy. The formulas are PyTorch's. */
static void check_slope_at_edges(const char *layers, float slope)
{
    static const float edges[] = {NAN, INFINITY, -INFINITY, 0, 2, -2};
    enum { EDGES = COUNT_OF(edges), PAIRS = EDGES * EDGES };
    trial t;
    ASSERT_OK(trial_create((trial_plan){"36", layers, .samples = 1}, &t, &last_error));
    const node *n = output_node(&t.graph, 0), *probe = &t.graph.nodes[n->inputs[0]];
    for (int i = 0; i < PAIRS; i++) {
        t.inputs[0][i] = edges[i / EDGES];
        t.dy[0][i] = edges[i % EDGES];
        if (n->param_count > 0)
            t.weights[n->params[WEIGHT].offset + i] = slope;
    }
    outcome o = train(&t);
    for (int i = 0; i < PAIRS; i++) {
        const float x = edges[i / EDGES], dy = edges[i % EDGES];
        check_same_number(o.outputs[0][i], x > 0 ? x : slope * x);
        check_same_number(o.gradients[probe->params[WEIGHT].offset + i], x > 0 ? dy : slope * dy);
        if (n->param_count > 0)
            check_same_number(o.gradients[n->params[WEIGHT].offset + i], x > 0 ? 0 : x * dy);
    }
    outcome_free(&o);
    trial_free(&t);
}

static void slopes_at_zero_nan_and_infinity(void **state)
{
    check_slope_at_edges("leaky_relu slope=0.5", 0.5F);
    check_slope_at_edges("leaky_relu slope=0", 0);
    check_slope_at_edges("leaky_relu slope=-3", -3);
    check_slope_at_edges("prelu", 0);
    check_slope_at_edges("prelu", -3);
}

/* Within four standard deviations of a binomial count. */
static void check_share(int64_t hits, int64_t count, double chance)
{
    ASSERT_NEAR((double)hits, chance * (double)count,
                4 * sqrt((double)count * chance * (1 - chance)));
}

/* Masks that are independent agree with a chance of 0.75^2 + 0.25^2. */
static void dropout_draws_a_new_mask_for_each_step_and_sample(void **state)
{
    enum { PIXELS = 4000 };
    trial t;
    outcome o = train_once((trial_plan){"1x40x100", .layers = "dropout rate=0.75"}, &t);
    const trial_mode mode = {.training = true};
    reference_setup setup = trial_reference(&t, &mode);
    setup.noise++;
    reference_pass next_step = reference_forward(&setup);
    const float *y = o.outputs[0];
    int64_t kept = 0, as_next_step = 0, as_next_sample = 0;
    for (int64_t i = 0; i < PIXELS; i++) {
        kept += y[i] != 0;
        as_next_step += (y[i] != 0) == (next_step.results[t.graph.count - 1].values[i] != 0);
        as_next_sample += (y[i] != 0) == (y[PIXELS + i] != 0);
    }
    check_share(kept, PIXELS, 0.25);
    check_share(as_next_step, PIXELS, 0.625);
    check_share(as_next_sample, PIXELS, 0.625);
    reference_free(&next_step);
    free((double *)setup.weights);
    outcome_free(&o);
    trial_free(&t);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(activations_between_layers),
        cmocka_unit_test(branches_add_their_gradients),
        cmocka_unit_test(batch_norm_between_layers),
        cmocka_unit_test(residual_blocks),
        cmocka_unit_test(lenet),
        cmocka_unit_test(batch_norm_of_a_large_mean),
        cmocka_unit_test(batch_norm_of_one_value_keeps_its_variance),
        cmocka_unit_test(a_dense_gradient_large_enough_to_be_streamed),
        cmocka_unit_test(slopes_at_zero_nan_and_infinity),
        cmocka_unit_test(dropout_draws_a_new_mask_for_each_step_and_sample),
    };
    if (!choose_device(argc, argv))
        return SKIPPED;
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    print_margins();
    return failures;
}
