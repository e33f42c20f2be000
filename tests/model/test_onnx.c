/* ONNX files: round trips, the ways to store weights, and damage. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "model/ties.h"
#include "onnx_support.h"

/* test_ops takes each op there and back on its own. */
#define MANY_LAYERS                                                                               \
    "input 2x11x9\n"                                                                              \
    "conv stem filters=4 kernel=3x2 stride=1x2 pad=0x1x2x1 dilation=2x1 groups=2\n"               \
    "batchnorm norm eps=0.001 momentum=0.01\nrelu6 a\nsilu b\nsigmoid c\n"                        \
    "add from=a,b,c\nconcat from=a,add_6\nmaxpool kernel=2 stride=1 dilation=2\n"                 \
    "avgpool kernel=2 pad=1 count_pad=no\nadaptive_avgpool size=3x4\n"                            \
    "adaptive_avgpool pooled size=3x2\nmul from=pooled,pooled\nflatten\ndropout rate=0.2\ndense " \
    "outputs=6 bias=no\n"                                                                         \
    "batchnorm\ntanh\nconv filters=5 kernel=1 bias=no\nrelu\nglobal_avgpool\n"                    \
    "dense head outputs=3"

/* Every weight and statistic is different, and positive. */
static pleat_model *model_of(const char *layers)
{
    char text[1024];
    pleat_model *model;
    rng r = {1};
    snprintf(text, sizeof text, "pleat-model 1\n%s", layers);
    ASSERT_OK(pleat_model_parse(plain_context(), text, NULL, &model, &last_error));
    for (const node *n = model->graph.nodes; n < model->graph.nodes + model->graph.count; n++)
        for (const parameter *p = n->params; p < n->params + n->param_count; p++)
            for (int64_t i = 0; i < p->size; i++)
                model->weights[p->offset + i] = (float)(1 + rng_below(&r, 1 << 20)) / (1 << 21);
    ties_copy_weights(&model->graph, NULL, model->weights);
    return model;
}

static pleat_model *round_trip(const pleat_model *model)
{
    pleat_model *back;
    ASSERT_OK(pleat_model_export_onnx(plain_context(), model, "model.onnx", NULL, &last_error));
    ASSERT_OK(pleat_model_open(plain_context(), "model.onnx", NULL, &back, &last_error));
    return back;
}

static void check_same_graph_and_weights(pleat_model *model)
{
    pleat_model *back = round_trip(model);
    char *expected = strdup(layers_of(model));
    assert_string_equal(layers_of(back), expected);
    assert_memory_equal(back->weights, model->weights,
                        (size_t)float_bytes(model->graph.arena_floats));
    free(expected);
    pleat_model_destroy(back);
    pleat_model_destroy(model);
}

static void networks_come_back_the_same(void **state)
{
    check_same_graph_and_weights(model_of(MANY_LAYERS));
    check_same_graph_and_weights(model_of("input 3x4x4\nglobal_avgpool\ndense outputs=3\n"
                                          "sigmoid gate\nmul from=gate,input"));
    check_same_graph_and_weights(model_of("input 3x4x4\nconv logits filters=2 kernel=4"));
    check_same_graph_and_weights(model_of("input 3x7x7\nmaxpool kernel=2 ceil=yes\nrelu"));
    check_same_graph_and_weights(
        model_of("input 2x1x1\ndense a outputs=2\nadd b from=a,input\nconcat from=a,a,b"));
    check_same_graph_and_weights(model_of("input 2x1x1\ndense outputs=2\nsigmoid"));
    check_same_graph_and_weights(model_of("input 2x3x3\nsigmoid\nglobal_avgpool\nsoftmax last"));
    check_same_graph_and_weights(
        model_of("input 2x1x1\nconv a filters=2 kernel=1 constant_bias=yes\nbatchnorm b "
                 "constant_weight=yes\n"
                 "batchnorm bias_of=b\ndense outputs=2 weight_of=a bias_of=a"));
}

static void built_in_models_come_back_the_same(void **state)
{
    const char *const names[] = {"lenet5", "lenet5-tanh", "resnet20", "mobilenet_v2"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        pleat_model *model;
        ASSERT_OK(pleat_model_open(plain_context(), names[i], NULL, &model, &last_error));
        check_same_graph_and_weights(model);
    }
}

static void check_same_output(const char *layers)
{
    pleat_model *model = model_of(layers), *back = round_trip(model);
    rng r = {2};
    float *image = random_floats(shape_values(model->graph.nodes[0].shape), &r);
    float *expected = run_model(model, image, 1), *actual = run_model(back, image, 1);
    assert_int_equal(back->graph.count, model->graph.count);
    assert_true(same_shape(graph_output(&back->graph), graph_output(&model->graph)));
    for (int64_t i = 0; i < shape_values(graph_output(&model->graph)); i++)
        ASSERT_NEAR(actual[i], expected[i], 1e-6);
    free(image);
    free(expected);
    free(actual);
    pleat_model_destroy(model);
    pleat_model_destroy(back);
}

/* These may come back spelled another way. */
static void pools_in_ceil_mode_come_back_with_the_same_windows(void **state)
{
    const char *const kinds[] = {"maxpool", "maxpool dilation=3x2", "avgpool",
                                 "avgpool count_pad=no"};
    rng r = {3};
    for (int i = 0; i < 400; i++) {
        const int kernel = 2 + (int)rng_below(&r, 2), stride = 1 + (int)rng_below(&r, 4);
        int64_t sizes[] = {1, 7 + rng_below(&r, 4), 7 + rng_below(&r, 4)}, pad[4];
        for (int j = 0; j < 4; j++)
            pad[j] = rng_below(&r, kernel);
        char layers[512];
        snprintf(layers, sizeof layers, "input %s\n%s kernel=%d stride=%d pad=%s ceil=yes",
                 format_sizes(sizes, 3).chars, kinds[i % 4], kernel, stride,
                 format_sizes(pad, 4).chars);
        check_same_output(layers);
    }
}

static void newer_formats_and_16_bits_are_refused(void **state)
{
    pleat_model *model = model_of("input 1x2x2\ndense outputs=2");
    const pleat_save_options narrow = {sizeof narrow, .dtype = PLEAT_DTYPE_FP16};
    ASSERT_FAILS(
        pleat_model_export_onnx(plain_context(), model, "model.onnx", &narrow, &last_error),
        PLEAT_ERROR_UNSUPPORTED, "ONNX is written in fp32");
    ASSERT_OK(pleat_model_export_onnx(plain_context(), model, "model.onnx", NULL, &last_error));
    pleat_model_destroy(model);

    /* The key, the tag and length of its value, and the value. */
    const char entry[] = {'f', 'o', 'r', 'm', 'a', 't', 0x12, 1, '1'};
    size_t size, at = 0;
    char *bytes = read_file("model.onnx", &size);
    while (memcmp(bytes + at, entry, sizeof entry) != 0)
        assert_true(++at + sizeof entry <= size);
    bytes[at + sizeof entry - 1] = '3';
    write_file("newer.onnx", bytes, size);
    free(bytes);
    ASSERT_FAILS(import_file("newer.onnx", (tensor_shape){0}, &model), PLEAT_ERROR_UNSUPPORTED,
                 "saved in format 3");
}

static void classes_and_preprocessing_travel_in_the_metadata(void **state)
{
    pleat_model *model = model_of("input 1x2x2\ndense outputs=2"), *back;
    ASSERT_OK(model_set_classes(model, &(name_list){(char *[]){"\"a\", b", "右下"}, 2, 2}, NULL));
    model->preprocessing.mean[0] = 0.286F;
    model->preprocessing.deviation[0] = 0.353F;
    ASSERT_OK(pleat_model_export_onnx(plain_context(), model, "model.onnx", NULL, &last_error));
    ASSERT_OK(import_file("model.onnx", (tensor_shape){0}, &back));
    assert_string_equal(notices, "");
    assert_string_equal(back->info.class_names[0], "\"a\", b");
    assert_string_equal(back->info.class_names[1], "右下");
    assert_int_equal(back->preprocessing.standardize, PLEAT_STANDARDIZE_CHANNEL);
    assert_true(back->preprocessing.mean[0] == 0.286F &&
                back->preprocessing.deviation[0] == 0.353F);
    pleat_model_destroy(back);
    pleat_model_destroy(model);

    pleat_context *context = test_context(1, true);
    save_graph("plain.onnx", "Nx2", "y = MatMul x w:2x3");
    ASSERT_OK(pleat_model_open(context, "plain.onnx", NULL, &model, &last_error));
    pleat_context_destroy(context);
    ASSERT_CONTAINS(notices, "not standardised, and classes are numbered");
    assert_null(strstr(notices, "imagenet")); /* which only 3 channels can take */
    assert_string_equal(model->info.class_names[2], "2");
    assert_int_equal(model->preprocessing.standardize, PLEAT_STANDARDIZE_NONE);
    assert_true(model->info.trained);
    pleat_model_destroy(model);
}

/* Only sizes are looked at before the refusal, so the weights need not exist. */
static void a_model_past_two_gibibytes_is_refused(void **state)
{
    pleat_model *model = model_of("input 1x1x1\ndense outputs=1 bias=no");
    model->graph.nodes[1].params[0].shape[1] = 512 * MIB;
    ASSERT_FAILS(pleat_model_export_onnx(plain_context(), model, "huge.onnx", NULL, &last_error),
                 PLEAT_ERROR_UNSUPPORTED, "huge.onnx: the model takes 2.00 GiB");
    assert_int_equal(access("huge.onnx", F_OK), -1);
    pleat_model_destroy(model);
}

/* A product with a 2x2 matrix, which is returned with no values. */
static Onnx__Tensor *sketch_product(writer *w, int data_type)
{
    sketch_graph(w, 17, "Nx2", "y = MatMul x w:2x2");
    Onnx__Tensor *matrix = w->graph.initializer[0];
    matrix->has_raw_data = false;
    matrix->data_type = data_type;
    return matrix;
}

static const float matrix_values[] = {1, -2, 0.5F, 3};

static void check_product(const char *path)
{
    pleat_model *model;
    ASSERT_OK(pleat_model_open(plain_context(), path, NULL, &model, &last_error));
    assert_memory_equal(model->weights, ((float[]){1, 0.5F, -2, 3}), sizeof matrix_values);
    pleat_model_destroy(model);
}

static void weights_may_have_any_real_type_raw_or_in_fields(void **state)
{
    const int types[] = {ONNX_FLOAT16, ONNX_BFLOAT16, ONNX_FLOAT, ONNX_DOUBLE};
    uint16_t narrow[2][4] = {{0x3c00, 0xc000, 0x3800, 0x4200}, {0x3f80, 0xc000, 0x3f00, 0x4040}};
    double wide[] = {1, -2, 0.5, 3};
    void *raw[] = {narrow[0], narrow[1], (void *)matrix_values, wide};
    for (int i = 0; i < 8; i++) {
        writer w;
        int32_t fields[4];
        Onnx__Tensor *matrix = sketch_product(&w, types[i % 4]);
        matrix->has_raw_data = i < 4;
        matrix->raw_data =
            (ProtobufCBinaryData){4 * (size_t)element_of(types[i % 4]).size, raw[i % 4]};
        for (int j = 0; j < 4; j++)
            fields[j] = narrow[i % 2][j];
        matrix->int32_data = fields;
        matrix->float_data = raw[2];
        matrix->double_data = wide;
        matrix->n_int32_data = i == 4 || i == 5 ? 4 : 0;
        matrix->n_float_data = i == 6 ? 4 : 0;
        matrix->n_double_data = i == 7 ? 4 : 0;
        save_sketch(&w, "typed.onnx");
        check_product("typed.onnx");
    }
}

static void save_with_side_file(const char *location, const char *offset, const char *length)
{
    writer w;
    Onnx__Tensor *matrix = sketch_product(&w, ONNX_FLOAT);
    write_metadata(&w, "location", location);
    write_metadata(&w, "offset", offset);
    write_metadata(&w, "length", length);
    matrix->has_data_location = true;
    matrix->data_location = 1;
    matrix->external_data = w.model.metadata_props;
    matrix->n_external_data = length ? 3 : 2;
    w.model.n_metadata_props = 0;
    save_sketch(&w, "net/model.onnx");
}

static void side_files_are_read_only_inside_the_folder(void **state)
{
    char bytes[3 + sizeof matrix_values] = "", *absolute;
    memcpy(bytes + 3, matrix_values, sizeof matrix_values);
    assert_true(mkdir("net", 0777) == 0 && mkdir("net/sub", 0777) == 0 && mkdir("net2", 0777) == 0);
    write_file("net/sub/w.data", bytes, sizeof bytes);
    write_file("net2/w.data", bytes, sizeof bytes);
    assert_true(symlink("sub/w.data", "net/near") == 0 && symlink("../net2", "net/far") == 0 &&
                symlink("../net2/w.data", "net/link") == 0 && symlink("net", "alias") == 0 &&
                mkfifo("net/pipe", 0666) == 0);
    assert_non_null(absolute = realpath("net2/w.data", NULL));

    save_with_side_file("sub/w.data", "3", "16");
    check_product("net/model.onnx");
    save_with_side_file("./near", "3", NULL);
    check_product("alias/model.onnx");
    const char *const cases[][4] = {
        {"../net2/w.data", "3", "16", "outside the model's folder"},
        {absolute, "3", "16", "outside the model's folder"},
        {"link", "3", "16", "outside the model's folder"},
        {"far/w.data", "3", "16", "outside the model's folder"},
        {"pipe", "3", "16", "not an ordinary file"},
        {"", "3", "16", "does not say which side file"},
        {"near", "4", "16", "truncated before byte 20"},
        {"near", "3", "12", "tensor 'w': its length is 12 bytes, but its shape needs 16"},
        {"near", "-1", "16", "'-1', is not a number of bytes"},
        {"near", "9223372036854775807", "16", "is not a number of bytes"},
    };
    pleat_model *model;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        save_with_side_file(cases[i][0], cases[i][1], cases[i][2]);
        ASSERT_FAILS(pleat_model_open(plain_context(), "net/model.onnx", NULL, &model, &last_error),
                     PLEAT_ERROR_DATA, cases[i][3]);
    }
    save_with_side_file("lost.data", "0", "16");
    ASSERT_FAILS(pleat_model_open(plain_context(), "net/model.onnx", NULL, &model, &last_error),
                 PLEAT_ERROR_IO, "lost.data: cannot open the side file");
    free(absolute);
}

/* Both files are links into one folder of blobs. */
static void side_files_are_found_in_a_hugging_face_cache(void **state)
{
    const char *const folders[] = {"net", "hub", "hub/blobs", "hub/snapshot", "hub/snapshot/onnx"};
    for (int i = 0; i < COUNT_OF(folders); i++)
        mkdir(folders[i], 0777);
    write_file("hub/blobs/b2", matrix_values, sizeof matrix_values);
    write_file("hub/token", matrix_values, sizeof matrix_values);
    assert_true(symlink("../../blobs/a1", "hub/snapshot/onnx/model.onnx") == 0 &&
                symlink("../../blobs/b2", "hub/snapshot/onnx/model.data") == 0 &&
                symlink("../../token", "hub/snapshot/onnx/stray") == 0 &&
                symlink("hub/snapshot/onnx/model.onnx", "mine.onnx") == 0);
    const char *const locations[] = {"../../blobs/b2", "stray", "model.data"};
    pleat_model *model;
    for (int i = 0; i < COUNT_OF(locations); i++) {
        save_with_side_file(locations[i], "0", "16");
        assert_int_equal(rename("net/model.onnx", "hub/blobs/a1"), 0);
        if (i + 1 < COUNT_OF(locations))
            ASSERT_FAILS(pleat_model_open(plain_context(), "hub/snapshot/onnx/model.onnx", NULL,
                                          &model, &last_error),
                         PLEAT_ERROR_DATA, "outside the model's folder");
    }
    check_product("hub/snapshot/onnx/model.onnx");
    check_product("mine.onnx");
    ASSERT_OK(pleat_model_open(plain_context(), "mine.onnx", NULL, &model, &last_error));
    assert_int_equal(model->info.files, 2);
    ASSERT_CONTAINS(model->info.file_paths[1], "hub/blobs/b2");
    pleat_model_destroy(model);
}

static void truncated_files_are_refused_and_gzipped_ones_read(void **state)
{
    writer w;
    size_t size;
    pleat_model *model;
    sketch_graph(&w, 17, "Nx2", "y = MatMul x w:2x2:1,-2,0.5,3");
    save_sketch(&w, "whole.onnx");
    char *bytes = read_file("whole.onnx", &size);
    for (size_t cut = 3; cut < size; cut++) {
        write_file("cut", bytes, cut);
        ASSERT_FAILS(pleat_model_open(plain_context(), "cut", NULL, &model, &last_error),
                     PLEAT_ERROR_DATA, "cut: truncated");
    }
    write_gzip("packed", bytes, size);
    check_product("packed");
    assert_int_equal(truncate("packed", 60), 0);
    ASSERT_FAILS(pleat_model_open(plain_context(), "packed", NULL, &model, &last_error),
                 PLEAT_ERROR_DATA, "packed: truncated");
    free(bytes);
}

static void a_changed_byte_gives_a_model_or_a_message(void **state)
{
    pleat_model *model = model_of(MANY_LAYERS);
    size_t size;
    rng r = {4};
    int refused = 0;
    ASSERT_OK(pleat_model_export_onnx(plain_context(), model, "model.onnx", NULL, &last_error));
    pleat_model_destroy(model);
    char *bytes = read_file("model.onnx", &size);
    for (size_t at = 3; at < size; at += 2) {
        const char change = (char)(1 << rng_below(&r, 8));
        bytes[at] ^= change;
        write_file("changed", bytes, size);
        bytes[at] ^= change;
        const pleat_status status =
            pleat_model_open(plain_context(), "changed", NULL, &model, &last_error);
        if (status != PLEAT_OK) {
            assert_true(status == PLEAT_ERROR_DATA || status == PLEAT_ERROR_UNSUPPORTED);
            ASSERT_CONTAINS(last_error.message, "changed: ");
            refused++;
        }
        pleat_model_destroy(model);
    }
    assert_in_range(refused, size / 8, size / 2);
    free(bytes);
}

/* A graph whose node has an attribute that holds a graph, and so on, 100,000 deep. */
static void deep_nesting_does_not_exhaust_the_stack(void **state)
{
    enum { DEPTH = 300000, HEADER = 5, START = 4 };
    static const uint8_t tags[] = {0x0a, 0x2a, 0x32};
    static uint8_t bytes[START + DEPTH * HEADER] = {0x08, 8, 0x42, 0};
    for (int level = 0; level < DEPTH; level++) {
        uint8_t *header = &bytes[START + level * HEADER];
        const int length = (DEPTH - 1 - level) * HEADER;
        header[0] = level == 0 ? 0x3a : tags[(level - 1) % 3];
        for (int i = 0; i < 4; i++)
            header[1 + i] = (uint8_t)((length >> 7 * i & 0x7f) | (i < 3 ? 0x80 : 0));
    }
    write_file("deep.onnx", bytes, sizeof bytes);
    pleat_model *model;
    ASSERT_FAILS(pleat_model_open(plain_context(), "deep.onnx", NULL, &model, &last_error),
                 PLEAT_ERROR_UNSUPPORTED, "the graph has 0 outputs");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(networks_come_back_the_same),
        cmocka_unit_test(built_in_models_come_back_the_same),
        cmocka_unit_test(pools_in_ceil_mode_come_back_with_the_same_windows),
        cmocka_unit_test(newer_formats_and_16_bits_are_refused),
        cmocka_unit_test(classes_and_preprocessing_travel_in_the_metadata),
        cmocka_unit_test(a_model_past_two_gibibytes_is_refused),
        cmocka_unit_test(weights_may_have_any_real_type_raw_or_in_fields),
        cmocka_unit_test(side_files_are_read_only_inside_the_folder),
        cmocka_unit_test(side_files_are_found_in_a_hugging_face_cache),
        cmocka_unit_test(truncated_files_are_refused_and_gzipped_ones_read),
        cmocka_unit_test(a_changed_byte_gives_a_model_or_a_message),
        cmocka_unit_test(deep_nesting_does_not_exhaust_the_stack),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
