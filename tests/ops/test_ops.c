/* Holds every row of src/ops/list.c to its definition in definitions/: each example, alone and with
 * each neighbour that the row can take in, on every instruction set, type and layout.
 *
 *     test_ops [device] [OP...]
 *
 * With "device" it runs on a GPU. check_op_splits does the same under every split of ranks. */
#include <stdio.h>

#include "harness/claims.h"
#include "harness/each_op.h"
#include "harness/everywhere.h"
#include "harness/round_trips.h"
#include "ops/list.h"

/* How an op's own runner has run backward, in any example. */
typedef struct {
    const op *kind;
    bool at_all, in_bf16, in_lanes;
} coverage;

static void note_coverage(const net *network, void *user)
{
    coverage *seen = user;
    for (const layer *l = network->layers; l < network->layers + network->graph.count; l++) {
        if (l->node->op == seen->kind && layer_needs_gradient(l)) {
            seen->at_all = true;
            seen->in_bf16 |= l->type == VALUES_BF16;
            seen->in_lanes |= l->layout == LAYOUT_LANES;
        }
    }
}

/* A volume or a setting may be refused when the graph is built, or when it is compiled. */
static void check_refusal(const op *kind, const op_example *example)
{
    trial t;
    pleat_status status = trial_of_example(kind, example, "", "", &t, &last_error);
    if (status == PLEAT_OK) {
        net network;
        const net_setup setup = {context_device(chosen_context()), LAYOUT_NHWC, t.n,
                                 .workspace_limit = 64 * MIB, .estimates = true};
        status = net_create(chosen_context(), &t.graph, &setup, &network, &last_error);
        net_free(&network);
        if (status == PLEAT_OK)
            fail_msg("this is not refused:\n%s", t.title);
        ASSERT_CONTAINS(last_error.message, "tested");
    }
    assert_true(status == PLEAT_ERROR_ARGUMENT || status == PLEAT_ERROR_UNSUPPORTED);
    ASSERT_CONTAINS(last_error.message, example->refusal);
    trial_free(&t);
}

static void check_example(const op *kind, const op_example *example, coverage *seen)
{
    trial t;
    int axes;
    ASSERT_OK(trial_of_example(kind, example, "", "", &t, &last_error));
    if (!same_shape(graph_output(&t.graph), shape_from_text(slice_of(example->result), &axes)))
        fail_msg("the result is %s, not %s, in\n%s", format_shape(graph_output(&t.graph)).chars,
                 example->result, t.title);
    check_claims(&t);
    check_everywhere(&t, note_coverage, seen);
    trial_free(&t);
}

/* ---- Fusion. The definitions know nothing of it, so they stand for the unfused graph. ---- */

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

static void note_fusion(const net *network, void *fused)
{
    /* The inputs, their probes, and one layer. */
    *(bool *)fused |= network->graph.count == 2 * network->graph.input_count + 1;
}

static void check_fused(trial *t)
{
    bool fused = false;
    keep_off_kinks(t);
    check_everywhere(t, note_fusion, &fused);
    if (!fused)
        fail_msg("the row says that these layers become one, but they never do:\n%s", t->title);
    trial_free(t);
}

/* The example, then perhaps a norm or a sum, then perhaps an activation. */
static void check_chain(const op *kind, const op_example *example, const op *middle,
                        const op *activation_op)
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
    check_fused(&t);
    free(layers.chars);
}

static void check_activations(const op *kind, const op_example *example, const op *middle)
{
    /* SiLU's derivative needs its input, which is gone after a residual sum. */
    const unsigned allowed = kind->fusion.activations &
                             ~(middle && middle->fusion.is_sum ? ENDS_WITH(ACTIVATION_SILU) : 0);
    for (int i = 0; op_at(i); i++)
        if (op_at(i)->fusion.function && (allowed & ENDS_WITH(op_at(i)->fusion.function)))
            check_chain(kind, example, middle, op_at(i));
}

static void check_relu_before(const op *kind, const op_example *example)
{
    char layers[256];
    snprintf(layers, sizeof layers, "relu\n%s %s", kind->name, example->settings);
    trial t;
    ASSERT_OK(trial_create((trial_plan){example->inputs, .layers = layers}, &t, &last_error));
    check_fused(&t);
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

static void check_fusions(const op *kind, const op_example *example)
{
    check_activations(kind, example, NULL);
    if (kind->fusion.commutes_with_relu)
        check_relu_before(kind, example);
    for (int i = 0; op_at(i); i++) {
        const op_fusion *next = &op_at(i)->fusion;
        if ((kind->fusion.takes_norm && next->is_batch_norm) ||
            (kind->fusion.takes_residual && next->is_sum)) {
            check_chain(kind, example, op_at(i), NULL);
            check_activations(kind, example, op_at(i));
        }
    }
}

static void check_coverage(const op *kind, const coverage *seen)
{
    const compute_device device = context_device(chosen_context());
    const op_runner *run = kind->run[device.kind];
    const backend_traits *traits = device_traits(&device);
    if (run && !seen->at_all)
        fail_msg("%s needs an example that is not the identity", kind->name);
    if (run && run->choose_type && traits->takes_bf16_tensors && !seen->in_bf16)
        fail_msg("%s needs an example that runs in bf16, as its row says it can", kind->name);
    if (run && run->takes_lanes && traits->takes_lane_layout && !seen->in_lanes)
        fail_msg("%s needs an example that runs in lanes, as its row says it can", kind->name);
}

static void check_op(void **state)
{
    const op *kind = *state;
    coverage seen = {.kind = kind};
    int round_trips = 0;
    check_row(kind);
    if (kind->run[BACKEND_CPU] && !kind->run[context_device(chosen_context()).kind]) {
        printf("skipped: %s has no runner for this device\n", kind->name);
        skip();
    }
    for (const op_example *example = definition_of(kind)->examples; example->inputs; example++) {
        if (example->refusal) {
            check_refusal(kind, example);
            continue;
        }
        check_example(kind, example, &seen);
        if (is_own_layer(kind, example))
            check_fusions(kind, example);
        round_trips += check_round_trips(kind, example);
    }
    check_coverage(kind, &seen);
    if (round_trips == 0)
        fail_msg("%s needs an example whose inputs are images of one shape", kind->name);
}

int main(int argc, char **argv)
{
    if (!choose_device(argc, argv))
        return SKIPPED;
    const int status = test_each_op(check_op, argc, argv);
    print_margins();
    return status;
}
