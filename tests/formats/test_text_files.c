/* Text as people save it, for every reader; and the names of classes as they type them. */
#include <iconv.h>

#include "data_files.h"
#include "filter/bank.h"
#include "formats/text_file.h"
#include "shell.h"

#define COMPOSED "caf\xc3\xa9"
#define DECOMPOSED "cafe\xcc\x81"

static void write_encoded(const char *path, const char *mark, const char *lines,
                          const char *line_end, const char *encoding)
{
    text_buffer utf8 = {0};
    text_append(&utf8, "%s", mark);
    for (const char *c = lines; *c; c++)
        text_append(&utf8, "%.*s", *c == '\n' ? 2 : 1, *c == '\n' ? line_end : c);
    char bytes[1024], *from = utf8.chars, *to = bytes;
    size_t left = utf8.length, room = sizeof bytes;
    iconv_t converter = iconv_open(encoding, "UTF-8");
    assert_int_equal(iconv(converter, &from, &left, &to, &room), 0);
    iconv_close(converter);
    write_file(path, bytes, (size_t)(to - bytes));
    free(utf8.chars);
}

static void check_readers(const char *mark, const char *line_end, const char *encoding)
{
    write_encoded("table", mark,
                  "label,a,b,c,d\n" COMPOSED ",0,9,255,4\n\xf0\x9f\x90\x88,5,6,7,1\n", line_end,
                  encoding);
    pleat_dataset *data;
    ASSERT_OK(open_split("table", PLEAT_SPLIT_WHOLE_TRAIN, &data));
    assert_labels(data, COMPOSED " \xf0\x9f\x90\x88");
    assert_memory_equal(data->images.pixels, "\0\x09\xff\4\5\6\7\1", 8);
    pleat_dataset_destroy(data);

    write_encoded("kernel", mark, "# " COMPOSED "\n1\xc2\xa0-2\n0.5 1/4\n\n", line_end, encoding);
    pleat_filter_bank *bank;
    ASSERT_OK(bank_open("kernel", &bank, &last_error));
    assert_true(bank->r == 2 && bank->s == 2);
    assert_memory_equal(bank->weights, ((double[]){1, -2, 0.5, 0.25}), 4 * sizeof(double));
    free(bank);

    write_encoded("net.txt", mark, "pleat-model 1\ninput 1x2x2 \n\ndense outputs = 2\n", line_end,
                  encoding);
    write_encoded("names", mark,
                  " hot\xc2\xa0"
                  "dog \n\n" DECOMPOSED "\n",
                  line_end, encoding);
    pleat_model *model;
    ASSERT_OK(pleat_model_open(plain_context(), "net.txt", NULL, &model, &last_error));
    ASSERT_OK(pleat_model_load_class_names(model, "names", &last_error));
    assert_string_equal(pleat_model_get_info(model)->class_names[0], "hot dog");
    assert_string_equal(pleat_model_get_info(model)->class_names[1], COMPOSED);
    pleat_model_destroy(model);
}

static void every_reader_takes_every_encoding(void **state)
{
    static const char *const line_ends[] = {"\n", "\r\n", "\r"};
    static const char *const encodings[] = {"UTF-8", "UTF-16LE", "UTF-16BE", "UTF-32LE",
                                            "UTF-32BE"};
    for (int i = 0; i < COUNT_OF(line_ends); i++) {
        check_readers("", line_ends[i], "UTF-8");
        for (int j = 0; j < COUNT_OF(encodings); j++)
            check_readers("\xef\xbb\xbf", line_ends[i], encodings[j]);
    }
}

static void unmarked_utf16_is_refused_with_the_way_out(void **state)
{
    static const char *const lines[] = {"$P data wide", "$P filter x.png wide --out y.npy",
                                        "$P bench ./wide",
                                        "$P predict lenet5 x.png --classes wide"};
    write_flat_png("x.png", 28, 28, 0);
    for (int i = 0; i < 2 * COUNT_OF(lines); i++) {
        write_encoded("wide", "", "1,0,9,255,4\n", "\n", i % 2 ? "UTF-16LE" : "UTF-16BE");
        assert_int_equal(shell(lines[i / 2]), 1);
        ASSERT_CONTAINS(err, "UTF-16 with no byte-order mark; save it as UTF-8");
    }
    /* It has the size of a record of CIFAR-100, and starts with two bytes that could be labels. */
    succeed("yes 1,0,9,255,4 | head -c 1537 | iconv -t UTF-16BE >wide");
    assert_int_equal(shell("$P data wide"), 1);
    ASSERT_CONTAINS(err, "no byte-order mark");
}

static void damaged_text_is_refused_with_its_line(void **state)
{
    pleat_filter_bank *bank;
    write_file("cut",
               "\xff\xfe"
               "1\0\n\0"
               "2\0"
               "5",
               9);
    ASSERT_FAILS(bank_open("cut", &bank, &last_error), PLEAT_ERROR_DATA,
                 "cut: line 2: damaged or truncated UTF-16LE");
    char ones[400];
    for (size_t i = 0; i < sizeof ones; i++)
        ones[i] = i % 2 ? '\n' : '1';
    ones[300] = '\0';
    write_file("holed", ones, sizeof ones);
    ASSERT_FAILS(bank_open("holed", &bank, &last_error), PLEAT_ERROR_DATA, "line 151 has a NUL");
    ones[4] = '\0';
    write_file("holed", ones, sizeof ones);
    ASSERT_FAILS(bank_open("holed", &bank, &last_error), PLEAT_ERROR_DATA,
                 "or a text matrix: line 3 has a NUL");

    static const char holed_table[] = "label,a,b,c,d\n1,0,\0,0,9\n0,1,2,3,4\n";
    write_file("holed.csv", holed_table, sizeof holed_table - 1);
    assert_int_equal(shell("$P data holed.csv"), 1);
    ASSERT_CONTAINS(err, "holed.csv: not a CSV file: line 2 has a NUL byte");
    assert_int_equal(shell("mkdir tables && cp holed.csv tables/train.csv && $P data tables"), 1);
    ASSERT_CONTAINS(err, "train.csv: not a CSV file: line 2 has a NUL byte");
    write_text("bell.csv", "1,0,\a,0,9\n");
    assert_int_equal(shell("$P data bell.csv"), 1);
    ASSERT_CONTAINS(err, "line 1 has a control character");

    write_text("net.txt", "pleat-model 1\ninput 1x2x2\ndense outputs=2\n");
    write_text("t.csv", "0,9,255,4\n");
    write_text("names", "tea\ncaf\xe9\n");
    assert_int_equal(shell("$P predict net.txt t.csv --classes names"), 1);
    ASSERT_CONTAINS(err, "names: line 2 is not UTF-8");
}

static void ambiguous_kernels_are_refused(void **state)
{
    static const char *const cases[][2] = {
        {"1,\"1,250\"\n", "line 1: '1,250' could have decimals or thousands"},
        {"0,5;2\n-1.250;3\n", "line 2: '-1.250' could have decimals or thousands"},
        {"0,1,2\n1,2,1\n2,4,2\n1,2,1\n", "line 1 could be a header"},
        {"0,1,2,3,4\n1,4,6,4,1\n", "line 1 could be a header"},
        {"1,2\n#DIV/0!,4\n", "line 2: '#DIV/0!' is not a finite number"},
        {"1\n#N/A\n1\n", "line 2: '#N/A' is not a finite number"},
        {"#WERT!;2\n3;4\n", "line 1: '#WERT!' is not a finite number"},
        {"0,25\n0,5\n0,25\n", "'0,25' could be two numbers or one"},
        {"#SOBEL\n#1 2\n# 3 4\n#size 2\n#### 5\n1 1.25\n", NULL},
        {"1;1,250\n", NULL},
        {"0,5\t1,250\n", NULL},
        {"sep=;\r\n1;1.250\r\n", NULL},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        pleat_filter_bank *bank;
        write_text("kernel", cases[i][0]);
        if (cases[i][1]) {
            ASSERT_FAILS(bank_open("kernel", &bank, &last_error), PLEAT_ERROR_DATA, cases[i][1]);
        } else {
            ASSERT_OK(bank_open("kernel", &bank, &last_error));
            assert_true(bank->r == 1 && bank->s == 2 && bank->weights[1] == 1.25);
        }
        free(bank);
    }
}

static void a_spreadsheet_quotes_names(void **state)
{
    name_list names = {0};
    write_text("names", "\"tench, tinca\"\n\"7\"\" disc\"\n\"a\" or \"b\"\n\"\n");
    ASSERT_OK(read_class_list("names", &names, &last_error));
    const char *const expected[] = {"tench, tinca", "7\" disc", "\"a\" or \"b\"", "\""};
    assert_int_equal(names.count, COUNT_OF(expected));
    for (int i = 0; i < COUNT_OF(expected); i++)
        assert_string_equal(names.items[i], expected[i]);
    names_free(&names);
}

static void assert_classes(const char *path, int64_t count, const char *labels, const char *notice)
{
    pleat_dataset *data;
    ASSERT_OK(open_split(path, PLEAT_SPLIT_WHOLE_TRAIN, &data));
    assert_int_equal(data->classes.count, count);
    assert_labels(data, labels);
    ASSERT_CONTAINS(notices, notice);
    pleat_dataset_destroy(data);
}

static void names_that_look_the_same_are_one_class(void **state)
{
    write_text("t.csv", DECOMPOSED ",0,0,0,0\ncaff,0,0,0,0\n" COMPOSED "\xe3\x80\x80,0,0,0,0\n");
    assert_classes("t.csv", 2, COMPOSED " caff " COMPOSED, "so they are one class");
    write_flat_png("pets/cat /1.png", 2, 2, 0);
    write_flat_png("pets/cat/2.png", 2, 2, 0);
    write_flat_png("pets/ dog/3.png", 2, 2, 0);
    assert_classes("pets", 2, "dog cat cat", "'cat' and 'cat ' differ only in spaces");

    write_flat_png("menu/train/" DECOMPOSED "/1.png", 2, 2, 0);
    write_flat_png("menu/train/tea/1.png", 2, 2, 0);
    write_flat_png("menu/val/" COMPOSED "/1.png", 2, 2, 0);
    write_flat_png("menu/val/tea /1.png", 2, 2, 0);
    succeed("$P data menu --json");
    assert_int_equal(json_array_size(json_object_get(result, "classes")), 2);
    assert_int_equal(json_array_size(json_object_get(result, "problems")), 0);
}

static void names_that_may_be_slips_are_refused(void **state)
{
    static const char *const cases[][2] = {
        {"\xc3\x89t\xc3\xa9,0,0,0,0\n\xc3\xa9t\xc3\xa9,0,0,0,0\nx,0,0,0,0\n", "only in case"},
        {"cat,0,0,0,0\ncat.,0,0,0,0\ndog,0,0,0,0\n", "'cat' and 'cat.' differ only"},
        {"cat,0,0,0,0\ndog,0,0,0,0\nTotal,0,0,0,0\n", "the last row, 'Total', seems to sum"},
        {"Y,0,0,0,0\ny,0,0,0,0\nn,0,0,0,0\n", "'Y' and 'y' differ only in case"},
        {"1,0,0,0,0\n2,0,0,0,0\n2?,0,0,0,0\n", "most labels are numbers, but the rare '2?'"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_text("t.csv", cases[i][0]);
        assert_int_equal(shell("$P data t.csv"), 1);
        ASSERT_CONTAINS(err, cases[i][1]);
        ASSERT_CONTAINS(err, "--exact-labels");
        succeed("$P data t.csv --exact-labels --json");
        assert_int_equal(json_array_size(json_object_get(result, "classes")), 3);
    }
    succeed("printf '%s,0,0,0,0\\n' A a B b C c >letters.csv && "
            "printf '%s,0,0,0,0\\n' 1 1 2 2 + + >signs.csv");
    assert_classes("letters.csv", 6, "A a B b C c", "");
    assert_classes("signs.csv", 3, "1 1 2 2 + +", "");

    write_flat_png("farm/train/cow/1.png", 2, 2, 0);
    write_flat_png("farm/train/hen/1.png", 2, 2, 0);
    write_flat_png("farm/val/Hen/1.png", 2, 2, 0);
    write_text("net.txt", "pleat-model 1\ndense outputs=classes\n");
    assert_int_equal(shell("$P train net.txt --data farm --steps 1"), 1);
    ASSERT_CONTAINS(err, "class 'Hen' is not one of the model's, which has 'hen'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_reader_takes_every_encoding),
        cmocka_unit_test(unmarked_utf16_is_refused_with_the_way_out),
        cmocka_unit_test(damaged_text_is_refused_with_its_line),
        cmocka_unit_test(ambiguous_kernels_are_refused),
        cmocka_unit_test(a_spreadsheet_quotes_names),
        cmocka_unit_test(names_that_look_the_same_are_one_class),
        cmocka_unit_test(names_that_may_be_slips_are_refused),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_shell_folder);
}
