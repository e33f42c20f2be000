/* Writes small stand-ins for the data that the docs' commands name, in the current folder. */
#include <stdio.h>

#include "blob_files.h"

enum { SIDE = 32 };

static void write_noise(const char *path, pleat_tensor tensor)
{
    int64_t count = 1;
    for (int64_t axis = 0; axis < tensor.rank; axis++)
        count *= tensor.shape[axis];
    tensor.values = random_floats(count, &(rng){1});
    ASSERT_OK(pleat_tensor_save(path, &tensor, &last_error));
    free(tensor.values);
}

/* Each seed gives another picture. */
static void write_photo(const char *path, int seed)
{
    uint8_t pixels[SIDE * SIDE * 3];
    for (int i = 0; i < COUNT_OF(pixels); i++)
        pixels[i] = (uint8_t)(i * (seed + 1));
    write_jpeg(path, SIDE, SIDE, (jpeg_style){JCS_RGB, JCS_YCbCr, false, 0}, pixels);
}

/* As the Decathlon publishes a task. */
static void write_hippocampus(void)
{
    write_blob_volumes("Task04_Hippocampus", 0, 4);
    write_blob_volumes("unlabelled", 4, 1);
    assert_int_equal(rename("Task04_Hippocampus/images", "Task04_Hippocampus/imagesTr"), 0);
    assert_int_equal(rename("Task04_Hippocampus/labels", "Task04_Hippocampus/labelsTr"), 0);
    assert_int_equal(
        rename("unlabelled/images/c4.nii.gz", "unlabelled/images/hippocampus_002.nii.gz"), 0);
    assert_int_equal(rename("unlabelled/images", "Task04_Hippocampus/imagesTs"), 0);
}

int main(void)
{
    static const char *const folders[] = {"train/cat", "train/dog", "val/cat", "val/dog"};
    for (int i = 0; i < 2 * COUNT_OF(folders); i++) {
        char path[64];
        snprintf(path, sizeof path, "pets/%s/%d.jpg", folders[i / 2], i);
        write_photo(path, i);
    }
    write_photo("photo.jpg", 100);
    write_hippocampus();
    write_blob_pictures("nuclei/train", 0, 3);
    write_blob_pictures("nuclei/val", 3, 1);
    write_noisy_pictures("noisy/train", 0, 3);
    write_noisy_pictures("noisy/val", 3, 1);
    write_toy_folder("fashion-mnist", 16, 8);
    write_noise("x.npy", (pleat_tensor){4, {1, 3, SIDE, SIDE}, NULL});
    write_noise("w.npy", (pleat_tensor){4, {8, 3, 3, 3}, NULL});
    write_noise("sky.npy", (pleat_tensor){2, {SIDE, SIDE}, NULL});
    write_noise("scan.npy", (pleat_tensor){5, {1, 16, SIDE, SIDE, 1}, NULL});
    write_noise("hint.npy", (pleat_tensor){5, {1, 1, 16, SIDE, SIDE}, NULL});
    write_noise("bank.npy", (pleat_tensor){3, {2, 5, 5}, NULL});
    return 0;
}
