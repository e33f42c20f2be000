/* Tensors and data sets, from good files and from bad ones. */
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "data_files.h"

static void assert_values(const char *path, const float *expected, size_t size)
{
    pleat_tensor tensor;
    ASSERT_OK(pleat_tensor_load(path, &tensor, &last_error));
    assert_memory_equal(tensor.values, expected, size);
    pleat_free(tensor.values);
}

static void npy_of_every_ordinary_type(void **state)
{
    static const struct {
        const char *type, *bytes;
        size_t size;
        float value;
    } cases[] = {
        {"|u1", "\xfe", 1, 254},
        {"|i1", "\xfe", 1, -2},
        {"|b1", "\1", 1, 1},
        {"<u2", "\x40\x9c", 2, 40000},
        {">i2", "\xff\xfd", 2, -3},
        {"<i4", "\0\1\0\0", 4, 256},
        {"<i8", "\xfb\xff\xff\xff\xff\xff\xff\xff", 8, -5},
        {"<f2", "\0\xbe", 2, -1.5F},
        {"<f2", "\1\0", 2, 0x1p-24F},
        {">f4", "\x3f\xc0\0\0", 4, 1.5F},
        {"<f8", "\0\0\0\0\0\0\4\x40", 8, 2.5F},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_npy("one.npy", cases[i].type, "False", i % 2 ? "()" : "(1L,)", cases[i].bytes,
                  cases[i].size);
        assert_values("one.npy", &cases[i].value, sizeof(float));
    }
}

static void npy_in_column_major_order(void **state)
{
    write_npy("columns.npy", "|u1", "True", "(2, 3, 2)", "\0\6\2\x08\4\x0a\1\7\3\x09\5\x0b", 12);
    assert_values("columns.npy", (float[]){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}, 48);

    /* More rows than are turned at once. */
    uint8_t columns[2][300];
    float rows[300][2];
    for (int i = 0; i < 600; i++) {
        const int row = i / 2, column = i % 2;
        rows[row][column] = columns[column][row] = (uint8_t)(i % 251);
    }
    write_npy("columns.npy", "|u1", "True", "(300, 2)", columns, sizeof columns);
    assert_values("columns.npy", rows[0], sizeof rows);
}

static void a_saved_tensor_loads_the_same(void **state)
{
    float values[] = {1, -2, 3.5F, INFINITY, 1e-42F, 0};
    ASSERT_OK(pleat_tensor_save("saved.npy", &(pleat_tensor){3, {1, 2, 3}, values}, &last_error));
    assert_values("saved.npy", values, sizeof values);
}

static void bad_arrays_name_the_file_and_the_cause(void **state)
{
    static const char *const cases[][3] = {
        {"<c8", "(1,)", "not real numbers"},
        {"|O", "(1,)", "as a pickle"},
        {"<f4", "(3,)", "bad.npy: truncated"},
        {"<f4", "(1,)", "longer than"},
        {"<f4", "(2000000000, 2000000000)", "too large"},
        {"<f4", "(2000000000, 2000)", "truncated"},
        {"<f4", "(-2,)", "header is damaged"},
    };
    pleat_tensor tensor;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_npy("bad.npy", cases[i][0], "False", cases[i][1], "12345678", 8);
        ASSERT_FAILS(pleat_tensor_load("bad.npy", &tensor, &last_error), PLEAT_ERROR_DATA,
                     cases[i][2]);
    }
    write_file("page.gz", "\n<!DOCTYPE HTML><html>", 22);
    ASSERT_FAILS(pleat_tensor_load("page.gz", &tensor, &last_error), PLEAT_ERROR_DATA,
                 "page.gz: not an IDX or .npy file; it looks like HTML");
    ASSERT_FAILS(pleat_tensor_load("absent", &tensor, &last_error), PLEAT_ERROR_IO,
                 "absent: cannot open: No such file");
    ASSERT_FAILS(pleat_tensor_load(".", &tensor, &last_error), PLEAT_ERROR_IO, "Is a directory");
}

static void every_cut_of_a_file_is_refused(void **state)
{
    uint8_t values[300];
    for (int i = 0; i < 300; i++)
        values[i] = (uint8_t)(i * i);
    const char *const names[] = {"whole", "whole.gz"};
    pleat_tensor tensor;
    for (int i = 0; i < 2; i++) {
        write_idx(names[i], 2, (int64_t[]){3, 100}, values);
        size_t size;
        char *bytes = read_file(names[i], &size);
        for (size_t cut = 0; cut < size; cut++) {
            write_file("cut", bytes, cut);
            ASSERT_FAILS(pleat_tensor_load("cut", &tensor, &last_error), PLEAT_ERROR_DATA, "cut: ");
        }
        bytes[size - 6] ^= 1; /* in gzip's checksum */
        write_file("cut", bytes, size);
        if (i == 1)
            ASSERT_FAILS(pleat_tensor_load("cut", &tensor, &last_error), PLEAT_ERROR_DATA,
                         "damaged gzip");
        free(bytes);
    }
}

static void a_failed_save_leaves_the_old_file_alone(void **state)
{
    static float values[4096];
    assert_int_equal(mkdir("full", 0777), 0);
    write_file("full/out.npy", "old", 3);
    struct rlimit old;
    getrlimit(RLIMIT_FSIZE, &old);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, old.rlim_max});
    const pleat_status status =
        pleat_tensor_save("full/out.npy", &(pleat_tensor){1, {4096}, values}, &last_error);
    setrlimit(RLIMIT_FSIZE, &old);
    ASSERT_FAILS(status, PLEAT_ERROR_IO, "full/out.npy: cannot write");
    ASSERT_OK(pleat_file_check_writable("full/new.npy", &last_error));
    char *text = read_file("full/out.npy", NULL);
    assert_string_equal(text, "old");
    assert_int_equal(count_files("full"), 1);
    free(text);
    ASSERT_FAILS(pleat_file_check_writable("full", &last_error), PLEAT_ERROR_IO, "Is a directory");
    ASSERT_FAILS(pleat_file_check_writable("nowhere/x", &last_error), PLEAT_ERROR_IO,
                 "No such file");
}

static void files_are_found_under_their_usual_names(void **state)
{
    write_toy_folder("names", 20, 8);
    write_file("names/._train-images-idx3-ubyte", "x", 1);
    write_file("names/train-labels-idx1-ubyte.gz", "the unpacked copy is read instead", 33);
    assert_int_equal(rename("names/train-images-idx3-ubyte", "names/Train-Images.idx3-ubyte"), 0);
    assert_int_equal(
        rename("names/t10k-images-idx3-ubyte.gz", "names/emnist-test-images-idx3-ubyte"), 0);
    assert_int_equal(mkdir("names/train-images-idx3-ubyte", 0777), 0);
    assert_int_equal(split_size("names", PLEAT_SPLIT_TRAIN), 20);
    assert_int_equal(split_size("names/", PLEAT_SPLIT_HELD_OUT), 8);

    pleat_dataset *data;
    write_file("names/other-train-images", "", 0);
    ASSERT_FAILS(open_split("names", PLEAT_SPLIT_TRAIN, &data), PLEAT_ERROR_DATA,
                 "both Train-Images.idx3-ubyte and other-train-images");
}

static void missing_and_mismatched_files(void **state)
{
    pleat_dataset *data;
    write_toy_folder("odd", 20, 8);
    write_idx("odd/train-labels-idx1-ubyte", 1, (int64_t[]){3}, (uint8_t[]){0, 1, 2});
    ASSERT_FAILS(open_split("odd", PLEAT_SPLIT_TRAIN, &data), PLEAT_ERROR_DATA,
                 "has 3 labels, but odd/train-images-idx3-ubyte has 20 images");
    assert_int_equal(rename("odd/train-labels-idx1-ubyte", "odd/train-images-idx3-ubyte"), 0);
    ASSERT_FAILS(open_split("odd", PLEAT_SPLIT_TRAIN, &data), PLEAT_ERROR_DATA,
                 "no training labels");
    ASSERT_FAILS(open_images("odd/train-images-idx3-ubyte", &data), PLEAT_ERROR_DATA,
                 "file of labels?");
    assert_int_equal(unlink("odd/t10k-images-idx3-ubyte.gz"), 0);
    ASSERT_FAILS(open_split("odd", PLEAT_SPLIT_HELD_OUT, &data), PLEAT_ERROR_DATA,
                 "no test images");
    ASSERT_FAILS(open_split("absent", PLEAT_SPLIT_TRAIN, &data), PLEAT_ERROR_IO,
                 "absent: cannot open");
}

static void without_test_files_a_tenth_is_held_out(void **state)
{
    pleat_dataset *training, *held;
    write_toy_folder("alone", 50, 0);
    ASSERT_OK(open_split("alone", PLEAT_SPLIT_TRAIN, &training));
    ASSERT_OK(open_split("alone", PLEAT_SPLIT_HELD_OUT, &held));
    assert_true(training->images.count == 45 && held->images.count == 5);
    for (int64_t i = 0; i < training->images.count * held->images.count; i++)
        assert_memory_not_equal(array_sample(&training->images, i / held->images.count),
                                array_sample(&held->images, i % held->images.count), TOY_PIXELS);
    pleat_dataset_destroy(training);
    pleat_dataset_destroy(held);
}

static void labels_become_classes_in_numeric_order(void **state)
{
    const uint8_t pixels[4] = {0};
    const pleat_images images = {
        sizeof images, 4, 1, 1, 1, PLEAT_PIXEL_U8, pixels, (int32_t[]){26, 1, 10, 26},
        .classes = 0};
    pleat_dataset *data;
    ASSERT_OK(pleat_dataset_from_memory(&images, &data, &last_error));
    assert_int_equal(data->classes.count, 3);
    assert_string_equal(data->classes.items[1], "10");
    assert_memory_equal(data->labels, ((int32_t[]){2, 0, 1, 2}), 16);
    pleat_dataset_destroy(data);
}

static void channels_last_and_wide_integers(void **state)
{
    uint16_t pixels[5][6][3] = {{{0}}};
    pixels[1][2][1] = 40000;
    write_npy("wide.npy", "<u2", "False", "(1, 5, 6, 3)", pixels, sizeof pixels);
    pleat_dataset *data;
    ASSERT_OK(open_images("wide.npy", &data));
    assert_true(data->images.count == 1 && same_shape(data->images.shape, image_shape(3, 5, 6)));
    ASSERT_NEAR(((const float *)data->images.pixels)[30 + 6 + 2], 40000.0 / 65535, 0x1p-23);
    pleat_dataset_destroy(data);
    write_npy("wide.npy", "<i2", "False", "(15, 6)", pixels, sizeof pixels);
    ASSERT_FAILS(open_images("wide.npy", &data), PLEAT_ERROR_DATA, "scale is unknown");
    write_npy("nan.npy", "<f4", "False", "(1, 1)", &(float){NAN}, 4);
    ASSERT_FAILS(open_images("nan.npy", &data), PLEAT_ERROR_DATA, "NaN");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(npy_of_every_ordinary_type),
        cmocka_unit_test(npy_in_column_major_order),
        cmocka_unit_test(a_saved_tensor_loads_the_same),
        cmocka_unit_test(bad_arrays_name_the_file_and_the_cause),
        cmocka_unit_test(every_cut_of_a_file_is_refused),
        cmocka_unit_test(a_failed_save_leaves_the_old_file_alone),
        cmocka_unit_test(files_are_found_under_their_usual_names),
        cmocka_unit_test(missing_and_mismatched_files),
        cmocka_unit_test(without_test_files_a_tenth_is_held_out),
        cmocka_unit_test(labels_become_classes_in_numeric_order),
        cmocka_unit_test(channels_last_and_wide_integers),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
