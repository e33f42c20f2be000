/* `pleat filter` on files: formats, bad input, and ranks under mpirun. */
#include <math.h>
#include <png.h>
#include <tiffio.h>

#include "data_files.h"
#include "formats/image.h"
#include "shell.h"

enum { H = 150, W = 70 };
static float *pixels;

static int set_up(void **state)
{
    if (enter_scratch_folder(state))
        return -1;
    pixels = random_floats((int64_t)2 * H * W, &(rng){1});
    ASSERT_OK(pleat_tensor_save("a.npy", &(pleat_tensor){3, {2, H, W}, pixels}, &last_error));
    ASSERT_OK(pleat_tensor_save("k.npy", &(pleat_tensor){3, {5, 13, 12}, pixels}, &last_error));
    ASSERT_OK(pleat_tensor_save("row.npy", &(pleat_tensor){2, {2, 3}, pixels}, &last_error));
    ASSERT_OK(pleat_tensor_save("none.npy", &(pleat_tensor){3, {0, 3, 3}, pixels}, &last_error));
    write_file("one.txt", "1\n", 2);
    return 0;
}

static int tear_down(void **state)
{
    free(pixels);
    return leave_shell_folder(state);
}

static void text_matrices_keep_their_digits(void **state)
{
    const char *const texts[] = {"0.1 -2\n0.25 4\n", "# a, b\r\n1e-1,-2\r\n1/4,4\r\n\r\n",
                                 "\xef\xbb\xbf"
                                 "0,1;-2\n0,25;4",
                                 "  .1\t\xe2\x88\x92"
                                 "2\n.25\t+4\n"};
    for (int i = 0; i < COUNT_OF(texts); i++) {
        write_file("m.txt", texts[i], strlen(texts[i]));
        pleat_filter_bank *bank;
        int64_t r, s;
        ASSERT_OK(pleat_filter_bank_open("m.txt", &bank, &last_error));
        const double *w = pleat_filter_bank_weights(bank, NULL, &r, &s);
        assert_true(r == 2 && s == 2 && w[0] == 0.1 && w[1] == -2 && w[2] == 0.25 && w[3] == 4);
        pleat_filter_bank_destroy(bank);
    }
}

/* Two pages of 16 bits, and then a thumbnail. */
static void write_tiff(const char *path, const char *mode, bool tiled)
{
    TIFF *tiff = TIFFOpen(path, mode);
    for (int page = 0; page < 3; page++) {
        const uint32_t h = page < 2 ? H : 9, block_h = tiled ? 32 : 40, block_w = tiled ? 16 : W;
        TIFFSetField(tiff, TIFFTAG_SUBFILETYPE, page < 2 ? 0 : FILETYPE_REDUCEDIMAGE);
        TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, h);
        TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, W);
        TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, 16);
        TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
        TIFFSetField(tiff, TIFFTAG_COMPRESSION, COMPRESSION_LZW);
        TIFFSetField(tiff, tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, block_h);
        if (tiled)
            TIFFSetField(tiff, TIFFTAG_TILEWIDTH, block_w);
        for (uint32_t y = 0, index = 0; y < h; y += block_h) {
            for (uint32_t x = 0; x < W; x += block_w) {
                uint16_t block[40 * W];
                for (uint32_t i = 0; i < block_h * block_w; i++)
                    block[i] = (uint16_t)(3 * (((uint32_t)page * H + y + i / block_w) * W + x +
                                               i % block_w));
                const int64_t rows = tiled ? block_h : min64(block_h, h - y);
                (tiled ? TIFFWriteEncodedTile : TIFFWriteEncodedStrip)(tiff, index++, block,
                                                                       2 * rows * block_w);
            }
        }
        TIFFWriteDirectory(tiff);
    }
    TIFFClose(tiff);
}

static void tiff_stacks_go_in_and_out(void **state)
{
    for (int tiled = 0; tiled < 2; tiled++) {
        write_tiff("s.tif", tiled ? "w8b" : "w", tiled);
        succeed("$P filter s.tif one.txt --out f.tif --memory 16K && "
                "$P filter f.tif one.txt --out s.npy");
        pleat_tensor saved;
        ASSERT_OK(pleat_tensor_load("s.npy", &saved, &last_error));
        assert_true(saved.rank == 3 && saved.shape[0] == 2 && saved.shape[2] == W);
        for (int i = 0; i < 2 * H * W; i++)
            assert_true(saved.values[i] == (float)(3 * i));
        pleat_free(saved.values);
        succeed("F='k.npy --boundary wrap --algo direct'; $P filter s.npy $F --out 1.npy && "
                "$P filter s.tif $F --memory 40K --out 2.npy && cmp 1.npy 2.npy");
    }
}

static void colour_pictures_go_in_and_out(void **state)
{
    const uint8_t rgb[] = {10, 20, 30, 40, 50, 61};
    write_png("c.png", 1, 2, PNG_COLOR_TYPE_RGB, 8, false, rgb);
    succeed("$P filter c.png one.txt --out o.png --verify");
    ASSERT_CONTAINS(out, "saved o.png: 3x1x2 in fp32, by direct");
    ASSERT_CONTAINS(out, "plain sum: 0, in values of up to 61 (6 of 6 checked)");
    decoded_image picture;
    ASSERT_OK(image_decode("o.png", &picture, &last_error));
    assert_memory_equal(picture.pixels, ((uint8_t[]){0, 50, 100, 150, 200, 255}), 6);
    free(picture.pixels);
    succeed("$P filter a.npy gabor:4:3 --out o.png --json");
    assert_true(number(result, "compute_seconds") < number(result, "seconds"));
    ASSERT_OK(image_read("o.png", true, false, &picture, NULL, &last_error));
    assert_true(same_shape(picture.shape, image_shape(1, 2 * H + 2, 3 * W + 4)));
}

static void assert_refused(const char *line, int status, const char *words)
{
    succeed("mkdir -p kept && echo old >kept/o.npy");
    char whole[1024];
    snprintf(whole, sizeof whole, "%s --out kept/o.npy", line);
    assert_int_equal(shell(whole), status);
    ASSERT_CONTAINS(err, words);
    assert_int_equal(count_files("kept"), 1);
    succeed("test \"$(cat kept/o.npy)\" = old");
}

static void bad_input_leaves_the_old_file(void **state)
{
    assert_refused("$P filter row.npy k.npy --mode valid", 1,
                   "13x12 is larger than the image of 2x3");
    assert_refused("$P filter a.npy none.npy", 1, "none.npy: a bank of 0x3x3 is empty");
    assert_refused("printf '1 2\\n3\\n' >m; $P filter a.npy m", 1, "ragged: line 2 has 1 numbers");
    assert_refused("printf '1\\n2\\n\\n3\\n' >m; $P filter a.npy m", 1, "line 4 seems to start");
    assert_refused("echo 1 nan >m; $P filter a.npy m", 1, "'nan' is not a finite number");
    assert_refused("$P filter a.npy gauss", 1, "gauss: no such file, and not one of");
    assert_refused("$P filter a.npy box:2.5", 2, "the form is box:SIZE");
    assert_refused("$P filter one.txt sobel", 1,
                   "not a .npy, TIFF, FITS, NIfTI, PNG or JPEG image");
    assert_refused("head -c 999 a.npy >cut; $P filter cut sobel", 1, "cut: truncated");
    write_tiff("s.tif", "w", true);
    assert_refused("head -c 9999 s.tif >cut; $P filter cut sobel", 1, "truncated TIFF");
    assert_refused("ulimit -f 40; $P filter a.npy k.npy", 1, "kept/o.npy: cannot write");
    assert_int_equal(shell("$P filter a.npy sobel --out o.jpg"), 2);
}

/* All its weights would take 512 MB, and those of the second 51 GB. */
static void a_wide_gaussian_takes_little_memory(void **state)
{
    succeed("$P filter a.npy gaussian:1000 --boundary reflect --memory 2M --verify --out o.npy");
    succeed("$P filter a.npy gaussian:10000 --memory 2M --verify --out o.npy");
    succeed("$P filter a.npy box:10000 --boundary wrap --memory 2M --verify --out o.npy");
}

#define ON(ranks) MPIRUN " " #ranks " $P filter --threads 1 "

static void ranks_write_the_same_bytes(void **state)
{
    need_mpi();
#define JOB "a.npy k.npy --algo fft --deterministic --boundary wrap --memory 200K --verify --json "
    succeed("$P filter " JOB "--threads 2 --out 1.tif && $P filter " JOB "--threads 1 --out 1.npy");
    ASSERT_CONTAINS(out, "\"fft-");
    succeed(ON(3) JOB "--parallel filter=3 --out 2.npy && cmp 1.npy 2.npy");
    assert_true(number(result, "bytes_sent") > 2 * 8 * H * W);
    succeed(ON(3) JOB "--out 3.npy && cmp 1.npy 3.npy");
    assert_string_equal(text(result, "parallel"), "spatial=3");
    ASSERT_CONTAINS(err, "chose spatial=3: ");
    assert_true(number(result, "bytes_sent") < 8 * H * W);
    succeed(ON(4) JOB "--parallel filter=2,spatial=2 --out 'a:4.tif' && cmp 1.tif a:4.tif");
    succeed(ON(2) JOB "--memory 1M --out 2.png && $P filter " JOB
                      "--memory 1M --out 1.png && cmp 1.png 2.png");
}

static void ranks_write_the_same_bytes_of_a_hard_image(void **state)
{
    need_mpi();
    static float hard[H * W];
    for (int i = 0; i < H * W; i++)
        hard[i] =
            i % 997 == 0 ? 1e7F : pixels[i] * (float[]){1, 0, 1e-39F, 3e38F, 1e-3F}[i / W / 30];
    hard[H * W - 1] = INFINITY;
    ASSERT_OK(pleat_tensor_save("hard.npy", &(pleat_tensor){2, {H, W}, hard}, &last_error));
#define HARD "hard.npy k.npy --deterministic --verify --algo $A "
    succeed("for A in fft-32 direct; do $P filter " HARD "--out 1.npy && " ON(4) HARD
            "--parallel filter=2,spatial=2 --out 4.npy && cmp 1.npy 4.npy || exit 1; done");
}

static void spare_ranks_and_failures_never_hang(void **state)
{
    need_mpi();
    succeed(ON(3) "row.npy k.npy --boundary mirror --parallel spatial --verify --out o.npy");
    ASSERT_CONTAINS(err, "1 of 3 ranks have nothing to do");
    succeed(ON(3) "a.npy sobel --parallel filter=3 --verify --out o.npy");
    ASSERT_CONTAINS(err, "too few filters");
    succeed(ON(2) "a.npy sobel --out /dev/null");
    assert_refused(ON(2) "a.npy none.npy", 1, "is empty");
    assert_refused("echo '[ ${OMPI_COMM_WORLD_RANK:-$PMI_RANK} = 1 ] && cd kept; exec $P filter "
                   "a.npy sobel \"$@\"' >odd; " MPIRUN " 2 sh odd",
                   1, "(no file to read) on rank 1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_matrices_keep_their_digits),
        cmocka_unit_test(tiff_stacks_go_in_and_out),
        cmocka_unit_test(colour_pictures_go_in_and_out),
        cmocka_unit_test(bad_input_leaves_the_old_file),
        cmocka_unit_test(a_wide_gaussian_takes_little_memory),
        cmocka_unit_test(ranks_write_the_same_bytes),
        cmocka_unit_test(ranks_write_the_same_bytes_of_a_hard_image),
        cmocka_unit_test(spare_ranks_and_failures_never_hang),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
