/* Scores come from images that are new to the model, and from the right classes. */
#include <png.h>

#include "base/bf16.h"
#include "data/fingerprint.h"
#include "data_files.h"
#include "model/model.h"
#include "model/record_metadata.h"
#include "onnx_support.h"
#include "shell.h"

#define TRAIN "$P train net.txt --steps 2 --json "
#define EVAL "$P eval --json --mistakes 999 "

/* Writes FOLDER/CLASS/NUMBER.png, of noise that follows from the seed and the number. */
static void write_photos(const char *folder, int first, int end, uint64_t seed)
{
    for (int i = first; i < end; i++) {
        uint8_t pixels[16];
        rng r = rng_stream(seed, RNG_WEIGHTS, (uint64_t)i);
        for (int j = 0; j < COUNT_OF(pixels); j++)
            pixels[j] = (uint8_t)rng_below(&r, 256);
        char path[64];
        snprintf(path, sizeof path, "%s/%s/%d.png", folder, i % 2 ? "dog" : "cat", i);
        write_png(path, 4, 4, PNG_COLOR_TYPE_GRAY, 8, false, pixels);
    }
}

/* `whole` has no splits, and `pets` has all three. Each gets a model in every format. */
static int set_up(void **state)
{
    if (enter_scratch_folder(state))
        return -1;
    write_text("net.txt", "pleat-model 1\ndense outputs=classes\n");
    write_photos("whole", 0, 60, 1);
    write_photos("pets/train", 0, 20, 2);
    write_photos("pets/val", 0, 8, 3);
    write_photos("pets/test", 0, 20, 4);
    /* Without its record, a file is as release 1.0 wrote it. */
    return shell("for set in whole pets; do " TRAIN "--data $set --out $set.st && "
                 "$P export $set.st --out $set.onnx && "
                 "$P export $set.st --dtype bf16 --out $set.safetensors || exit; "
                 "for kind in st onnx safetensors; do "
                 "LC_ALL=C sed s/pleat.trained_on/other.trained_on/ $set.$kind >old-$set.$kind; "
                 "done; done");
}

static void assert_scores(const char *arguments, int samples)
{
    char line[256];
    snprintf(line, sizeof line, EVAL "%s", arguments);
    succeed(line);
    if (number(result, "samples") != samples)
        fail_msg("%s scored %g images, not %d", line, number(result, "samples"), samples);
}

static void assert_refuses(const char *line, const char *words)
{
    assert_int_equal(shell(line), 1);
    ASSERT_CONTAINS(err, words);
}

static void assert_trains_unscored(const char *arguments)
{
    char line[256];
    snprintf(line, sizeof line, "$P train --steps 1 --json %s", arguments);
    succeed(line);
    ASSERT_CONTAINS(err, "this run gets no score");
    assert_true(json_is_null(json_object_get(result, "accuracy")));
    assert_true(json_is_null(json_object_get(result, "held_out_loss")));
}

/* Of whole.st on its held-out images, with the weights that an export in bf16 has. */
static double loss_with_rounded_weights(void)
{
    pleat_model *model;
    ASSERT_OK(pleat_model_open(plain_context(), "whole.st", NULL, &model, &last_error));
    for (int64_t i = 0; i < model->graph.arena_floats; i++)
        model->weights[i] = bf16_to_float(bf16_from_float(model->weights[i]));
    ASSERT_OK(pleat_model_save(plain_context(), model, "rounded.st", NULL, &last_error));
    pleat_model_destroy(model);
    assert_scores("rounded.st --data whole", 6);
    return number(result, "loss");
}

static void every_format_scores_the_same_held_out_images(void **state)
{
    succeed(TRAIN "--data whole && cp -r whole moved");
    const double loss = number(result, "held_out_loss"), loss_in_bf16 = loss_with_rounded_weights();
    static const char *const models[] = {"whole.st",     "whole.onnx",     "whole.safetensors",
                                         "old-whole.st", "old-whole.onnx", "old-whole.safetensors"};
    for (int i = 0; i < COUNT_OF(models); i++) {
        char arguments[64];
        snprintf(arguments, sizeof arguments, "%s --data moved%s", models[i],
                 i > 3 ? " --split held-out" : "");
        assert_scores(arguments, 6);
        ASSERT_NEAR(number(result, "loss"), i % 3 == 2 ? loss_in_bf16 : loss, 1e-5);
    }
    assert_refuses(EVAL "old-whole.onnx --data moved", "pass --split held-out if");
    assert_scores("old-whole.st --data moved --split held-out", 6);
    assert_scores("whole.onnx --data moved --split train", 60);
    assert_scores("whole.onnx --data moved --all-images", 60);
}

static void changes_to_the_folder_bring_no_training_image_in(void **state)
{
    succeed("cp -r whole changed");
    write_photos("changed", 60, 70, 1);
    assert_scores("whole.st --data changed", 16);
    assert_true(number(result, "left_out") == 54);
    succeed("for f in changed/*/*; do mv $f ${f%.png}-renamed.png; done; "
            "echo damage >changed/cat/bad.png");
    assert_scores("whole.st --data changed --skip-bad-files", 16);
    succeed("rm changed/cat/bad.png changed/*/6?-*");
    assert_scores("whole.st --data changed", 6);
    succeed("mkdir anew && mv changed anew/test");
    assert_scores("whole.st --data anew", 6);

    /* Any tenth of the rest would have been trained on. */
    pleat_dataset *held;
    succeed("cp -r whole rest");
    ASSERT_OK(open_split("rest", PLEAT_SPLIT_HELD_OUT, &held));
    for (int64_t i = 0; i < held->images.count; i++)
        assert_int_equal(remove(held->images.files.items[i]), 0);
    pleat_dataset_destroy(held);
    assert_refuses(EVAL "whole.onnx --data rest", "trained on all of these images");
    assert_refuses(EVAL "whole.onnx --data rest --split held-out", "trained on all");
    assert_refuses(EVAL "old-whole.st --data rest", "does not list its training images");
    assert_refuses(EVAL "old-whole.st --data rest --split held-out", "does not list");
    assert_trains_unscored("whole.st --data rest");
}

static void val_is_for_training_and_test_for_eval(void **state)
{
    succeed(TRAIN "--data pets");
    const double loss = number(result, "held_out_loss");
    assert_scores("pets.st --data pets --split val", 8);
    ASSERT_NEAR(number(result, "loss"), loss, 1e-6);
    assert_scores("pets.st --data pets --split held-out", 8);
    assert_scores("pets.st --data pets", 20);
    succeed("$P eval pets.st --data pets");
    ASSERT_CONTAINS(out, "on 20 images of the test split\n");
}

/* pets/test has the same names as pets/train, and so the same source_id. */
static void a_split_given_alone_is_known(void **state)
{
    assert_scores("pets.onnx --data pets/test", 20);
    assert_scores("old-pets.st --data pets/test", 20);
    assert_scores("old-pets.onnx --data pets/val/", 8);
    assert_refuses(EVAL "pets.onnx --data pets/train", "trained on all");
    assert_refuses(EVAL "old-pets.st --data pets/train", "trained on all");
    assert_refuses(EVAL "old-pets.st --data pets/train --split held-out", "trained on all");
    assert_trains_unscored("old-pets.st --data pets/train");
    assert_refuses("cd pets/train && " EVAL "../../old-pets.onnx --data .", "does not list");
    assert_refuses("mkdir fold && cp -r pets/train fold/val && cp -r pets/val fold/train && " EVAL
                   "pets.st --data fold",
                   "trained on all");
    assert_scores("pets.onnx --data whole", 60);
}

static void rows_of_a_table_are_known_too(void **state)
{
    succeed("mkdir table && rows() { seq $1 $2 | awk '{ print $1 % 2 \",\" $1 \",9,7,\" $1 % 5 }'; "
            "} && rows 1 30 >table/train.csv && rows 28 40 >table/test.csv && "
            "rows 21 50 | sort -r >mixed.csv && " TRAIN "--data table --out table.st");
    ASSERT_CONTAINS(err, "3 of 13 images are the same as training images");
    assert_refuses(EVAL "table.st --data table/train.csv", "trained on all");
    assert_scores("table.st --data mixed.csv", 20);
    assert_scores("table.st --data table", 10);
    const json_t *mistakes = json_object_get(result, "mistakes");
    assert_true(json_array_size(mistakes) > 0);
    for (size_t i = 0; i < json_array_size(mistakes); i++) {
        const json_t *mistake = json_array_get(mistakes, i);
        assert_int_equal((28 + (int)number(mistake, "index")) % 2, text(mistake, "class")[0] - '0');
    }
    assert_scores("table.st --data table --all-images", 13);
    succeed("$P export table.st --out table.onnx");
    assert_scores("table.onnx --data table", 10);

    succeed("cp table/train.csv table/test.csv");
    assert_refuses(EVAL "table.st --data table", "--all-images");
    assert_refuses(EVAL "table.onnx --data table", "--all-images");
    assert_refuses(TRAIN "--data table --report page.html", "--all-images");
    assert_trains_unscored("net.txt --data table --log log.csv");
    succeed("tail -n 1 log.csv | grep -q ',,$'");
    assert_scores("table.st --data table --all-images", 30);
    succeed(TRAIN "--data table --all-images");
    assert_true(number(result, "held_out_loss") > 0);
}

static void later_runs_add_to_the_record(void **state)
{
    succeed("$P train whole.onnx --data pets --steps 1 --out both");
    succeed(EVAL "both --data whole");
    assert_in_range(number(result, "samples"), 1, 6);
    assert_refuses(EVAL "both --data pets/train", "trained on all");
    succeed("cp old-whole.st resumed && " TRAIN "--data whole --steps 4 --out resumed --resume");
    assert_true(number(result, "resumed_from_step") == 2);
    assert_refuses("$P export old-pets.st --out again.onnx && " EVAL "again.onnx --data pets/train",
                   "trained on all");
    assert_scores("resumed --data pets/train", 20);
}

/* Row i has the label i % 2, and pixels that no other has. */
#define ROWS \
    "rows() { seq $1 $2 | awk '{ print $1 % 2 \",\" $1 % 200 \",\" int($1 / 200) \",7,9\" }'; }; "

static void an_export_scores_no_training_image_and_names_none(void **state)
{
    succeed(
        ROWS
        "mkdir many && rows 0 1999 >many/train.csv && rows 2000 2099 >many/test.csv && "
        "rows 1800 2399 >mixed.csv && rows 500 519 >few.csv && rows 3000 6999 >new.csv && " TRAIN
        "--data many --out many.st && $P export many.st --out many.onnx && "
        "$P export many.st --out many.safetensors");
    succeed("grep -q fingerprints many.st && ! grep -q fingerprints many.onnx many.safetensors");
    assert_scores("many.onnx --data new.csv", 4000);
    succeed(ROWS "(rows 3000 3099; for i in $(seq 50); do rows 3000 3019; done) >copies.csv");
    assert_scores("many.onnx --data copies.csv", 1100);
    assert_refuses(EVAL "many.safetensors --data few.csv", "trained on all");

    pleat_model *model;
    pleat_dataset *mixed, *fresh;
    ASSERT_OK(pleat_model_open(plain_context(), "many.onnx", NULL, &model, &last_error));
    ASSERT_OK(open_split("mixed.csv", PLEAT_SPLIT_EVALUATION, &mixed));
    ASSERT_OK(pleat_dataset_keep_unseen(plain_context(), mixed, model, NULL, &last_error));
    assert_in_range(mixed->former_indices[0], 200, 210);
    assert_in_range(mixed->images.count, 280, 360);

    /* So many strangers look like training images that a mark proves nothing. */
    ASSERT_OK(open_split("new.csv", PLEAT_SPLIT_EVALUATION, &fresh));
    int64_t marked = 0;
    for (int64_t i = 0; i < fresh->images.count; i++)
        marked += *mark_of(&model->record.marks, dataset_fingerprint(fresh, i));
    assert_in_range(marked, fresh->images.count / 9, fresh->images.count / 4);
    pleat_dataset_destroy(fresh);
    pleat_dataset_destroy(mixed);
    pleat_model_destroy(model);
}

static void images_in_memory_are_left_as_they_are(void **state)
{
    uint8_t pixels[] = {1, 2, 3, 4, 5};
    const int32_t labels[] = {0, 1, 0, 1, 0};
    pleat_images images = {sizeof images, 2, 1, 1, 1, .pixels = pixels + 1, labels};
    pleat_dataset *training, *all;
    pleat_model *model;
    ASSERT_OK(pleat_dataset_from_memory(&images, &training, &last_error));
    images.n = 5;
    images.pixels = pixels;
    ASSERT_OK(pleat_dataset_from_memory(&images, &all, &last_error));
    const pleat_model_options options = {sizeof options, .data = training};
    ASSERT_OK(pleat_model_open(plain_context(), "net.txt", &options, &model, &last_error));
    ASSERT_OK(pleat_dataset_keep_unseen(plain_context(), all, model, training, &last_error));
    const pleat_dataset_info *info = pleat_dataset_get_info(all);
    assert_true(info->n == 3 && info->left_out == 2);
    assert_memory_equal(info->former_indices, ((int64_t[]){0, 3, 4}), 24);
    assert_memory_equal(all->images.pixels, "\1\4\5", 3);
    assert_memory_equal(pixels, "\1\2\3\4\5", 5);
    pleat_model_destroy(model);
    pleat_dataset_destroy(all);
    pleat_dataset_destroy(training);
}

static void ranks_know_the_same_images(void **state)
{
    need_mpi();
    succeed(MPIRUN " 2 " TRAIN "--data whole --out ranks && cp -r whole more");
    write_photos("more", 60, 63, 1);
    assert_scores("ranks --data more", 9);
    succeed(MPIRUN " 2 " EVAL "whole.st --data more");
    assert_true(number(result, "samples") == 9);
}

/* Stored models hold these values. */
static void fingerprints_never_change(void **state)
{
    static uint8_t bytes[10000];
    for (int i = 0; i < COUNT_OF(bytes); i++)
        bytes[i] = (uint8_t)(i % 251);
    write_file("bytes", bytes, sizeof bytes);
    uint64_t fingerprint;
    ASSERT_OK(fingerprint_file("bytes", &fingerprint, &last_error));
    assert_int_equal(fingerprint, 0x6ede29434f);
    const pleat_dataset array = {.images =
                                     array_of(1, image_shape(1, 3, 7), PLEAT_PIXEL_U8, bytes)};
    assert_int_equal(dataset_fingerprint(&array, 0), 0x620c74584f);
}

static void a_record_is_stored_whole(void **state)
{
    training_record record = {.source = UINT64_MAX, .images = 3}, read = {0};
    const uint64_t last = ((uint64_t)1 << FINGERPRINT_BITS) - 1;
    ASSERT_OK(record_add(&record, (uint64_t[]){33, 0, 33}, 3, &last_error));
    ASSERT_OK(record_add(&record, (uint64_t[]){last, 33, 1}, 3, &last_error));
    char *json = record_to_json(&record, true);
    assert_string_equal(json, "{\"data\":-1,\"images\":3,\"fingerprints\":\"ABgB++/////f\"}");
    ASSERT_OK(record_from_json(json, &read, &last_error));
    assert_true(read.count == 4 && read.source == UINT64_MAX && !read.unlisted);
    assert_memory_equal(read.fingerprints, ((uint64_t[]){0, 1, 33, last}), 32);
    free(json);
    record_free(&read);
    json = record_to_json(&record, false);
    assert_string_equal(json, "{\"data\":-1,\"images\":3,\"marks\":\"1008\"}");
    ASSERT_OK(record_from_json(json, &read, &last_error));
    assert_true(*mark_of(&read.marks, last) && marks_density(&read.marks) == 0.125);
    free(json);
    record_free(&record);
    static const char *const damaged[] = {"\"g\"",
                                          "\"A?\"",
                                          "\"ggggggggB\"",
                                          "\"///////fB\"",
                                          "7",
                                          "\"\",\"marks\":\"123\"",
                                          "\"\",\"marks\":\"1x\""};
    for (int i = 0; i < COUNT_OF(damaged); i++) {
        char line[80];
        snprintf(line, sizeof line, "{\"data\":1,\"images\":1,\"fingerprints\":%s}", damaged[i]);
        record_free(&read);
        ASSERT_FAILS(record_from_json(line, &read, &last_error), PLEAT_ERROR_DATA, "is damaged");
    }
    record_free(&read);
}

static void a_folders_number_is_its_class(void **state)
{
    /* The brightest of 12 pixels is the class. */
    writer w;
    sketch_graph(&w, 17, "Nx1x3x4", "y = Flatten x");
    save_sketch(&w, "nameless.onnx");
    for (int i = 0; i < 12; i++) {
        uint8_t pixels[12] = {0};
        pixels[i] = 255;
        char path[32];
        snprintf(path, sizeof path, "numbers/%d/a.png", i);
        write_png(path, 3, 4, PNG_COLOR_TYPE_GRAY, 8, false, pixels);
    }
    static const char *const changes[] = {"true", "mv 7 007 && mv 0 00", "rm -r 1 5"};
    for (int i = 0; i < COUNT_OF(changes); i++) {
        char line[128];
        snprintf(line, sizeof line, "cd numbers && %s && " EVAL "../nameless.onnx --data .",
                 changes[i]);
        succeed(line);
        assert_true(number(result, "accuracy") == 1 && number(result, "samples") >= 10);
    }
    assert_refuses("cd numbers && cp -r 2 12 && cp -r 2 1 && " EVAL "../nameless.onnx --data .",
                   "class '12' is not one of the model's, which are numbered 0 to 11");
}

static pleat_evaluation *evaluate_classes(int classes)
{
    static const uint8_t pixels[PLEAT_MAX_DENSE_CLASSES + 3];
    int32_t labels[COUNT_OF(pixels)];
    for (int i = 0; i < classes + 2; i++)
        labels[i] = i % classes;
    const pleat_images images = {sizeof images, classes + 2, 1, 1, 1, .pixels = pixels, labels};
    pleat_dataset *data;
    pleat_model *model;
    pleat_evaluation *score;
    ASSERT_OK(pleat_dataset_from_memory(&images, &data, &last_error));
    const pleat_model_options options = {sizeof options, .data = data};
    ASSERT_OK(pleat_model_open(plain_context(), "net.txt", &options, &model, &last_error));
    ASSERT_OK(pleat_evaluate(plain_context(), model, data, &score, &last_error));
    pleat_model_destroy(model);
    pleat_dataset_destroy(data);
    return score;
}

static void confusion_is_dense_only_for_ordinary_class_counts(void **state)
{
    for (int classes = PLEAT_MAX_DENSE_CLASSES; classes <= PLEAT_MAX_DENSE_CLASSES + 1; classes++) {
        pleat_evaluation *score = evaluate_classes(classes);
        assert_int_equal(score->confusion != NULL, classes == PLEAT_MAX_DENSE_CLASSES);
        assert_int_equal(score->cell_count, classes);
        for (int64_t i = 0; i < classes; i++) {
            const pleat_confusion_cell cell = score->cells[i];
            assert_true(cell.label == i && cell.prediction == score->predictions[0]);
            assert_int_equal(cell.count, i < 2 ? 2 : 1);
            if (score->confusion)
                assert_int_equal(score->confusion[i * classes + cell.prediction], cell.count);
        }
        pleat_free(score);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_format_scores_the_same_held_out_images),
        cmocka_unit_test(changes_to_the_folder_bring_no_training_image_in),
        cmocka_unit_test(val_is_for_training_and_test_for_eval),
        cmocka_unit_test(a_split_given_alone_is_known),
        cmocka_unit_test(rows_of_a_table_are_known_too),
        cmocka_unit_test(later_runs_add_to_the_record),
        cmocka_unit_test(an_export_scores_no_training_image_and_names_none),
        cmocka_unit_test(images_in_memory_are_left_as_they_are),
        cmocka_unit_test(ranks_know_the_same_images),
        cmocka_unit_test(fingerprints_never_change),
        cmocka_unit_test(a_record_is_stored_whole),
        cmocka_unit_test(a_folders_number_is_its_class),
        cmocka_unit_test(confusion_is_dense_only_for_ordinary_class_counts),
    };
    return cmocka_run_group_tests(tests, set_up, leave_shell_folder);
}
