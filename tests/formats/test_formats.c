/* CSV, CIFAR and .npz files. */
#include <unistd.h>
#include <zip.h>

#include "data_files.h"

static void assert_table(const char *path, const char *labels)
{
    pleat_dataset *data;
    ASSERT_OK(open_split(path, PLEAT_SPLIT_WHOLE_TRAIN, &data));
    assert_true(data->images.count == 2 && same_shape(data->images.shape, image_shape(1, 2, 2)));
    assert_int_equal(data->images.type, PLEAT_PIXEL_U8);
    assert_memory_equal(data->images.pixels, "\0\x09\xff\4\5\6\7\1", 8);
    assert_labels(data, labels);
    pleat_dataset_destroy(data);
}

static void csv_as_many_programs_write_it(void **state)
{
    /* NOLINTBEGIN(bugprone-suspicious-missing-comma) */
    static const char *const same[] = {
        "7,0,9,255,4\n3,5,6,7,1",
        "label,p1,p2,p3,p4\n7,0,9,255,4\n3,5,6,7,1\n",
        "\357\273\2777;0;9;255;4\r\n3;5;6;7;1\r\n",
        "7\t0\t9\t255\t4\r3\t5\t6\t7\t1\r",
        "  7   0   9 255   4\n  3   5   6   7   1 \n",
        "\"7\", \"0\",\"9\" ,\"255\",\"4\"\n3, 5, 6, 7, 1\n",
        "Digits, 2024\n\nLabel;a;b;c;d;\n;;;;;\n7;0;9;255,0;4;\n\n3;5;6;7;1;\n\n",
        "sep=;\n7;0;9;255;4\n3;5;6;7;1\n",
        "a,b,c,d,class\n0,9,255,4,7\n5,6,7,1,3\n",
        "p1,p2,p3,p4,answer\n0,9,255,4,7\n5,6,7,1,3\n",
        "label,p10,p11,p8,p9\n7,255,4,0,9\n3,7,1,5,6\n",
        "file,label,p1,p2,p3,p4,notes\na.png,7,0,9,255,4\nb.png,3,5,6,7,1,blurred\n",
        "7,0,9,255,4\n\357\273\2773,\302\2405,6,7,1\n\032",
        ",0,1,2,3,target\n0,0,9,255,4,7\n1,5,6,7,1,3\n",
        "id,y,a,b,c,d\nx1,7,0,9,255,4\nid,y,a,b,c,d\nx2,3,5,6,7,1\n",
        "# "
        "label,a,b,c,d\n7.0e+00,0.0,9.000000000000000000e+00,2.550000000000000000e+02,4\n03,5,6,7,"
        "1",
    };
    /* NOLINTEND(bugprone-suspicious-missing-comma) */
    for (int i = 0; i < COUNT_OF(same); i++) {
        write_text("table", same[i]);
        assert_table("table", "7 3");
    }
    write_gzip("table", same[1], strlen(same[1]));
    assert_table("table", "7 3");
    uint16_t utf16[64] = {0xfeff};
    for (size_t i = 0; same[3][i]; i++)
        utf16[i + 1] = (uint16_t)same[3][i];
    write_file("table", utf16, 2 + 2 * strlen(same[3]));
    assert_table("table", "7 3");
    write_text("table", "0,9,255,4,\"shoe, \"\"left\"\"\"\n5,6,7,1,café\n");
    assert_table("table", "shoe, \"left\" café");
}

static void csv_rows_are_never_dropped_or_guessed(void **state)
{
    static const char *const cases[][2] = {
        {"7,0,9,255,4\n3,5,6,7\n", "line 2 has 4 columns, but line 1 has 5"},
        {"7,0,9\n3,5,6,7,1\n", "line 1 has 3 columns"},
        {"7,0,x,255,4\n3,5,6,7,1\n", "line 1, column 3: 'x' is not a number"},
        {"7,NA,NA,NA,NA\n3,5,6,7,1\n", "line 1 is neither a header nor a row of numbers"},
        {"7,0,9,255,4\r\n\r\n3,5,,7,1\r\n", "line 3, column 3"},
        {"7,0,9,255,4\n,5,6,7,1\n", "line 2: the label '' is missing"},
        {"7,0,9,255,4\n0.5,5,6,7,1\n", "not a whole number"},
        {"7,0,9,255,4\n#DIV/0!,5,6,7,1\n", "line 2: the label '#DIV/0!' is missing"},
        {"7,0,9,255,4\n3,5,6,7,\"1,250\"\n", "line 2: '1,250' could have decimals or thousands"},
        {"1.000;0,5;0;0;0\n", "'1.000' could have decimals or thousands"},
        {"label,p1,p2,p3,p4,notes\n7,0,9,255,4\n3,5,6,7\n", "line 3 has 4 columns"},
        {"caf\xe9,0,9,255,4\n", "save the file as UTF-8"},
        {"7,0,9,255,4\n3,5,6,7,256\n", "line 2 has a pixel outside 0 to 255"},
        {"7,0,9,255,4\n\"3,5,6,7,1\n", "line 2: a quoted field"},
        {"label,a,b,c\n7,0,9,255,4\n", "but the header has 4"},
        {"label,class,a,b,c,d\n1,7,0,9,255,4\n", "could be the label"},
        {"label,a,b,c,d\n", "no rows of numbers"},
        {"0,9,255,4\n5,6,7,1\n", "no column of labels"},
        {"<html><body>", "looks like HTML"},
    };
    pleat_dataset *data;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_text("bad.csv", cases[i][0]);
        ASSERT_FAILS(open_split("bad.csv", PLEAT_SPLIT_TRAIN, &data), PLEAT_ERROR_DATA,
                     cases[i][1]);
    }
    text_buffer text = {0};
    for (int i = 0; i < 10; i++)
        text_append(&text, "0,9,255,4,%d\n", i);
    write_text("bad.csv", text.chars);
    free(text.chars);
    ASSERT_FAILS(open_split("bad.csv", PLEAT_SPLIT_TRAIN, &data), PLEAT_ERROR_DATA,
                 "the label may be the last");
}

/* Smooth images whose first corner is `corner` times brighter in each row, in 3 classes. */
static void write_bare_table(bool label_is_last, int corner)
{
    text_buffer text = {0};
    for (int i = 0; i < 30; i++) {
        const int first = i == 7 ? 3 : i * corner, last = corner ? 200 - 5 * i : 0;
        if (label_is_last)
            text_append(&text, "%d,%d,%d,%d,%d\n", first, first, last, last, i % 3);
        else
            text_append(&text, "%d,%d,%d,%d,%d\n", i % 3, first, first, last, last);
    }
    write_text("bare.csv", text.chars);
    free(text.chars);
}

static void an_unnamed_last_label_is_not_taken_for_a_pixel(void **state)
{
    for (int corner = 0; corner <= 8; corner += 8) {
        pleat_dataset *data;
        write_bare_table(true, corner);
        ASSERT_FAILS(open_split("bare.csv", PLEAT_SPLIT_WHOLE_TRAIN, &data), PLEAT_ERROR_DATA,
                     "the label may be the last");
        write_bare_table(false, corner);
        ASSERT_OK(open_split("bare.csv", PLEAT_SPLIT_WHOLE_TRAIN, &data));
        assert_int_equal(data->classes.count, 3);
        pleat_dataset_destroy(data);
    }
}

static void a_row_under_the_header_is_data(void **state)
{
    const char *const tables[] = {"label,a,b,c,d\ncat,,,,\ndog,1,2,3,4\n",
                                  "label,a,b,c,d\nname,px,px,px,px\ndog,1,2,3,4\n"};
    for (int i = 0; i < COUNT_OF(tables); i++) {
        pleat_dataset *data;
        write_text("gap.csv", tables[i]);
        ASSERT_FAILS(open_split("gap.csv", PLEAT_SPLIT_WHOLE_TRAIN, &data), PLEAT_ERROR_DATA,
                     "line 2");
    }
}

static void csv_of_fractions_keeps_its_values(void **state)
{
    pleat_dataset *data;
    write_text("floats.csv", "10;0;1;1;0\n9;1;0,5;-2.5e-1;,125\n");
    ASSERT_OK(open_split("floats.csv", PLEAT_SPLIT_WHOLE_TRAIN, &data));
    assert_memory_equal(data->images.pixels, ((float[]){0, 1, 1, 0, 1, 0.5F, -0.25F, 0.125F}), 32);
    assert_memory_equal(data->labels, ((int32_t[]){1, 0}), 8);
    pleat_dataset_destroy(data);
}

static void an_unlabelled_test_table_is_not_held_out(void **state)
{
    write_text("kaggle/train.csv", "label,p0,p1,p2,p3\n1,0,0,0,0\n2,0,0,0,0\n3,0,0,0,0\n");
    write_text("kaggle/test.csv", "p0,p1,p2,p3\n0,0,0,0\n0,0,0,0\n");
    write_text("kaggle/sample_submission.csv", "ImageId,Label\n1,0\n2,0\n");
    assert_int_equal(split_size("kaggle", PLEAT_SPLIT_TRAIN), 2);
    assert_int_equal(split_size("kaggle", PLEAT_SPLIT_HELD_OUT), 1);
    ASSERT_CONTAINS(notices, "kaggle/test.csv is not used: it has no labels");
    pleat_dataset *data;
    ASSERT_OK(open_images("kaggle/test.csv", &data));
    assert_true(data->images.count == 2 && !data->labels);
    pleat_dataset_destroy(data);
    write_text("kaggle/test.csv", "1,0,0,0,0\n2,0,0,0,0\n");
    assert_int_equal(split_size("kaggle", PLEAT_SPLIT_TRAIN), 3);
    assert_int_equal(split_size("kaggle", PLEAT_SPLIT_HELD_OUT), 2);
}

/* Two records. The pixels of each count up from its label, after a start like an IDX header's. */
static void write_cifar(const char *path, size_t label_bytes, uint8_t first_label)
{
    uint8_t bytes[2 * 3074] = {0};
    for (size_t i = 0; i < 2; i++) {
        uint8_t *image = bytes + i * (3072 + label_bytes) + label_bytes;
        image[-1] = (uint8_t)(first_label + i);
        for (int j = 3; j < 3072; j++)
            image[j] = (uint8_t)(image[-1] + j);
        image[1] = 8;
        image[2] = 1;
    }
    make_parents(path);
    write_file(path, bytes, 2 * (3072 + label_bytes));
}

static void cifar_batches_are_joined_and_named(void **state)
{
    pleat_dataset *data;
    write_cifar("c10/data_batch_1.bin", 1, 0);
    write_cifar("c10/data_batch_2.bin", 1, 8);
    write_cifar("c10/test_batch.bin", 1, 4);
    ASSERT_OK(open_split("c10/data_batch_1.bin", PLEAT_SPLIT_WHOLE_TRAIN, &data));
    assert_labels(data, "0 1");
    assert_int_equal(data->classes.count, 10);
    pleat_dataset_destroy(data);

    write_text("c10/batches.meta.txt", "j\ni\nh\ng\nf\ne\nd\nc\nb\na\n\n");
    ASSERT_OK(open_split("c10", PLEAT_SPLIT_TRAIN, &data));
    assert_labels(data, "j i b a");
    assert_string_equal(data->format, "cifar10");
    assert_int_equal(((const uint8_t *)array_sample(&data->images, 3))[3071], (9 + 3071) % 256);
    pleat_dataset_destroy(data);
    assert_int_equal(split_size("c10", PLEAT_SPLIT_HELD_OUT), 2);
    assert_int_equal(truncate("c10/data_batch_2.bin", 5000), 0);
    ASSERT_FAILS(open_split("c10", PLEAT_SPLIT_TRAIN, &data), PLEAT_ERROR_DATA,
                 "c10/data_batch_2.bin: truncated");

    write_cifar("c100/train.bin", 2, 98);
    write_cifar("c100/test.bin", 2, 3);
    ASSERT_OK(open_split("c100", PLEAT_SPLIT_TRAIN, &data));
    assert_labels(data, "98 99");
    assert_string_equal(data->format, "cifar100");
    assert_int_equal(((const uint8_t *)array_sample(&data->images, 1))[5], 99 + 5);
    pleat_dataset_destroy(data);
}

static void npz_with_labels_in_each_form(void **state)
{
    const char *pixels = "\0\x09\xff\4\5\6\7\1";
    add_npz_member("set.npz", "x_train.npy", ZIP_CM_DEFLATE, "|u1", "(2, 2, 2)", pixels, 8);
    add_npz_member("set.npz", "y_train.npy", ZIP_CM_STORE, "<i8", "(2, 1)", (int64_t[]){7, 3}, 16);
    assert_table("set.npz", "7 3");
    add_npz_member("set.npz", "x_train.npy", ZIP_CM_STORE, "|u1", "(2, 4)", pixels, 8);
    add_npz_member("set.npz", "y_train.npy", ZIP_CM_DEFLATE, "|b1", "(2, 3)", "\0\0\1\1\0\0", 6);
    assert_table("set.npz", "2 0");

    pleat_dataset *data;
    add_npz_member("set.npz", "x_test.npy", ZIP_CM_STORE, "|u1", "(3, 2, 2)", "needle in it", 12);
    assert_int_equal(split_size("set.npz", PLEAT_SPLIT_HELD_OUT), 1);
    add_npz_member("set.npz", "y_test.npy", ZIP_CM_STORE, "|u1", "(3, 2)", "\0\1\1\1\1\0", 6);
    ASSERT_FAILS(open_split("set.npz", PLEAT_SPLIT_HELD_OUT, &data), PLEAT_ERROR_DATA,
                 "set.npz[y_test.npy]: row 1 is not one-hot");
    ASSERT_OK(open_images("set.npz", &data));
    assert_int_equal(data->images.count, 3);
    pleat_dataset_destroy(data);

    size_t size, at = 0;
    char *bytes = read_file("set.npz", &size);
    while (memcmp(bytes + at, "needle", 6) != 0)
        at++;
    bytes[at] ^= 1;
    write_file("set.npz", bytes, size);
    ASSERT_FAILS(open_images("set.npz", &data), PLEAT_ERROR_DATA, "damaged zip");
    write_file("set.npz", bytes, size - 30);
    ASSERT_FAILS(open_images("set.npz", &data), PLEAT_ERROR_DATA, "truncated or damaged");
    free(bytes);
}

static void a_saved_web_page_in_a_folder_is_named(void **state)
{
    pleat_dataset *data;
    static const char *const cases[][2] = {{"<!DOCTYPE html>", "it looks like HTML"},
                                           {"\xef\xbb\xbf\r\n<html>", "it looks like HTML"},
                                           {"<!-- saved from url -->", "it looks like HTML"},
                                           {"404: Not Found", ""}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_text("web/train-images-idx3-ubyte.gz", cases[i][0]);
        write_text("web/train-labels-idx1-ubyte.gz", cases[i][0]);
        ASSERT_FAILS(open_split("web", PLEAT_SPLIT_TRAIN, &data), PLEAT_ERROR_DATA,
                     "web/train-images-idx3-ubyte.gz: not an IDX or .npy file");
        ASSERT_CONTAINS(last_error.message, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(csv_as_many_programs_write_it),
        cmocka_unit_test(csv_rows_are_never_dropped_or_guessed),
        cmocka_unit_test(an_unnamed_last_label_is_not_taken_for_a_pixel),
        cmocka_unit_test(a_row_under_the_header_is_data),
        cmocka_unit_test(csv_of_fractions_keeps_its_values),
        cmocka_unit_test(an_unlabelled_test_table_is_not_held_out),
        cmocka_unit_test(cifar_batches_are_joined_and_named),
        cmocka_unit_test(npz_with_labels_in_each_form),
        cmocka_unit_test(a_saved_web_page_in_a_folder_is_named),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
