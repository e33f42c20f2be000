#include "chains.h"

#include <stdio.h>

#include "ops/list.h"

/* Rounding may take the input of a last activation across a kink. Kinks lie at whole numbers, so
 * results near those get no gradient, in any mode. */
static void keep_off_kinks(trial *t)
{
    const node *last = output_node(&t->graph, 0);
    trial_mode mode;
    for (int i = 1; last->op->fusion.function && trial_mode_at(t, i, &mode); i++) {
        const reference_setup setup = trial_reference(t, &mode);
        reference_pass pass = reference_forward(&setup);
        const fp64_tensor x = pass.results[last->inputs[0]];
        for (int64_t j = 0; j < tensor_count(x); j++)
            if (fabs(x.values[j] - round(x.values[j])) < 1.0 / 16)
                t->dy[0][j] = 0;
        reference_free(&pass);
        free((double *)setup.weights);
    }
}

static void hand_over(trial *t, trial_check *check)
{
    keep_off_kinks(t);
    check(t);
    trial_free(t);
}

/* The example, then perhaps a norm or a sum, then perhaps an activation. */
static void check_chain(const op *kind, const op_example *example, const op *middle,
                        const op *activation_op, trial_check *check)
{
    const bool sums = middle && middle->fusion.is_sum;
    int inputs = 2;
    for (const char *c = example->inputs; *c; c++)
        inputs += *c == ',';
    text_buffer layers = {0};
    text_append(&layers, "%s", middle ? middle->name : "");
    if (sums)
        text_append(&layers, " from=tested,input%d", inputs);
    text_append(&layers, "%s%s", middle ? "\n" : "", activation_op ? activation_op->name : "");
    trial t;
    ASSERT_OK(trial_of_example(kind, example, sums ? example->result : "", layers.chars, &t,
                               &last_error));
    hand_over(&t, check);
    free(layers.chars);
}

static void check_activations(const op *kind, const op_example *example, const op *middle,
                              trial_check *check)
{
    /* These derivatives need their input, which is gone after a residual sum. */
    const unsigned allowed = kind->fusion.activations &
                             ~(middle && middle->fusion.is_sum
                                   ? ENDS_WITH(ACTIVATION_SILU) | ENDS_WITH(ACTIVATION_HARD_SWISH)
                                   : 0);
    for (int i = 0; op_at(i); i++)
        if (op_at(i)->fusion.function && (allowed & ENDS_WITH(op_at(i)->fusion.function)))
            check_chain(kind, example, middle, op_at(i), check);
}

static void check_relu_before(const op *kind, const op_example *example, trial_check *check)
{
    char layers[256];
    snprintf(layers, sizeof layers, "relu\n%s %s", kind->name, example->settings);
    trial t;
    ASSERT_OK(trial_create((trial_plan){example->inputs, .layers = layers}, &t, &last_error));
    hand_over(&t, check);
}

/* Whether the example runs as a layer of this op, rather than as another's or not at all. */
static bool is_own_layer(const op *kind, const op_example *example)
{
    trial t;
    ASSERT_OK(trial_of_example(kind, example, "", "", &t, &last_error));
    const node *n = output_node(&t.graph, 0);
    const bool own = !node_is_identity(&t.graph, n, false) &&
                     !(kind->runs_as && kind->runs_as(n, shapes_read_by(&t.graph, n).of));
    trial_free(&t);
    return own;
}

void for_each_chain(const op *kind, const op_example *example, trial_check *check)
{
    if (!is_own_layer(kind, example))
        return;
    check_activations(kind, example, NULL, check);
    if (kind->fusion.commutes_with_relu)
        check_relu_before(kind, example, check);
    for (int i = 0; op_at(i); i++) {
        const op_fusion *next = &op_at(i)->fusion;
        if ((kind->fusion.takes_norm && (next->is_batch_norm || next->is_scale)) ||
            (kind->fusion.takes_residual && next->is_sum)) {
            check_chain(kind, example, op_at(i), NULL, check);
            check_activations(kind, example, op_at(i), check);
        }
    }
}
