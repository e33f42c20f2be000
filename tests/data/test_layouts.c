/* Folders as people download them give the true classes, or a refusal that says what was found. */
#include "label_files.h"
#include "shell.h"

static void folders_that_are_not_classes_are_refused(void **state)
{
    static const char *const cases[][2] = {
        {"train/cat.0.jpg train/dog.1.jpg test1/0.jpg", "has test1/, train/, but 'test1' is"},
        {"train/0007.jpg train/0008.jpg", "train: the images have no classes"},
        {"0007.jpg 0008.jpg", "only images such as 0007.jpg that have no classes"},
        {"train/images/1.png train/images/2.png", "the images have no classes"},
        {"train/images/1.png valid/images/1.png test/images/1.png", "the images have no classes"},
        {"train/train/1.png test/cat/1.png", "train is not used: it has no folders for classes"},
        {"images/train/1.png images/val/1.png", "the images have no classes"},
        {"images/1.png images/2.png", "'images' is the name of"},
        {"aligned_faces/1.png aligned_faces/2.png", "'aligned_faces', which would be the only"},
        {"train/pets/cat/1.png train/pets/dog/1.png test/cat/1.png", "'pets', which would be"},
        {"part1/anna/1.png part1/bert/2.png part2/carl/3.png", "'part1' is the name of"},
        {"fold_0/train/cat/1.png fold_0/val/cat/2.png fold_1/train/cat/2.png fold_1/val/cat/1.png",
         "is the name of a split"},
        {"Fold1/cat/1.png Fold2/dog/2.png", "'Fold1' is the name of"},
        {"images_part_1/a.png images_part_2/b.png", "has images_part_1/, images_part_2/, but"},
        {"HAM10000_images_part_1/a.png ham10000_images_part_2/b.png", "not of a class"},
        {"images_001/images/a.png images_002/images/b.png", "'images_001' is the name of"},
        {"train2017/1.png val2017/2.png", "'train2017' is the name of"},
        {"trainA/1.png trainB/1.png", "'trainA' is the name of"},
        {"TrainSet/cat/1.png TestSet/dog/1.png", "'TestSet' is the name of"},
        {"cat/1.png dog/1.png fox/1.png test/1.png", "'test' is the name of"},
        {"cat/1.png dog/1.png val/cat/1.png", "'val' is the name of"},
        {"images/1.png masks/1.png", "has images/, masks/, but"},
        {"train/input/1.png train/target/1.png", "'input' is the name of"},
        {"DIV2K_HR/1.png DIV2K_LR/1x2.png", "'DIV2K_HR' is the name of"},
        {"JPEGImages/1.png SegmentationClass/1.png SegmentationObject/1.png", "'JPEGImages' is"},
        {"xrays/7.png masks/7_mask.png", "'masks' has an annotation for each image of 'xrays'"},
        {"a/images/1.png a/masks/1.png b/images/1.png b/masks/1.png", "'masks' beside 'images'"},
        {"cat/train/1.png cat/test/2.png dog/train/1.png dog/test/2.png", "each holds splits"},
        {"site1/0/1.png site1/1/2.png site2/0/1.png site2/1/2.png", "each holds 0/, 1/"},
        {"art/cat/1.png art/dog/1.png art/fox/1.png sketch/cat/1.png sketch/dog/1.png "
         "sketch/fox/1.png",
         "each holds cat/, dog/, fox/"},
        {"color/leaf0/1.png color/leaf1/1.png grayscale/leaf0/1.png grayscale/leaf1/1.png",
         "has color/, grayscale/, and each holds leaf0/, leaf1/. If the inner folders are"},
        {"0/a/1.png 0/b/1.png 0/logo.png 1/a/1.png 1/a-b/1.png 1/b/1.png",
         "/0; if the outer ones are, pass --folders-are-classes"},
        {"c0/1.png c1/1.png cell_images/c0/1.png cell_images/c1/1.png", "/cell_images is no class"},
        {"train/a/1.png train/b/1.png train/zip/all/a/1.png test/a/1.png", "/zip is no class"},
        {"1.png 2.png 3.png good/1.png bad/1.png", "most images, 3, lie outside any folder"},
    };
    const pleat_dataset_options options = {sizeof options, .task = PLEAT_TASK_CLASSIFY};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        pleat_dataset *data;
        if (pleat_dataset_open(plain_context(), write_layout(cases[i][0]), &options, &data,
                               &last_error) != PLEAT_ERROR_DATA)
            fail_msg("not refused: %s", cases[i][0]);
        ASSERT_CONTAINS(last_error.message, cases[i][1]);
    }
}

static void true_classes_are_found(void **state)
{
    static const char *const cases[][2] = {
        {"images/cat/1.png images/dog/1.png", "cat dog"},
        {"train/train/cat/1.png train/train/dog/1.png test/test/cat/1.png", "cat dog"},
        {"seg_train/seg_train/sea/1.png seg_train/seg_train/city/1.png", "city sea"},
        {"data/train/images/cat/1.png data/train/images/dog/1.png data/val/cat/1.png", "cat dog"},
        {"train/cat/images/1.png train/dog/images/1.png val/images/1.png", "cat dog"},
        {"fold_0/cat/1.png fold_0/dog/2.png fold_1/cat/3.png fold_1/dog/4.png", "cat cat dog dog"},
        {"train/Part9/a/1.png train/Part10/a/2.png train/Part10/b/3.png", "a a b"},
        {"class_0/1.png class_1/1.png", "class_0 class_1"},
        {"image_class_0/1.png image_class_1/1.png", "image_class_0 image_class_1"},
        {"0/a/1.png 0/b/1.png 1/c/1.png 1/d/1.png", "0 0 1 1"},
        {"a/1.png a/2.png a/2024/1.png a/2025/1.png b/1.png b/2.png b/2024/1.png b/2025/1.png",
         "a a a a b b b b"},
        {"cat/cat/1.png dog/dog/1.png", "cat dog"},
        {"dog/1.png wolf/1.png wolf/dog/1.png", "dog wolf wolf"},
        {"day1/1.png day2/1.png", "day1 day2"},
        {"cat_images/1.png dog_images/1.png", "cat_images dog_images"},
        {"mask/1.png no_mask/1.png", "mask no_mask"},
        {"gloves/a.png masks/b.png", "gloves masks"},
        {"bus/1.png train/1.png", "bus train"},
        {"invalid/1.png valid/1.png", "invalid valid"},
        {"beaker/1.png test_tube/1.png", "beaker test_tube"},
        {"cooked/1.png raw/1.png", "cooked raw"},
        {"猫/1.png 犬/1.png", "犬 猫"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        pleat_dataset *data;
        ASSERT_OK(open_split(write_layout(cases[i][0]), PLEAT_SPLIT_WHOLE_TRAIN, &data));
        assert_labels(data, cases[i][1]);
        pleat_dataset_destroy(data);
    }
}

static void a_wrapped_split_is_found_and_an_unlabelled_one_is_not_used(void **state)
{
    const char *folder = write_layout("train/cat/images/1.png train/dog/images/1.png "
                                      "val/images/1.png test/test/dog/1.png");
    pleat_dataset *data;
    ASSERT_OK(open_split(folder, PLEAT_SPLIT_HELD_OUT, &data));
    assert_labels(data, "dog");
    ASSERT_CONTAINS(pleat_dataset_file(data, 0), "test/test/dog/1.png");
    ASSERT_CONTAINS(notices, "val is not used: it has no folders for classes");
    pleat_dataset_destroy(data);
}

static void the_flag_makes_any_folders_classes(void **state)
{
    assert_int_equal(rename(write_layout("part_1/1.png part_2/1.png"), "gears"), 0);
    assert_int_equal(shell("$P data gears"), 1);
    ASSERT_CONTAINS(err, "--folders-are-classes");
    succeed("$P data gears --folders-are-classes --json");
    assert_int_equal(json_array_size(json_object_get(result, "classes")), 2);
    succeed("$P eval lenet5 --size 28 --data gears --folders-are-classes --json");
    assert_true(number(result, "samples") == 2);
}

static void images_in_other_formats_are_never_passed_over(void **state)
{
    static const char *const files[][2] = {
        {"a.tif", "II*"},      {"a.bmp", "BM"},   {"a.webp", "RIFF1234WEBP"},
        {"a", "RIFF1234WEBP"}, {"a.DCM", "DICM"}, {"a.jxl", "\xff\n"},
        {"a.tga", "?"},        {"a.exr", "v/1\1"}};
    for (int i = 0; i < COUNT_OF(files); i++) {
        const char *folder = write_layout("cat/1.png dog/1.png");
        char path[64];
        snprintf(path, sizeof path, "%s/dog/%s", folder, files[i][0]);
        write_text(path, files[i][1]);
        pleat_dataset *data;
        ASSERT_FAILS(open_split(folder, PLEAT_SPLIT_WHOLE_TRAIN, &data), PLEAT_ERROR_DATA, path);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(folders_that_are_not_classes_are_refused),
        cmocka_unit_test(true_classes_are_found),
        cmocka_unit_test(a_wrapped_split_is_found_and_an_unlabelled_one_is_not_used),
        cmocka_unit_test(the_flag_makes_any_folders_classes),
        cmocka_unit_test(images_in_other_formats_are_never_passed_over),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_shell_folder);
}
