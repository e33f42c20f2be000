/* PNG results through libpng, which reports a failure by jumping back to setjmp. */
#include <errno.h>
#include <png.h>

#include "base/memory.h"
#include "formats/scans/mark.h"
#include "formats/scans/output.h"

typedef struct {
    png_structp png;
    png_infop info;
    const pending_file *file;
    pleat_error *error;
    pleat_status status;
} png_writer;

static void on_error(png_structp png, const char *message)
{
    png_writer *w = png_get_error_ptr(png);
    w->status = unless_out_of_memory(
        FAIL(w->error, PLEAT_ERROR_IO, "%s: cannot write PNG (%s)", w->file->path, message),
        w->file->path, w->error);
    png_longjmp(png, 1);
}

static void ignore_warning(png_structp png, const char *message)
{
}

static void write_bytes(png_structp png, png_bytep bytes, size_t size)
{
    png_writer *w = png_get_io_ptr(png);
    w->status = pending_file_append(w->file, bytes, (int64_t)size, w->error);
    if (w->status != PLEAT_OK)
        png_longjmp(png, 1);
}

static void leave_unflushed(png_structp png)
{
}

static void write_header(const scan_output *out, const void *unused)
{
    png_writer *w = out->state;
    const scan_palette *palette = out->result.palette;
    const bool is_mask = out->result.classes > 0;
    png_set_write_fn(w->png, w, write_bytes, leave_unflushed);
    png_set_IHDR(w->png, w->info, (png_uint_32)out->result.shape.w,
                 (png_uint_32)out->result.shape.h, 8 * out->type.size,
                 palette             ? PNG_COLOR_TYPE_PALETTE
                 : out->samples == 3 ? PNG_COLOR_TYPE_RGB
                                     : PNG_COLOR_TYPE_GRAY,
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    png_color colours[MOST_PALETTE_COLOURS];
    for (int i = 0; palette && i < palette->count; i++) {
        const int32_t rgb = palette->colours[i];
        colours[i] = (png_color){(png_byte)(rgb >> 16), (png_byte)(rgb >> 8), (png_byte)rgb};
    }
    if (palette)
        png_set_PLTE(w->png, w->info, colours, palette->count);
    /* One filter and runs alone are several times as fast as the default, and nearly as small. */
    png_set_filter(w->png, PNG_FILTER_TYPE_BASE, is_mask ? PNG_FILTER_UP : PNG_FILTER_PAETH);
    png_set_compression_strategy(w->png, Z_RLE);
    png_set_compression_buffer_size(w->png, 128 * KIB);
    png_write_info_before_PLTE(w->png, w->info);
    png_write_chunk(w->png, (png_const_bytep)PNG_MARK, NULL, 0);
    png_write_info(w->png, w->info);
    png_set_swap(w->png); /* 16 bits from little-endian */
}

static void write_pixels(const scan_output *out, const void *row)
{
    png_write_row(((png_writer *)out->state)->png, row);
}

static void write_end(const scan_output *out, const void *unused)
{
    png_write_end(((png_writer *)out->state)->png, NULL);
}

static pleat_status guarded(const scan_output *out, void (*step)(const scan_output *, const void *),
                            const void *row, pleat_error *error)
{
    png_writer *const w = out->state;
    w->error = error;
    errno = 0;
    if (setjmp(png_jmpbuf(w->png)))
        return w->status;
    step(out, row);
    return PLEAT_OK;
}

static pleat_status begin(scan_output *out, pleat_error *error)
{
    png_writer *w = out->state = calloc(1, sizeof *w);
    if (w) {
        w->file = &out->file;
        w->png = png_create_write_struct(PNG_LIBPNG_VER_STRING, w, on_error, ignore_warning);
        w->info = w->png ? png_create_info_struct(w->png) : NULL;
    }
    return w && w->info ? guarded(out, write_header, NULL, error)
                        : FAIL_MEMORY(error, MIB, out->file.path);
}

static pleat_status write_row(scan_output *out, const void *row, pleat_error *error)
{
    return guarded(out, write_pixels, row, error);
}

static pleat_status finish(scan_output *out, pleat_error *error)
{
    return guarded(out, write_end, NULL, error);
}

static void release(scan_output *out)
{
    png_writer *w = out->state;
    png_destroy_write_struct(&w->png, &w->info);
    free(w);
}

const output_format png_output = {true, begin, write_row, finish, release};
