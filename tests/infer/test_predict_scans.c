/* Masks and images from files and arrays, and the scores of cases. */
#include <math.h>
#include <png.h>

#include "model/model_task.h"
#include "scan_files.h"

enum { D = 10, H = 13, W = 17, VOXELS = D * H * W, CLASSES = 3 };

#define VOLUME_NET "input 1x8x8x8\nconv filters=3 kernel=3 pad=1\ninstancenorm\n"
#define SLICE_NET "input 1x8x8\nconv filters=3 kernel=3 pad=1\ninstancenorm\n"

static pleat_context *context;
static float values[VOXELS];
static const int32_t labels[CLASSES] = {0, 7, 300};

static pleat_model *open_for(const char *layers, pleat_task task, const scan_preparation *how)
{
    char text[512];
    snprintf(text, sizeof text, "pleat-model 2\n%s", layers);
    pleat_model *model;
    ASSERT_OK(pleat_model_parse(context, text, NULL, &model, &last_error));
    if (how)
        ASSERT_OK(model_set_task(model, task, how, &last_error));
    return model;
}

static scan_preparation for_masks(void)
{
    return (scan_preparation){.channels = 1, .classes = CLASSES, .labels = {0, 7, 300}};
}

/* One weight, with no bias. */
static pleat_model *open_scaler(const char *layers, float weight, const scan_preparation *how)
{
    pleat_model *model = open_for(layers, PLEAT_TASK_IMAGE, how);
    model->weights[0] = weight;
    return model;
}

static pleat_windows *windows_of(const pleat_model *model, const pleat_window_options *options)
{
    pleat_windows *w;
    ASSERT_OK(pleat_windows_create(context, model, options, &w, &last_error));
    return w;
}

static pleat_status predict_file(pleat_windows *w, const char *input, const char *output)
{
    return pleat_windows_predict_file(w, &input, 1, output, &last_error);
}

/* The best class of the raw logits of `values`, taken as one volume or as D images. */
static void expect_classes(const pleat_model *model, int32_t *classes)
{
    const bool by_slices = model->info.input_depth == 1;
    const pleat_window_options options = {sizeof options, {0, 8, 8}, .overlap = 0.5};
    const pleat_tensor input = by_slices ? (pleat_tensor){4, {D, 1, H, W}, values}
                                         : (pleat_tensor){5, {1, 1, D, H, W}, values};
    const int64_t pitch = by_slices ? H * W : VOXELS;
    pleat_windows *w = windows_of(model, &options);
    pleat_tensor logits;
    ASSERT_OK(pleat_windows_predict_raw(w, &input, &logits, &last_error));
    for (int64_t i = 0; i < VOXELS; i++) {
        const float *own = logits.values + i / pitch * pitch * CLASSES + i % pitch;
        classes[i] = 0;
        for (int k = 1; k < CLASSES; k++)
            classes[i] = own[k * pitch] > own[classes[i] * pitch] ? k : classes[i];
    }
    free(logits.values);
    pleat_windows_destroy(w);
}

static void files_and_arrays_get_the_best_classes_labels(void **state)
{
    const char *const nets[] = {VOLUME_NET, SLICE_NET};
    const scan_preparation how = for_masks();
    write_plain_nifti("scan.nii.gz", D, H, W, values);
    for (int net = 0; net < COUNT_OF(nets); net++) {
        pleat_model *model = open_for(nets[net], PLEAT_TASK_SEGMENT, &how);
        int32_t expected[VOXELS];
        int64_t counts[CLASSES] = {0};
        expect_classes(model, expected);
        for (int i = 0; i < VOXELS; i++) {
            counts[expected[i]]++;
            expected[i] = labels[expected[i]];
        }
        pleat_windows *w = windows_of(model, NULL);
        ASSERT_OK(predict_file(w, "scan.nii.gz", "mask.nii.gz"));
        assert_mask("mask.nii.gz", "1x10x13x17", expected);
        assert_memory_equal(pleat_windows_get_info(w)->class_voxels, counts, sizeof counts);
        assert_int_equal(pleat_windows_get_info(w)->windows, (net == 0 ? 2 : D) * 3 * 4);

        pleat_array mask;
        const pleat_array array = {sizeof array, values, "<f4", 3, {D, H, W}};
        ASSERT_OK(pleat_windows_predict_array(w, &array, NULL, &mask, &last_error));
        assert_string_equal(mask.dtype, "<u2");
        assert_memory_equal(mask.shape, array.shape, sizeof mask.shape);
        for (int i = 0; i < VOXELS; i++)
            assert_int_equal(((const uint16_t *)mask.values)[i], expected[i]);
        free((void *)mask.values);
        pleat_windows_destroy(w);
        pleat_model_destroy(model);
    }
}

static int32_t *predict_mask(pleat_windows *w, const char *path)
{
    ASSERT_OK(predict_file(w, path, "mask.nii"));
    scan file = open_scan("mask.nii", (scan_options){.is_mask = true});
    int32_t *mask = read_whole_mask(&file);
    scan_close(&file);
    return mask;
}

/* The other file's i is the first's k backwards, its j is i, and its k is j. */
static void another_orientation_gets_the_same_mask(void **state)
{
    scan_preparation how = for_masks();
    how.orientation = (scan_orientation){"SAR"};
    memcpy(how.spacing, (const double[]){0.6, 1.3, 0.8}, sizeof how.spacing);
    float turned[VOXELS];
    for (int i = 0; i < VOXELS; i++)
        turned[i] = values[(D - 1 - i % D) * H * W + i / D];
    write_plain_nifti("plain.nii", D, H, W, values);
    write_nifti("turned.nii",
                (nifti_style){{D, W, H},
                              .sform_code = 1,
                              .sform = {{0, 1, 0, 0}, {0, 0, 1, 0}, {-1, 0, 0, D - 1}}},
                turned);
    pleat_model *model = open_for(VOLUME_NET, PLEAT_TASK_SEGMENT, &how);
    pleat_windows *w = windows_of(model, NULL);
    int32_t *plain = predict_mask(w, "plain.nii"), *other = predict_mask(w, "turned.nii");
    for (int i = 0; i < VOXELS; i++)
        assert_int_equal(other[i], plain[(D - 1 - i % D) * H * W + i / D]);
    /* The model's grid is 17x10x21. */
    assert_int_equal(pleat_windows_get_info(w)->windows, 4 * 2 * 5);
    assert_true(pleat_windows_get_info(w)->class_voxels[0] < VOXELS / 2);
    free(plain);
    free(other);
    pleat_windows_destroy(w);
    pleat_model_destroy(model);
}

static void an_imported_network_may_take_its_axes_in_reverse(void **state)
{
    const scan_preparation how = for_masks();
    pleat_model *model = open_for(VOLUME_NET, PLEAT_TASK_SEGMENT, &how);
    const pleat_window_options xyz = {sizeof xyz, .overlap = 0.5, .axis_order = PLEAT_AXES_XYZ};
    pleat_windows *w;
    ASSERT_FAILS(pleat_windows_create(context, model, &xyz, &w, &last_error), PLEAT_ERROR_ARGUMENT,
                 "order of axes");
    model->scans_are_assumed = true;
    int32_t classes[VOXELS];
    float reversed[VOXELS];
    expect_classes(model, classes);
    for (int i = 0; i < VOXELS; i++)
        reversed[i] = values[(i % D * H + i / D % H) * W + i / (D * H)];
    write_plain_nifti("reversed.nii", W, H, D, reversed);
    w = windows_of(model, &xyz);
    int32_t *mask = predict_mask(w, "reversed.nii");
    for (int i = 0; i < VOXELS; i++)
        assert_int_equal(mask[i], labels[classes[(i % D * H + i / D % H) * W + i / (D * H)]]);
    free(mask);
    pleat_windows_destroy(w);
    pleat_model_destroy(model);
}

/* The network takes multiples of 2, so this image gets a row of zeros, which is cut off again. */
static void an_image_comes_back_in_its_own_units(void **state)
{
    const scan_preparation how = {
        .channels = 1, .white = 1, .target_channels = 1, .target_white = 1, .upscale = {1, 2, 2}};
    pleat_model *model = open_scaler("input 1x8x8\nconv filters=1 kernel=1 bias=no\n"
                                     "space_to_depth block=2\ndepth_to_space block=2\n"
                                     "resize scale=2 coordinates=asymmetric rounding=floor\n",
                                     2, &how);
    const pleat_window_options options = {sizeof options, {0, 2, 2}, .overlap = 0.5};
    pleat_windows *w = windows_of(model, &options);
    const uint16_t pixels[3][4] = {{0, 1, 2, 3}, {100, 200, 300, 400}, {9, 32767, 40000, 5}};
    float expected[6 * 8];
    for (int i = 0; i < 6 * 8; i++)
        expected[i] = (float)min64((int64_t)2 * pixels[i / 16][i % 8 / 2], UINT16_MAX);
    write_png("deep.png", 3, 4, PNG_COLOR_TYPE_GRAY, 16, false, pixels);
    ASSERT_OK(predict_file(w, "deep.png", "large.png"));
    assert_scan("large.png", (scan_options){0}, "1x6x8", expected);
    assert_true(pleat_windows_get_info(w)->is_exact && pleat_windows_get_info(w)->windows == 4);
    pleat_windows_destroy(w);
    pleat_model_destroy(model);
}

static void a_failure_loses_nothing(void **state)
{
    const scan_preparation how = for_masks();
    pleat_model *model = open_for(VOLUME_NET, PLEAT_TASK_SEGMENT, &how),
                *plain = open_for(VOLUME_NET, PLEAT_TASK_AUTO, NULL);
    model->weights[0] = NAN;
    write_plain_nifti("kept/scan.nii", D, H, W, values);
    write_text("kept/old.nii", "old");
    pleat_windows *w = windows_of(model, NULL), *no_task = windows_of(plain, NULL);
    ASSERT_FAILS(predict_file(w, "kept/scan.nii", "kept/old.nii"), PLEAT_ERROR_DIVERGED,
                 "scan.nii: the network's output is NaN");
    ASSERT_FAILS(predict_file(w, "kept/scan.nii", "kept/./scan.nii"), PLEAT_ERROR_ARGUMENT,
                 "would replace it");
    ASSERT_FAILS(predict_file(no_task, "kept/scan.nii", "kept/old.nii"), PLEAT_ERROR_ARGUMENT,
                 "--task segment");
    write_flat_png("flat.png", H, W, 1);
    ASSERT_FAILS(predict_file(w, "flat.png", "kept/old.nii"), PLEAT_ERROR_DATA, "the model is 3-D");
    char *old = read_file("kept/old.nii", NULL);
    assert_string_equal(old, "old");
    assert_int_equal(count_files("kept"), 2);
    free(old);
    pleat_windows_destroy(w);
    pleat_windows_destroy(no_task);
    pleat_model_destroy(model);
    pleat_model_destroy(plain);
}

/* Its one output would pass for the logit of two classes. */
static void a_network_that_picks_the_class_itself_is_refused(void **state)
{
    pleat_model *model = open_for(SLICE_NET "argmax best\n", PLEAT_TASK_AUTO, NULL);
    const scan_preparation how = {.channels = 1, .classes = 2};
    ASSERT_FAILS(model_set_task(model, PLEAT_TASK_SEGMENT, &how, &last_error),
                 PLEAT_ERROR_UNSUPPORTED, "ends in argmax, 'best'");
    pleat_model_destroy(model);
}

static pleat_evaluation *evaluate_arrays(const pleat_model *model, const pleat_cases *cases,
                                         const pleat_dataset_options *options)
{
    pleat_dataset *data;
    pleat_evaluation *scores;
    ASSERT_OK(pleat_dataset_from_cases(context, cases, options, &data, &last_error));
    ASSERT_OK(pleat_evaluate(context, model, data, &scores, &last_error));
    pleat_dataset_destroy(data);
    return scores;
}

static void dice_is_the_mean_over_cases_that_have_the_class(void **state)
{
    enum { IGNORED = 9 };
    /* The logits are x, 0 and -x - 1: class 0 above 0, class 2 under -1, and class 1 between. */
    const scan_preparation how = for_masks();
    pleat_model *model =
        open_for("input 1x2x2\nconv filters=3 kernel=1\n", PLEAT_TASK_SEGMENT, &how);
    floats_copy(model->weights, (const float[]){1, 0, -1}, 3);
    model->weights[model->graph.nodes[1].params[BIAS].offset + 2] = -1;
    const float scans[2][6] = {{1, 1, -0.5F, -0.5F, -2, -2}, {1, -0.5F, -0.5F, -0.5F, -2, 1}};
    const int16_t masks[2][6] = {{0, 7, 7, 7, 300, 0}, {0, 7, 0, 0, IGNORED, 0}};
    pleat_array images[2], answers[2];
    for (int i = 0; i < 2; i++) {
        images[i] = (pleat_array){sizeof(pleat_array), scans[i], "<f4", 3, {1, 2, 3}};
        answers[i] = (pleat_array){sizeof(pleat_array), masks[i], "<i2", 2, {2, 3}};
    }
    const pleat_dataset_options options = {sizeof options, PLEAT_SPLIT_WHOLE_TRAIN,
                                           .task = PLEAT_TASK_SEGMENT, .has_ignored_label = 1,
                                           .ignored_label = IGNORED};
    pleat_evaluation *r = evaluate_arrays(
        model, &(pleat_cases){sizeof(pleat_cases), 2, images, answers, NULL}, &options);
    ASSERT_NEAR(r->class_dice[1], (4.0 / 5 + 2.0 / 4) / 2, 1e-12);
    ASSERT_NEAR(r->class_dice[2], 2.0 / 3, 1e-12);
    assert_true(isnan(r->case_class_dice[CLASSES + 2]) && isnan(r->psnr));
    ASSERT_NEAR(r->dice, (r->class_dice[1] + r->class_dice[2]) / 2, 1e-12);
    ASSERT_NEAR(r->case_scores[1], 0.5, 1e-12);
    ASSERT_NEAR(r->accuracy, 7.0 / 11, 1e-12);
    assert_int_equal(r->confusion[0 * CLASSES + 1], 2);
    free(r);
    pleat_model_destroy(model);
}

/* Each plane has more values than the answer's reader takes at a time. */
static void psnr_is_that_of_the_saved_image(void **state)
{
    enum { PLANES = 2, ROWS = 1030, COLUMNS = 1024, COUNT = PLANES * ROWS * COLUMNS };
    const scan_preparation how = {
        .channels = 1, .white = 255, .target_channels = 1, .target_white = 255};
    pleat_model *model = open_scaler("input 1x8x8\nconv filters=1 kernel=1 bias=no\n", 1.2F, &how);
    uint8_t *scan_bytes = memory_alloc((int64_t)2 * COUNT), *target = scan_bytes + COUNT;
    double errors[2] = {0};
    for (int i = 0; i < COUNT; i++) {
        scan_bytes[i] = (uint8_t)(i % 251);
        target[i] = (uint8_t)(i % 251 + i / 500000);
        const double saved = fmin(rint(1.2 * scan_bytes[i]), 255);
        errors[0] += (saved - target[i]) * (saved - target[i]) / COUNT;
        errors[1] += (double)((scan_bytes[i] - target[i]) * (scan_bytes[i] - target[i])) / COUNT;
    }
    const pleat_array image = {sizeof image, scan_bytes, "|u1", 4, {1, PLANES, ROWS, COLUMNS}},
                      answer = {sizeof answer, target, "|u1", 4, {1, PLANES, ROWS, COLUMNS}};
    const pleat_dataset_options options = {sizeof options, PLEAT_SPLIT_WHOLE_TRAIN,
                                           .task = PLEAT_TASK_IMAGE};
    pleat_evaluation *r = evaluate_arrays(
        model, &(pleat_cases){sizeof(pleat_cases), 1, &image, &answer, NULL}, &options);
    ASSERT_NEAR(r->psnr, 10 * log10(255 * 255 / errors[0]), 1e-6);
    ASSERT_NEAR(r->input_psnr, 10 * log10(255 * 255 / errors[1]), 1e-6);
    assert_true(isnan(r->dice) && !r->class_dice);
    free(r);
    free(scan_bytes);
    pleat_model_destroy(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_and_arrays_get_the_best_classes_labels),
        cmocka_unit_test(another_orientation_gets_the_same_mask),
        cmocka_unit_test(an_imported_network_may_take_its_axes_in_reverse),
        cmocka_unit_test(an_image_comes_back_in_its_own_units),
        cmocka_unit_test(a_failure_loses_nothing),
        cmocka_unit_test(a_network_that_picks_the_class_itself_is_refused),
        cmocka_unit_test(dice_is_the_mean_over_cases_that_have_the_class),
        cmocka_unit_test(psnr_is_that_of_the_saved_image),
    };
    rng r = rng_stream(1, RNG_SYNTHETIC, 0);
    rng_fill_uniform(&r, 1, values, VOXELS);
    context = test_context(2, false);
    const int failures = cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
    pleat_context_destroy(context);
    return failures;
}
