/* Layers that train as one, against the definitions of the nodes that they stand for. */
#include "harness/everywhere.h"

typedef struct {
    const char *op;
    int fewest_nodes; /* of the nets that have the op */
} sighting;

static void note_joined(const net *network, void *user)
{
    sighting *seen = user;
    for (const node *n = network->graph.nodes; n < network->graph.nodes + network->graph.count;
         n++) {
        if (n->op && strcmp(n->op->name, seen->op) == 0) {
            const int nodes = network->graph.count - 2 * network->graph.input_count;
            seen->fewest_nodes = seen->fewest_nodes ? (int)min64(seen->fewest_nodes, nodes) : nodes;
        }
    }
}

/* The layers must become `nodes` nodes, one of which is the op; or none is, if that is 0. */
static void check_joined(const char *op_name, int nodes, const char *inputs, int64_t samples,
                         const char *layers)
{
    trial t;
    sighting seen = {.op = op_name};
    ASSERT_OK(
        trial_create((trial_plan){inputs, layers, .samples = samples, .has_inner_kinks = true}, &t,
                     &last_error));
    check_everywhere(&t, note_joined, &seen);
    assert_int_equal(seen.fewest_nodes, nodes);
    trial_free(&t);
}

#define WIDEN(filters) "conv filters=" #filters " kernel=1 from=input\n"

static void two_products_train_as_one(void **state)
{
    /* Two slices. */
    check_joined("mlp", 1, "1x3x1", 2,
                 "conv filters=17800 kernel=1 bias=no\nrelu\nconv filters=2 kernel=1\nscale");
    /* Several bands to a worker, and several panels. */
    check_joined("mlp", 1, "3x13x11", 3,
                 WIDEN(67) "gelu\nconv filters=3 kernel=1\nscale s\nadd from=input,s");
    check_joined(
        "mlp", 1, "18x5x3,17x5x3", 5,
        WIDEN(20) "tanh\nconv filters=17 kernel=1 bias=no\nscale s bias=yes\nadd from=s,input2");
    check_joined("mlp", 1, "2x2x3x2", 2,
                 "conv filters=5 kernel=1 bias=no\nrelu\nconv filters=4 kernel=1");
    check_joined("mlp", 2, "2x4x3", 2,
                 WIDEN(4) "silu\nconv a filters=2 kernel=1\n" WIDEN(
                     3) "elu alpha=2\nconv b filters=2 kernel=1\nadd from=a,b");
}

static void a_norm_trains_with_its_gate(void **state)
{
    check_joined("gated_norm", 1, "19x5x3", 3,
                 "batchnorm\nsilu a\nglobal_avgpool\nconv filters=5 kernel=1\nsilu\nconv "
                 "filters=19 kernel=1\nsigmoid g\nmul from=a,g");
    check_joined("gated_norm", 1, "67x3x1", 2,
                 "batchnorm\nrelu a\nglobal_avgpool\ndense outputs=2 bias=no\nrelu\ndense "
                 "outputs=67\nhard_sigmoid g\nmul from=g,a");
    check_joined("gated_norm", 1, "2x2x3x3", 4,
                 "batchnorm\nhard_swish a\nglobal_avgpool\ndense outputs=3\ndense g outputs=2\nmul "
                 "from=a,g");
}

static void what_others_read_is_not_joined(void **state)
{
    check_joined("mlp", 0, "2x4x3", 3, WIDEN(2) "gelu a\nconv b filters=2 kernel=1\nmul from=a,b");
    check_joined("gated_norm", 0, "2x4x3", 3,
                 "batchnorm\nsilu a\nglobal_avgpool\ndense outputs=3\ndense g outputs=2\nmul m "
                 "from=a,g\nadd from=m,a");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(two_products_train_as_one),
                                       cmocka_unit_test(a_norm_trains_with_its_gate),
                                       cmocka_unit_test(what_others_read_is_not_joined)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
