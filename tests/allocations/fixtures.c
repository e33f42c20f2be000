#include "fixtures.h"

#include <png.h>
#include <zip.h>

#include "data_files.h"
#include "picture_files.h"

static void write_data_sets(void)
{
    uint8_t bytes[12 * 3073], labels[12];
    for (int i = 0; i < COUNT_OF(bytes); i++)
        bytes[i] = labels[i % 12] = (uint8_t)(i % 3);
    write_file("cifar.bin", bytes, sizeof bytes);
    for (int i = 0; i < COUNT_OF(bytes); i++)
        bytes[i] = (uint8_t)(i * 37 % 251);
    make_parents("idx/");
    write_idx("idx/train-images.gz", 3, (int64_t[]){12, 8, 8}, bytes);
    write_idx("idx/train-labels", 1, (int64_t[]){12}, labels);
    make_parents("more/");
    write_idx("more/train-images", 3, (int64_t[]){12, 8, 8}, bytes + 128);
    write_idx("more/train-labels", 1, (int64_t[]){12}, labels);
    for (int i = 0; i < 4; i++) {
        char path[48];
        snprintf(path, sizeof path, "nested/data/val/val/%d/%c/1.png", i / 2, "abbc"[i]);
        write_flat_png(path, 2, 2, (uint8_t)i);
    }
    write_npy("image.npy", "|u1", "False", "(5, 7)", bytes, 35);
    float denormal[14 * 14];
    for (int i = 0; i < COUNT_OF(denormal); i++)
        denormal[i] = 1e-40F;
    write_npy("denormal.npy", "<f4", "False", "(14, 14)", denormal, sizeof denormal);
    write_text("table.csv", "label,a,b,c,d\nup,1,0,0,1\ndown,0.5,1,1,0\nup,0,1,0,1\n");
    write_png("photos/cat/1.png", 9, 9, PNG_COLOR_TYPE_RGB, 8, true, bytes);
    const int32_t palette[] = {0x102030, 0xff8000, 0, 0xff};
    write_gif("pictures/a/1.gif", 2, 3, palette, 1, labels, 6);
    write_bmp("pictures/a/2.bmp", 1, 2, (bmp_style){8, .palette = palette, .colours = 4},
              (uint32_t[]){1, 3});
    /* Only a lossy one: libwebp 1.2.4 crashes if it is refused memory in a lossless one. */
    write_webp("pictures/b/2.webp", 4, 4, 3, true, bytes);
    write_flat_png("listed/a.png", 2, 2, 1);
    write_flat_png("listed/b.png", 2, 2, 2);
    write_flat_png("listed/c.png", 2, 2, 3);
    write_text("listed/labels.csv", "id,label,patient\na,red fox,1\nb,old fox,2\nc,red fox,3\n");
    write_png("photos/dog/1.png", 8, 8, PNG_COLOR_TYPE_GRAY, 8, false, bytes);
    write_jpeg("photos/dog/2.jpg", 8, 12, (jpeg_style){JCS_RGB, JCS_YCbCr, false, 6}, bytes);

    char x[1024], y[1024];
    zip_t *zip = zip_open("arrays.npz", ZIP_CREATE, NULL);
    const size_t x_size = make_npy(x, "|u1", "False", "(12, 4, 4)", bytes, 192),
                 y_size = make_npy(y, "|u1", "False", "(12,)", labels, 12);
    zip_file_add(zip, "x_train.npy", zip_source_buffer(zip, x, x_size, 0), 0);
    zip_file_add(zip, "y_train.npy", zip_source_buffer(zip, y, y_size, 0), 0);
    assert_int_equal(zip_close(zip), 0);
}

int write_fixtures(void **state)
{
    if (enter_scratch_folder(state) || reset_options(state))
        return -1;
    setenv("TZ", "UTC0", 1); /* else each date in a zip archive makes libc copy the zone anew */
    write_data_sets();
    write_text("kernel.txt", "1 2 3\n4 5 1/7\n");
    write_text("small.txt", "pleat-model 1\nconv filters=2 kernel=3\nrelu\nmaxpool kernel=2\n"
                            "dense outputs=classes\n");
    write_text("net.txt", "pleat-model 1\nconv a filters=4 kernel=3 pad=1\nbatchnorm\nrelu b\n"
                          "add from=a,b\nmaxpool kernel=2\ndropout\ndense outputs=classes\n");
    return 0;
}

pleat_status open_data(made_things *made, const char *path, pleat_error *error)
{
    const pleat_dataset_options options = {sizeof options, .skip_bad_files = path[0] == '.'};
    return pleat_dataset_open(made->context, path, &options, &made->data, error);
}
