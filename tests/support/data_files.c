#include "data_files.h"

#include <png.h>
#include <sys/stat.h>
#include <zip.h>

pleat_status open_with(const char *path, pleat_split split, bool skip_bad_files,
                       pleat_dataset **data)
{
    pleat_context *context = test_context(2, false);
    const pleat_dataset_options options = {sizeof options, .split = split,
                                           .skip_bad_files = skip_bad_files};
    const pleat_status status = pleat_dataset_open(context, path, &options, data, &last_error);
    pleat_context_destroy(context);
    return status;
}

pleat_status open_split(const char *path, pleat_split split, pleat_dataset **data)
{
    return open_with(path, split, false, data);
}

pleat_status open_images(const char *path, pleat_dataset **data)
{
    pleat_context *context = test_context(2, false);
    const pleat_status status = pleat_dataset_open_images(context, path, NULL, data, &last_error);
    pleat_context_destroy(context);
    return status;
}

int64_t split_size(const char *path, pleat_split split)
{
    pleat_dataset *data;
    ASSERT_OK(open_split(path, split, &data));
    const int64_t n = pleat_dataset_get_info(data)->n;
    pleat_dataset_destroy(data);
    return n;
}

void assert_labels(const pleat_dataset *data, const char *expected)
{
    const pleat_dataset_info *info = pleat_dataset_get_info(data);
    text_buffer text = {0};
    for (int64_t i = 0; i < info->n; i++)
        text_append(&text, "%s%s", i ? " " : "", info->class_names[info->labels[i]]);
    assert_string_equal(text.chars, expected);
    free(text.chars);
}

void make_parents(const char *path)
{
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        char folder[256];
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        mkdir(folder, 0777);
    }
}

void write_text(const char *path, const char *text)
{
    make_parents(path);
    write_file(path, text, strlen(text));
}

size_t make_npy(char bytes[static 1024], const char *type, const char *order, const char *shape,
                const void *values, size_t size)
{
    const int length = snprintf(
        bytes, 130, "\x93NUMPY\1%c%c%c{'descr': '%s', 'fortran_order': %s, 'shape': %s, }\n", 0, 0,
        0, type, order, shape);
    bytes[8] = (char)(length - 10);
    memcpy(bytes + length, values, size);
    return (size_t)length + size;
}

void write_npy(const char *path, const char *type, const char *order, const char *shape,
               const void *values, size_t size)
{
    char bytes[1024];
    make_parents(path);
    write_file(path, bytes, make_npy(bytes, type, order, shape, values, size));
}

static FILE *create(const char *path)
{
    make_parents(path);
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    return file;
}

void write_png(const char *path, int h, int w, int colour_type, int depth, bool interlaced,
               const void *values)
{
    FILE *file = create(path);
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(png);
    png_init_io(png, file);
    png_set_IHDR(png, info, (png_uint_32)w, (png_uint_32)h, depth, colour_type, interlaced, 0, 0);
    if (colour_type == PNG_COLOR_TYPE_PALETTE) {
        png_color palette[256];
        for (int i = 0; i < 256; i++)
            palette[i] = (png_color){(png_byte)i, (png_byte)(2 * i), (png_byte)(3 * i)};
        png_set_PLTE(png, info, palette, 1 << depth);
        png_set_tRNS(png, info, (png_byte[]){0}, 1, NULL);
    }
    png_write_info(png, info);
    png_set_packing(png);
    png_set_swap(png);
    const int64_t row_bytes = (int64_t)w * png_get_channels(png, info) * (depth == 16 ? 2 : 1);
    for (int pass = png_set_interlace_handling(png); pass > 0; pass--)
        for (int y = 0; y < h; y++)
            png_write_row(png, (png_const_bytep)values + y * row_bytes);
    png_write_end(png, NULL);
    png_destroy_write_struct(&png, &info);
    assert_int_equal(fclose(file), 0);
}

void write_flat_png(const char *path, int h, int w, uint8_t value)
{
    const size_t size = (size_t)h * (size_t)w;
    uint8_t *values = memset(malloc(size), value, size);
    write_png(path, h, w, PNG_COLOR_TYPE_GRAY, 8, false, values);
    free(values);
}

static void write_exif(j_compress_ptr jpeg, int orientation)
{
    uint8_t big[] = "Exif\0\0MM\0*\0\0\0\10\0\1\1\22\0\3\0\0\0\1\0?\0\0\0\0\0";
    uint8_t little[] = "Exif\0\0II*\0\10\0\0\0\1\0\22\1\3\0\1\0\0\0?\0\0\0\0\0\0";
    big[25] = little[24] = (uint8_t)orientation;
    jpeg_write_marker(jpeg, JPEG_APP0 + 1, orientation % 2 ? big : little, sizeof big);
}

void write_jpeg(const char *path, int h, int w, jpeg_style style, const uint8_t *values)
{
    FILE *file = create(path);
    struct jpeg_error_mgr handlers;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&handlers)};
    jpeg_create_compress(&jpeg);
    jpeg_stdio_dest(&jpeg, file);
    jpeg.image_height = (JDIMENSION)h;
    jpeg.image_width = (JDIMENSION)w;
    jpeg.in_color_space = style.given;
    jpeg.input_components = style.given == JCS_GRAYSCALE ? 1 : style.given == JCS_RGB ? 3 : 4;
    jpeg_set_defaults(&jpeg);
    jpeg_set_colorspace(&jpeg, style.stored);
    jpeg_set_quality(&jpeg, 100, TRUE);
    if (style.progressive)
        jpeg_simple_progression(&jpeg);
    jpeg_start_compress(&jpeg, TRUE);
    if (style.orientation)
        write_exif(&jpeg, style.orientation);
    for (int64_t y = 0; y < h; y++)
        jpeg_write_scanlines(&jpeg, &(JSAMPROW){(JSAMPROW)values + y * w * jpeg.input_components},
                             1);
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    assert_int_equal(fclose(file), 0);
}

void add_npz_member(const char *path, const char *name, int method, const char *type,
                    const char *shape, const void *values, size_t size)
{
    char bytes[1024];
    zip_t *archive = zip_open(path, ZIP_CREATE, NULL);
    zip_source_t *source =
        zip_source_buffer(archive, bytes, make_npy(bytes, type, "False", shape, values, size), 0);
    const zip_int64_t index = zip_file_add(archive, name, source, ZIP_FL_OVERWRITE);
    assert_int_equal(zip_set_file_compression(archive, (zip_uint64_t)index, method, 0), 0);
    assert_int_equal(zip_close(archive), 0);
}
