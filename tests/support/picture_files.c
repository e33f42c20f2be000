#include "picture_files.h"

#include <webp/encode.h>

static void put(FILE *file, int64_t value, int bytes)
{
    fwrite(&value, 1, (size_t)bytes, file);
}

static FILE *create(const char *path)
{
    make_parents(path);
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    return file;
}

void write_bmp_bytes(const char *path, int h, int w, bmp_style style, const void *stored, int size)
{
    const int header = style.header_bytes ? style.header_bytes : 40, side = header == 12 ? 2 : 4;
    const int masks = style.compression != 3 ? 0 : header >= 56 ? 4 : 3;
    const int end = 14 + (int)max64(header, masks ? 40 + 4 * masks : 0), each = 3 + (header > 12);
    const int start = end + each * style.colours + style.gap;
    FILE *file = create(path);
    fputs("BM", file);
    put(file, start + size, 8);
    put(file, start, 4);
    put(file, header, 4);
    put(file, w, side);
    put(file, style.top_down ? -h : h, side);
    put(file, 1 | style.bits << 16, 4);
    const int fields[] = {style.compression, size, 0, 0, style.colours, 0};
    for (int i = 0; header > 12 && i < COUNT_OF(fields); i++)
        put(file, fields[i], 4);
    for (int i = 0; i < masks; i++)
        put(file, style.masks[i], 4);
    fseek(file, end, SEEK_SET);
    for (int i = 0; i < style.colours; i++)
        put(file, style.palette[i], each);
    fseek(file, start, SEEK_SET);
    fwrite(stored, 1, (size_t)size, file);
    assert_int_equal(fclose(file), 0);
}

void write_bmp(const char *path, int h, int w, bmp_style style, const uint32_t *pixels)
{
    const int64_t row_bytes = ((int64_t)w * style.bits + 31) / 32 * 4;
    uint8_t *rows = memory_zeroed(h * row_bytes, 1);
    for (int64_t i = 0; i < (int64_t)h * w; i++) {
        const int64_t y = style.top_down ? i / w : h - 1 - i / w, bit = i % w * style.bits;
        uint8_t *at = rows + y * row_bytes + bit / 8;
        if (style.bits >= 8)
            memcpy(at, &pixels[i], (size_t)style.bits / 8);
        else
            *at |= (uint8_t)(pixels[i] << (8 - style.bits - bit % 8));
    }
    write_bmp_bytes(path, h, w, style, rows, (int)(h * row_bytes));
    free(rows);
}

void write_gif(const char *path, int h, int w, const int32_t palette[4], int transparent,
               const uint8_t *indices, int count)
{
    /* Codes have 8 bits, and clearing the table before each keeps them so. */
    enum { CODE_BITS = 7, CLEAR = 1 << CODE_BITS, END };
    FILE *file = create(path);
    fputs("GIF89a", file);
    put(file, w | h << 16, 4);
    put(file, 0x81, 3);
    for (int i = 0; i < 12; i++)
        put(file, palette[i / 3] >> (16 - 8 * (i % 3)), 1);
    put(file, 0x04f921 | (transparent >= 0) << 24, 6);
    put(file, max64(transparent, 0), 2);
    put(file, ',', 5);
    put(file, w | h << 16, 5);
    put(file, CODE_BITS, 1);
    for (int i = 0; i < count; i++)
        put(file, 2 | CLEAR << 8 | indices[i] << 16, 3);
    put(file, 1 | END << 8, 3);
    put(file, ';', 1);
    assert_int_equal(fclose(file), 0);
}

void write_webp(const char *path, int h, int w, int channels, bool lossy, const uint8_t *pixels)
{
    uint8_t *bytes = NULL;
    const size_t size = lossy           ? WebPEncodeRGB(pixels, w, h, 3 * w, 95, &bytes)
                        : channels == 4 ? WebPEncodeLosslessRGBA(pixels, w, h, 4 * w, &bytes)
                                        : WebPEncodeLosslessRGB(pixels, w, h, 3 * w, &bytes);
    assert_true(size > 0);
    make_parents(path);
    write_file(path, bytes, size);
    WebPFree(bytes);
}
