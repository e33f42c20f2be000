/* BMP, GIF and WebP files, as images and as masks. */
#include "formats/image.h"
#include "formats/scan.h"
#include "picture_files.h"

enum { H = 3, W = 5, PIXELS = H * W };
static const int32_t colours[] = {0x102030, 0xff8000, 0x00ff7f, 0x0000ff};
static const int32_t greys[] = {0x000000, 0xffffff, 0x555555, 0xaaaaaa};
static const uint8_t indices[PIXELS] = {0, 1, 2, 3, 3, 1, 1, 1, 0, 2, 3, 0, 0, 2, 1};

/* `expected` has each pixel as 0xRRGGBB. */
static void assert_decodes(const char *path, int64_t channels, const uint32_t *expected)
{
    decoded_image image;
    for (int header_only = 1; header_only >= 0; header_only--) {
        ASSERT_OK(image_read(path, header_only, false, &image, NULL, &last_error));
        assert_true(same_shape(image.shape, image_shape(channels, H, W)));
        for (int64_t i = 0; !header_only && i < PIXELS * channels; i++)
            assert_int_equal(((uint8_t *)image.pixels)[i],
                             expected[i / channels] >> (16 - 8 * (i % channels)) & 0xff);
        free(image.pixels);
    }
}

static void assert_shows_palette(const char *path, const int32_t *palette, int count)
{
    uint32_t expected[PIXELS];
    for (int i = 0; i < PIXELS; i++)
        expected[i] = (uint32_t)palette[indices[i] % count];
    assert_decodes(path, palette == greys ? 1 : 3, expected);
}

static void write_indexed_bmp(const char *path, bmp_style style)
{
    uint32_t pixels[PIXELS];
    for (int i = 0; i < PIXELS; i++)
        pixels[i] = (uint32_t)(indices[i] % style.colours);
    write_bmp(path, H, W, style, pixels);
}

static void bmp_with_every_header_and_depth(void **state)
{
    static const int headers[] = {12, 40, 52, 56, 108, 124}, depths[] = {1, 4, 8};
    uint32_t rgb[PIXELS], moved[PIXELS], short_rgb[PIXELS], widened[PIXELS];
    for (uint32_t i = 0; i < PIXELS; i++) {
        rgb[i] = 0x9e3779b9 * (i + 1);
        moved[i] = rgb[i] << 8 | 0xff;
        short_rgb[i] = (i & 1) * 0xf800 | (i >> 1 & 1) * 0x7e0 | (i >> 2 & 1) * 0x1f;
        widened[i] = (i & 1) * 0xff0000 | (i >> 1 & 1) * 0xff00 | (i >> 2 & 1) * 0xff;
    }
    for (int i = 0; i < 2 * COUNT_OF(headers); i++) {
        const int header = headers[i / 2];
        bmp_style style = {24, header, .top_down = i % 2 && header > 12, .gap = i % 2 * 8};
        write_bmp("a.bmp", H, W, style, rgb);
        assert_decodes("a.bmp", 3, rgb);
        for (int k = 0; k < 2 * COUNT_OF(depths); k++) {
            style.bits = depths[k / 2];
            style.palette = k % 2 ? greys : colours;
            style.colours = style.bits == 1 ? 2 : 4;
            write_indexed_bmp("a.bmp", style);
            assert_shows_palette("a.bmp", style.palette, style.colours);
        }
        if (header == 12)
            continue;
        write_bmp("a.bmp", H, W, (bmp_style){.bits = 32, header}, rgb);
        assert_decodes("a.bmp", 3, rgb);
        style = (bmp_style){32, header, false, 3, .masks = {0xff000000, 0xff0000, 0xff00, 0xff}};
        write_bmp("a.bmp", H, W, style, moved);
        assert_decodes("a.bmp", 3, rgb);
        style = (bmp_style){16, header, false, 3, .masks = {0xf800, 0x7e0, 0x1f}};
        write_bmp("a.bmp", H, W, style, short_rgb);
        assert_decodes("a.bmp", 3, widened);
    }
}

static void write_runs(const char *path, int bits)
{
    /* From the last row up: repeats, jumps over zeros, indices as they are, and ends. */
    static const char of_8[] = "\1\3"
                               "\0\2\2\0"
                               "\1\2\1\1\0\0"
                               "\3\1\1\0\1\2\0\0"
                               "\0\5\0\1\2\3\3\0"
                               "\0\1";
    static const char of_4[] = "\0\5\x30\2\x10\0"
                               "\0\0"
                               "\3\x11\2\2\0\0"
                               "\0\3\1\x20\2\x33\0\1";
    const bmp_style style = {bits, .compression = 8 / bits, .palette = colours, .colours = 4};
    write_bmp_bytes(path, H, W, style, bits == 8 ? of_8 : of_4,
                    (bits == 8 ? COUNT_OF(of_8) : COUNT_OF(of_4)) - 1);
}

static void bmp_in_runs(void **state)
{
    for (int bits = 4; bits <= 8; bits += 4) {
        write_runs("runs.bmp", bits);
        assert_shows_palette("runs.bmp", colours, 4);
    }
}

static void gif_in_colour_in_grey_and_in_alpha_alone(void **state)
{
    write_gif("a.gif", H, W, colours, 1, indices, PIXELS);
    assert_shows_palette("a.gif", colours, 4);
    write_gif("a.gif", H, W, greys, -1, indices, PIXELS);
    assert_shows_palette("a.gif", greys, 4);
    uint32_t over_white[PIXELS];
    for (int i = 0; i < PIXELS; i++)
        over_white[i] = indices[i] == 2 ? 0xffffff : 0;
    write_gif("a.gif", H, W, (const int32_t[4]){0}, 2, indices, PIXELS);
    assert_decodes("a.gif", 1, over_white);

    decoded_image image;
    write_gif("short.gif", H, W, colours, -1, indices, PIXELS - 1);
    ASSERT_FAILS(image_decode("short.gif", &image, &last_error), PLEAT_ERROR_DATA,
                 "short.gif: damaged GIF");
}

static void overwrite(const char *path, int at, const char *bytes, int count)
{
    size_t size;
    char *file = read_file(path, &size);
    memcpy(file + at, bytes, (size_t)count);
    write_file(path, file, size);
    free(file);
}

static void slips_in_headers_are_mended_or_refused_on_opening(void **state)
{
    decoded_image image;
    write_indexed_bmp("a.bmp", (bmp_style){8, .palette = colours, .colours = 4});
    overwrite("a.bmp", 10, "\x36", 1); /* the pixels' offset is that of the palette */
    assert_shows_palette("a.bmp", colours, 4);
    overwrite("a.bmp", 10, "\x38", 1);
    ASSERT_FAILS(image_read("a.bmp", true, false, &image, NULL, &last_error), PLEAT_ERROR_DATA,
                 "it has no colours");
    write_bmp("a.bmp", H, W, (bmp_style){32, 0, false, 3, .masks = {0x3ff00000, 0xffc00, 0x3ff}},
              (uint32_t[PIXELS]){0});
    ASSERT_FAILS(image_read("a.bmp", true, false, &image, NULL, &last_error), PLEAT_ERROR_DATA,
                 "with these masks, is not supported");
    write_gif("a.gif", H, W, colours, -1, indices, PIXELS);
    overwrite("a.gif", 6, "\0\0\1\0", 4); /* a screen of 1x0 */
    assert_shows_palette("a.gif", colours, 4);
}

static void a_gif_may_be_longer_than_what_is_read_first(void **state)
{
    enum { SIDE = 160 };
    static uint8_t many[SIDE * SIDE] = {[SIDE * SIDE - 1] = 3};
    decoded_image image;
    write_gif("long.gif", SIDE, SIDE, greys, -1, many, SIDE * SIDE);
    ASSERT_OK(image_decode("long.gif", &image, &last_error));
    assert_int_equal(((uint8_t *)image.pixels)[SIDE * SIDE - 1], 0xaa);
    free(image.pixels);
}

static void write_indexed_webp(const char *path, int channels, bool lossy)
{
    uint8_t pixels[4 * PIXELS];
    for (int i = 0; i < PIXELS * channels; i++)
        pixels[i] = (uint8_t)(i % channels == 3
                                  ? 1 + i
                                  : colours[indices[i / channels]] >> (16 - 8 * (i % channels)));
    write_webp(path, H, W, channels, lossy, pixels);
}

static void webp_with_alpha_and_with_an_orientation(void **state)
{
    for (int channels = 4; channels >= 3; channels--) {
        write_indexed_webp("a.webp", channels, false);
        assert_shows_palette("a.webp", colours, 4);
    }
    /* The extended form, with EXIF after the pixels that turns them by half a circle. */
    static const char start[] = "RIFF....WEBPVP8X\x0a\0\0\0\x08\0\0\0\4\0\0\2\0\0";
    static const char exif[] = "EXIF\x16\0\0\0II*\0\x08\0\0\0\1\0\x12\1\3\0\1\0\0\0\3\0\0\0";
    size_t size;
    char *plain = read_file("a.webp", &size), file[512];
    memcpy(file, start, sizeof start - 1);
    memcpy(file + sizeof start - 1, plain + 12, size - 12);
    size += sizeof start - 1 - 12;
    memcpy(file + size, exif, sizeof exif - 1);
    size += sizeof exif - 1;
    memcpy(file + 4, &(uint32_t){(uint32_t)size - 8}, 4);
    write_file("turned.webp", file, size);
    free(plain);
    uint32_t turned[PIXELS];
    for (int i = 0; i < PIXELS; i++)
        turned[i] = (uint32_t)colours[indices[PIXELS - 1 - i]];
    assert_decodes("turned.webp", 3, turned);

    /* EXIF before lossy pixels does not hide that they are. */
    write_indexed_webp("a.webp", 3, true);
    plain = read_file("a.webp", &size);
    const size_t head = sizeof start - 1 + sizeof exif - 1;
    memcpy(file + sizeof start - 1, exif, sizeof exif - 1);
    memcpy(file + head, plain + 12, size - 12);
    memcpy(file + 4, &(uint32_t){(uint32_t)(head + size - 20)}, 4);
    write_file("early.webp", file, head + size - 12);
    free(plain);
    decoded_image image;
    image_facts facts;
    ASSERT_OK(image_read("early.webp", true, true, &image, &facts, &last_error));
    assert_true(facts.is_lossy);
}

static void every_cut_is_found_on_opening(void **state)
{
    static const struct {
        const char *path, *words;
        size_t spare; /* bytes at the end that hold no pixels */
    } files[] = {{"a.bmp", "truncated BMP", 3},
                 {"runs.bmp", "truncated BMP", 2},
                 {"a.gif", "truncated GIF", 1},
                 {"a.webp", "truncated WebP", 0},
                 {"b.webp", "truncated WebP", 0}};
    write_indexed_bmp("a.bmp", (bmp_style){8, .palette = colours, .colours = 4});
    write_runs("runs.bmp", 8);
    write_gif("a.gif", H, W, colours, -1, indices, PIXELS);
    write_indexed_webp("a.webp", 3, false);
    write_indexed_webp("b.webp", 3, true);
    for (int i = 0; i < COUNT_OF(files); i++) {
        size_t size;
        char *bytes = read_file(files[i].path, &size);
        for (size_t cut = 12; cut < size - files[i].spare; cut++) {
            decoded_image image;
            write_file("cut", bytes, cut);
            ASSERT_FAILS(image_read("cut", true, false, &image, NULL, &last_error),
                         PLEAT_ERROR_DATA, files[i].words);
        }
        free(bytes);
    }
}

static scan read_mask(const char *path, int32_t labels[PIXELS])
{
    scan mask;
    ASSERT_OK(scan_open(path, &(scan_options){.is_mask = true}, &mask, &last_error));
    ASSERT_OK(scan_read_labels(&mask, whole_region(image_shape(1, H, W)), labels, &last_error));
    const scan facts = mask;
    scan_close(&mask);
    return facts;
}

static void masks_keep_their_indices(void **state)
{
    int32_t labels[PIXELS];
    write_indexed_bmp("a.bmp", (bmp_style){4, .palette = colours, .colours = 4});
    write_gif("a.gif", H, W, colours, 0, indices, PIXELS);
    for (int is_gif = 0; is_gif < 2; is_gif++) {
        const scan mask = read_mask(is_gif ? "a.gif" : "a.bmp", labels);
        assert_int_equal(mask.palette.count, 4);
        assert_memory_equal(mask.palette.colours, colours, sizeof colours);
        for (int i = 0; i < PIXELS; i++)
            assert_int_equal(labels[i], indices[i]);
    }
    write_indexed_bmp("bit.bmp", (bmp_style){1, .palette = greys, .colours = 2});
    assert_int_equal(read_mask("bit.bmp", labels).bits, 1);
    assert_true(labels[0] == 0 && labels[1] == 1);
    for (int lossy = 1; lossy >= 0; lossy--) {
        write_indexed_webp("a.webp", 3, lossy);
        assert_int_equal(read_mask("a.webp", labels).is_lossy, lossy);
    }
    assert_int_equal(labels[1], LABEL_IS_COLOUR | colours[1]);
}

static void cases_of_bmp_and_webp_scans_with_gif_masks(void **state)
{
    write_indexed_bmp("cars/images/1.bmp", (bmp_style){8, .palette = colours, .colours = 4});
    write_indexed_webp("cars/images/2.webp", 3, true);
    write_gif("cars/masks/1_mask.gif", H, W, colours, -1, indices, PIXELS);
    write_gif("cars/masks/2_mask.gif", H, W, colours, -1, indices, PIXELS);
    pleat_dataset *data;
    ASSERT_OK(open_split("cars", PLEAT_SPLIT_WHOLE_TRAIN, &data));
    const pleat_dataset_info *info = pleat_dataset_get_info(data);
    assert_true(info->n == 2 && info->c == 3 && info->classes == 4);
    assert_int_equal(info->cases->class_voxels[1], 2 * 5);
    pleat_dataset_destroy(data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bmp_with_every_header_and_depth),
        cmocka_unit_test(bmp_in_runs),
        cmocka_unit_test(gif_in_colour_in_grey_and_in_alpha_alone),
        cmocka_unit_test(slips_in_headers_are_mended_or_refused_on_opening),
        cmocka_unit_test(a_gif_may_be_longer_than_what_is_read_first),
        cmocka_unit_test(webp_with_alpha_and_with_an_orientation),
        cmocka_unit_test(every_cut_is_found_on_opening),
        cmocka_unit_test(masks_keep_their_indices),
        cmocka_unit_test(cases_of_bmp_and_webp_scans_with_gif_masks),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
