/* Chains of small nodes, broadcasting and reductions in ONNX. onnx_support.h explains the notation.
 */
#include <math.h>
#include <stdio.h>

#include "graph/op.h"
#include "onnx_support.h"

typedef struct {
    const char *nodes, *kinds;
} layers_case;

/* `kinds` has the first word of each layer's line. */
static void check_kinds(const layers_case *cases, int64_t count)
{
    for (const layers_case *c = cases; c < cases + count; c++) {
        pleat_model *model;
        text_buffer kinds = {0};
        ASSERT_OK(import_sketch(17, "Nx2x3x3", c->nodes, &model));
        for (int i = 1; i < model->graph.count; i++)
            text_append(&kinds, "%s%s", i > 1 ? " " : "", model->graph.nodes[i].op->name);
        if (!kinds.chars || strcmp(kinds.chars, c->kinds) != 0)
            fail_msg("'%s' becomes '%s', not '%s'", c->nodes, kinds.chars ? kinds.chars : "",
                     c->kinds);
        free(kinds.chars);
        pleat_model_destroy(model);
    }
}

#define ERF_GATE "d = Div x 1.4142135; e = Erf d; g = Add e 1.0; "
#define RAMP "a = Add x 3.0; r = Clip a 0.0 6.0; "

static void chains_are_found_in_any_order(void **state)
{
    const layers_case cases[] = {
        {ERF_GATE "m = Mul x g; y = Mul m 0.5", "gelu"},
        {ERF_GATE "h = Mul 0.5 x; y = Mul g h", "gelu"},
        {"n = Neg x; s = Mul n 0.70710677; e = Erf s; g = Sub 1.0 e; h = Mul g 0.5; y = Mul x h",
         "gelu"},
        {"q = Mul x x; c = Mul x q; t = Mul c 0.044715; s = Add x t; u = Mul 0.7978846 s; v = Tanh "
         "u; g = Add 1.0 v; m = Mul x g; y = Mul 0.5 m",
         "gelu_tanh"},
        {RAMP "y = Div r 6.0", "hard_sigmoid"},
        {RAMP "g = Div r 6.0; y = Mul g x", "hard_swish"},
        {RAMP "m = Mul x r; y = Mul m 0.16666667", "hard_swish"},
        {"g = HardSigmoid x alpha=0.16666667; y = Mul x g", "hard_swish"},
        {"s = Softplus x; t = Tanh s; y = Mul t x", "mish"},
        {"s = Sigmoid x; a = Mul x s; t = Sigmoid a; y = Mul a t", "silu silu"},
    };
    check_kinds(cases, COUNT_OF(cases));
}

static void near_misses_are_imported_node_by_node(void **state)
{
    const layers_case cases[] = {
        {ERF_GATE "m = Mul x g; y = Mul m 0.501", "conv erf batchnorm mul batchnorm"},
        {ERF_GATE "m = Mul x g; h = Mul m 0.5; y = Add h e",
         "conv erf batchnorm mul batchnorm add"},
        {"g = HardSigmoid x; y = Mul x g", "hard_sigmoid mul"},
        {RAMP "y = Div 6.0 r", "conv relu6 constant div"},
    };
    check_kinds(cases, COUNT_OF(cases));
}

#define CONV "c = Conv x w:2x2x1x1 b:2; "

static void only_layer_scales_learn(void **state)
{
    const layers_case cases[] = {
        {CONV "m = Mul c gamma:2x1x1; y = Add m x", "conv scale add"},
        {"t = Transpose x perm=[0,2,3,1]; p = MatMul t w:2x2; m = Mul gamma:2 p; u = Transpose m "
         "perm=[0,3,1,2]; y = Add x u",
         "conv scale add"},
        {"p = Mul x x; m = Mul gamma:2x1x1 p; y = Add beta:2x1x1 m", "mul scale"},
        {CONV "y = Mul c gamma:2x1x1", "conv batchnorm"},
        {CONV "m = Mul c !gamma:2x1x1; y = Add m x", "conv batchnorm add"},
        {CONV "m = Mul c gamma:2x1x1; s = Add m beta:2x1x1; y = Add s x", "conv batchnorm add"},
    };
    check_kinds(cases, COUNT_OF(cases));
}

static void values_broadcast_and_reduce_in_any_view(void **state)
{
    const struct {
        int opset;
        const char *nodes;
        float expected[4]; /* for the channels (1, 2) and (4, 3) */
    } cases[] = {
        {17, "y = Sub c:2 x", {0, 0, -3, -1}},
        {6, "y = Div x c:2 axis=1 broadcast=1", {1, 2, 2, 1.5F}},
        {17, "t = Transpose x perm=[0,2,1]; m = ReduceMax t axes=[1]; y = Sub t m", {-1, 0, 0, -1}},
        {17, "s = ReduceSum x [1]; p = ReduceProd x axes=[2]; y = Add s p", {7, 7, 17, 17}},
        {17, "a = ArgMax x axis=2; i = Cast a to=6; f = Cast i to=1; y = Mul x f", {1, 2, 0, 0}},
        {17,
         "k = ReduceMean w:2x2 axes=[0] keepdims=0; m = Min k 2.5; y = Pow x m",
         {1, 5.656854F, 16, 15.588457F}},
        {17, "y = Max x 1.5 c:2x1:0,3.5", {1.5F, 2, 4, 3.5F}},
        {17, "b = Mul x 100.0; l = ReduceLogSumExp b axes=[1]; y = Sub b l", {-300, -100, 0, 0}},
        {11, "y = Softmax x", {0.0320586F, 0.0871443F, 0.6439143F, 0.2368828F}},
        {13, "y = Softmax x axis=1", {0.0474259F, 0.2689414F, 0.9525741F, 0.7310586F}},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        pleat_model *model;
        ASSERT_OK(import_sketch(cases[i].opset, "Nx2x2", cases[i].nodes, &model));
        float *output = run_model(model, (float[]){1, 2, 4, 3}, 1);
        for (int j = 0; j < 4; j++)
            if (!(fabsf(output[j] - cases[i].expected[j]) <= 1e-5F))
                fail_msg("value %d of '%s' is %g", j, cases[i].nodes, output[j]);
        free(output);
        pleat_model_destroy(model);
    }
}

/* Each link may be inside a chain, so it waits for the next; but not without end. */
static void a_long_run_of_links_is_imported(void **state)
{
    text_buffer nodes = {0};
    text_append(&nodes, "v0 = Relu x");
    for (int i = 0; i < 30; i++)
        text_append(&nodes, "; a%d = Add v%d 1.0; r%d = Clip a%d 0.0 6.0; v%d = Div r%d 1.0", i, i,
                    i, i, i + 1, i);
    pleat_model *model;
    ASSERT_OK(import_sketch(17, "Nx1", nodes.chars, &model));
    float *output = run_model(model, (float[]){-1}, 1);
    ASSERT_NEAR(output[0], 6, 0);
    free(output);
    free(nodes.chars);
    pleat_model_destroy(model);
}

static void integers_are_not_divided_as_floats(void **state)
{
    pleat_model *model;
    ASSERT_FAILS(import_sketch(17, "Nx3", "a = ArgMax x axis=1; y = Div a 2", &model),
                 PLEAT_ERROR_UNSUPPORTED, "division of integers");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(chains_are_found_in_any_order),
        cmocka_unit_test(near_misses_are_imported_node_by_node),
        cmocka_unit_test(only_layer_scales_learn),
        cmocka_unit_test(values_broadcast_and_reduce_in_any_view),
        cmocka_unit_test(a_long_run_of_links_is_imported),
        cmocka_unit_test(integers_are_not_divided_as_floats),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
