/* Data sets of arrays as they are published: Kuzushiji's, MedMNIST's, QMNIST's and pickled ones. */
#include <zip.h>

#include "data/answers.h"
#include "data_files.h"
#include "shell.h"

static const char pixels[] = "abcdefghijkl";

static void add(const char *path, const char *name, const char *shape, const void *bytes,
                size_t size)
{
    make_parents(path);
    add_npz_member(path, name, ZIP_CM_DEFLATE, "|u1", shape, bytes, size);
}

static void assert_split(const char *path, pleat_split split, const char *labels)
{
    pleat_dataset *data;
    ASSERT_OK(open_split(path, split, &data));
    assert_labels(data, labels);
    assert_memory_equal(data->images.pixels, pixels, (size_t)(4 * data->images.count));
    pleat_dataset_destroy(data);
}

static void images_and_labels_in_archives_of_their_own(void **state)
{
    add("paired/k-train-imgs.npz", "arr_0.npy", "(3, 2, 2)", pixels, 12);
    add("paired/k-train-labels.npz", "arr_0.npy", "(3,)", "\2\0\1", 3);
    add("paired/k-test-imgs.npz", "arr_0.npy", "(2, 2, 2)", pixels, 8);
    write_text("paired/k_classmap.csv", "index,codepoint,char\n0,U+304A,o\n");
    pleat_dataset *data;
    ASSERT_OK(open_split("paired", PLEAT_SPLIT_EVALUATION, &data));
    ASSERT_CONTAINS(notices, "k-test-imgs.npz is not used: it has no labels");
    pleat_dataset_destroy(data);
    add("paired/k-test-labels.npz", "arr_0.npy", "(2,)", "\1\2", 2);
    assert_split("paired", PLEAT_SPLIT_TRAIN, "2 0 1");
    assert_split("paired", PLEAT_SPLIT_HELD_OUT, "1 2");
    assert_int_equal(remove("paired/k-train-labels.npz"), 0);
    ASSERT_FAILS(open_split("paired", PLEAT_SPLIT_TRAIN, &data), PLEAT_ERROR_DATA,
                 "no training labels here; expected a file with a name such as train-labels.npz");
}

static void an_archive_for_each_split(void **state)
{
    add("splits/train.npz", "x.npy", "(3, 2, 2)", pixels, 12);
    add("splits/train.npz", "y.npy", "(3,)", "\2\0\1", 3);
    add("splits/val.npz", "images.npy", "(1, 2, 2)", pixels, 4);
    add("splits/val.npz", "labels.npy", "(1,)", "\2", 1);
    assert_split("splits", PLEAT_SPLIT_TRAIN, "2 0 1");
    assert_split("splits", PLEAT_SPLIT_VALIDATION, "2");
}

static void medmnist_cubes_are_volumes(void **state)
{
    uint8_t voxels[4 * 125];
    for (int i = 0; i < COUNT_OF(voxels); i++)
        voxels[i] = (uint8_t)(i * 7);
    add("cubes.npz", "train_images.npy", "(4, 5, 5, 5)", voxels, sizeof voxels);
    add("cubes.npz", "train_labels.npy", "(4, 1)", "\0\1\0\1", 4);
    add("cubes.npz", "test_images.npy", "(2, 5, 5, 5)", voxels + 1, sizeof voxels / 2);
    add("cubes.npz", "test_labels.npy", "(2, 1)", "\0\1", 2);
    pleat_dataset *data;
    ASSERT_OK(open_split("cubes.npz", PLEAT_SPLIT_TRAIN, &data));
    assert_true(data->info.c == 1 && data->info.d == 5 && data->info.n == 4);
    ASSERT_CONTAINS(notices, "pass --layout nchw to read them as images of 5 channels");
    pleat_dataset_destroy(data);

    write_text("net.txt", "pleat-model 2\nconv filters=2 kernel=3\nflatten\ndense outputs=2\n");
    succeed("$P train net.txt --data cubes.npz --epochs 1 --out m.safetensors");
    write_npy("new.npy", "|u1", "False", "(2, 5, 5, 5)", voxels + 1, sizeof voxels / 2);
    succeed("$P predict m.safetensors new.npy --logits a.npy && "
            "$P predict m.safetensors cubes.npz --logits b.npy && cmp a.npy b.npy");
    assert_int_not_equal(shell("$P train lenet5 --data cubes.npz --epochs 1"), 0);
    ASSERT_CONTAINS(err, "give a 3-D model, such as resnet20, or pass --layout nchw");
    succeed("$P train resnet20 --data cubes.npz --steps 1");
    succeed("$P data cubes.npz --layout nchw");
    ASSERT_CONTAINS(out, " 5x5x5");
    assert_null(strstr(err, "volumes"));
}

static pleat_status open_for(pleat_task task, const char *path, pleat_dataset **data)
{
    pleat_dataset_options options;
    pleat_dataset_options_init(&options, sizeof options);
    options.split = PLEAT_SPLIT_WHOLE_TRAIN;
    options.task = task;
    return pleat_dataset_open(plain_context(), path, &options, data, &last_error);
}

static void rows_of_several_labels_or_of_numbers(void **state)
{
    pleat_dataset *data;
    add("chest.npz", "train_images.npy", "(3, 2, 2)", pixels, 12);
    add("chest.npz", "train_labels.npy", "(3, 3)",
        "\1\0\1"
        "\0\0\0"
        "\0\1\1",
        9);
    ASSERT_OK(open_for(PLEAT_TASK_AUTO, "chest.npz", &data));
    assert_int_equal(data->info.task, PLEAT_TASK_MULTILABEL);
    assert_memory_equal(data->info.label_starts, ((int64_t[]){0, 2, 2, 4}), 4 * sizeof(int64_t));
    assert_memory_equal(data->info.label_lists, ((int32_t[]){0, 2, 1, 2}), 4 * sizeof(int32_t));
    pleat_dataset_destroy(data);

    add("chest.npz", "train_labels.npy", "(3, 2)",
        "\1\0"
        "\0\0"
        "\0\1",
        6);
    ASSERT_FAILS(open_for(PLEAT_TASK_AUTO, "chest.npz", &data), PLEAT_ERROR_DATA,
                 "row 1 is not one-hot; give each image one class, or pass --task multilabel");
    ASSERT_OK(open_for(PLEAT_TASK_MULTILABEL, "chest.npz", &data));
    pleat_dataset_destroy(data);

    /* Two slips among many one-hot rows. */
    uint8_t marks[24][2] = {{1, 1}, {1, 1}};
    for (int i = 2; i < COUNT_OF(marks); i++)
        marks[i][i % 2] = 1;
    add("slips.npz", "x_train.npy", "(24, 2, 2)", (uint8_t[24 * 4]){0}, (size_t)24 * 4);
    add("slips.npz", "y_train.npy", "(24, 2)", marks, sizeof marks);
    ASSERT_FAILS(open_for(PLEAT_TASK_AUTO, "slips.npz", &data), PLEAT_ERROR_DATA,
                 "row 0 is not one-hot");

    const float ages[] = {30.5F, -2, 7};
    add_npz_member("chest.npz", "train_labels.npy", ZIP_CM_STORE, "<f4", "(3,)", ages, sizeof ages);
    ASSERT_FAILS(open_for(PLEAT_TASK_AUTO, "chest.npz", &data), PLEAT_ERROR_DATA,
                 "pass --task regression");
    ASSERT_OK(open_for(PLEAT_TASK_REGRESSION, "chest.npz", &data));
    assert_memory_equal(data->info.numbers, ages, sizeof ages);
    pleat_dataset_destroy(data);
}

static void qmnist_has_the_class_first(void **state)
{
    uint8_t rows[12 + 3 * 8 * 4] = {0, 0, 0x0c, 2, 0, 0, 0, 3, 0, 0, 0, 8};
    for (int i = 0; i < 3 * 8; i++)
        rows[12 + 4 * i + 3] = (uint8_t)(i % 8 == 0 ? 5 + i / 8 : 40 + i);
    make_parents("q/");
    write_idx("q/qmnist-train-images-idx3-ubyte", 3, (int64_t[]){3, 2, 2}, (const uint8_t *)pixels);
    write_idx("q/qmnist-test-images-idx3-ubyte", 3, (int64_t[]){3, 2, 2}, (const uint8_t *)pixels);
    write_idx("q/qmnist-test-labels-idx1-ubyte", 1, (int64_t[]){3}, (const uint8_t *)"\5\6\7");
    write_gzip("q/qmnist-train-labels-idx2-int.gz", rows, sizeof rows);
    write_gzip("q/qmnist-test-labels-idx2-int.gz", rows, sizeof rows);
    write_gzip("q/qmnist-train-labels.tsv.gz", "5\t41\n", 5);
    assert_split("q", PLEAT_SPLIT_TRAIN, "5 6 7");
    assert_split("q", PLEAT_SPLIT_TEST, "5 6 7");
}

static void assert_names(const char *line, const char *format, const char *way_out)
{
    assert_int_equal(shell(line), 1);
    ASSERT_CONTAINS(err, format);
    ASSERT_CONTAINS(err, way_out);
}

static void pickles_are_named_with_their_way_out(void **state)
{
    write_text("root/cifar-10-batches-py/data_batch_1", "\x80\2}q\1(U\x0b"
                                                        "batch_label");
    write_text("root/cifar-10-batches-py/test_batch", "\x80\2}q\1(U\x0b"
                                                      "batch_label");
    write_text("root/cifar-10-batches-py/readme.html", "<meta>");
    write_text("hundred/train", "\x80\4\x95"
                                "frame");
    write_gzip("mnist.pkl.gz", "\x80\2cnumpy.core", 13);
    static const char *const lines[] = {"$P data root", "$P data root/cifar-10-batches-py",
                                        "$P data root/cifar-10-batches-py/test_batch",
                                        "$P train lenet5 --data hundred", "$P data mnist.pkl.gz"};
    for (int i = 0; i < COUNT_OF(lines); i++)
        assert_names(lines[i], "a Python pickle", "download the binary version");

    add("new.pth", "new/data.pkl", "(1,)", "x", 1);
    write_text("old.pth", "\x80\2\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.");
    write_flat_png("a.png", 2, 2, 0);
    static const char *const with_weights[] = {
        "$P predict new.pth a.png", "$P predict old.pth a.png", "$P data new.pth",
        "$P predict lenet5 --init new.pth a.png", "$P predict lenet5 --init old.pth a.png"};
    for (int i = 0; i < COUNT_OF(with_weights); i++)
        assert_names(with_weights[i], "a PyTorch pickle", "safetensors.torch.save_file");
    write_npy("ragged.npy", "|O", "False", "(2,)", "\x80\2", 2);
    assert_names("$P data ragged.npy", "as a pickle", "save a plain array");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(images_and_labels_in_archives_of_their_own),
        cmocka_unit_test(an_archive_for_each_split),
        cmocka_unit_test(medmnist_cubes_are_volumes),
        cmocka_unit_test(rows_of_several_labels_or_of_numbers),
        cmocka_unit_test(qmnist_has_the_class_first),
        cmocka_unit_test(pickles_are_named_with_their_way_out),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_shell_folder);
}
