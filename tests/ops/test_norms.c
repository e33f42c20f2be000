/* Instance, group and layer norm among other layers, and as exporters write them. */
#include "harness/everywhere.h"
#include "onnx_support.h"

typedef struct {
    int tables, joins, gatherings;
} deferrals;

static void count_deferrals(const net *network, void *user)
{
    deferrals found = {0}, *most = user;
    for (const layer *l = network->layers; l < network->layers + network->graph.count; l++) {
        found.tables += l->node->fused.gives_table;
        found.joins += l->node->fused.deferred.count > 1;
        found.gatherings += l->node->fused.gathers_moments;
    }
    if (found.tables > most->tables)
        *most = found;
}

static void check_deferrals(const char *input, const char *layers, deferrals expected)
{
    trial t;
    deferrals found = {0};
    ASSERT_OK(trial_create((trial_plan){input, layers, .samples = 2, .has_inner_kinks = true}, &t,
                           &last_error));
    check_everywhere(&t, count_deferrals, &found);
    assert_memory_equal(&found, &expected, sizeof found);
    trial_free(&t);
}

#define CONV "conv filters=16 kernel=3 pad=1"

static void convolutions_take_over_the_norms_between_them(void **state)
{
    check_deferrals("1x6x6",
                    CONV
                    "\ninstancenorm\nleaky_relu skip\nconv filters=16 kernel=2 stride=2\n"
                    "groupnorm groups=4\nrelu\nconv_transpose up filters=16 kernel=2 stride=2\n"
                    "concat from=up,skip\n" CONV "\ngroupnorm groups=2 affine=no\n"
                    "conv last filters=16 kernel=1\nadd from=last,up",
                    (deferrals){.tables = 3, .joins = 1, .gatherings = 3});
}

static void other_readers_get_the_norm_itself(void **state)
{
    check_deferrals("16x3x4",
                    "instancenorm a\nconv b filters=16 kernel=1\nadd from=a,b\ninstancenorm\n"
                    "leaky_relu slope=2\nconv filters=16 kernel=1\ninstancenorm\nrelu\n"
                    "conv filters=2 kernel=1",
                    (deferrals){.tables = 1, .gatherings = 1});
}

enum { JOINS = 1, TAKES_BOTH = 2, SPARES_BIAS = 4 };

static void note_training(const net *network, void *user)
{
    for (const layer *l = network->layers; l < network->layers + network->graph.count; l++) {
        const char *algo = l->algos[PLEAT_GRAD_WEIGHT];
        if (algo)
            *(int *)user |= (l->node->fused.deferred.count > 1 ? JOINS : 0) |
                            (strstr(algo, "-both-") ? TAKES_BOTH : 0) |
                            (l->node->fused.bias_cancels ? SPARES_BIAS : 0);
    }
}

static void check_training(const char *input, const char *layers, int expected)
{
    trial t;
    int found = 0;
    ASSERT_OK(trial_create((trial_plan){input, layers, .samples = 2}, &t, &last_error));
    check_everywhere(&t, note_training, &found);
    assert_int_equal(found, expected);
    trial_free(&t);
}

static void training_spares_copies_and_sweeps(void **state)
{
    check_training("16x12x12,16x12x12", "concat from=input,input2\n" CONV "\ninstancenorm",
                   JOINS | TAKES_BOTH | SPARES_BIAS);
    check_training(
        "16x3x5", "concat from=input,input\nconv filters=2 kernel=3 stride=1x2\ngroupnorm groups=1",
        JOINS);
    check_training("2x3x5", "conv a filters=2 kernel=1\ninstancenorm b\nadd from=a,b", 0);
}

static void a_large_mean_drowns_no_deviation(void **state)
{
    check_network((trial_plan){"3x9x33", "instancenorm", .input_mean = 4096});
    check_network((trial_plan){"6x5x7", "groupnorm groups=2", .input_mean = 4096});
}

static void large_samples_are_cut_into_parts(void **state)
{
    check_network((trial_plan){"3x101x111", "instancenorm affine=no", .samples = 1});
    check_network((trial_plan){"5x23x25", "layernorm a\nadd from=a,a", .samples = 1});
}

static void check_import(const char *input, const char *nodes, const char *layers)
{
    pleat_model *model;
    ASSERT_OK(import_sketch(17, input, nodes, &model));
    assert_string_equal(strchr(layers_of(model), ';') + 1, layers);
    pleat_model_destroy(model);
}

#define MOMENTS(axes) \
    "m = ReduceMean x axes=" axes "; d = Sub x m; q = Pow d 2.0; v = ReduceMean q axes=" axes "; "
#define DIVIDED "e = Add v 0.5; s = Sqrt e; y = Div d s"

static void the_axes_of_a_chain_tell_its_kind(void **state)
{
    check_import("Nx6x4x5", MOMENTS("[1]") DIVIDED, "layernorm layernorm_1 eps=0.5 affine=no;");
    check_import("Nx6x4x5", MOMENTS("[2,-1]") DIVIDED,
                 "instancenorm instancenorm_1 eps=0.5 affine=no;");
    check_import("Nx6x4x5", MOMENTS("[1,2,3]") DIVIDED,
                 "groupnorm groupnorm_1 groups=1 eps=0.5 affine=no;");
    check_import("Nx6x4x5",
                 "q = Mul x x; v = ReduceMean q axes=[1]; e = Add v 0.5; s = Sqrt e; y = Div x s",
                 "layernorm layernorm_1 center=no eps=0.5 affine=no;");
}

#define GROUPED                                                                      \
    "g = Reshape x [0,2,-1]; n = InstanceNormalization g !ones:2:1,1 !zeros:2:0,0; " \
    "r = Reshape n [0,6,4,5]; "

static void products_and_sums_become_its_parameters(void **state)
{
    check_import("Nx6x4x5", GROUPED "w = Mul r norm.weight:6x1x1; y = Add w norm.bias:6x1x1",
                 "groupnorm norm groups=2;");
    check_import("Nx6x4x5", MOMENTS("[1]") DIVIDED "; z = Mul norm.weight:1x6x1x1 y",
                 "layernorm norm eps=0.5 bias=no;");
    check_import("Nx3x4x5x6",
                 "t = Transpose x perm=[0,4,1,2,3]; a = Relu t; b = Transpose a perm=[0,2,3,4,1]; "
                 "g = Reshape b [-1,3,4,5,2,3]; m = ReduceMean g axes=[1,2,3,5]; d = Sub g m; "
                 "q = Mul d d; v = ReduceMean q axes=[1,2,3,5]; r = ReduceMean d axes=[1,2,3,5]; "
                 "p = Mul r r; l = Sub v p; c = Max l 0.0; e = Add c 0.5; s = Sqrt e; "
                 "i = Reciprocal s; w = Mul i norm.weight:1x1x1x1x2x3; n = Mul d w; "
                 "z = Add n norm.bias:1x1x1x1x2x3; y = Reshape z [-1,3,4,5,6]",
                 "relu relu_1;groupnorm norm groups=2 eps=0.5;output from=norm channels_last=yes;");
    check_import("Nx6",
                 MOMENTS("[-1]") "e = Add v 0.5; s = Sqrt e; i = Reciprocal s; "
                                 "g = Mul i norm.weight:6; a = Mul x g; b = Mul m g; "
                                 "c = Sub norm.bias:6 b; y = Add a c",
                 "layernorm norm eps=0.5;");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(convolutions_take_over_the_norms_between_them),
        cmocka_unit_test(other_readers_get_the_norm_itself),
        cmocka_unit_test(training_spares_copies_and_sweeps),
        cmocka_unit_test(a_large_mean_drowns_no_deviation),
        cmocka_unit_test(large_samples_are_cut_into_parts),
        cmocka_unit_test(the_axes_of_a_chain_tell_its_kind),
        cmocka_unit_test(products_and_sums_become_its_parameters),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
