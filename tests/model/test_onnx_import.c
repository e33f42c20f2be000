/* What ONNX graphs become, and which are refused. onnx_support.h explains the notation. */
#include <math.h>
#include <stdio.h>

#include "onnx_support.h"

typedef struct {
    int opset;
    const char *input, *nodes, *expected;
} graph_case;

/* `expected` is the description's layers, after its input. */
static void check_layers(const graph_case *cases, int64_t count)
{
    for (const graph_case *c = cases; c < cases + count; c++) {
        pleat_model *model;
        ASSERT_OK(import_sketch(c->opset, c->input, c->nodes, &model));
        assert_string_equal(strchr(layers_of(model), ';') + 1, c->expected);
        pleat_model_destroy(model);
    }
}

static void check_refusals(const graph_case *cases, int64_t count, pleat_status status)
{
    for (const graph_case *c = cases; c < cases + count; c++) {
        pleat_model *model;
        if (import_sketch(c->opset, c->input, c->nodes, &model) != status)
            fail_msg("wrong status for: %s", c->nodes);
        ASSERT_CONTAINS(last_error.message, c->expected);
    }
}

#define THEN_DENSE "; y = Gemm f fc.weight:2x12 transB=1", "dense fc outputs=2 bias=no;"
#define FLATTEN_BY_SHAPE(axes)                           \
    "s = Shape x; n = Gather s 0; u = Unsqueeze n " axes \
    "; t = Concat u [-1] axis=0; f = Reshape x t"

static void every_spelling_of_flatten_is_free(void **state)
{
    const graph_case cases[] = {
        {11, "Nx3x2x2", FLATTEN_BY_SHAPE("axes=[0]") THEN_DENSE},
        {13, "Nx3x2x2", FLATTEN_BY_SHAPE("[0]") THEN_DENSE},
        {13, "5x3x2x2", FLATTEN_BY_SHAPE("[0]") THEN_DENSE},
        {18, "Nx3x2x2", "s = Shape x end=1; t = Concat s [12] axis=0; f = Reshape x t" THEN_DENSE},
        {13, "Nx3x2x2",
         "s = Shape x; n = Slice s [0] [1]; m = Cast n to=6; c = Slice s [-3] [2]; k = Mul c 4; "
         "t = Concat m k axis=0; f = Reshape x t" THEN_DENSE},
        {13, "Nx3x2x2", "t = Concat [-1,12] axis=0; f = Reshape x t" THEN_DENSE},
        {13, "Nx3x2x2", "f = Reshape x [0,-1]" THEN_DENSE},
        {13, "Nx3x2x2", "f = Reshape x [-1,12]" THEN_DENSE},
        {13, "1x3x2x2", "f = Reshape x [1,12]" THEN_DENSE},
        {13, "Nx3x2x2", "i = Identity x; f = Flatten i axis=-3" THEN_DENSE},
        {13, "Nx12x1x1", "f = Squeeze x [2,-1]" THEN_DENSE},
        {13, "Nx3x2x2", "f = Flatten x; y = Relu f", "relu relu_1;flatten flatten_2;"},
    };
    check_layers(cases, COUNT_OF(cases));
}

static void operators_become_layers(void **state)
{
    const graph_case cases[] = {
        {17, "Nx3x4x5", "y = ReduceMean x axes=[2,3]", "global_avgpool global_avgpool_1;"},
        {18, "Nx3x4x5", "y = ReduceMean x [-1,-2] keepdims=0",
         "global_avgpool global_avgpool_1;flatten flatten_2;"},
        {17, "Nx3x4x5", "g = GlobalAveragePool x; y = Flatten g",
         "global_avgpool global_avgpool_1;flatten flatten_2;"},
        {18, "Nx3x4x5", "r = Reshape x [0,3,-1]; y = ReduceMean r [2]",
         "global_avgpool global_avgpool_1;rearrange rearrange_2 shape=3x1;"},
        {17, "Nx3x4x5", "y = GlobalMaxPool x", "maxpool maxpool_1 kernel=4x5 stride=4x5;"},
        {17, "Nx1x22x22", "y = Conv x w:1x1x3x3 auto_pad=SAME_UPPER dilations=[2,2]",
         "conv y filters=1 kernel=3 pad=2 dilation=2 bias=no;"},
        {17, "Nx1x6x6", "y = Conv x w:1x1x3x3 auto_pad=SAME_UPPER strides=[2,2]",
         "conv y filters=1 kernel=3 stride=2 pad=0x0x1x1 bias=no;"},
        {17, "Nx1x6", "y = Conv x w:1x1x2 b:1 auto_pad=SAME_LOWER",
         "conv y filters=1 kernel=2 pad=0x1x0x0;"},
        {17, "Nx1x6x6", "p = Pad x [0,0,1,2,0,0,3,4]; y = Conv p w:1x1x3x3 pads=[1,0,0,0]",
         "conv y filters=1 kernel=3 pad=2x2x3x4 bias=no;"},
        {18, "Nx1x6x6", "p = Pad x [1,2] - [-1]; y = AveragePool p kernel_shape=[3,3]",
         "avgpool avgpool_1 kernel=3 stride=1 pad=0x1x0x2;"},
        {17, "Nx1x6x6", "p = Pad x [0,0,0,0,0,0,1,1] -inf; y = MaxPool p kernel_shape=[2,2]",
         "maxpool maxpool_1 kernel=2 stride=1 pad=0x0x1x1;"},
        /* How TorchScript turns PyTorch's order of paddings into ONNX's. */
        {13, "Nx1x6x6",
         "z = ConstantOfShape [4]; i = Cast z to=7; a = Concat [1,2,3,4] i axis=0; "
         "b = Reshape a [-1,2]; c = Slice b [-1] [-9223372036854775807] [0] [-1]; "
         "d = Transpose c; e = Reshape d [-1]; p = Pad x e; y = Conv p w:1x1x1x1",
         "conv y filters=1 kernel=1 pad=3x1x4x2 bias=no;"},
        {6, "Nx3x1x1", "y = Clip x min=0.0 max=6.0", "relu6 relu6_1;"},
        {13, "Nx3x1x1", "y = Clip x 0.0", "relu relu_1;"},
        {13, "Nx3x1x1", "s = Sigmoid x; y = Mul s x", "silu silu_1;"},
        {17, "Nx3x1x1", "t = Tanh x; s = Sigmoid t; y = Mul x s",
         "tanh tanh_1;sigmoid sigmoid_2;mul mul_3 from=input,sigmoid_2;"},
        {17, "Nx3x2x2", "g = GlobalAveragePool x; y = Mul g x",
         "global_avgpool global_avgpool_1;mul mul_2 from=global_avgpool_1,input;"},
        {24, "Nx3x1x1", "y = Swish x", "silu silu_1;"},
        {7, "Nx3x1x1", "y = Dropout x ratio=0.3", "dropout dropout_1 rate=0.3;"},
        {13, "Nx3x1x1", "dead = Acosh x; unused = Tanh x; y = Relu x", "relu relu_1;"},
        {13, "Nx3", "y = Relu x", "relu relu_1;"},
    };
    check_layers(cases, COUNT_OF(cases));
}

static void layers_are_named_after_their_weights(void **state)
{
    const graph_case cases[] = {
        {17, "Nx1x1x1", "y = Conv x layer1.0.conv1.weight:1x1x1x1 b:1",
         "conv layer1.0.conv1 filters=1 kernel=1;"},
        {17, "Nx1x1x1", "/layer1/layer1.0/down/down.0/Conv = Conv x Conv_7:1x1x1x1 b:1",
         "conv layer1.0.down.0 filters=1 kernel=1;"},
        {17, "Nx1", "a = Gemm x é#1_w:1x1 b:1; y = Gemm a é#1_w b",
         "dense ___1 outputs=1;dense ___1_2 outputs=1 weight_of=___1 bias_of=___1;"},
        {17, "Nx1", "t = Transpose input.weight:2x1; a = MatMul x t; y = Add a b:2",
         "dense input_1 outputs=2;"},
    };
    check_layers(cases, COUNT_OF(cases));
}

#define FIXED " constant_weight=yes constant_bias=yes;"

static void constants_and_ties_are_told_from_weights(void **state)
{
    const graph_case cases[] = {
        {17, "Nx2x2x2", "a = Sub x m:2x1x1; y = Div a 2.0",
         "conv conv_1 filters=2 kernel=1 groups=2" FIXED},
        {17, "Nx1x2x2", "a = Conv x w:2x1x1x1; b = Add a c:2x1x1; y = Add b d:2x1x1",
         "conv a filters=2 kernel=1;batchnorm batchnorm_2 eps=0" FIXED},
        {17, "Nx1x2x2", "a = Conv x w:2x1x1x1; y = Add a 1.0",
         "conv a filters=2 kernel=1 bias=no;batchnorm batchnorm_2 eps=0" FIXED},
        {17, "Nx1x2x2", "a = Conv x !blur:1x1x1x1; y = Conv a w:1x1x1x1 !b:1",
         "conv a filters=1 kernel=1 bias=no constant_weight=yes;"
         "conv y filters=1 kernel=1 constant_bias=yes;"},
        /* Some exporters keep all weights in Constant nodes. */
        {17, "Nx1x2x2", "y = Conv x !w:1x1x1x1 !b:1", "conv y filters=1 kernel=1;"},
        {17, "Nx1x2x2", "a = Conv x w:1x1x1x1; i = Identity w; y = Conv a i",
         "conv a filters=1 kernel=1 bias=no;conv y filters=1 kernel=1 bias=no weight_of=a;"},
        {17, "Nx2", "a = MatMul x w:2x3; t = Transpose w; y = MatMul a t",
         "dense a outputs=3 bias=no;dense y outputs=2 bias=no weight_of=a transposed=yes;"},
        {17, "Nx2", "a = MatMul x v:2x2; b = Add a c:2; d = MatMul b w:2x2; y = Add d c",
         "dense a outputs=2;dense d outputs=2 bias_of=a;"},
        /* An exporter has merged two biases that are still as they started. */
        {17, "Nx2", "a = Gemm x v:2x2 c:2:0,0; y = Gemm a w:2x2 c",
         "dense a outputs=2;dense y outputs=2;"},
        {17, "Nx2", "a = MatMul x w:2x2; n = Mul w -1.0; y = MatMul a n",
         "dense a outputs=2 bias=no constant_weight=yes;"
         "dense y outputs=2 bias=no constant_weight=yes;"},
    };
    check_layers(cases, COUNT_OF(cases));
    ASSERT_CONTAINS(notices, "a and y use 'w' in different forms");
}

/* With ceil_mode or without, the operator's text gives ceil((size - reach + 1) / stride). */
static void valid_pooling_takes_the_windows_that_fit(void **state)
{
    for (int i = 0; i < 96; i++) {
        const int size = 6 + i % 4, kernel = 2 + i / 4 % 2, stride = 2 + i / 8 % 2,
                  ceil = i / 16 % 2, kind = i / 32, dilation = kind == 2 ? 2 : 1;
        char input[32], pool[160];
        snprintf(input, sizeof input, "Nx1x%d", size);
        snprintf(pool, sizeof pool,
                 "y = %s x auto_pad=VALID kernel_shape=[%d] strides=[%d] dilations=[%d] "
                 "ceil_mode=%d",
                 kind ? "MaxPool" : "AveragePool", kernel, stride, dilation, ceil);
        pleat_model *model;
        ASSERT_OK(import_sketch(19, input, pool, &model));
        assert_int_equal(model->info.output[2], ceil_div(size - (kernel - 1) * dilation, stride));
        pleat_model_destroy(model);
    }
}

static void arithmetic_with_constants_keeps_its_meaning(void **state)
{
    const struct {
        const char *input, *nodes;
        int layers;
        float expected[2]; /* for the image (1, 2) */
    } cases[] = {
        {"Nx2", "y = Gemm x w:2x2 c:1x2 alpha=2.0 beta=0.5", 2, {14.5F, 21}},
        {"Nx2", "y = Gemm x w:2x2 3.0 transB=1", 2, {8, 14}},
        {"Nx2", "a = MatMul x w:2x2; b = Sub c:2 a; y = Div b d:2:2,-4", 2, {-3, 2}},
        /* The product has another reader, so its weights must not change. */
        {"Nx2", "a = MatMul x w:2x2; i = Identity a; b = Mul i 2.0; y = Add a b", 3, {21, 30}},
        /* Standardised weights: (1, 5) and (8, 2) become (-1, 1) and (1, -1), before their gains
         * and shifts. The running statistics are not computed, and here could not be. */
        {"Nx2",
         "m = Acosh u:2; s = BatchNormalization w:1x2x2:1,5,8,2 g:2:2,3 b:2:0,1 m m epsilon=0.0 "
         "training_mode=1; r = Reshape s [2,2]; y = Gemm x r transB=1",
         1,
         {2, 0}},
        {"Nx2",
         "s = BatchNormalization w:2x2:1,8,7,2 g:2:6,12 b:2:0,1 m:2 v:2 epsilon=27.0 "
         "training_mode=1; y = MatMul x s",
         1,
         {3, -3}},
        {"Nx2",
         "s = BatchNormalization w:2x2 g:2:2,3 b:2:0,1 m:2 v:2:4,9 epsilon=0.0; y = MatMul x s",
         1,
         {4, 7}},
        /* The padding is added after the mean is taken off. */
        {"Nx2x1x1",
         "a = Sub x m:2x1x1:3,6; b = Div a s:1x2x1x1; y = Conv b w:2x1x1x2 group=2 pads=[0,0,0,1]",
         2,
         {-2, -6}},
        {"Nx2x1x1",
         "a = BatchNormalization x g:2 b:2 m:2:0,0 v:2:4,4 epsilon=0.0; u = Unsqueeze k:2 [1,2]; "
         "c = Mul a u; y = Add c 1.0",
         2,
         {2.5F, 9}},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        pleat_model *model;
        ASSERT_OK(import_sketch(17, cases[i].input, cases[i].nodes, &model));
        float *output = run_model(model, (float[]){1, 2}, 1);
        assert_int_equal(model->graph.count - 1, cases[i].layers);
        ASSERT_NEAR(output[0], cases[i].expected[0], 1e-5);
        ASSERT_NEAR(output[1], cases[i].expected[1], 1e-5);
        free(output);
        pleat_model_destroy(model);
    }
}

/* The gate of a squeeze-and-excite block, made by convolutions as in EfficientNet, and by dense
 * layers and a reshape as in SENet. */
static void squeeze_and_excite_blocks_scale_each_channel(void **state)
{
    const char *const blocks[] = {
        "g = GlobalAveragePool x; a = Conv g v:1x2x1x1:1,-0.25; r = Relu a; "
        "b = Conv r w:2x1x1x1:1,-2; s = Sigmoid b; y = Mul s x",
        "g = ReduceMean x axes=[2,3] keepdims=0; a = MatMul g v:2x1:1,-0.25; r = Relu a; "
        "b = MatMul r w:1x2:1,-2; s = Sigmoid b; u = Reshape s [0,2,1,1]; y = Mul x u"};
    float image[] = {1, 3, 2, 6}; /* the means are 2 and 4, so the hidden unit is 1 */
    const double gates[] = {1 / (1 + exp(-1)), 1 / (1 + exp(2))};
    for (int i = 0; i < COUNT_OF(blocks); i++) {
        pleat_model *model;
        ASSERT_OK(import_sketch(17, "Nx2x1x2", blocks[i], &model));
        assert_true(same_shape(graph_output(&model->graph), image_shape(2, 1, 2)));
        float *output = run_model(model, image, 1);
        for (int j = 0; j < COUNT_OF(image); j++)
            ASSERT_NEAR(output[j], image[j] * gates[j / 2], 4 * 0x1p-24 * image[j]);
        free(output);
        pleat_model_destroy(model);
    }
}

static void open_sizes_are_filled_and_a_final_softmax_is_left_off(void **state)
{
    pleat_model *model;
    ASSERT_OK(
        import_sketch(17, "Nx1xHxW", "p = GlobalAveragePool x; y = Softmax p axis=1", &model));
    assert_string_equal(layers_of(model), "input 1x224x224;global_avgpool global_avgpool_1;");
    assert_true(model->info.free_size);
    ASSERT_CONTAINS(notices, "ends in a softmax");
    pleat_model_destroy(model);
    ASSERT_OK(import_file("sketch.onnx", image_shape(3, 20, 30), &model));
    ASSERT_CONTAINS(layers_of(model), "input 1x20x30;");
    pleat_model_destroy(model);
}

static void what_pleat_cannot_compute_is_named(void **state)
{
    const graph_case cases[] = {
        {17, "Nx3", "a = Acosh x; b = Det a; c = Acosh b; y = Relu c", "operators: Acosh, Det"},
        {17, "Nx3", "y = Relu x slope=0.1", "Relu 'y': attribute 'slope' is not supported"},
        {17, "Nx1", "s = Squeeze x [1]; y = Softmax s", "keep the batch"},
        {17, "Nx3x2x2", "r = Reshape x [-1,6]; y = Relu r", "keep the batch"},
        {17, "Nx3x2x2", "r = Reshape x [1,-1]; y = Relu r", "keep the batch"},
        {17, "Nx4", "s = Shape x; t = Add s [2,0]; y = Reshape x t", "size of the batch"},
        {17, "Nx2x2x2", "g = ReduceMean x axes=[2,3] keepdims=0; y = Mul x g", "keep the batch"},
        {17, "Nx2x4x4", "p = MaxPool x kernel_shape=[1,3]; y = Mul x p", "cannot broadcast"},
        {17, "Nx1x4x4", "p = Pad x [0,0,1,1,0,0,1,1] mode=mirror", "mode 'mirror'"},
        {17, "Nx3x4x4", "p = Pad x [0,-1,0,0,0,0,0,0]", "not supported on the channels"},
        {17, "Nx1", "y = BatchNormalization x g:1 b:1 m:1 v:1 training_mode=1", "training_mode"},
        {17, "Nx2", "s = BatchNormalization w:1x2 x b:2 m:2 v:2; y = Add x s",
         "depends on the image"},
        {17, "Nx3", "y = Dropout x 0.5 1", "training_mode"},
        {17, "Nx3", "y = Cast x to=7", "depends on the image"},
        {17, "Nx3", "c = ConstantOfShape [99999,99999]; y = Add x c", "too large to fold"},
    };
    check_refusals(cases, COUNT_OF(cases), PLEAT_ERROR_UNSUPPORTED);
}

static void graphs_that_make_no_sense_are_refused(void **state)
{
    const graph_case cases[] = {
        {17, "Nx3", "y = Relu z", "nothing defines 'z'"},
        {17, "Nx3", "y = Relu x; y = Tanh x", "'y' is defined twice"},
        {17, "Nx3", "a = Add x y; y = Relu a", "'y' is read before it is computed"},
        {17, "Nx3", "y = Gemm x", "input 2 is missing"},
        {17, "Nx3", "y = Flatten x axis=1.0", "'axis' has the wrong type"},
        {17, "Nx3", "y = MatMul x w:2x3", "an input of Nx3 does not fit weights of 2x3"},
        {17, "Nx2x4x4", "y = Conv x w:1x3x1x1", "'w' is 1x3x1x1, but an input of Nx2x4x4 needs"},
        {17, "Nx1x4x4", "y = Conv x w:1x1x1x1 strides=[1]", "'strides' should have 2 entries"},
        {17, "Nx3", "s = Shape x; n = Gather s 2; y = Reshape x n", "index 2 is out of range"},
    };
    check_refusals(cases, COUNT_OF(cases), PLEAT_ERROR_DATA);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_of_flatten_is_free),
        cmocka_unit_test(operators_become_layers),
        cmocka_unit_test(layers_are_named_after_their_weights),
        cmocka_unit_test(constants_and_ties_are_told_from_weights),
        cmocka_unit_test(valid_pooling_takes_the_windows_that_fit),
        cmocka_unit_test(arithmetic_with_constants_keeps_its_meaning),
        cmocka_unit_test(squeeze_and_excite_blocks_scale_each_channel),
        cmocka_unit_test(open_sizes_are_filled_and_a_final_softmax_is_left_off),
        cmocka_unit_test(what_pleat_cannot_compute_is_named),
        cmocka_unit_test(graphs_that_make_no_sense_are_refused),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
