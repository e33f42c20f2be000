/* Graphs with several inputs and outputs, against the definitions of their ops. With "device", on a
 * GPU. */
#include "harness/everywhere.h"

static void check_ends(const char *inputs, const char *layers, const char *outputs)
{
    check_network((trial_plan){inputs, layers, .outputs = outputs});
}

static void inputs_and_outputs_of_other_shapes(void **state)
{
    check_ends("3x6x5,7,2x9",
               "conv a filters=4 kernel=3 from=input\ndense b outputs=4 from=input2\n"
               "mul c from=a,b\ntanh d from=input3",
               "d,c");
}

/* The first of each pair would otherwise be fused away, or have its gradient overwritten. */
static void an_output_feeds_another(void **state)
{
    check_ends("3x6x5", "conv a filters=4 kernel=3\nbatchnorm b\nsilu c", "a,b,c");
    check_ends("3x6x5", "batchnorm a\nsilu b\nsigmoid c from=a\ntanh d from=a", "b,a,c,d");
    check_ends("3x6x5", "relu a\nmaxpool b kernel=2", "b,a");
    check_ends("3x6x5,3x6x5", "batchnorm a from=input\nadd b from=a,input2\ntanh c", "c,b,input2");
}

static void one_node_is_two_outputs(void **state)
{
    check_ends("3x6x5", "conv a filters=4 kernel=3", "a,a");
    check_ends("3x6x5", "batchnorm a", "a,a,a");
    check_ends("3x6x5", "tanh a\ndropout b rate=0", "a,b");
}

static void an_input_is_an_output(void **state)
{
    check_ends("3x6x5", "conv a filters=4 kernel=3", "bare,a");
    check_ends("3x6x5,4", "conv a filters=4 kernel=3 from=input", "a,bare2,input2,bare2");
}

static void ends_that_make_no_sense_are_refused(void **state)
{
    trial t;
    ASSERT_FAILS(trial_create((trial_plan){"3,3", .layers = "tanh from=input"}, &t, &last_error),
                 PLEAT_ERROR_ARGUMENT, "nothing uses the result of 'input2'");
    ASSERT_FAILS(graph_add_input(&t.graph, "late", vector_shape(1), 0, &last_error),
                 PLEAT_ERROR_ARGUMENT, "must come before the layers");
    for (int i = 0; i < MAX_OUTPUTS; i++)
        ASSERT_OK(graph_add_output(&t.graph, 0, &last_error));
    ASSERT_FAILS(graph_add_output(&t.graph, 0, &last_error), PLEAT_ERROR_ARGUMENT, "at most 16");
    trial_free(&t);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(inputs_and_outputs_of_other_shapes),
        cmocka_unit_test(an_output_feeds_another),
        cmocka_unit_test(one_node_is_two_outputs),
        cmocka_unit_test(an_input_is_an_output),
        cmocka_unit_test(ends_that_make_no_sense_are_refused),
    };
    return choose_device(argc, argv) ? cmocka_run_group_tests(tests, NULL, NULL) : SKIPPED;
}
