/* Holds every row of src/ops/list.c to its definition under every split of the ranks: each example,
 * and the first with each neighbour that the row can take in, in fp32 and bf16.
 *
 *     mpirun -n RANKS check_op_splits [OP...]
 */
#include <pleat/mpi.h>
#include <stdio.h>

#include "bare_graph.h"
#include "harness/chains.h"
#include "harness/each_op.h"
#include "harness/expectation.h"

static pleat_context *together;
static int runs_in_strips;

/* The rank's graph, which has only its own parameters. False if it is too small for the split. */
static bool cut_part(const trial *t, rank_split split, graph *part)
{
    ASSERT_OK(graph_refit(&t->graph, t->graph.nodes[0].shape, 0, 0, part, &last_error));
    if (split_parts(split) == 1 ||
        graph_keep_part(part, split, together->world.rank % split_parts(split), &last_error) ==
            PLEAT_OK)
        return true;
    ASSERT_CONTAINS(last_error.message, "use a smaller");
    graph_free(part);
    return false;
}

static float *weights_of(const trial *t, const graph *part)
{
    float *weights = memory_zeroed(part->arena_floats, sizeof(float));
    for (const node *n = part->nodes; n < part->nodes + part->count; n++)
        for (int i = 0; i < n->param_count; i++)
            floats_copy(weights + n->params[i].offset,
                        t->weights + t->graph.nodes[n->number].params[i].offset +
                            n->params[i].first,
                        n->params[i].size);
    return weights;
}

static void check_split(const expectation *e, rank_split split, value_type arithmetic,
                        int64_t halo_overlap_ratio)
{
    const trial *t = e->trial;
    graph part;
    if (!cut_part(t, split, &part))
        return;
    runs_in_strips += split.spatial == together->world.size;
    /* The engine does not tell which algorithms it chose. */
    outcome o = {.held = &part,
                 .weights = weights_of(t, &part),
                 .gradients = nan_floats(part.arena_floats),
                 .arithmetic = arithmetic};
    for (const node *n = part.nodes + part.input_count; n < part.nodes + part.count; n++)
        o.has_transforms |= n->op->convolution != NULL;
    for (int i = 0; i < graph_output_count(&part); i++)
        o.outputs[i] = nan_floats(t->n * shape_values(output_node(&part, i)->shape));
    snprintf(o.name, sizeof o.name, "rank %d of %.40s in %s, with a halo overlap ratio of %d",
             together->world.rank, split_format(split).chars,
             arithmetic == VALUES_BF16 ? "bf16" : "fp32", (int)halo_overlap_ratio);
    const engine_setup setup = {.split = split,
                                .training = e->mode.training,
                                .loss.sums_over_batch = arithmetic == VALUES_BF16,
                                .frozen = e->mode.frozen,
                                .halo_overlap_ratio = halo_overlap_ratio};
    const bare_step step = {t->n,
                            TRIAL_NOISE,
                            (const float *const *)t->inputs,
                            o.outputs,
                            (const float *const *)t->dy,
                            o.gradients};
    together->arithmetic = arithmetic;
    ASSERT_OK(run_bare_graph(together, &part, o.weights, setup, &step, &last_error));
    check_outcome(e, &o);
    outcome_free(&o);
    graph_free(&part);
}

static bool has_windows(const graph *g)
{
    for (const node *n = g->nodes + g->input_count; n < g->nodes + g->count; n++)
        if (n->op->split.has_window)
            return true;
    return false;
}

static void check_every_split(const expectation *e)
{
    enum { NEVER_OVERLAPPED = 1000, MOSTLY_OVERLAPPED = 2 };
    const int ranks = together->world.size;
    for (rank_split split = {.filter = 1}; split.filter <= ranks; split.filter++) {
        for (split.spatial = 1; split_parts(split) <= ranks; split.spatial++) {
            split.data = ranks / split_parts(split);
            for (int type = 0; type < 2 && ranks % split_parts(split) == 0; type++) {
                const value_type arithmetic = type ? VALUES_BF16 : VALUES_FP32;
                check_split(e, split, arithmetic, NEVER_OVERLAPPED);
                if (split.spatial > 1 && has_windows(&e->trial->graph))
                    check_split(e, split, arithmetic, MOSTLY_OVERLAPPED);
            }
        }
    }
}

static void check_trial(const trial *t)
{
    trial_mode mode;
    for (int i = 0; trial_mode_at(t, i, &mode); i++) {
        expectation e = expect(t, &mode);
        check_every_split(&e);
        expectation_free(&e);
    }
}

static void check_op(void **state)
{
    const op *kind = *state;
    runs_in_strips = 0;
    for (const op_example *example = definition_of(kind)->examples; example->inputs; example++) {
        if (example->refusal)
            continue;
        trial t;
        ASSERT_OK(trial_of_example(kind, example, "", "", &t, &last_error));
        check_trial(&t);
        trial_free(&t);
    }
    for_each_chain(kind, definition_of(kind)->examples, check_trial);
    if (kind->split.by_pixels && runs_in_strips == 0)
        fail_msg("%s needs an example with a row for each rank", kind->name);
}

static void several_inputs_and_outputs(void **state)
{
    const trial_plan plans[] = {
        {"3x17x5,7",
         "conv a filters=4 kernel=3 from=input\ndense b outputs=4 from=input2\nmul c from=a,b\n"
         "batchnorm d\ntanh e",
         .outputs = "e,a,d,b"},
        {"3x17x5,4", "conv a filters=4 kernel=3 from=input", .outputs = "a,bare2,input2,a,bare"}};
    for (int i = 0; i < COUNT_OF(plans); i++) {
        trial t;
        ASSERT_OK(trial_create(plans[i], &t, &last_error));
        check_trial(&t);
        trial_free(&t);
    }
}

int main(int argc, char **argv)
{
    /* The other ranks would wait for one that went on to the next test. */
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    pleat_context_options options = test_options();
    options.threads = 1;
    ASSERT_OK(pleat_mpi_context_create(MPI_COMM_WORLD, &options, &together, &last_error));
    const struct CMUnitTest graphs[] = {cmocka_unit_test(several_inputs_and_outputs)};
    int failures = test_each_op(check_op, argc, argv);
    if (argc == 1)
        failures += cmocka_run_group_tests(graphs, NULL, NULL);
    print_margins();
    pleat_context_destroy(together);
    MPI_Finalize();
    return failures;
}
