/* WebP through libwebp. The file is a RIFF: chunks, each with a name and a length. */
#include <webp/decode.h>

#include "base/memory.h"
#include "formats/codec.h"

enum { RIFF_HEADER = 12, CHUNK_HEADER = 8, HEAD_SIZE = 64 };

static pleat_status refuse(const image_job *job, VP8StatusCode code, pleat_error *error)
{
    if (code == VP8_STATUS_OUT_OF_MEMORY)
        return FAIL_MEMORY(error, 4 * shape_pixels(job->image.shape), job->path);
    return FAIL(error, PLEAT_ERROR_DATA, "%s: %s WebP", job->path,
                code == VP8_STATUS_NOT_ENOUGH_DATA ? "truncated" : "damaged");
}

/* Finds the orientation, and whether the pixels are lossy. */
static pleat_status read_chunks(image_job *job, int64_t end, pleat_error *error)
{
    for (int64_t at = RIFF_HEADER; at + CHUNK_HEADER <= end;) {
        uint8_t head[CHUNK_HEADER];
        TRY(opened_file_read(job->file, at, head, sizeof head, error));
        const int64_t length = little_endian(head + 4, 4);
        at += CHUNK_HEADER;
        job->facts.is_lossy |= memcmp(head, "VP8 ", 4) == 0;
        if (memcmp(head, "EXIF", 4) == 0)
            TRY(exif_read_orientation(job, at, length, error));
        at += length + length % 2;
    }
    return PLEAT_OK;
}

static pleat_status read_pixels(image_job *job, uint8_t *file, int64_t size, bool has_alpha,
                                pleat_error *error)
{
    TRY(opened_file_read(job->file, 0, file, size, error));
    const tensor_shape shape = job->image.shape;
    const int64_t row_bytes = shape.w * (3 + has_alpha);
    job->image.pixels = memory_alloc(shape.h * row_bytes);
    WebPDecoderConfig config;
    if (!job->image.pixels || !WebPInitDecoderConfig(&config))
        return refuse(job, VP8_STATUS_OUT_OF_MEMORY, error);
    config.output.colorspace = has_alpha ? MODE_RGBA : MODE_RGB;
    config.output.is_external_memory = 1;
    config.output.u.RGBA =
        (WebPRGBABuffer){job->image.pixels, (int)row_bytes, (size_t)(shape.h * row_bytes)};
    const VP8StatusCode code = WebPDecode(file, (size_t)size, &config);
    if (code != VP8_STATUS_OK)
        return refuse(job, code, error);
    if (has_alpha)
        image_remove_alpha(job);
    return PLEAT_OK;
}

pleat_status decode_webp(image_job *job, pleat_error *error)
{
    uint8_t head[HEAD_SIZE] = {0};
    const int64_t head_size = min64(job->file->size, HEAD_SIZE);
    TRY(opened_file_read(job->file, 0, head, head_size, error));
    const int64_t size = CHUNK_HEADER + little_endian(head + 4, 4);
    WebPBitstreamFeatures features;
    const VP8StatusCode code = size > job->file->size
                                   ? VP8_STATUS_NOT_ENOUGH_DATA
                                   : WebPGetFeatures(head, (size_t)head_size, &features);
    if (code != VP8_STATUS_OK)
        return refuse(job, code, error);
    if (features.has_animation)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: an animated WebP, and not one image", job->path);
    TRY(image_set_shape(job, image_shape(3, features.height, features.width), 1, error));
    TRY(read_chunks(job, size, error));
    if (job->header_only)
        return PLEAT_OK;
    uint8_t *file = memory_alloc(size);
    const pleat_status status = file ? read_pixels(job, file, size, features.has_alpha, error)
                                     : FAIL_MEMORY(error, size, job->path);
    free(file);
    return status;
}
