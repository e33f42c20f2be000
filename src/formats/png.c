/* PNG through libpng, which reports a failure by jumping back to setjmp. */
#include <png.h>
#include <string.h>

#include "base/memory.h"
#include "formats/codec.h"

typedef struct {
    image_job *job;
    png_structp png;
    png_infop info;
    int64_t at; /* the next byte of the file that libpng gets */
    pleat_error *error;
    pleat_status status;
} png_decoder;

static void on_error(png_structp png, const char *message)
{
    png_decoder *d = png_get_error_ptr(png);
    const char *path = d->job->path;
    if (strstr(message, "memory"))
        d->status = FAIL_MEMORY(d->error, MIB, path);
    else
        d->status = FAIL(d->error, PLEAT_ERROR_DATA, "%s: damaged PNG (%s)", path, message);
    png_longjmp(png, 1);
}

static void on_read(png_structp png, png_bytep to, size_t count)
{
    png_decoder *d = png_get_io_ptr(png);
    d->status = d->at + (int64_t)count > d->job->file->size
                    ? FAIL(d->error, PLEAT_ERROR_DATA, "%s: truncated PNG", d->job->path)
                    : opened_file_read(d->job->file, d->at, to, (int64_t)count, d->error);
    d->at += (int64_t)count;
    if (d->status != PLEAT_OK)
        png_longjmp(png, 1);
}

/* Warnings are about chunks that do not bear on the pixels, such as colour profiles. */
static void on_warning(png_structp png, const char *message)
{
}

/* The eXIf chunk may follow the pixels, where libpng meets it only after decoding them. Stepping
 * from chunk to chunk finds it for a probe too. */
static pleat_status read_orientation(image_job *job, pleat_error *error)
{
    enum { SIGNATURE_SIZE = 8, CHECKSUM_SIZE = 4 };
    uint8_t head[8]; /* a chunk's length and name */
    int64_t at = SIGNATURE_SIZE;
    while (opened_file_read(job->file, at, head, sizeof head, NULL) == PLEAT_OK &&
           memcmp(head + 4, "IEND", 4) != 0) {
        const int64_t length = png_get_uint_32(head);
        at += COUNT_OF(head);
        if (memcmp(head + 4, "eXIf", 4) == 0)
            return exif_read_orientation(job, at, length, error);
        at += length + CHECKSUM_SIZE;
    }
    return PLEAT_OK;
}

static bool keeps_indices(const png_decoder *d)
{
    return d->job->is_mask && png_get_color_type(d->png, d->info) == PNG_COLOR_TYPE_PALETTE;
}

static void read_facts(const png_decoder *d)
{
    image_facts *facts = &d->job->facts;
    png_colorp colours = NULL;
    facts->bits = png_get_bit_depth(d->png, d->info);
    if (keeps_indices(d))
        png_get_PLTE(d->png, d->info, &colours, &facts->palette_size);
    for (int i = 0; colours && i < facts->palette_size; i++)
        facts->palette[i] = colours[i].red << 16 | colours[i].green << 8 | colours[i].blue;
}

static pleat_status read_header(png_decoder *d)
{
    png_set_read_fn(d->png, d, on_read);
    /* libpng would call a file past its own limit on sides merely invalid. */
    png_set_user_limits(d->png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_read_info(d->png, d->info);
    TRY(read_orientation(d->job, d->error));
    read_facts(d);
    const bool in_colour = png_get_color_type(d->png, d->info) & PNG_COLOR_MASK_COLOR;
    const tensor_shape shape =
        image_shape(in_colour && !keeps_indices(d) ? 3 : 1, png_get_image_height(d->png, d->info),
                    png_get_image_width(d->png, d->info));
    if (max64(shape.h, shape.w) > MAX_PNG_SIDE)
        return FAIL(d->error, PLEAT_ERROR_DATA, "%s: a PNG over the limit of %d pixels on a side",
                    d->job->path, MAX_PNG_SIDE);
    return image_set_shape(d->job, shape, png_get_bit_depth(d->png, d->info) == 16 ? 2 : 1,
                           d->error);
}

static pleat_status read_pixels(png_decoder *d)
{
    if (!d->job->is_mask)
        png_set_expand(d->png); /* palettes to RGB, 1, 2 and 4 bits to 8, and tRNS to alpha */
    else if (keeps_indices(d) || d->job->facts.bits == 1)
        png_set_packing(d->png);
    else if (d->job->facts.bits < 8)
        png_set_expand_gray_1_2_4_to_8(d->png);
    png_set_swap(d->png); /* 16 bits to little-endian */
    const int passes = png_set_interlace_handling(d->png);
    png_read_update_info(d->png, d->info);

    decoded_image *image = &d->job->image;
    const bool has_alpha = png_get_color_type(d->png, d->info) & PNG_COLOR_MASK_ALPHA;
    image->shape.c += has_alpha;
    const int64_t row_bytes = image->shape.w * image->shape.c * image->value_bytes;
    if ((int64_t)png_get_rowbytes(d->png, d->info) != row_bytes)
        png_error(d->png, "unexpected row size");
    TRY(image_alloc_pixels(d->job, d->error));
    for (int pass = 0; pass < passes; pass++)
        for (int64_t y = 0; y < image->shape.h; y++)
            png_read_row(d->png, (png_bytep)image->pixels + y * row_bytes, NULL);
    png_read_end(d->png, NULL);
    image->shape.c -= has_alpha;
    if (has_alpha)
        image_remove_alpha(d->job);
    return PLEAT_OK;
}

static pleat_status read_guarded(png_decoder *d)
{
    if (setjmp(png_jmpbuf(d->png)))
        return d->status;
    TRY(read_header(d));
    return d->job->header_only ? PLEAT_OK : read_pixels(d);
}

pleat_status decode_png(image_job *job, pleat_error *error)
{
    png_decoder d = {.job = job, .error = error};
    d.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &d, on_error, on_warning);
    d.info = d.png ? png_create_info_struct(d.png) : NULL;
    const pleat_status status = d.info ? read_guarded(&d) : FAIL_MEMORY(error, MIB, job->path);
    png_destroy_read_struct(&d.png, &d.info, NULL);
    return status;
}
