/* Models of the tasks on scans: opening, training, storing and fine-tuning them. */
#include <math.h>

#include "model/scan_metadata.h"
#include "onnx_support.h"

enum { CASES = 4, SIDE = 16, PIXELS = SIDE * SIDE };

typedef struct {
    float scans[CASES][PIXELS], answers[CASES][4 * PIXELS];
    pleat_dataset *data;
} toy_cases;

static void open_toys(toy_cases *toys, pleat_task task, int64_t upscale)
{
    pleat_array scans[CASES], answers[CASES];
    double spacings[CASES][3];
    for (int i = 0; i < CASES; i++) {
        const int64_t side = upscale * SIDE;
        scans[i] = (pleat_array){sizeof *scans, toys->scans[i], "<f4", 3, {1, SIDE, SIDE}};
        answers[i] = task == PLEAT_TASK_IMAGE
                         ? (pleat_array){sizeof *scans, toys->answers[i], "<f4", 3, {1, side, side}}
                         : (pleat_array){sizeof *scans, toys->answers[i], "<f4", 2, {side, side}};
        memcpy(spacings[i], (double[]){0, 0.7, 0.7}, sizeof *spacings);
    }
    const pleat_cases cases = {sizeof cases, CASES, scans, answers, *spacings};
    const pleat_dataset_options options = {sizeof options, PLEAT_SPLIT_WHOLE_TRAIN, .task = task};
    ASSERT_OK(
        pleat_dataset_from_cases(plain_context(), &cases, &options, &toys->data, &last_error));
}

/* Noisy squares, whose brightness tells their class. Class k has the label `gap` times k. */
static toy_cases *toy_masks(int classes, int gap)
{
    toy_cases *toys = calloc(1, sizeof *toys);
    rng r = {1};
    for (int i = 0; i < CASES; i++) {
        rng_fill_uniform(&r, 0.2F, toys->scans[i], PIXELS);
        for (int at = 0; at < PIXELS; at++) {
            const int k = (at / SIDE / 4 + at % SIDE / 4 + i) % (classes + 1) % classes;
            toys->scans[i][at] += (float)(100 + k);
            toys->answers[i][at] = (float)(gap * k);
        }
    }
    open_toys(toys, PLEAT_TASK_SEGMENT, 1);
    return toys;
}

/* Waves, and as their scans noisy samples of them. */
static toy_cases *toy_images(int upscale)
{
    toy_cases *toys = calloc(1, sizeof *toys);
    rng r = {2};
    const int side = upscale * SIDE;
    for (int i = 0; i < CASES; i++) {
        for (int at = 0; at < side * side; at++) {
            const int row = at / side;
            toys->answers[i][at] =
                50 + 20 * sinf((float)(row + at % side + 3 * i) / (float)side * 4);
        }
        rng_fill_uniform(&r, 10, toys->scans[i], PIXELS);
        for (int at = 0; at < PIXELS; at++)
            toys->scans[i][at] +=
                toys->answers[i][(int64_t)(at / SIDE * side + at % SIDE) * upscale];
    }
    open_toys(toys, PLEAT_TASK_IMAGE, upscale);
    return toys;
}

static void free_toys(toy_cases *toys)
{
    pleat_dataset_destroy(toys->data);
    free(toys);
}

static pleat_status try_open(const char *source, pleat_model_options options, pleat_model **model)
{
    options.size = sizeof options;
    options.width = strcmp(source, "unet") == 0 ? 4 : options.width;
    notices[0] = '\0';
    return pleat_model_open(plain_context(), source, &options, model, &last_error);
}

static pleat_model *opened(const char *source, pleat_model_options options)
{
    pleat_model *model;
    ASSERT_OK(try_open(source, options, &model));
    return model;
}

static pleat_model_options to_train_on(const toy_cases *toys)
{
    return (pleat_model_options){.data = toys->data, .fine_tune = 1};
}

static pleat_train_options recipe_of(const pleat_model *model, int64_t steps)
{
    pleat_train_options o;
    pleat_train_options_init(&o, sizeof o, model);
    o.steps = steps;
    o.batch = 2;
    o.learning_rate = 0.02;
    return o;
}

static void train_for(pleat_model *model, const toy_cases *toys, int64_t steps)
{
    const pleat_train_options o = recipe_of(model, steps);
    ASSERT_OK(pleat_train(plain_context(), model, toys->data, &o, &last_error));
}

/* Without its arrays. */
static pleat_evaluation scores_of(const pleat_model *model, const toy_cases *toys)
{
    pleat_evaluation *score;
    ASSERT_OK(pleat_evaluate(plain_context(), model, toys->data, &score, &last_error));
    const pleat_evaluation copy = *score;
    pleat_free(score);
    return copy;
}

/* Also destroys the model. */
static void assert_files_keep(pleat_model *model, const toy_cases *toys)
{
    ASSERT_OK(pleat_model_save(plain_context(), model, "m.safetensors", NULL, &last_error));
    ASSERT_OK(pleat_model_export_onnx(plain_context(), model, "m.onnx", NULL, &last_error));
    char *own = scans_to_json(model);
    for (int i = 0; i < 2; i++) {
        pleat_model *read = opened(i ? "m.onnx" : "m.safetensors", (pleat_model_options){0});
        char *kept = scans_to_json(read);
        assert_string_equal(kept, own);
        assert_int_equal(read->info.labels, model->info.labels);
        ASSERT_NEAR(scores_of(read, toys).loss, scores_of(model, toys).loss, 1e-5);
        free(kept);
        pleat_model_destroy(read);
    }
    free(own);
    pleat_model_destroy(model);
}

static void a_unet_learns_masks_and_its_files_keep_how(void **state)
{
    toy_cases *toys = toy_masks(3, 7);
    pleat_model *model = opened("unet", to_train_on(toys));
    ASSERT_CONTAINS(notices, "2-D, patches of 16x16, 2 levels of 4, 8 channels");
    ASSERT_CONTAINS(notices, "spacing 0.7 x 0.7 mm, values to mean 0 and deviation 1");
    assert_int_equal(model->scans.sided_axes, 0);
    assert_true(model->info.task == PLEAT_TASK_SEGMENT && model->info.label_values[2] == 14);
    train_for(model, toys, 120);
    assert_true(scores_of(model, toys).dice > 0.9);
    char *steps;
    ASSERT_OK(pleat_model_describe_input(model, NULL, &steps, &last_error));
    ASSERT_CONTAINS(steps, "among the labels: 0, 7, 14\n");
    pleat_free(steps);
    assert_files_keep(model, toys);
    free_toys(toys);
}

static void a_unet_learns_images_from_the_identity_on(void **state)
{
    for (int upscale = 1; upscale <= 2; upscale++) {
        toy_cases *toys = toy_images(upscale);
        pleat_model *model = opened("unet", to_train_on(toys));
        const pleat_evaluation before = scores_of(model, toys);
        if (upscale == 1)
            ASSERT_NEAR(before.psnr, before.input_psnr, 1e-3);
        pleat_train_options o = recipe_of(model, 100);
        o.learning_rate = 0.005;
        o.loss = upscale == 1 ? PLEAT_LOSS_DEFAULT : PLEAT_LOSS_L2;
        ASSERT_OK(pleat_train(plain_context(), model, toys->data, &o, &last_error));
        assert_true(scores_of(model, toys).psnr > before.psnr + 2);
        assert_files_keep(model, toys);
        free_toys(toys);
    }
}

/* Both classes look alike, and are told apart by the side of the scan that they are on. */
static void classes_with_sides_are_never_flipped(void **state)
{
    toy_cases *toys = calloc(1, sizeof *toys);
    for (int i = 0; i < CASES; i++) {
        for (int at = 0; at < PIXELS; at++) {
            const int x = at % SIDE;
            toys->scans[i][at] = (float)((at / SIDE + i) % 8 < 4 && x % 8 >= 2 && x % 8 < 6);
            toys->answers[i][at] = toys->scans[i][at] * (x < 8 ? 1.0F : 2.0F);
        }
    }
    open_toys(toys, PLEAT_TASK_SEGMENT, 1);
    pleat_model *model = opened("unet", to_train_on(toys));
    ASSERT_CONTAINS(notices, "never flipped in width\n");
    model->recipe.augment = PLEAT_AUGMENT_FLIP;
    train_for(model, toys, 200);
    pleat_window_options mirrored;
    pleat_window_options_init(&mirrored, sizeof mirrored);
    mirrored.mirror = 1;
    for (int heeds = 0; heeds < 2; heeds++) {
        model->scans.sided_axes = heeds ? 1U << AXIS_W : 0;
        pleat_evaluation *score;
        ASSERT_OK(pleat_evaluate_windows(plain_context(), model, toys->data, &mirrored, &score,
                                         &last_error));
        assert_int_equal(score->dice > 0.9, heeds);
        pleat_free(score);
    }
    assert_files_keep(model, toys);

    model = opened("unet", to_train_on(toys));
    model->recipe.augment = 0;
    train_for(model, toys, 10);
    pleat_evaluation *score;
    ASSERT_OK(
        pleat_evaluate_windows(plain_context(), model, toys->data, &mirrored, &score, &last_error));
    ASSERT_CONTAINS(notices, "trained without --augment flip");
    assert_true(score->dice == scores_of(model, toys).dice);
    pleat_free(score);
    assert_files_keep(model, toys);
    free_toys(toys);
}

static int stop_after_an_epoch(void *user, const pleat_progress *progress)
{
    return progress->epoch == 2;
}

static void a_resumed_run_ends_with_the_same_bits(void **state)
{
    toy_cases *toys = toy_masks(2, 1);
    pleat_model_options options = to_train_on(toys);
    pleat_model *whole = opened("unet", options), *cut = opened("unet", options);
    pleat_train_options o = recipe_of(whole, 29);
    o.loss = PLEAT_LOSS_BATCH_DICE;
    o.foreground_share = 0.9;
    o.augment |= PLEAT_AUGMENT_NOISE;
    ASSERT_OK(pleat_train(plain_context(), whole, toys->data, &o, &last_error));
    o.progress = stop_after_an_epoch;
    ASSERT_FAILS(pleat_train(plain_context(), cut, toys->data, &o, &last_error),
                 PLEAT_ERROR_STOPPED, "after step 26");
    ASSERT_OK(pleat_model_save(plain_context(), cut, "cut.safetensors", NULL, &last_error));
    pleat_model_destroy(cut);

    options.checkpoint = "cut.safetensors";
    cut = opened("unet", options);
    pleat_train_options_init(&o, sizeof o, cut);
    ASSERT_OK(pleat_train(plain_context(), cut, toys->data, &o, &last_error));
    assert_memory_equal(cut->weights, whole->weights, (size_t)float_bytes(cut->graph.arena_floats));
    pleat_model_destroy(cut);
    pleat_model_destroy(whole);
    options.standardize = PLEAT_STANDARDIZE_NONE;
    ASSERT_FAILS(try_open("unet", options, &cut), PLEAT_ERROR_ARGUMENT, "--standardize");
    free_toys(toys);
}

static float first_weight(const pleat_model *model, const char *layer)
{
    return model->weights[model->graph.nodes[graph_find(&model->graph, layer)].params->offset];
}

static void fine_tuning_replaces_the_head_only_for_other_labels(void **state)
{
    toy_cases *two = toy_masks(2, 1), *three = toy_masks(3, 1);
    pleat_model *first = opened("unet", to_train_on(two));
    train_for(first, two, 2);
    ASSERT_OK(pleat_model_save(plain_context(), first, "two.safetensors", NULL, &last_error));
    for (int i = 0; i < 4; i++) {
        pleat_model_options options = to_train_on(i % 2 ? three : two);
        options.weights = i < 2 ? NULL : "two.safetensors";
        options.patch[2] = 24;
        pleat_model *model = opened(i < 2 ? "two.safetensors" : "unet", options);
        assert_true(model->info.labels == 2 + i % 2 && model->info.input[1] == 24);
        assert_true(first_weight(model, "decoder.0.conv2") ==
                    first_weight(first, "decoder.0.conv2"));
        assert_int_equal(first_weight(model, "head") != first_weight(first, "head"), i % 2);
        train_for(model, i % 2 ? three : two, 1);
        pleat_model_destroy(model);
    }
    assert_int_equal(pleat_model_check_data(first, three->data, &last_error), PLEAT_ERROR_DATA);
    pleat_model_destroy(first);
    free_toys(two);
    free_toys(three);
}

/* A pixel above 100.5 is of class 1. */
#define THRESHOLD "s = Conv x w:2x1x1x1:0,1 b:2:100.5,0; y = Softmax s axis=1"

static void an_imported_network_says_what_is_assumed(void **state)
{
    toy_cases *two = toy_masks(2, 255), *three = toy_masks(3, 1);
    save_graph("foreign.onnx", "Nx1xHxW", THRESHOLD);
    pleat_model *model = opened("foreign.onnx", (pleat_model_options){.data = two->data});
    ASSERT_CONTAINS(notices, "does not say how to prepare scans");
    assert_true(model->graph.nodes[model->graph.count - 1].is_left_off);
    assert_true(model->info.label_values[1] == 255 && scores_of(model, two).dice == 1);
    pleat_model_destroy(model);

    model = opened("foreign.onnx", (pleat_model_options){.for_scans = 1});
    assert_int_equal(model->info.task, PLEAT_TASK_SEGMENT);
    pleat_model_destroy(model);

    model = opened("foreign.onnx", to_train_on(three));
    ASSERT_CONTAINS(notices, "replaced the head");
    assert_true(model->info.output[0] == 3 && model->info.input[1] == SIDE);
    train_for(model, three, 1);
    pleat_model_destroy(model);
    free_toys(two);
    free_toys(three);
}

/* As in MONAI's networks, the classes come from a transposed layer and a residual unit. */
static void a_head_of_several_layers_is_replaced_whole(void **state)
{
    toy_cases *three = toy_masks(3, 1);
    save_graph(
        "monai.onnx", "Nx1x16x16",
        "a = Conv x first.weight:4x1x2x2 strides=[2,2]; b = ConvTranspose a up.weight:4x2x2x2 "
        "strides=[2,2]; c = Conv b unit.weight:2x2x1x1; y = Add b c");
    pleat_model *model = opened("monai.onnx", to_train_on(three));
    assert_true(model->info.output[0] == 3 && first_weight(model, "first") == 1);
    assert_true(first_weight(model, "up") != 1 && first_weight(model, "unit") != 1);
    pleat_model_destroy(model);
    free_toys(three);
}

static void an_imported_network_for_images_keeps_its_scale(void **state)
{
    toy_cases *toys = toy_images(1);
    save_graph("same.onnx", "Nx1xHxW", "y = Conv x w:1x1x1x1");
    for (int tunes = 0; tunes < 2; tunes++) {
        pleat_model *model =
            opened("same.onnx", (pleat_model_options){.data = toys->data, .fine_tune = tunes});
        const pleat_evaluation score = scores_of(model, toys);
        ASSERT_NEAR(score.psnr, score.input_psnr, 1e-3);
        train_for(model, toys, 1);
        assert_files_keep(model, toys);
    }
    free_toys(toys);
}

static void what_does_not_go_together_is_refused(void **state)
{
    toy_cases *toys = toy_masks(2, 1);
    pleat_model *model;
    pleat_model_options options = to_train_on(toys);
    ASSERT_FAILS(try_open("resnet20", options, &model), PLEAT_ERROR_DATA, "'unet' is such");
    options.task = PLEAT_TASK_IMAGE;
    ASSERT_FAILS(try_open("unet", options, &model), PLEAT_ERROR_ARGUMENT, "for the task segment");
    options = (pleat_model_options){.data = toys->data, .patch = {8, 8, 8}};
    ASSERT_FAILS(try_open("unet", options, &model), PLEAT_ERROR_ARGUMENT, "2-D images");
    ASSERT_FAILS(try_open("lenet5", (pleat_model_options){.for_scans = 1}, &model),
                 PLEAT_ERROR_ARGUMENT, "gives no mask");
    ASSERT_FAILS(try_open("lenet5", (pleat_model_options){.width = 8}, &model),
                 PLEAT_ERROR_ARGUMENT, "only the built-in unet");

    model = opened("unet", to_train_on(toys));
    pleat_train_options o = recipe_of(model, 1);
    o.loss = PLEAT_LOSS_L1;
    ASSERT_FAILS(pleat_train(plain_context(), model, toys->data, &o, &last_error),
                 PLEAT_ERROR_ARGUMENT, "not for the task segment");
    pleat_model_destroy(model);
    free_toys(toys);
}

/* The network has one output, and no way to see its input. */
static void a_run_that_finds_only_background_has_collapsed(void **state)
{
    toy_cases *toys = toy_masks(2, 1);
    const pleat_model_options options = {sizeof options, .data = toys->data};
    pleat_model *model;
    ASSERT_OK(pleat_model_parse(plain_context(),
                                "pleat-model 2\nclip min=0 max=0\nconv filters=1 kernel=1",
                                &options, &model, &last_error));
    pleat_train_options o = recipe_of(model, 50);
    o.loss = PLEAT_LOSS_CROSS_ENTROPY;
    ASSERT_FAILS(pleat_train(plain_context(), model, toys->data, &o, &last_error),
                 PLEAT_ERROR_DIVERGED, "collapsed to background everywhere");
    pleat_model_destroy(model);
    free_toys(toys);
}

#define STORED(grid, scaling, masks)                                  \
    "{\"task\": \"segment\", " grid                                   \
    ", \"reverse_axes\": false, \"white\": 0, \"scaling\": [" scaling \
    "], \"masks\": {\"palette\": [], \"threshold\": 0, " masks "}}"
#define GRID "\"orientation\": \"LPS\", \"spacing\": [3, 0.8, 0.7]"
#define CT "{\"rule\": \"fixed\", \"mean\": 40, \"std\": 9, \"clip\": [-100, 200]}"
#define LABELS "\"labels\": [0, 4], \"ignored\": 9"

static void stored_preparations_are_read_or_refused(void **state)
{
    pleat_model *model = opened("unet", (pleat_model_options){0});
    ASSERT_OK(scans_from_json(STORED(GRID, CT, LABELS), model, &last_error));
    const scan_preparation *how = &model->scans;
    assert_string_equal(how->orientation.toward, "SPL");
    assert_true(how->spacing[AXIS_D] == 3 && how->scaling->low == -100 && how->labels[1] == 4 &&
                how->has_ignored_label && how->ignored_label == 9);
    static const char *const damaged[] = {
        "{}",
        STORED("\"orientation\": \"LRS\", \"spacing\": [1, 1, 1]", CT, LABELS),
        STORED("\"orientation\": \"\", \"spacing\": [1, -1, 1]", CT, LABELS),
        STORED(GRID, "{\"rule\": \"fixed\", \"std\": 1e-60}", LABELS),
        STORED(GRID, "{\"rule\": \"other\"}", LABELS),
        STORED(GRID, CT "," CT, LABELS),
        STORED(GRID, CT, "\"labels\": [4, 4]"),
        STORED(GRID, CT, "\"labels\": [0, 1, 2]"),
        STORED(GRID, CT, "\"labels\": [0, 5000000000]")};
    for (int i = 0; i < COUNT_OF(damaged); i++)
        assert_int_equal(scans_from_json(damaged[i], model, &last_error), PLEAT_ERROR_DATA);
    ASSERT_FAILS(scans_from_json("{\"task\": \"detect\"}", model, &last_error),
                 PLEAT_ERROR_UNSUPPORTED, "upgrade");
    pleat_model_destroy(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_unet_learns_masks_and_its_files_keep_how),
        cmocka_unit_test(a_unet_learns_images_from_the_identity_on),
        cmocka_unit_test(classes_with_sides_are_never_flipped),
        cmocka_unit_test(a_resumed_run_ends_with_the_same_bits),
        cmocka_unit_test(fine_tuning_replaces_the_head_only_for_other_labels),
        cmocka_unit_test(an_imported_network_says_what_is_assumed),
        cmocka_unit_test(a_head_of_several_layers_is_replaced_whole),
        cmocka_unit_test(an_imported_network_for_images_keeps_its_scale),
        cmocka_unit_test(what_does_not_go_together_is_refused),
        cmocka_unit_test(a_run_that_finds_only_background_has_collapsed),
        cmocka_unit_test(stored_preparations_are_read_or_refused),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
