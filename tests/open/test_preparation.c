/* How images are prepared: as timm's config.json says, and in exported graphs. */
#include <math.h>

#include "data/scale.h"
#include "data_files.h"
#include "onnx_support.h"
#include "shell.h"

#define NETWORK \
    "pleat-model 1\ninput 3x20x20\nconv stem filters=2 kernel=3\nrelu\ndense fc outputs=3\n"
#define STATISTICS "\"mean\": [0.5, 0.4, 0.3], \"std\": [0.1, 0.2, 0.25]"
#define CONFIG(steps) "{\"architecture\": \"resnet18\", \"pretrained_cfg\": {" steps "}}"
#define BICUBIC CONFIG(STATISTICS ", \"crop_pct\": 0.95, \"interpolation\": \"bicubic\"")

static pleat_context *context;

/* Random weights, in a file that does not say that it is pleat's. */
static void write_bare_weights(const char *source, const char *path)
{
    pleat_model *model;
    ASSERT_OK(pleat_model_open(context, source, NULL, &model, &last_error));
    ASSERT_OK(pleat_model_save(context, model, path, NULL, &last_error));
    pleat_model_destroy(model);
    size_t size;
    char *bytes = read_file(path, &size);
    strstr(bytes + 8, "pleat.format")[0] = 'x';
    write_file(path, bytes, size);
    free(bytes);
}

static int set_up(void **state)
{
    if (enter_scratch_folder(state))
        return -1;
    context = test_context(1, true);
    write_text("net.txt", NETWORK);
    make_parents("timm/model.safetensors");
    write_bare_weights("net.txt", "timm/model.safetensors");
    return 0;
}

static int tear_down(void **state)
{
    pleat_context_destroy(context);
    return leave_shell_folder(state);
}

static pleat_status open_weights(const char *source, const char *weights, pleat_standardize asked,
                                 pleat_model **model)
{
    const pleat_model_options options = {sizeof options, .weights = weights, .standardize = asked};
    notices[0] = '\0';
    return pleat_model_open(context, source, &options, model, &last_error);
}

static void check_timms_steps(const char *source, const char *weights)
{
    pleat_model *model;
    ASSERT_OK(open_weights(source, weights, PLEAT_STANDARDIZE_DEFAULT, &model));
    const preprocessing *p = &model->preprocessing;
    assert_memory_equal(p->mean, ((float[]){0.5F, 0.4F, 0.3F}), 3 * sizeof(float));
    assert_memory_equal(p->deviation, ((float[]){0.1F, 0.2F, 0.25F}), 3 * sizeof(float));
    assert_true(p->standardize == PLEAT_STANDARDIZE_CHANNEL && p->bicubic);
    assert_int_equal(p->resize, 21);
    pleat_model_destroy(model);
}

static void timms_steps_are_used_and_remembered(void **state)
{
    const char *const files[] = {"\xef\xbb\xbf" BICUBIC "\r\n",
                                 "{\"architecture\": \"x\", " STATISTICS
                                 ", \"crop_pct\": 0.95, \"interpolation\": \"bicubic\"}",
                                 BICUBIC};
    for (int i = 0; i < COUNT_OF(files); i++) {
        write_text("timm/config.json", files[i]);
        check_timms_steps("net.txt", "timm/model.safetensors");
        ASSERT_CONTAINS(notices, "as timm/config.json says");
    }
    succeed("for f in saved.safetensors saved.onnx; do "
            "$P export net.txt --init timm/model.safetensors --out timm/$f || exit; done");
    /* Files that know their own steps keep them. */
    write_text("timm/config.json", CONFIG("\"mean\": [0], \"std\": [1]"));
    check_timms_steps("timm/saved.safetensors", NULL);
    check_timms_steps("net.txt", "timm/saved.onnx");

    write_text("timm/config.json", BICUBIC);
    pleat_model *model;
    ASSERT_OK(open_weights("net.txt", "timm/model.safetensors", PLEAT_STANDARDIZE_NONE, &model));
    assert_true(model->preprocessing.mean[0] == 0 && model->preprocessing.resize == 21);
    pleat_model_destroy(model);
}

static void they_are_found_through_links(void **state)
{
    write_text("hub/blobs/c1", BICUBIC);
    succeed("mkdir hub/snapshot && cp timm/model.safetensors hub/blobs/w1 && "
            "ln -s ../blobs/c1 hub/snapshot/config.json && "
            "ln -s ../blobs/w1 hub/snapshot/model.safetensors && "
            "ln -s hub/snapshot/model.safetensors mine.safetensors");
    check_timms_steps("net.txt", "hub/snapshot/model.safetensors");
    check_timms_steps("net.txt", "mine.safetensors");
}

static void onnx_takes_them_unless_it_scales_its_input(void **state)
{
    write_text("timm/config.json",
               CONFIG(STATISTICS ", \"crop_pct\": 0.95, \"input_size\": [3, 20, "
                                 "20], \"interpolation\": \"bicubic\""));
    save_graph("timm/free.onnx", "Nx3xHxW", "y = GlobalMaxPool x");
    check_timms_steps("timm/free.onnx", NULL);
    save_graph("timm/scaled.onnx", "Nx3x20x20", "s = Sub x 0.5; y = GlobalMaxPool s");
    pleat_model *model;
    ASSERT_OK(open_weights("timm/scaled.onnx", NULL, PLEAT_STANDARDIZE_DEFAULT, &model));
    assert_int_equal(model->preprocessing.standardize, PLEAT_STANDARDIZE_NONE);
    pleat_model_destroy(model);
}

static void built_in_networks_take_only_their_own_config(void **state)
{
    make_parents("mobile/model.safetensors");
    write_bare_weights("mobilenet_v2", "mobile/model.safetensors");
    write_text("mobile/config.json", "{\"architecture\": \"mobilenetv2_100\", \"pretrained_cfg\": "
                                     "{" STATISTICS ", \"input_size\": [3, 160, 160]}}");
    pleat_model *model;
    ASSERT_OK(open_weights("mobilenet_v2", "mobile/model.safetensors", 0, &model));
    assert_true(model->info.input[1] == 160 && model->preprocessing.resize == 182 &&
                model->preprocessing.bicubic);
    assert_string_equal(model->info.file_paths[1], "mobile/config.json");
    pleat_model_destroy(model);
    write_text("mobile/config.json", BICUBIC);
    ASSERT_OK(open_weights("mobilenet_v2", "mobile/model.safetensors", 0, &model));
    ASSERT_CONTAINS(notices, "is for resnet18, not mobilenet_v2");
    assert_true(model->preprocessing.mean[0] == 0.485F && model->preprocessing.resize == 256);
    pleat_model_destroy(model);
}

static void transformers_processor_is_followed(void **state)
{
    make_parents("hub/model.safetensors");
    write_bare_weights("net.txt", "hub/model.safetensors");
    write_text("hub/config.json", "{\"model_type\": \"resnet\"}");
    write_text("hub/preprocessor_config.json",
               "{\"crop_pct\": 0.8, \"image_mean\": [0.5, 0.4, 0.3], \"image_std\": [1, 2, 3], "
               "\"resample\": 3, \"size\": {\"shortest_edge\": 20}}");
    pleat_model *model;
    ASSERT_OK(open_weights("net.txt", "hub/model.safetensors", 0, &model));
    const preprocessing *p = &model->preprocessing;
    assert_true(p->resize == 25 && p->bicubic && p->mean[1] == 0.4F && p->deviation[2] == 3);
    pleat_model_destroy(model);
}

static void a_config_that_cannot_be_followed_is_refused(void **state)
{
    const char *const cases[][2] = {
        {CONFIG(STATISTICS ", \"crop_mode\": \"squash\""), "'crop_mode' should be center"},
        {CONFIG(STATISTICS ", \"interpolation\": \"lanczos\""), "'interpolation' should be"},
        {CONFIG(STATISTICS ", \"crop_pct\": 95"), "'crop_pct' should be"},
        {CONFIG(STATISTICS ", \"input_size\": 224"), "'input_size' should be"},
        {CONFIG("\"mean\": [0, 0, 0], \"std\": [1, 0, 1]"), "'std' should be"},
        {"", "timm/config.json is empty"},
        {"{\"pretrained_cfg\": {", "timm/config.json: its JSON is damaged"}};
    pleat_model *model;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_text("timm/config.json", cases[i][0]);
        ASSERT_FAILS(open_weights("net.txt", "timm/model.safetensors", 0, &model), PLEAT_ERROR_DATA,
                     cases[i][1]);
    }
    write_text("timm/config.json", "// another program's\n{\"mean\": 1}");
    ASSERT_OK(open_weights("net.txt", "timm/model.safetensors", 0, &model));
    assert_int_equal(model->preprocessing.resize, 0);
    pleat_model_destroy(model);
}

/* Pillow gave the expected values, from floats. */
static void bicubic_scaling_is_pillows(void **state)
{
    const uint8_t row[] = {0, 0, 255, 255, 10, 200, 90, 30};
    const struct {
        int64_t size;
        float values[11];
    } cases[] = {{3, {77.8583F, 169.5615F, 86.6958F}},
                 {11,
                  {0.0000F, -17.3545F, 71.0781F, 260.5222F, 276.7130F, 120.6250F, 29.6528F,
                   197.1471F, 131.6562F, 57.5543F, 26.6339F}}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const image_view view = {{{0, 1}, 1, 0}, {{0, 8}, cases[i].size, 0}, true};
        float scaled[11];
        scratch_block scratch = {0};
        ASSERT_OK(scale_sample(
            &(sample_view){row, PLEAT_PIXEL_U8, 1, image_shape(1, 1, 8), 8, {8, 8, 1}, NULL}, &view,
            1, cases[i].size, &scratch, scaled, &last_error));
        free(scratch.memory);
        for (int x = 0; x < cases[i].size; x++)
            ASSERT_NEAR(255 * scaled[x], fmin(fmax(cases[i].values[x], 0), 255), 1e-3);
    }
}

static void export_prints_the_steps(void **state)
{
    write_text("timm/config.json", BICUBIC);
    succeed("$P export net.txt --init timm/model.safetensors --out told.onnx");
    ASSERT_CONTAINS(out, "  1. read it as RGB\n"
                         "  2. resize it to a shorter side of 21 (bicubic, antialiased), and cut "
                         "out the central 20x20\n"
                         "  3. scale its pixels to 0 to 1: divide bytes by 255\n"
                         "  4. subtract each channel's mean: 0.5, 0.4, 0.3\n"
                         "  5. divide by each channel's std: 0.1, 0.2, 0.25\n");
    succeed("grep -q 'divide bytes by 255' told.onnx");
    succeed("$P export told.onnx --preprocess --out whole.onnx --json");
    const json_t *steps = json_object_get(result, "preprocessing");
    assert_int_equal(json_array_size(steps), 3);
    ASSERT_CONTAINS(json_string_value(json_array_get(steps, 2)), "0 to 255");
    assert_int_equal(shell("$P export told.onnx --preprocess --out whole.safetensors"), 2);
}

enum { VALUES = 3 * 20 * 20 };

static void check_logits(const char *path, const uint8_t *pixels, const float *expected)
{
    float raw[VALUES], logits[3];
    pleat_model *model;
    pleat_dataset *image;
    pleat_predictor *predictor;
    const pleat_images images = {sizeof images, 1, 3, 20, 20, .pixels = pixels};
    ASSERT_OK(pleat_model_open(context, path, NULL, &model, &last_error));
    ASSERT_OK(pleat_dataset_from_memory(&images, &image, &last_error));
    ASSERT_OK(pleat_predictor_create(context, model, 1, &predictor, &last_error));
    ASSERT_OK(pleat_predict(predictor, image, logits, &last_error));
    for (int i = 0; i < VALUES; i++)
        raw[i] = pixels[i];
    float *from_raw = run_model(model, raw, 1);
    for (int i = 0; i < COUNT_OF(logits); i++) {
        ASSERT_NEAR(logits[i], expected[i], 1e-4);
        ASSERT_NEAR(from_raw[i], expected[i], 1e-4);
    }
    free(from_raw);
    pleat_predictor_destroy(predictor);
    pleat_dataset_destroy(image);
    pleat_model_destroy(model);
}

/* With another name for the scaled input, pleat runs those nodes as any runtime would. */
static void disguise_scaling(const char *path)
{
    size_t size;
    char *bytes = read_file(path, &size);
    for (size_t at = 0; at + strlen(SCALED_INPUT) <= size; at++)
        if (memcmp(bytes + at, SCALED_INPUT, strlen(SCALED_INPUT)) == 0)
            bytes[at] = 'x';
    write_file(path, bytes, size);
    free(bytes);
}

static void a_graph_with_the_scaling_is_not_scaled_twice(void **state)
{
    write_text("timm/config.json", BICUBIC);
    uint8_t pixels[VALUES];
    double mean = 0, squares = 0;
    for (int i = 0; i < VALUES; i++) {
        pixels[i] = (uint8_t)(i * i % 251);
        mean += pixels[i] / 255.0 / VALUES;
        squares += pow(pixels[i] / 255.0, 2) / VALUES;
    }
    const pleat_standardize kinds[] = {PLEAT_STANDARDIZE_DEFAULT, PLEAT_STANDARDIZE_NONE,
                                       PLEAT_STANDARDIZE_IMAGE};
    for (int k = 0; k < COUNT_OF(kinds); k++) {
        pleat_model *model;
        ASSERT_OK(open_weights("net.txt", "timm/model.safetensors", kinds[k], &model));
        const bool by_image = kinds[k] == PLEAT_STANDARDIZE_IMAGE;
        const preprocessing *p = &model->preprocessing;
        float input[VALUES];
        for (int i = 0, c = 0; i < VALUES; c = ++i / 400)
            input[i] = (float)((pixels[i] / 255.0 - (by_image ? mean : p->mean[c])) /
                               (by_image ? sqrt(squares - mean * mean) : p->deviation[c]));
        float *expected = run_model(model, input, 1);
        const pleat_save_options saving = {sizeof saving, .preprocess = 1};
        ASSERT_OK(pleat_model_export_onnx(context, model, "pixels.onnx", &saving, &last_error));
        check_logits("pixels.onnx", pixels, expected);
        succeed("rm -f again.onnx; $P export pixels.onnx --preprocess --out again.onnx");
        check_logits("again.onnx", pixels, expected);
        if (!by_image) {
            disguise_scaling("again.onnx");
            check_logits("again.onnx", pixels, expected);
        }
        free(expected);
        pleat_model_destroy(model);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(timms_steps_are_used_and_remembered),
        cmocka_unit_test(they_are_found_through_links),
        cmocka_unit_test(onnx_takes_them_unless_it_scales_its_input),
        cmocka_unit_test(built_in_networks_take_only_their_own_config),
        cmocka_unit_test(transformers_processor_is_followed),
        cmocka_unit_test(a_config_that_cannot_be_followed_is_refused),
        cmocka_unit_test(bicubic_scaling_is_pillows),
        cmocka_unit_test(export_prints_the_steps),
        cmocka_unit_test(a_graph_with_the_scaling_is_not_scaled_twice),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
