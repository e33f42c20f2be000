/* Random chains of the operators that move values, beside plain loops over row-major arrays. All
 * numbers are small integers, so the results are exact. */
#include <math.h>
#include <stdio.h>

#include "onnx_support.h"

enum { SAMPLES = 2, MOST_VALUES = 4096, MOST_RANK = 6 };

typedef struct {
    onnx_shape shape;
    float values[MOST_VALUES];
} array;

typedef struct {
    rng r;
    int first_axis; /* that operators may touch: 1 leaves the batch alone */
    array now;
    text_buffer nodes;
    char name[16]; /* of the value that `now` is */
    int count;
} chain;

static int any_axis(chain *c)
{
    return (int)between(&c->r, c->first_axis, c->now.shape.rank - 1);
}

static sizes_text listed(const int64_t *numbers, int64_t count)
{
    sizes_text text = {"["};
    for (int i = 0; i < count; i++)
        snprintf(text.chars + strlen(text.chars), 8, "%d%c", (int)numbers[i],
                 i + 1 < count ? ',' : ']');
    return text;
}

/* Starts a node that reads the chain's value. */
static void start_node(chain *c, const char *op_type)
{
    text_append(&c->nodes, "%sv%d = %s %s", c->count ? "; " : "", c->count, op_type, c->name);
    snprintf(c->name, sizeof c->name, "v%d", c->count++);
}

/* Index i of the axis becomes what indices[i] was. */
static void take(chain *c, int axis, const int64_t *indices, int64_t count)
{
    const array old = c->now;
    const int64_t inner = shape_span(&old.shape, axis + 1, old.shape.rank);
    c->now.shape.dims[axis] = count;
    for (int64_t i = 0; i < shape_count(&c->now.shape); i++)
        c->now.values[i] =
            old.values[(i / inner / count * old.shape.dims[axis] + indices[i / inner % count]) *
                           inner +
                       i % inner];
}

static void transpose(chain *c)
{
    const array old = c->now;
    const int rank = old.shape.rank;
    int64_t perm[MAX_AXES] = {0};
    rng_permutation(&c->r, perm + c->first_axis, rank - c->first_axis);
    for (int i = 0; i < rank; i++) {
        perm[i] += i < c->first_axis ? 0 : c->first_axis;
        c->now.shape.dims[i] = old.shape.dims[perm[i]];
    }
    for (int64_t i = 0; i < shape_count(&old.shape); i++) {
        int64_t from = 0;
        for (int64_t axis = rank - 1, rest = i; axis >= 0; rest /= c->now.shape.dims[axis--])
            from +=
                rest % c->now.shape.dims[axis] * shape_span(&old.shape, (int)perm[axis] + 1, rank);
        c->now.values[i] = old.values[from];
    }
    start_node(c, "Transpose");
    text_append(&c->nodes, " perm=%s", listed(perm, rank).chars);
}

static void reshape(chain *c)
{
    onnx_shape *s = &c->now.shape;
    int64_t rest = shape_span(s, c->first_axis, s->rank);
    s->rank = (int)between(&c->r, c->first_axis + 1, MOST_RANK);
    for (int i = c->first_axis; i < s->rank; i++) {
        s->dims[i] = i + 1 < s->rank ? greatest_common_divisor(rest, between(&c->r, 1, 6)) : rest;
        rest /= s->dims[i];
    }
    onnx_shape asked = *s;
    asked.dims[0] = c->first_axis ? 0 : asked.dims[0];
    asked.dims[rng_below(&c->r, s->rank)] = -1;
    start_node(c, "Reshape");
    text_append(&c->nodes, " %s", listed(asked.dims, s->rank).chars);
}

static void cut(chain *c)
{
    const int axis = any_axis(c);
    const int64_t size = c->now.shape.dims[axis], start = rng_below(&c->r, size),
                  step = between(&c->r, 1, 2) * (start > size / 2 ? -1 : 1),
                  length = between(&c->r, size / 2 + 1, size + 1);
    int64_t indices[MOST_VALUES] = {0}, count = 0;
    for (int64_t i = start; i >= 0 && i < size && llabs(i - start) < length; i += step)
        indices[count++] = i;
    take(c, axis, indices, count);
    start_node(c, "Slice");
    text_append(&c->nodes, " [%d] [%d] [%d] [%d]", (int)start,
                (int)(step > 0 ? start + length : start - length - size), axis, (int)step);
}

static void gather(chain *c)
{
    const int axis = any_axis(c);
    const int64_t size = c->now.shape.dims[axis], count = between(&c->r, 1, min64(2 * size, 6));
    int64_t indices[6] = {0};
    for (int i = 0; i < count; i++)
        indices[i] = rng_below(&c->r, size);
    take(c, axis, indices, count);
    indices[0] -= size;
    start_node(c, "Gather");
    text_append(&c->nodes, " %s axis=%d", listed(indices, count).chars, axis);
}

static void double_axis(chain *c)
{
    const int axis = any_axis(c);
    const int64_t size = c->now.shape.dims[axis];
    int64_t indices[MOST_VALUES] = {0}, repeats[MAX_AXES] = {1, 1, 1, 1, 1, 1, 1, 1};
    for (int64_t i = 0; i < 2 * size; i++)
        indices[i] = i % size;
    take(c, axis, indices, 2 * size);
    repeats[axis] = 2;
    if (rng_below(&c->r, 2)) {
        start_node(c, size == 1 ? "Expand" : "Tile");
        text_append(&c->nodes, " %s", listed(repeats, c->now.shape.rank).chars);
        return;
    }
    char source[sizeof c->name];
    memcpy(source, c->name, sizeof source);
    start_node(c, "Neg");
    start_node(c, "Concat");
    text_append(&c->nodes, " %s axis=%d", source, axis - c->now.shape.rank);
    const int64_t half = size * shape_span(&c->now.shape, axis + 1, c->now.shape.rank);
    for (int64_t i = 0; i < shape_count(&c->now.shape); i++)
        c->now.values[i] *= i / half % 2 ? 1 : -1;
}

/* The matrix holds 1, 2, 3 and so on. */
static void multiply(chain *c)
{
    const array old = c->now;
    int64_t *last = &c->now.shape.dims[old.shape.rank - 1];
    const int64_t features = *last, units = 2;
    float largest = 0;
    for (int64_t i = 0; i < shape_count(&old.shape); i++)
        largest = fmaxf(largest, fabsf(old.values[i]));
    if (largest * (float)(features * features * units) > 0x1p22F)
        return;
    *last = units;
    for (int64_t i = 0; i < shape_count(&c->now.shape); i++) {
        c->now.values[i] = 0;
        for (int64_t k = 0; k < features; k++)
            c->now.values[i] +=
                old.values[i / units * features + k] * (float)(1 + k * units + i % units);
    }
    start_node(c, "MatMul");
    text_append(&c->nodes, " w%d:%dx%d", c->count, (int)features, (int)units);
}

/* Takes off the sums over some axes, which broadcasts them. */
static void centre(chain *c)
{
    const array old = c->now;
    const onnx_shape *s = &old.shape;
    array sums = {0};
    int64_t axes[MAX_AXES], count = 0, places[MOST_VALUES] = {0};
    double total = 0;
    const int first = any_axis(c), end = (int)between(&c->r, first + 1, s->rank);
    for (int axis = first; axis < end; axis++)
        axes[count++] = axis;
    const int64_t inner = shape_span(s, end, s->rank), run = shape_span(s, first, s->rank);
    for (int64_t i = 0; i < shape_count(s); i++) {
        places[i] = i / run * inner + i % inner;
        sums.values[places[i]] += old.values[i];
        total += fabsf(old.values[i]);
    }
    if (total > 0x1p22)
        return;
    for (int64_t i = 0; i < shape_count(s); i++)
        c->now.values[i] = sums.values[places[i]] - old.values[i];
    char source[sizeof c->name];
    memcpy(source, c->name, sizeof source);
    start_node(c, "ReduceSum");
    text_append(&c->nodes, " %s", listed(axes, count).chars);
    start_node(c, "Sub");
    text_append(&c->nodes, " %s", source);
}

static void check_output(const chain *c, const char *input, const pleat_model *model, float *x)
{
    const pleat_model_end *end = model->info.outputs;
    const int64_t n = model->info.inputs->has_batch ? SAMPLES : 1;
    onnx_shape shape = {.rank = (int)end->rank};
    memcpy(shape.dims, end->shape, sizeof shape.dims);
    shape.dims[0] = end->has_batch ? n : shape.dims[0];
    /* One number for each sample is a classifier's single logit. */
    shape.rank -= c->now.shape.rank == 1 && shape.rank == 2 && shape.dims[1] == 1;
    bool same = shape.rank == c->now.shape.rank;
    for (int i = 0; same && i < shape.rank; i++)
        same = shape.dims[i] == c->now.shape.dims[i];
    float *y = run_model(model, x, n);
    for (int64_t i = 0; same && i < shape_count(&shape); i++)
        same = y[i] == c->now.values[i];
    free(y);
    if (!same)
        fail_msg("%s: %s\nis computed wrongly as %s", input, c->nodes.chars, layers_of(model));
}

static void check_chain(uint64_t seed, int first_axis)
{
    static void (*const steps[])(chain *) = {transpose, transpose,   reshape,  reshape, cut,
                                             gather,    double_axis, multiply, centre};
    chain c = {{seed}, first_axis, .name = "x"};
    onnx_shape *s = &c.now.shape;
    *s = (onnx_shape){(int)between(&c.r, 2, 5), {SAMPLES}};
    for (int i = 1; i < s->rank; i++)
        s->dims[i] = between(&c.r, 1, 4);
    for (int64_t i = 0; i < shape_count(s); i++)
        c.now.values[i] = (float)(i + 1);
    array x = c.now;
    sizes_text input = format_sizes(s->dims, s->rank);
    input.chars[0] = first_axis ? 'N' : input.chars[0];
    for (int64_t left = between(&c.r, 2, 7); left > 0 || c.count == 0; left--)
        if (shape_count(s) <= MOST_VALUES / 2)
            steps[rng_below(&c.r, COUNT_OF(steps))](&c);

    pleat_model *model, *back;
    if (import_sketch(17, input.chars, c.nodes.chars, &model) != PLEAT_OK)
        fail_msg("%s: %s\n%s", input.chars, c.nodes.chars, last_error.message);
    check_output(&c, input.chars, model, x.values);
    if (seed % 4 == 0) {
        ASSERT_OK(pleat_model_export_onnx(plain_context(), model, "back.onnx", NULL, &last_error));
        if (import_file("back.onnx", (tensor_shape){0}, &back) != PLEAT_OK)
            fail_msg("%s\n%s", layers_of(model), last_error.message);
        check_output(&c, input.chars, back, x.values);
        pleat_model_destroy(back);
    }
    pleat_model_destroy(model);
    free(c.nodes.chars);
}

enum { CHAINS = 200 };

static void chains_that_keep_the_batch_are_exact(void **state)
{
    for (uint64_t seed = 0; seed < CHAINS; seed++)
        check_chain(seed, 1);
}

static void chains_that_mix_a_fixed_batch_are_exact(void **state)
{
    for (uint64_t seed = 0; seed < CHAINS; seed++)
        check_chain(seed, 0);
}

#define SIZES_OF_X "s = Shape x; n = Slice s [0] [1]; "

static void only_real_moves_become_layers(void **state)
{
    const struct {
        const char *input, *nodes, *layers;
    } cases[] = {
        /* ConvNeXt's block. */
        {"Nx3x4x5",
         "t = Transpose x perm=[0,2,3,1]; m = MatMul t w:3x2; r = Relu m; "
         "y = Transpose r perm=[0,3,1,2]",
         "input 3x4x5;conv m filters=2 kernel=1 bias=no;relu relu_2;"},
        /* Keras's images, with several channels and with one. */
        {"Nx4x5x3",
         "t = Transpose x perm=[0,3,1,2]; c = Conv t w:2x3x1x1; y = Transpose c perm=[0,2,3,1]",
         "input 3x4x5 channels_last=yes;conv c filters=2 kernel=1 bias=no;"
         "output from=c channels_last=yes;"},
        {"Nx4x5x1", "t = Reshape x [-1,1,4,5]; y = Conv t w:2x1x1x1",
         "input 1x4x5 channels_last=yes;conv y filters=2 kernel=1 bias=no;"},
        /* TensorFlow's dense layer on an image, which folds the pixels into the batch. */
        {"Nx3x4x5",
         "t = Transpose x perm=[0,2,3,1]; s = Shape t; l = Gather s [0,1,2]; p = ReduceProd l; "
         "f = Concat p [3] axis=0; r = Reshape t f; m = MatMul r w:3x2; g = Concat l [2] axis=0; "
         "u = Reshape m g; y = Transpose u perm=[0,3,1,2]",
         "input 3x4x5;conv m filters=2 kernel=1 bias=no;"},
        {"Nx6x2x2",
         "r = Reshape x [0,2,3,2,2]; t = Transpose r perm=[0,2,1,3,4]; u = Reshape t [0,6,2,2]; "
         "a = Slice u [0] [3] [1]; b = Slice u [3] [6] [1]; y = Add a b",
         "input 6x2x2;shuffle shuffle_1 groups=2;slice slice_2 count=3;"
         "slice slice_3 start=3 from=shuffle_1;add add_4 from=slice_2,slice_3;"},
        {"Nx1x4x6",
         "r = Reshape x [0,1,2,2,3,2]; t = Transpose r perm=[0,1,3,5,2,4]; y = Reshape t [0,4,2,3]",
         "input 1x4x6;space_to_depth space_to_depth_1 block=2;"},
        {"Nx5x3",
         "u = Unsqueeze x [1]; t = Transpose u perm=[0,3,1,2]; c = Conv t w:2x3x1x1; y = Flatten c",
         "input 3x5 channels_last=yes;rearrange rearrange_1 shape=3x1x5;conv c filters=2 kernel=1 "
         "bias=no;flatten flatten_3;"},
        /* Keras's upsampling, and PyTorch's expand_as. */
        {"Nx3x4x5", "u = Unsqueeze x [3]; t = Tile u [1,1,1,2,1]; y = Reshape t [0,3,8,5]",
         "input 3x4x5;tile tile_1 axis=h repeats=2 each=yes;"},
        {"Nx3x4x5", "g = GlobalAveragePool x; s = Shape x; e = Expand g s; y = Mul x e",
         "input 3x4x5;global_avgpool global_avgpool_1;mul mul_4 from=input,global_avgpool_1;"},
        /* TorchScript's expand(n, -1, -1), of a token that is learnt. */
        {"Nx2x3",
         SIZES_OF_X "e = Concat n [-1,-1] axis=0; q = Equal e -1; f = Where q 1 e; "
                    "t = Expand token.weight:1x2x1 f; y = Concat t x axis=2",
         "input 2x3;constant token shape=2x1;concat concat_2 axis=w from=token,input;"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        pleat_model *model;
        ASSERT_OK(import_sketch(17, cases[i].input, cases[i].nodes, &model));
        assert_string_equal(layers_of(model), cases[i].layers);
        pleat_model_destroy(model);
    }
}

static void constants_multiply_from_either_side(void **state)
{
    const struct {
        const char *input, *nodes;
        float expected[4]; /* for the values 1 to 4 */
    } cases[] = {
        {"Nx2x2", "y = MatMul w:2x2:0,1,2,0 x", {3, 4, 2, 4}},
        {"Nx2x2", "a = MatMul x v:2; b = MatMul v x; y = Concat a b axis=1", {5, 11, 7, 10}},
        {"Nx2x1x2", "y = MatMul x w:2x2x2", {7, 10, 43, 50}},
        {"2x2", "y = Gemm x w:2x2:0,1,2,0 transA=1 alpha=2.0", {12, 2, 16, 4}},
        {"Nx4", "r = Range 7 3 -1; m = Mod r -3; g = Gather x m axis=1; y = Relu g", {3, 1, 4, 3}}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        pleat_model *model;
        ASSERT_OK(import_sketch(17, cases[i].input, cases[i].nodes, &model));
        float *y = run_model(model, (float[]){1, 2, 3, 4}, 1);
        assert_memory_equal(y, cases[i].expected, sizeof cases[i].expected);
        free(y);
        pleat_model_destroy(model);
    }
}

static void an_open_batch_is_never_mixed(void **state)
{
    const char *const graphs[] = {"y = Transpose x perm=[1,0,2]",
                                  "y = Concat x x axis=0",
                                  "y = Slice x [0] [1] [0]",
                                  "y = Gather x 0",
                                  "y = Tile x [2,1,1]",
                                  "y = Flatten x axis=0",
                                  "y = Unsqueeze x [0]",
                                  "r = Reshape x [-1,3]; y = MatMul w:2x2 r",
                                  "r = Reshape x [-1,1,3]; y = Conv r w:1x1x1"};
    for (int i = 0; i < COUNT_OF(graphs); i++) {
        pleat_model *model;
        assert_int_equal(import_sketch(17, "Nx2x3", graphs[i], &model), PLEAT_ERROR_UNSUPPORTED);
        ASSERT_CONTAINS(last_error.message, "keep the batch");
    }
}

#define GATHER_FLAT "f = Reshape r [-1]; y = Gather f i"
#define OVER_BATCH(step)                                                             \
    "r = Relu x; s = Shape x; n = Gather s 0; k = Range 0 n 1; m = Mul k " step "; " \
    "u = Unsqueeze m [1]; i = Add u [0,1,2]; "

static void as_strided_that_changes_nothing_is_dropped(void **state)
{
    pleat_model *model;
    ASSERT_OK(import_sketch(17, "Nx3", OVER_BATCH("3") GATHER_FLAT, &model));
    assert_int_equal(model->graph.count, 2);
    pleat_model_destroy(model);
    ASSERT_OK(import_sketch(17, "2x3", OVER_BATCH("3") GATHER_FLAT, &model));
    assert_true(model->graph.count == 2 && model->info.inputs->has_batch);
    pleat_model_destroy(model);
    const char *const others[] = {OVER_BATCH("2") GATHER_FLAT,
                                  OVER_BATCH("3") "y = Gather r k axis=1",
                                  OVER_BATCH("3") "c = Cast k to=1; y = Identity c"};
    for (int i = 0; i < COUNT_OF(others); i++)
        ASSERT_FAILS(import_sketch(17, "Nx3", others[i], &model), PLEAT_ERROR_UNSUPPORTED, "batch");
}

static void parts_of_a_sequence_are_slices(void **state)
{
    const struct {
        const char *nodes;
        int count;
        float values[2];
    } cases[] = {{"s = SplitToSequence x 2 axis=1; y = SequenceAt s 1", 2, {3, 4}},
                 {"s = SplitToSequence x 2 axis=1; y = SequenceAt s -1", 1, {5}},
                 {"s = SplitToSequence x [1,2,2] axis=1; y = SequenceAt s 1", 2, {2, 3}},
                 {"s = SplitToSequence x axis=1 keepdims=0; y = SequenceAt s 3", 1, {4}}};
    pleat_model *model;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        ASSERT_OK(import_sketch(17, "Nx5x1x1", cases[i].nodes, &model));
        assert_int_equal(model->info.outputs->values, cases[i].count);
        float *y = run_model(model, (float[]){1, 2, 3, 4, 5}, 1);
        assert_memory_equal(y, cases[i].values, (size_t)float_bytes(cases[i].count));
        free(y);
        pleat_model_destroy(model);
    }
    ASSERT_FAILS(import_sketch(17, "Nx5", "s = SplitToSequence x axis=1; y = Relu s", &model),
                 PLEAT_ERROR_UNSUPPORTED, "a sequence must go");
    ASSERT_FAILS(import_sketch(17, "Nx5", "s = SplitToSequence x axis=1", &model),
                 PLEAT_ERROR_UNSUPPORTED, "sequence");
    ASSERT_FAILS(import_sketch(17, "Nx5", "s = SplitToSequence x [2,2] axis=1", &model),
                 PLEAT_ERROR_DATA, "do not share out");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(chains_that_keep_the_batch_are_exact),
        cmocka_unit_test(chains_that_mix_a_fixed_batch_are_exact),
        cmocka_unit_test(only_real_moves_become_layers),
        cmocka_unit_test(constants_multiply_from_either_side),
        cmocka_unit_test(as_strided_that_changes_nothing_is_dropped),
        cmocka_unit_test(parts_of_a_sequence_are_slices),
        cmocka_unit_test(an_open_batch_is_never_mixed),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
