/* Holds every row of src/ops/list.c to its definition in definitions/: each example, alone and with
 * each neighbour that the row can take in, on every instruction set, type and layout.
 *
 *     test_ops [device] [OP...]
 *
 * With "device" it runs on a GPU. check_op_splits does the same under every split of ranks. */
#include <stdio.h>

#include "harness/chains.h"
#include "harness/claims.h"
#include "harness/each_op.h"
#include "harness/everywhere.h"
#include "harness/round_trips.h"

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

static void note_fusion(const net *network, void *fused)
{
    /* The inputs, their probes, and one layer. */
    *(bool *)fused |= network->graph.count == 2 * network->graph.input_count + 1;
}

/* The definitions know nothing of fusion, so they stand for the unfused graph. */
static void check_fused(const trial *t)
{
    bool fused = false;
    check_everywhere(t, note_fusion, &fused);
    if (!fused)
        fail_msg("the row says that these layers become one, but they never do:\n%s", t->title);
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
        for_each_chain(kind, example, check_fused);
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
