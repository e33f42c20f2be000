/* Finding cases on disk: folders, names, dataset.json and splits. */
#include <png.h>
#include <unistd.h>

#include "case_support.h"
#include "data/cases/case_set.h"
#include "data/cases/scan_list.h"
#include "data/fingerprint.h"
#include "data/unseen.h"
#include "formats/directory.h"
#include "shell.h"

#define SEGMENT ((pleat_dataset_options){.task = PLEAT_TASK_SEGMENT})
#define ANY_TASK ((pleat_dataset_options){0})

/* A new folder with these files, which blanks separate. Each is a PNG of 0 and 1 that is unlike the
 * last few hundred, whatever its name says. */
static const char *write_files(const char *files)
{
    static char folder[16];
    static int folders, pictures;
    snprintf(folder, sizeof folder, "set%d", folders++);
    for (slice rest = slice_of(files); rest.start;) {
        const slice file = slice_cut(&rest, " ");
        char path[160];
        snprintf(path, sizeof path, "%s/%.*s", folder, SLICE_ARGS(file));
        uint8_t pixels[12] = {0, 1};
        pictures++;
        for (int bit = 0; bit < 10; bit++)
            pixels[2 + bit] = pictures >> bit & 1;
        write_png(path, 3, 4, PNG_COLOR_TYPE_GRAY, 8, false, pixels);
    }
    return folder;
}

/* `expected` has "SCAN+SCAN=ANSWER" for each case, with paths from `folder` on. */
static void assert_pairs(const char *folder, pleat_dataset_options options, const char *expected)
{
    pleat_dataset *data;
    ASSERT_OK(open_cases(folder, options, &data));
    text_buffer pairs = {0};
    const size_t root = strlen(folder) + 1;
    for (int64_t i = 0; i < data->info.n; i++) {
        const name_list *files = &data->cases->items[i].files;
        assert_string_equal(pleat_dataset_file(data, i), files->items[0]);
        for (int64_t k = 0; k < files->count; k++)
            text_append(&pairs, "%s%s", k > 0 ? "+" : i > 0 ? " " : "", files->items[k] + root);
        text_append(&pairs, "=%s", pleat_dataset_answer_file(data, i) + root);
    }
    assert_string_equal(pairs.chars, expected);
    free(pairs.chars);
    pleat_dataset_destroy(data);
}

static void each_layout_is_found(void **state)
{
    static const struct {
        pleat_task given, found;
        const char *files, *evaluated;
    } layouts[] = {
        {0, PLEAT_TASK_SEGMENT, "images/1.png masks/1.png", "images/1.png=masks/1.png"},
        {0, PLEAT_TASK_SEGMENT, "Images/1.png Labels/1.png", "Images/1.png=Labels/1.png"},
        {0, PLEAT_TASK_SEGMENT, "train/images/1.png train/gt/1.png valid/img/2.png valid/gt/2.png",
         "valid/img/2.png=valid/gt/2.png"},
        {0, PLEAT_TASK_SEGMENT,
         "images/training/1.png annotations/training/1.png images/validation/2.png "
         "annotations/validation/2.png",
         "images/validation/2.png=annotations/validation/2.png"},
        {0, PLEAT_TASK_SEGMENT, "imagesTr/1.png labelsTr/1.png imagesTs/2.png",
         "imagesTr/1.png=labelsTr/1.png"},
        {0, PLEAT_TASK_SEGMENT, "imagesTr/1.png labelsTr/1.png imagesVa/2.png labelsVa/2.png",
         "imagesVa/2.png=labelsVa/2.png"},
        {0, PLEAT_TASK_SEGMENT,
         "Task04/imagesTr/1.png Task04/imagesTr/._1.png Task04/labelsTr/1.png",
         "Task04/imagesTr/1.png=Task04/labelsTr/1.png"},
        {0, PLEAT_TASK_SEGMENT,
         "train_images/1.png train_masks/1.png test_images/2.png test_masks/2.png",
         "test_images/2.png=test_masks/2.png"},
        {0, PLEAT_TASK_IMAGE, "input/1.png target/1.png", "input/1.png=target/1.png"},
        {PLEAT_TASK_IMAGE, PLEAT_TASK_IMAGE, "noisy/1.png clean/1.png", "noisy/1.png=clean/1.png"},
        {PLEAT_TASK_IMAGE, PLEAT_TASK_IMAGE, "images/1.png labels/1.png",
         "images/1.png=labels/1.png"},
        {PLEAT_TASK_IMAGE, PLEAT_TASK_IMAGE, "DIV2K_train_LR/X2/01x2.png DIV2K_train_HR/01.png",
         "DIV2K_train_LR/X2/01x2.png=DIV2K_train_HR/01.png"},
        {PLEAT_TASK_SEGMENT, PLEAT_TASK_SEGMENT, "xrays/7.png masks/7_mask.png",
         "xrays/7.png=masks/7_mask.png"},
        {PLEAT_TASK_SEGMENT, PLEAT_TASK_SEGMENT, "7.png 7_mask.png", "7.png=7_mask.png"},
        {PLEAT_TASK_SEGMENT, PLEAT_TASK_SEGMENT, "a/image.png a/seg.png b/image.png b/seg.png",
         "a/image.png=a/seg.png b/image.png=b/seg.png"},
        {PLEAT_TASK_SEGMENT, PLEAT_TASK_SEGMENT,
         "a/images/1.png a/masks/1.png b/images/1.png b/masks/1.png",
         "a/images/1.png=a/masks/1.png b/images/1.png=b/masks/1.png"},
    };
    for (int i = 0; i < COUNT_OF(layouts); i++) {
        const char *folder = write_files(layouts[i].files);
        const pleat_dataset_options options = {.split = PLEAT_SPLIT_EVALUATION,
                                               .task = layouts[i].given};
        assert_pairs(folder, options, layouts[i].evaluated);
        pleat_dataset *data = open_whole(folder, options);
        assert_int_equal(data->info.task, layouts[i].found);
        assert_string_equal(data->info.format, "cases");
        pleat_dataset_destroy(data);
    }
}

static void classes_stay_classes(void **state)
{
    static const char *const sets[] = {"noisy/1.png clean/1.png", "mask/1.png no_mask/1.png",
                                       "raw/1.png label/1.png a/1.png b/1.png c/1.png"};
    for (int i = 0; i < COUNT_OF(sets); i++) {
        pleat_dataset *data = open_whole(write_files(sets[i]), ANY_TASK);
        assert_null(data->info.cases);
        pleat_dataset_destroy(data);
    }
    pleat_dataset *data = open_whole(write_files("images/1.png masks/1.png"),
                                     (pleat_dataset_options){.folders_are_classes = 1});
    assert_classes(data, "images masks");
    pleat_dataset_destroy(data);
}

static void names_match_as_people_write_them(void **state)
{
    static const char *const sets[][2] = {
        {"images/a.jpg masks/a.png", "images/a.jpg=masks/a.png"},
        {"images/A.PNG masks/a.png", "images/A.PNG=masks/a.png"},
        {"images/A.png images/a.png masks/A.png masks/a.png",
         "images/A.png=masks/A.png images/a.png=masks/a.png"},
        {"images/caf\xc3\xa9.png masks/cafe\xcc\x81.png",
         "images/caf\xc3\xa9.png=masks/cafe\xcc\x81.png"},
        {"images/\xe9.png masks/\xe9_mask.png", "images/\xe9.png=masks/\xe9_mask.png"},
        {"images/1.png images/10.png masks/1_mask.png masks/10_mask.png",
         "images/1.png=masks/1_mask.png images/10.png=masks/10_mask.png"},
        {"images/v1.2.png images/v1.3.png masks/v1.2.seg.png masks/v1.3.seg.png",
         "images/v1.2.png=masks/v1.2.seg.png images/v1.3.png=masks/v1.3.seg.png"},
        {"images/img_0000.png images/img_0001.png masks/label0.png masks/label1.png",
         "images/img_0000.png=masks/label0.png images/img_0001.png=masks/label1.png"},
        {"images/volume-3.png masks/segmentation-3.png",
         "images/volume-3.png=masks/segmentation-3.png"},
        {"images/e5.png masks/e5_L.png", "images/e5.png=masks/e5_L.png"},
        {"images/x/1.png images/y/1.png masks/x/1.png masks/y/1.png",
         "images/x/1.png=masks/x/1.png images/y/1.png=masks/y/1.png"},
        {"images/a.png images/a.png.ovr images/Thumbs.db masks/a.png", "images/a.png=masks/a.png"},
        {"images/c_1_0000.png images/c_1_0001.png images/c_1_1_0000.png images/c_1_1_0001.png "
         "masks/c_1.png masks/c_1_1.png",
         "images/c_1_0000.png+images/c_1_0001.png=masks/c_1.png "
         "images/c_1_1_0000.png+images/c_1_1_0001.png=masks/c_1_1.png"},
    };
    for (int i = 0; i < COUNT_OF(sets); i++)
        assert_pairs(write_files(sets[i][0]),
                     (pleat_dataset_options){.split = PLEAT_SPLIT_WHOLE_TRAIN}, sets[i][1]);
}

static void what_does_not_match_is_named(void **state)
{
    static const char *const sets[][2] = {
        {"images/1.png images/2.png masks/1.png", "images/2.png: no mask in"},
        {"images/1.png masks/1.png masks/2.png masks/3.png", "masks/2.png: no scan in"},
        {"images/1.png masks/2.png", "no other file has a partner"},
        {"images/1.png images/1.jpg images/2.png masks/1.png masks/2.png",
         "images/1.jpg: 1.png has the name of the same mask"},
        {"images/1.png masks/1_seg.png masks/1_gt.png images/2.png masks/2.png",
         "1_gt.png: 1_seg.png has the name of the same scan"},
        {"images/a_0001.png masks/a.png", "a_0000.png, is missing"},
        {"images/a_0000.png images/a_0002.png masks/a.png", "a_0001.png, is missing"},
        {"images/a_0000.png images/a_0001.png images/b_0000.png images/c_0000.png "
         "images/c_0001.png masks/a.png masks/b.png masks/c.png",
         "b_0000.png: its case has 1 channel, but"},
        {"images/1.png masks/1.png labels/1.png", "both labels and masks could be"},
        {"train/images/1.png val/images/1.png val/masks/1.png", "is not used: it has no masks"},
        {"cat/1.png dog/1.png", "no scans with masks here"},
    };
    for (int i = 0; i < COUNT_OF(sets); i++)
        assert_cases_refused(write_files(sets[i][0]), SEGMENT, sets[i][1]);

    const char *folder =
        write_files("images/1.png images/2.png images/3.png masks/1.png masks/2.png");
    assert_int_equal(truncate(path_join(folder, "images/2.png").chars, 40), 0);
    pleat_dataset *data = open_whole(folder, (pleat_dataset_options){.skip_bad_files = 1});
    assert_true(data->info.n == 1 && data->info.skipped == 2);
    ASSERT_CONTAINS(data->info.skipped_messages[1], "images/2.png");
    pleat_dataset_destroy(data);
    assert_int_equal(unlink(path_join(folder, "images/3.png").chars), 0);
    assert_cases_refused(folder, ANY_TASK, "images/2.png: truncated");
    write_flat_png(path_join(folder, "images/2.png").chars, 4, 3, 0);
    assert_cases_refused(folder, ANY_TASK, "masks/2.png: the mask's size is 3x4, but that of");
}

static void both_dialects_of_dataset_json_are_read(void **state)
{
    const char *folder = write_files("train/images/a_0000.png train/labels/a.png");
    const path_text path = path_join(folder, "dataset.json");
    static const char *const good[][2] = {
        {"{\"labels\": {\"2\": \"vein\", \"0\": \"air\", \"1\": \"liver\"}, \"modality\": {\"0\": "
         "\"MRI\"}}",
         "air liver vein"},
        {"\xef\xbb\xbf{\"channel_names\": {\"0\": \"MRI\"},\r\n\"labels\": {\"air\": \"0\", "
         "\"liver \": [1], \"vein\": 7.0, \"ignore\": 8}}",
         "air liver vein"},
        {"{\"Labels\": {\"liver\": 1}, \"modality\": \"MRI\"}", "background liver"},
        {"{\"labels\": [\"air\", \"liver\"], \"channel_names\": [\"MRI\"]}", "air liver"},
        {"{\"labels\": {\"ink\": 0, \"Background\": 1}, \"modality\": \"MRI\"}", "Background ink"},
        {"{\"channel_names\": {\"0\": \"MRI\"}}", "0 1"},
    };
    for (int i = 0; i < COUNT_OF(good); i++) {
        write_text(path.chars, good[i][0]);
        pleat_dataset *data =
            open_whole(i % 2 ? folder : path_join(folder, "train").chars, SEGMENT);
        assert_classes(data, good[i][1]);
        assert_string_equal(data->info.cases->channel_names[0], "MRI");
        assert_int_equal(data->info.cases->has_ignored_label, i == 1);
        pleat_dataset_destroy(data);
    }
    static const char *const bad[][2] = {
        {"{\"labels\": {\"air\": 0, \"tumour\": [1, 2]}}", "'tumour' is a region"},
        {"{\"labels\": {\"air\": 0, \"liver\": 2}}", "labels/a.png: unknown label 1, where"},
        {"{\"labels\": {\"air\": 0, \"liver\": 0}}", "both have the label 0"},
        {"{\"labels\": {\"0\": \"air\", \"1\": \"air\"}}", "are both called 'air'"},
        {"{\"labels\": {\"air\": 0, \"liver\": 1.5}}", "'liver' has no whole number"},
        {"{\"labels\": {\"air\": 0, \"liver\": 1e30}}", "'liver' has no whole number"},
        {"{\"labels\": {\"air\": 0, \"liver\": 1, \"ignore\": 1}}", "and 'ignore' both have"},
        {"{\"labels\": 2}", "must be like"},
        {"{\"modality\": {\"1\": \"CT\"}}", "channel 0 has no name"},
        {"{\"modality\": [\"T1\", \"T2\"]}", "dataset.json names 2"},
        {"{\"labels\": {\"air\": 0,", "dataset.json: its JSON is damaged"},
        {"{\n\"labels\": {\"air\": 0,}}", "damaged on line 2"},
        {"[]", "not an object"},
    };
    for (int i = 0; i < COUNT_OF(bad); i++) {
        write_text(path.chars, bad[i][0]);
        assert_cases_refused(folder, SEGMENT, bad[i][1]);
    }
}

static void a_tenth_is_held_out_and_copies_are_known(void **state)
{
    text_buffer files = {0};
    for (int i = 0; i < 20; i++)
        text_append(&files, "%simages/%d.png masks/%d.png", i ? " " : "", i, i);
    const path_text folder = path_join(write_files(files.chars), "");
    free(files.chars);
    pleat_dataset *training, *held_out, *all;
    ASSERT_OK(open_cases(folder.chars, (pleat_dataset_options){.split = PLEAT_SPLIT_HELD_OUT},
                         &held_out));
    assert_int_equal(held_out->info.n, 2);
    /* A label that only a held-out case has is still a class. */
    write_flat_png(pleat_dataset_answer_file(held_out, 0), 3, 4, 9);
    ASSERT_OK(open_cases(folder.chars, ANY_TASK, &training));
    assert_int_equal(training->info.n, 18);
    assert_classes(training, "0 1 9");
    assert_int_equal(training->info.cases->class_cases[2], 0);
    training_record record = {0};
    ASSERT_OK(record_dataset(&record, training, &last_error));

    /* The other held-out scan becomes a training one, encoded anew. */
    scan first = open_scan(pleat_dataset_file(training, 0), (scan_options){0});
    float *values = read_whole_scan(&first);
    write_npy(pleat_dataset_file(held_out, 1), "<f4", "False", "(3, 4)", values,
              12 * sizeof *values);
    ASSERT_OK(
        open_cases(folder.chars, (pleat_dataset_options){.split = PLEAT_SPLIT_EVALUATION}, &all));
    ASSERT_OK(dataset_keep_unseen(plain_context(), all, &record, NULL, &last_error));
    assert_int_equal(all->images.count, 1);
    assert_string_equal(pleat_dataset_answer_file(all, 0), pleat_dataset_answer_file(held_out, 0));
    free(values);
    scan_close(&first);
    record_free(&record);
    pleat_dataset_destroy(all);
    pleat_dataset_destroy(training);
    pleat_dataset_destroy(held_out);

    assert_pairs(write_files("images/slide.png masks/slide.png"), ANY_TASK,
                 "images/slide.png=masks/slide.png");
}

static void assert_listed(const char *path, int64_t channels, const char *expected)
{
    scan_list scans = {0};
    ASSERT_OK(list_scans(path, channels, &scans, &last_error));
    text_buffer names = {0};
    for (int64_t i = 0; i < scans.count; i++)
        text_append(&names, "%s:%d ", scans.items[i].name, (int)scans.items[i].files.count);
    assert_string_equal(names.chars, expected);
    free(names.chars);
    scan_list_free(&scans);
}

static void numbered_files_are_channels_only_if_the_model_needs_them(void **state)
{
    const char *folder = write_files("a_0000.png a_0001.png in/b_0000.png in/b_0001.png");
    assert_listed(folder, 2, "a:2 in/b:2 ");
    assert_listed(folder, 1, "a_0000:1 a_0001:1 in/b_0000:1 in/b_0001:1 ");
    assert_listed(folder, 3, "a_0000:1 a_0001:1 in/b_0000:1 in/b_0001:1 ");
    assert_listed(path_join(folder, "in/b_0001.png").chars, 2, "b:2 ");
    assert_listed(path_join(folder, "in/b_0001.png").chars, 1, "b_0001:1 ");
}

static void pleat_data_sums_cases_up(void **state)
{
    assert_int_equal(rename(write_files("train/images/1.png train/masks/1.png train/images/2.png "
                                        "val/images/3.png val/masks/3.png"),
                            "cells"),
                     0);
    write_png("cells/train/masks/1.png", 3, 4, PNG_COLOR_TYPE_GRAY, 8, false,
              (uint8_t[12]){1, 1, 255});
    succeed("$P data cells --json");
    assert_string_equal(text(result, "task"), "segment");
    const json_t *train = json_object_get(json_object_get(result, "splits"), "train");
    assert_int_equal(json_integer_value(json_array_get(json_object_get(train, "voxels"), 1)), 2);
    assert_int_equal(json_array_size(json_object_get(result, "problems")), 2);
    succeed("$P data cells --ignore-label 255");
    ASSERT_CONTAINS(out, "1 case of 1x3x4");
    ASSERT_CONTAINS(out, "1 problem:\n  cells/train/images/2.png: no mask");
    assert_int_equal(shell("$P train unet --data cells/val/images"), 1);
    ASSERT_CONTAINS(err, "no scans with masks here");
    assert_int_equal(shell("$P data cells --dump decoded --skip-bad-files"), 1);
    ASSERT_CONTAINS(err, "--dump is only for");
}

static void ranks_share_the_reading_and_find_the_same(void **state)
{
    need_mpi();
    assert_int_equal(rename(write_files("images/1.png images/2.png images/3.png images/4.png "
                                        "masks/1.png masks/2.png masks/3.png masks/4.png"),
                            "shared"),
                     0);
    write_flat_png("shared/masks/2.png", 3, 4, 7);
    write_flat_png("shared/masks/4.png", 5, 4, 0);
    succeed("$P data shared --json > alone && " MPIRUN
            " 2 $P data shared --json | cmp - alone && cat alone");
    assert_int_equal(json_array_size(json_object_get(result, "classes")), 3);
    ASSERT_CONTAINS(out, "masks/4.png: the mask's size is 5x4");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_layout_is_found),
        cmocka_unit_test(classes_stay_classes),
        cmocka_unit_test(names_match_as_people_write_them),
        cmocka_unit_test(what_does_not_match_is_named),
        cmocka_unit_test(both_dialects_of_dataset_json_are_read),
        cmocka_unit_test(a_tenth_is_held_out_and_copies_are_known),
        cmocka_unit_test(numbered_files_are_channels_only_if_the_model_needs_them),
        cmocka_unit_test(pleat_data_sums_cases_up),
        cmocka_unit_test(ranks_share_the_reading_and_find_the_same),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_shell_folder);
}
