/* CSV files that have all of an image's pixels in one cell. */
#include "data_files.h"

/* Each * in the text becomes the 16 pixels of the next image, which count up from 10 times its
 * place, with `between` them. */
static void write_packed(const char *path, const char *text, const char *between)
{
    text_buffer file = {0};
    for (int image = 0; *text; image += *text++ == '*')
        for (int i = 0; i < (*text == '*' ? 16 : 1); i++)
            if (*text == '*')
                text_append(&file, "%s%d", i ? between : "", 10 * image + i);
            else
                text_append(&file, "%c", *text);
    write_text(path, file.chars);
    free(file.chars);
}

static void assert_split(const char *path, pleat_split split, const char *labels, int first_image)
{
    pleat_dataset *data;
    ASSERT_OK(open_split(path, split, &data));
    assert_labels(data, labels);
    assert_true(same_shape(data->images.shape, image_shape(1, 4, 4)));
    for (int i = 0; i < 16; i++)
        assert_int_equal(((const uint8_t *)data->images.pixels)[i], 10 * first_image + i);
    pleat_dataset_destroy(data);
}

static void a_column_tells_the_split_however_the_file_was_saved(void **state)
{
    static const char *const files[][2] = {
        {"emotion,pixels,Usage\n3,*,Training\n0,*,PublicTest\n1,*,Training\n2,*,PrivateTest\n",
         " "},
        {"\xef\xbb\xbf"
         "emotion; Usage; pixels\r\n3;Training;\"*\"\r\n0;PublicTest;*\r\n\r\n"
         "emotion; Usage; pixels\r\n1;Training;*\r\n2;PrivateTest;*",
         " "},
        {"```\ny|pixels|split\n---|---|---\n3|*|train\n0|*|val\n1|*|train\n2|*|test\n```\n", " "},
        {"Kind,Image,Size\n2013,12 March,4 x "
         "4\ny,pixels,split\n3,*,train\n0,*,val\n1,*,train\n2,*,test\n",
         " "},
        {"2013 faces\n16 pixels,y,split\n*,3,train\n*,0,val\n*,1,train\n*,2,test\n", " "},
        {"Faces\n,data,split,emotion\n0,\"[*]\",train,3\n1,\"[*]\",val,0\n2,\"[*]\",train,1\n"
         "3,\"[*]\",test,2\n",
         ", "}};
    for (int i = 0; i < COUNT_OF(files); i++) {
        write_packed("fer/fer2013.csv", files[i][0], files[i][1]);
        const char *path = i % 2 ? "fer" : "fer/fer2013.csv";
        assert_split(path, PLEAT_SPLIT_TRAIN, "3 1", 0);
        assert_split(path, PLEAT_SPLIT_HELD_OUT, "0", 1);
        assert_split(path, PLEAT_SPLIT_EVALUATION, "2", 3);
    }
}

static void files_tell_the_split_and_one_may_lack_labels(void **state)
{
    write_packed("kaggle/train.csv", "happy,*\nsad,*\n", " ");
    write_packed("kaggle/test.csv", "pixels\n\"*\"\n\"*\"\n\"*\"\n", " ");
    assert_split("kaggle", PLEAT_SPLIT_WHOLE_TRAIN, "happy sad", 0);
    ASSERT_CONTAINS(notices, "test.csv is not used: it has no labels");
    pleat_dataset *data;
    ASSERT_OK(open_images("kaggle/test.csv", &data));
    assert_int_equal(data->images.count, 3);
    pleat_dataset_destroy(data);
}

static void options_choose_among_columns(void **state)
{
    write_packed("ages/faces.csv", "age,gender,pixels\n31.5,1,*\n7,0,*\n", " ");
    pleat_dataset *data;
    ASSERT_FAILS(open_split("ages", PLEAT_SPLIT_WHOLE_TRAIN, &data), PLEAT_ERROR_DATA,
                 "pass --label-column with one of 'age', 'gender'");
    pleat_dataset_options options = {sizeof options, PLEAT_SPLIT_WHOLE_TRAIN,
                                     .label_column = "gender"};
    ASSERT_OK(pleat_dataset_open(plain_context(), "ages", &options, &data, &last_error));
    assert_labels(data, "1 0");
    pleat_dataset_destroy(data);
    options.label_column = "age,gender";
    options.task = PLEAT_TASK_REGRESSION;
    ASSERT_OK(pleat_dataset_open(plain_context(), "ages/faces.csv", &options, &data, &last_error));
    assert_memory_equal(data->info.numbers, ((float[]){31.5F, 1, 7, 0}), 4 * sizeof(float));
    assert_string_equal(data->info.class_names[0], "age");
    pleat_dataset_destroy(data);
}

static void one_hot_columns_are_classes(void **state)
{
    write_packed("hot.csv", "cat,dog,pixels\n0,1,*\n1,0,*\n", " ");
    assert_split("hot.csv", PLEAT_SPLIT_WHOLE_TRAIN, "dog cat", 0);
}

static pleat_dataset *open_marks(pleat_dataset_options options)
{
    pleat_dataset *data;
    options.size = sizeof options;
    options.split = PLEAT_SPLIT_EVALUATION;
    ASSERT_OK(pleat_dataset_open(plain_context(), "marks.csv", &options, &data, &last_error));
    return data;
}

/* The test split has no labels, so it is not one of zeros, and all of the other is scored. */
static void options_say_what_blanks_and_minus_ones_mean(void **state)
{
    enum { NO = PLEAT_MARK_NO, SKIP = PLEAT_MARK_SKIP, YES = PLEAT_MARK_YES };
    write_packed("marks.csv",
                 "x,y,pixels,split\n1,-1,*,train\n0,1,*,train\n1,,*,train\n1,1,*,train\n,,*,test\n",
                 " ");
    pleat_dataset *data = open_marks((pleat_dataset_options){.blanks = NO, .uncertain = YES});
    assert_int_equal(data->images.count, 4);
    assert_memory_equal(data->info.label_starts, ((int64_t[]){0, 2, 3, 4, 6}), 5 * sizeof(int64_t));
    assert_memory_equal(data->info.label_lists, ((int32_t[]){0, 1, 1, 0, 0, 1}),
                        6 * sizeof(int32_t));
    ASSERT_CONTAINS(data->rule, "a blank is 0; -1 is 1");
    pleat_dataset_destroy(data);
    data =
        open_marks((pleat_dataset_options){.label_column = "y", .blanks = NO, .uncertain = SKIP});
    assert_labels(data, "1 0 1");
    assert_int_equal(((const uint8_t *)data->images.pixels)[0], 10);
    pleat_dataset_destroy(data);
    data =
        open_marks((pleat_dataset_options){.label_column = "y", .blanks = SKIP, .uncertain = NO});
    assert_labels(data, "0 1 1");
    assert_int_equal(((const uint8_t *)data->images.pixels)[32], 30);
    pleat_dataset_destroy(data);

    write_packed("marks.csv", "x,y,pixels\n1,-1,*\n-1,1,*\n", " ");
    assert_split("marks.csv", PLEAT_SPLIT_WHOLE_TRAIN, "x y", 0);
}

static void a_column_for_each_pixel_takes_no_lists_either(void **state)
{
    write_packed("plain.csv", "|,*\nred fox,*\n", ",");
    assert_split("plain.csv", PLEAT_SPLIT_WHOLE_TRAIN, "| red fox", 0);
    write_packed("plain.csv", "|\t*\n|\t*\nred fox\t*\n", "\t");
    assert_split("plain.csv", PLEAT_SPLIT_WHOLE_TRAIN, "| | red fox", 0);
    write_packed("plain.csv", "*,;\n*,;\n*,red fox\n", ",");
    assert_split("plain.csv", PLEAT_SPLIT_WHOLE_TRAIN, "; ; red fox", 0);
    write_packed("plain.csv", "cat,*\ncat|dog,*\n", ",");
    pleat_dataset *data;
    ASSERT_FAILS(open_split("plain.csv", PLEAT_SPLIT_WHOLE_TRAIN, &data), PLEAT_ERROR_DATA,
                 "look like lists");
    const pleat_dataset_options options = {sizeof options, PLEAT_SPLIT_WHOLE_TRAIN,
                                           .task = PLEAT_TASK_CLASSIFY};
    ASSERT_OK(pleat_dataset_open(plain_context(), "plain.csv", &options, &data, &last_error));
    assert_labels(data, "cat cat|dog");
    pleat_dataset_destroy(data);
}

static void bad_rows_are_named(void **state)
{
    static const char *const files[][2] = {
        {"y,pixels\n1,*\n0,* 7\n", "line 3 has 17 pixels, but the first image has 16"},
        {"y,pixels\n1,1 x 3\n0,*\n1,*\n", "line 2"},
        {"y,pixels\n1,NaN\n0,*\n1,*\n", "line 2"},
        {"y,data,Usage\n1,NaN,Training\n0,*,Training\n", "line 2"},
        {"y,data\n1,7\n0,*\n1,*\n", "line 2"},
        {"y,pixels\n1\n0,*\n1,*\n", "line 2"},
        {"A title\ny,data\n1,\n0,*\n1,*\n", "line 3"},
        {"1,*x\n0,*\n1,*\n", "line 1"},
        {"y;pixels\n;*,\ncat;*,\ndog;*,\n", "line 2: the label '' is missing"},
        {";*,\ncat;*,\ndog;*,\n", "line 1: the label '' is missing"},
        {"y,pixels\n1,* 7\n", "17 pixels, which are not those of a square"},
        {"y,pixels\ncat,*\ncat|dog,*\n", "column 'y' has lists of labels"},
        {"tags,pixels\ncat,*\ndog,*\ncat dog,*\n", "column 'tags' has lists of labels"},
        {"y,pixels\ncat,*\ndog,*\ncat dog,*\n", "could be one class, or several labels"},
        {"y,pixels\n2,*\n,*\n", "line 3: the label '' is missing"},
        {"y,pixels\n1,*\n,*\n", "line 3: the label is missing; give it, or say what blanks mean"},
        {"x,y,pixels\n1,0,*\n1,,*\n", "line 3: column 'y' is blank, which could mean"},
        {"x,y,pixels,split\n1,-1,*,train\n1,0,*,val\n", "line 2: column 'y' has '-1', which"},
        {"y,pixels\n1,*\n0,*x\n", "'25x' is not a number"},
        {"y,pixels,Usage\n1,*,Training\n0,*,Spare\n", "line 3: 'Spare' is not train, val or test"}};
    for (int i = 0; i < COUNT_OF(files); i++) {
        pleat_dataset *data;
        write_packed("bad.csv", files[i][0], " ");
        ASSERT_FAILS(open_split("bad.csv", PLEAT_SPLIT_WHOLE_TRAIN, &data), PLEAT_ERROR_DATA,
                     files[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_column_tells_the_split_however_the_file_was_saved),
        cmocka_unit_test(files_tell_the_split_and_one_may_lack_labels),
        cmocka_unit_test(options_choose_among_columns),
        cmocka_unit_test(one_hot_columns_are_classes),
        cmocka_unit_test(options_say_what_blanks_and_minus_ones_mean),
        cmocka_unit_test(a_column_for_each_pixel_takes_no_lists_either),
        cmocka_unit_test(bad_rows_are_named),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
