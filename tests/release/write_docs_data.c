/* Writes small stand-ins for the data that the docs' commands name, in the current folder. */
#include "data_files.h"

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

int main(void)
{
    static const char *const folders[] = {"train/cat", "train/dog", "val/cat", "val/dog"};
    for (int i = 0; i < 2 * COUNT_OF(folders); i++) {
        char path[64];
        snprintf(path, sizeof path, "pets/%s/%d.jpg", folders[i / 2], i);
        write_photo(path, i);
    }
    write_photo("photo.jpg", 100);
    write_toy_folder("fashion-mnist", 16, 8);
    write_noise("x.npy", (pleat_tensor){4, {1, 3, SIDE, SIDE}, NULL});
    write_noise("w.npy", (pleat_tensor){4, {8, 3, 3, 3}, NULL});
    write_noise("sky.npy", (pleat_tensor){2, {SIDE, SIDE}, NULL});
    write_noise("bank.npy", (pleat_tensor){3, {2, 5, 5}, NULL});
    return 0;
}
