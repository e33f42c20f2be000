/* JPEG through libjpeg-turbo, which reports a failure by jumping back to setjmp. */
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

#include "formats/codec.h"

enum { EXIF_MARKER = JPEG_APP0 + 1 };

typedef struct {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr handlers;
    struct jpeg_progress_mgr progress;
    struct jpeg_source_mgr source;
    uint8_t buffer[FILE_END_BYTES];
    int64_t at; /* the byte of the file that follows the buffer's */
    jmp_buf failed;
    image_job *job;
    pleat_error *error;
    pleat_status status;
} jpeg_decoder;

static void on_error(j_common_ptr jpeg)
{
    jpeg_decoder *d = jpeg->client_data;
    const char *path = d->job->path;
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    if (jpeg->err->msg_code == JERR_OUT_OF_MEMORY)
        d->status = FAIL_MEMORY(d->error, shape_values(d->job->image.shape) * 2, path);
    else if (jpeg->err->msg_code == JERR_BAD_PRECISION)
        d->status = FAIL(d->error, PLEAT_ERROR_DATA, "%s: a JPEG of %d bits, where the limit is 8",
                         path, d->jpeg.data_precision);
    else
        d->status =
            FAIL(d->error, PLEAT_ERROR_DATA, "%s: damaged or unsupported JPEG (%s)", path, message);
    longjmp(d->failed, 1);
}

static boolean fill_buffer(j_decompress_ptr jpeg)
{
    jpeg_decoder *d = jpeg->client_data;
    const int64_t count = min64(d->job->file->size - d->at, COUNT_OF(d->buffer));
    d->status = count > 0 ? opened_file_read(d->job->file, d->at, d->buffer, count, d->error)
                          : FAIL(d->error, PLEAT_ERROR_DATA, "%s: truncated JPEG", d->job->path);
    if (d->status != PLEAT_OK)
        longjmp(d->failed, 1);
    d->at += count;
    d->source.next_input_byte = d->buffer;
    d->source.bytes_in_buffer = (size_t)count;
    return TRUE;
}

static void skip_bytes(j_decompress_ptr jpeg, long count)
{
    jpeg_decoder *d = jpeg->client_data;
    const int64_t buffered = clamp64(count, 0, (int64_t)d->source.bytes_in_buffer);
    d->source.next_input_byte += buffered;
    d->source.bytes_in_buffer -= (size_t)buffered;
    d->at += max64(count - buffered, 0);
}

static void do_nothing(j_decompress_ptr jpeg)
{
}

/* How many of the file's bytes in `span` are not `value`. Any that cannot be read count too. */
static int64_t count_others(const opened_file *file, range span, uint8_t value)
{
    int64_t others = range_size(span);
    uint8_t bytes[4096];
    for (int64_t at = span.first; at < span.end; at += COUNT_OF(bytes)) {
        const int64_t count = min64(span.end - at, COUNT_OF(bytes));
        if (opened_file_read(file, at, bytes, count, NULL) != PLEAT_OK)
            break;
        for (int64_t i = 0; i < count; i++)
            others -= bytes[i] == value;
    }
    return others;
}

/* Bytes that libjpeg skips before a marker are padding, or else coded pixels that are left over
 * because damage made the decoder lose its place. Padding lies in the header, or aligns a marker,
 * or repeats one value from where the pixels end. A run that starts earlier has overwritten some.
 */
static bool skipped_only_padding(const jpeg_decoder *d, int64_t count)
{
    enum { ALIGNMENT = 8, LOOK_BACK = 32 };
    if (d->jpeg.input_scan_number == 0 || count < ALIGNMENT)
        return true;
    const opened_file *file = d->job->file;
    const int64_t end = d->at - (int64_t)d->source.bytes_in_buffer, first = end - count;
    uint8_t value;
    return opened_file_read(file, first + count / 2, &value, 1, NULL) == PLEAT_OK &&
           count_others(file, (range){first, end}, value) < min64(ALIGNMENT, count / 2) &&
           count_others(file, (range){first - LOOK_BACK, first}, value) > 0;
}

/* libjpeg only warns of lost data, and makes up grey pixels. The warnings that pass here are about
 * untidy files whose pixels are whole. */
static void on_message(j_common_ptr jpeg, int level)
{
    const int code = jpeg->err->msg_code;
    if (level >= 0 || code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM ||
        code == JWRN_NOT_SEQUENTIAL)
        return;
    if (code != JWRN_EXTRANEOUS_DATA ||
        !skipped_only_padding(jpeg->client_data, jpeg->err->msg_parm.i[0]))
        on_error(jpeg);
}

/* A scan of a few bytes can make libjpeg pass over the whole image. */
static void on_progress(j_common_ptr jpeg)
{
    jpeg_decoder *d = jpeg->client_data;
    if (d->jpeg.input_scan_number <= MAX_JPEG_SCANS)
        return;
    d->status = FAIL(d->error, PLEAT_ERROR_DATA, "%s: a JPEG with over the limit of %d scans",
                     d->job->path, MAX_JPEG_SCANS);
    longjmp(d->failed, 1);
}

static pleat_status read_header(jpeg_decoder *d)
{
    static const char exif[] = "Exif\0";
    jpeg_create_decompress(&d->jpeg);
    d->jpeg.progress = &d->progress;
    d->jpeg.src = &d->source;
    jpeg_save_markers(&d->jpeg, EXIF_MARKER, 0xffff);
    jpeg_read_header(&d->jpeg, TRUE);
    jpeg_saved_marker_ptr marker = d->jpeg.marker_list;
    while (marker &&
           (marker->data_length < sizeof exif || memcmp(marker->data, exif, sizeof exif) != 0))
        marker = marker->next;
    if (marker)
        d->job->orientation = exif_orientation(marker->data + sizeof exif,
                                               marker->data_length - (int64_t)sizeof exif);
    if (d->jpeg.out_color_space == JCS_UNKNOWN)
        return FAIL(d->error, PLEAT_ERROR_DATA, "%s: a JPEG of %d channels, not grey, RGB or CMYK",
                    d->job->path, d->jpeg.num_components);
    const tensor_shape shape = image_shape(d->jpeg.out_color_space == JCS_GRAYSCALE ? 1 : 3,
                                           d->jpeg.image_height, d->jpeg.image_width);
    return image_set_shape(d->job, shape, 1, d->error);
}

/* JPEG stores inks inverted, as Photoshop first did: 255 is none. */
static void cmyk_to_rgb(const uint8_t *cmyk, uint8_t *rgb, int64_t pixels)
{
    for (int64_t x = 0; x < pixels; x++, cmyk += 4)
        for (int c = 0; c < 3; c++)
            *rgb++ = (uint8_t)((cmyk[c] * cmyk[3] + 127) / 255);
}

static pleat_status read_pixels(jpeg_decoder *d)
{
    const decoded_image *image = &d->job->image;
    TRY(image_alloc_pixels(d->job, d->error));
    jpeg_start_decompress(&d->jpeg);
    JSAMPARRAY inks = d->jpeg.out_color_space == JCS_CMYK
                          ? d->jpeg.mem->alloc_sarray((j_common_ptr)&d->jpeg, JPOOL_IMAGE,
                                                      4 * d->jpeg.output_width, 1)
                          : NULL;
    for (int64_t y = 0; y < image->shape.h; y++) {
        JSAMPROW row = (JSAMPROW)image->pixels + y * image->shape.w * image->shape.c;
        jpeg_read_scanlines(&d->jpeg, inks ? inks : &row, 1);
        if (inks)
            cmyk_to_rgb(inks[0], row, image->shape.w);
    }
    jpeg_finish_decompress(&d->jpeg);
    return PLEAT_OK;
}

static pleat_status read_guarded(jpeg_decoder *d)
{
    if (setjmp(d->failed))
        return d->status;
    TRY(read_header(d));
    return d->job->header_only ? PLEAT_OK : read_pixels(d);
}

pleat_status decode_jpeg(image_job *job, pleat_error *error)
{
    jpeg_decoder d = {.job = job,
                      .error = error,
                      .source = {.init_source = do_nothing,
                                 .fill_input_buffer = fill_buffer,
                                 .skip_input_data = skip_bytes,
                                 .resync_to_restart = jpeg_resync_to_restart,
                                 .term_source = do_nothing},
                      .progress.progress_monitor = on_progress};
    job->facts.is_lossy = true;
    d.jpeg.client_data = &d;
    d.jpeg.err = jpeg_std_error(&d.handlers);
    d.handlers.error_exit = on_error;
    d.handlers.emit_message = on_message;
    const pleat_status status = read_guarded(&d);
    jpeg_destroy_decompress(&d.jpeg);
    return status;
}
