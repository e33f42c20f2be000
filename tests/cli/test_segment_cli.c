/* train, eval, predict and export on scans, from end to end. */
#include <math.h>

#include "blob_files.h"
#include "shell.h"

#define QUICK " --width 4 --batch 2 --lr 0.03 --threads 1 "
#define TRAIN "$P train unet --data brains" QUICK "--epochs 2 "
#define PREDICT "$P predict --threads 1 "
#define SCAN "brains/val/images/c10.nii.gz"

static const tensor_shape scan_shape = {.c = 1, .size = {8, 13, 16}};
enum { SCAN_VOXELS = 8 * 13 * 16 };

static json_t *summary;
static char *epoch_lines;

static int set_up(void **state)
{
    if (enter_scratch_folder(state))
        return -1;
    write_blob_volumes("brains/train", 0, 6);
    write_blob_volumes("brains/val", 10, 2);
    write_blob_pictures("cells/train", 0, 6);
    write_blob_pictures("cells/val", 10, 8);
    succeed("$P train unet --data cells --epochs 2 --out cells.safetensors" QUICK);
    succeed(TRAIN "--out m.safetensors --log m.csv --report m.html --json");
    summary = json_incref(result);
    epoch_lines = strdup(err);
    return 0;
}

static int tear_down(void **state)
{
    json_decref(summary);
    free(epoch_lines);
    return leave_shell_folder(state);
}

static double number_at(const json_t *object, const char *key, size_t index)
{
    const json_t *value = json_array_get(json_object_get(object, key), index);
    assert_true(json_is_number(value));
    return json_number_value(value);
}

static int32_t *labels_in(const char *path)
{
    scan mask = open_scan(path, (scan_options){.is_mask = true});
    int32_t *labels = read_whole_mask(&mask);
    scan_close(&mask);
    return labels;
}

static double dice_between(const char *path, const char *other, int64_t voxels, int32_t label)
{
    int32_t *a = labels_in(path), *b = labels_in(other);
    double both = 0, sum = 0;
    for (int64_t i = 0; i < voxels; i++) {
        both += a[i] == label && b[i] == label;
        sum += (a[i] == label) + (b[i] == label);
    }
    free(a);
    free(b);
    return 2 * both / sum;
}

static void training_shows_each_class_at_each_epoch(void **state)
{
    assert_string_equal(text(summary, "task"), "segment");
    assert_true(number(summary, "dice") > 0.8);
    ASSERT_NEAR(number(summary, "dice"),
                (number_at(summary, "class_dice", 1) + number_at(summary, "class_dice", 2)) / 2,
                1e-8);
    const char *first = strstr(epoch_lines, "epoch 1/2"), *last = strstr(epoch_lines, "epoch 2/2");
    assert_true(first && last && strstr(first, "held-out Dice") < last);
    char figures[64];
    snprintf(figures, sizeof figures, "(3: %.4f, 7: %.4f)", number_at(summary, "class_dice", 1),
             number_at(summary, "class_dice", 2));
    ASSERT_CONTAINS(epoch_lines, figures);

    succeed("head -1 m.csv | cut -d, -f8-");
    assert_string_equal(out, "held_out_dice,dice_1,dice_2\n");
    succeed("tail -1 m.csv | cut -d, -f10");
    ASSERT_NEAR(strtod(out, NULL), number_at(summary, "class_dice", 2), 1e-5);
    succeed("cat m.html");
    ASSERT_CONTAINS(out, "Best cases");
    ASSERT_CONTAINS(out, "Worst cases");
    ASSERT_CONTAINS(out, "c11.nii.gz");
}

static void a_resumed_run_keeps_its_log(void **state)
{
    succeed(
        "cp m.safetensors r.safetensors && cp m.csv r.csv && $P train unet --data brains --out "
        "r.safetensors --resume --epochs 3 --width 4 --threads 1 --log r.csv --report r.html && "
        "head -n $(wc -l <m.csv) r.csv | cmp - m.csv && ls r.*csv && grep -c '[0-9]$' r.csv");
    ASSERT_CONTAINS(out, "\nr.csv\n4\n");
}

static void eval_scores_the_masks_that_predict_saves(void **state)
{
    succeed(PREDICT "m.safetensors brains/val/images --out new/masks --json");
    assert_int_equal(json_array_size(json_object_get(result, "outputs")), 2);
    assert_string_equal(json_string_value(json_array_get(json_object_get(result, "outputs"), 0)),
                        "new/masks/c10.nii.gz");
    assert_true(number(result, "windows") >= 2 && number(result, "seconds") > 0);
    succeed("$P eval m.safetensors --data brains --threads 1 --json");
    ASSERT_NEAR(number(result, "dice"), number(summary, "dice"), 1e-6);
    const json_t *first = json_array_get(json_object_get(result, "cases"), 0);
    assert_string_equal(text(first, "file"), SCAN);
    ASSERT_NEAR(
        number_at(first, "class_dice", 2),
        dice_between("new/masks/c10.nii.gz", "brains/val/labels/c10.nii.gz", SCAN_VOXELS, DARK),
        1e-8);
    succeed("$P eval m.safetensors --data brains --mistakes 1 --mirror --threads 1");
    ASSERT_CONTAINS(out, "on 2 cases of the val split");
    ASSERT_CONTAINS(out, "worst cases\nbrains/val/images/c1");
}

/* The file's i runs toward I, j toward L, and k toward A. */
static void another_orientation_gets_the_same_mask_in_space(void **state)
{
    const tensor_shape s = scan_shape;
    float values[SCAN_VOXELS], turned[SCAN_VOXELS];
    uint8_t truth[SCAN_VOXELS];
    int64_t places[SCAN_VOXELS];
    draw_blobs(s, 10, values, truth);
    for (int64_t i = 0; i < SCAN_VOXELS; i++) {
        const int64_t z = i / (s.h * s.w), y = i / s.w % s.h, x = i % s.w;
        places[i] = (y * s.w + s.w - 1 - x) * s.d + s.d - 1 - z;
        turned[places[i]] = values[i];
    }
    write_nifti("turned.nii",
                (nifti_style){.sizes = {s.d, s.w, s.h},
                              .sform_code = 1,
                              .sform = {{0, -1, 0, 15}, {0, 0, 1, 0}, {-1, 0, 0, 7}}},
                turned);
    succeed(PREDICT "m.safetensors turned.nii " SCAN " --out both");
    int32_t *plain = labels_in("both/c10.nii.gz"), *other = labels_in("both/turned.nii");
    for (int64_t i = 0; i < SCAN_VOXELS; i++)
        assert_int_equal(other[places[i]], plain[i]);
    free(plain);
    free(other);
    scan mask = open_scan("both/turned.nii", (scan_options){.is_mask = true});
    assert_string_equal(mask.geometry.orientation.toward, "ALI");
    ASSERT_NEAR(mask.geometry.origin[0], 15, 0);
    scan_close(&mask);
}

/* Where the mask has its foreground, the right panel is tinted; elsewhere it is the left one. */
static void an_overlay_shows_the_mask_on_its_scan(void **state)
{
    enum { H = 35, W = 32, PIXELS = H * W };
    succeed(PREDICT "cells.safetensors cells/val/images/c10.png --out mask.png --overlay look.png");
    assert_true(dice_between("mask.png", "cells/val/masks/c10.png", PIXELS, 255) > 0.8);
    scan look = open_scan("look.png", (scan_options){0});
    const int64_t h = look.shape.h, w = lround((double)h * W / H), right = look.shape.w - w;
    float *red = read_whole_scan(&look), *blue = red + 2 * shape_pixels(look.shape);
    int32_t *mask = labels_in("mask.png");
    for (int64_t i = 0; i < PIXELS; i++) {
        const int64_t at =
            (2 * (i / W) + 1) * h / H / 2 * look.shape.w + (2 * (i % W) + 1) * w / W / 2;
        assert_true(red[at] == blue[at]);
        assert_true(mask[i] ? blue[at + right] > red[at + right] + 40 : red[at + right] == red[at]);
    }
    free(mask);
    free(red);
    scan_close(&look);
}

static void a_report_ranks_the_cases_and_keeps_names_as_text(void **state)
{
    succeed("cp -r cells odd && cd odd/val && cp masks/c16.png 'masks/<b>.png' && "
            "mv images/c10.png 'images/<b>.png' && rm masks/c10.png && cd ../.. && "
            "$P eval cells.safetensors --data odd --threads 1 --report odd.html >/dev/null && "
            "grep -c '^<figure>' odd.html && grep '^<figure>' odd.html | tail -1 | tee last | sed "
            "'s/.*<figcaption>//' && "
            "sed 's/.*base64,//; s/\".*//' last | base64 -d >last.png");
    assert_true(strncmp(out, "6\n", 2) == 0);
    ASSERT_CONTAINS(out, "images/&#60;b&#62;.png");
    scan picture = open_scan("last.png", (scan_options){0});
    assert_true(picture.is_rgb && picture.shape.w > 2 * picture.shape.h);
    free(read_whole_scan(&picture));
    scan_close(&picture);
}

static void results_replace_only_results(void **state)
{
    succeed("cp -r brains/val mine && cp m.safetensors model.nii && mkdir twice && "
            "cp " SCAN " twice && cp cells/val/images/c10.png one.png");
    static const char *const refused[][2] = {
        {"mine/images --out mine/images", "would replace the input mine/images/c10.nii.gz"},
        {"mine/images --out mine/images/ --overwrite", "would replace the input"},
        {"one.png --out ./one.png", "are the same file"},
        {"mine/images --out mine/labels", "mine/labels/c10.nii.gz, which is no earlier result"},
        {"mine/images twice --out clash", "would both be clash/c10.nii.gz"},
        {"mine/images --out all.nii.gz", "there are 2 scans; give it a folder"},
        {SCAN " --out model.nii", "would replace the model"},
        {SCAN " --out a.png --overlay ./a.png", "--out and --overlay are the same file"},
        {SCAN " --out a.nii --overlay a.jpg", "--overlay takes a .png file"},
        {SCAN " --out a.nii --logits a.npy", "takes no --logits"},
        {SCAN, "save them with --out"},
        {SCAN " --out a.nii --patch 8x", "--patch takes a size"}};
    for (int i = 0; i < COUNT_OF(refused); i++) {
        char line[256];
        snprintf(line, sizeof line, PREDICT "m.safetensors %s", refused[i][0]);
        assert_int_equal(shell(line), 2);
        ASSERT_CONTAINS(err, refused[i][1]);
    }
    succeed("diff -r mine brains/val && cmp model.nii m.safetensors && [ ! -e clash ]");
    for (int again = 0; again < 2; again++)
        succeed(PREDICT
                "m.safetensors mine/images --out mine/images/masks --overlay mine/images/look");
    assert_int_equal(count_files("mine/images/masks"), 2);
    succeed(PREDICT "m.safetensors mine/images/*.gz --out mine/labels --overwrite && "
                    "diff -r mine/labels mine/images/masks && ls mine/images/look/c11.overlay.png");
}

static void bad_files_are_named(void **state)
{
    succeed("cp -r brains/val/images some && head -c 900 " SCAN
            " >some/c0.nii.gz && echo >some/z.tif");
    assert_int_equal(shell(PREDICT "m.safetensors some/c0.nii.gz --out none.nii.gz"), 1);
    ASSERT_CONTAINS(err, "some/c0.nii.gz: ");
    assert_int_equal(shell(PREDICT "m.safetensors some --out rest"), 1);
    ASSERT_CONTAINS(err, "some/z.tif: ");
    succeed("[ ! -e none.nii.gz ] && [ ! -e rest ] && " PREDICT
            "m.safetensors some --out rest --skip-bad-files --json");
    assert_int_equal(json_array_size(json_object_get(result, "skipped")), 2);
    assert_int_equal(count_files("rest"), 2);

    succeed("cp -r brains sized && cd sized/train/labels && cp c0.nii.gz c1.nii.gz");
    assert_int_equal(shell("$P train unet --data sized"), 1);
    ASSERT_CONTAINS(err, "sized/train/labels/c1.nii.gz");

    succeed("cp -r brains strange");
    float labels[SCAN_VOXELS] = {BRIGHT, 5};
    write_plain_nifti("strange/val/labels/c10.nii.gz", 8, 13, 16, labels);
    assert_int_equal(shell("$P eval m.safetensors --data strange"), 1);
    ASSERT_CONTAINS(err, "strange/val/labels/c10.nii.gz");
    succeed("$P eval m.safetensors --data strange --ignore-label 5 --threads 1");
}

static void an_export_gives_the_same_masks_and_logits(void **state)
{
    succeed("$P export m.safetensors --out m.onnx");
    ASSERT_CONTAINS(out, "RAS");
    succeed(PREDICT "m.safetensors " SCAN " --out own.npy && " PREDICT "m.onnx " SCAN
                    " --out exported.npy && cmp own.npy exported.npy");
    float *values = random_floats(1280, &(rng){1});
    ASSERT_OK(
        pleat_tensor_save("x.npy", &(pleat_tensor){5, {1, 1, 20, 8, 8}, values}, &last_error));
    free(values);
    succeed(PREDICT "m.onnx x.npy --raw --patch 8 --logits y.npy --json");
    assert_int_equal(number(result, "windows"), 4);
    succeed(PREDICT "m.safetensors x.npy --raw --patch 8x8x8 --window-overlap 0 --logits y.npy");
    ASSERT_CONTAINS(out, "3 windows of 8x8x8, 1x3x20x8x8");
    succeed(PREDICT "m.safetensors x.npy --raw --logits y.npy");
    ASSERT_CONTAINS(out, "1x3x20x8x8");
}

static void the_files_of_channels_are_one_scan(void **state)
{
    write_text("two.txt", "pleat-model 1\ninput 2x4x4x4\nconv filters=3 kernel=1");
    succeed("mkdir -p files/deep && for c in 0 1; do cp " SCAN
            " files/deep/p_000$c.nii.gz; done && " PREDICT
            "two.txt files --out whole --json && " PREDICT
            "two.txt files/deep/* --out named >/dev/null && "
            "cmp whole/deep/p.nii.gz named/p.nii.gz");
    assert_int_equal(json_array_size(json_object_get(result, "outputs")), 1);
    assert_int_equal(
        shell(PREDICT "two.txt files/deep/p_0000.nii.gz --out files/deep/p_0001.nii.gz"), 2);
    ASSERT_CONTAINS(err, "would replace the input files/deep/p_0001.nii.gz");
}

/* The first line shows that windows are running. */
static void a_signal_leaves_no_part_of_a_result(void **state)
{
    enum { SIDE = 1500 };
    write_flat_png("wide.png", SIDE, SIDE, 9);
    assert_int_equal(
        shell(": >bar; " PREDICT
              "cells.safetensors wide.png --out cut --window-overlap 0.95 --events 2>bar & "
              "until [ -s bar ]; do sleep 0.01; done; kill $!; wait $!"),
        1);
    assert_int_equal(count_files("cut"), 0);
    succeed("cat bar");
    ASSERT_CONTAINS(out, " windows [");
    ASSERT_CONTAINS(out, "stopped by SIGTERM; cut/wide.png is as it was");
}

static void images_are_denoised(void **state)
{
    write_noisy_pictures("noisy/train", 0, 6);
    write_noisy_pictures("noisy/val", 10, 2);
    succeed("$P train unet --task image --data noisy --width 8 --batch 2 --steps 60 --lr 0.005 "
            "--threads 1 "
            "--out d.safetensors --log d.csv --report d.html --json");
    const double psnr = number(result, "psnr");
    assert_true(psnr > number(result, "input_psnr") + 2);
    succeed("$P eval d.safetensors --data noisy --threads 1 --json");
    ASSERT_NEAR(number(result, "psnr"), psnr, 1e-4);
    succeed("$P export d.safetensors --out d.onnx");
    succeed("$P eval d.onnx --data noisy --threads 1 --json");
    ASSERT_NEAR(number(result, "psnr"), psnr, 1e-3);
    succeed(PREDICT "d.safetensors noisy/val/images --out clean --overlay clean && head -1 d.csv");
    ASSERT_CONTAINS(out, "exact tile");
    ASSERT_CONTAINS(out, ",held_out_psnr\n");
    assert_int_equal(count_files("clean"), 4);
}

/* Eight scans are shared out whole, and one by its windows. */
static void ranks_save_what_one_process_does(void **state)
{
    need_mpi();
    succeed(PREDICT "cells.safetensors cells/val/images --out alone --json");
    const double windows = number(result, "windows");
    succeed(MPIRUN
            " 2 " PREDICT
            "cells.safetensors cells/val/images --out shared --json && diff -r alone shared");
    assert_int_equal(json_array_size(json_object_get(result, "outputs")), 8);
    assert_true(number(result, "windows") == windows);
    succeed(MPIRUN " 2 " PREDICT
                   "cells.safetensors cells/val/images/c11.png --out c11.png --overlay "
                   "c11-look.png && cmp c11.png alone/c11.png");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(training_shows_each_class_at_each_epoch),
        cmocka_unit_test(a_resumed_run_keeps_its_log),
        cmocka_unit_test(eval_scores_the_masks_that_predict_saves),
        cmocka_unit_test(another_orientation_gets_the_same_mask_in_space),
        cmocka_unit_test(an_overlay_shows_the_mask_on_its_scan),
        cmocka_unit_test(a_report_ranks_the_cases_and_keeps_names_as_text),
        cmocka_unit_test(results_replace_only_results),
        cmocka_unit_test(bad_files_are_named),
        cmocka_unit_test(an_export_gives_the_same_masks_and_logits),
        cmocka_unit_test(the_files_of_channels_are_one_scan),
        cmocka_unit_test(a_signal_leaves_no_part_of_a_result),
        cmocka_unit_test(images_are_denoised),
        cmocka_unit_test(ranks_save_what_one_process_does),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
