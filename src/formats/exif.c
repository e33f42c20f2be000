/* Cameras store pixels as the sensor saw them, and note in EXIF how to turn them. */
#include "base/memory.h"
#include "formats/codec.h"
#include "formats/orientation.h"

enum { ORIENTATION_TAG = 0x112, TYPE_LONG = 4, HEADER_SIZE = 8, ENTRY_SIZE = 12 };
enum { MOST_EXIF_BYTES = 8 << 20 };

static int64_t number_at(const uint8_t *tiff, int64_t at, int bytes)
{
    const bool big_endian = tiff[0] == 'M';
    int64_t value = 0;
    for (int i = 0; i < bytes; i++)
        value = value << 8 | tiff[at + (big_endian ? i : bytes - 1 - i)];
    return value;
}

int exif_orientation(const uint8_t *tiff, int64_t size)
{
    if (size < HEADER_SIZE || (memcmp(tiff, "II*\0", 4) != 0 && memcmp(tiff, "MM\0*", 4) != 0))
        return 1;
    /* The first directory is a count, then entries of a tag, a type, a count and a value. */
    const int64_t directory = number_at(tiff, 4, 4);
    int64_t entries = directory + 2 <= size ? number_at(tiff, directory, 2) : 0;
    for (int64_t at = directory + 2; entries-- > 0 && at + ENTRY_SIZE <= size; at += ENTRY_SIZE) {
        if (number_at(tiff, at, 2) != ORIENTATION_TAG)
            continue;
        const int64_t value =
            number_at(tiff, at + 8, number_at(tiff, at + 2, 2) == TYPE_LONG ? 4 : 2);
        return value >= 1 && value <= 8 ? (int)value : 1;
    }
    return 1;
}

pleat_status exif_read_orientation(image_job *job, int64_t at, int64_t size, pleat_error *error)
{
    static const char prefix[] = "Exif\0"; /* JPEG's, which some programs leave on */
    size = clamp64(min64(size, job->file->size - at), 0, MOST_EXIF_BYTES);
    uint8_t *exif = memory_alloc(size + 1);
    if (!exif)
        return FAIL_MEMORY(error, size, job->path);
    const pleat_status status = opened_file_read(job->file, at, exif, size, error);
    if (status == PLEAT_OK) {
        const bool prefixed = size >= COUNT_OF(prefix) && memcmp(exif, prefix, sizeof prefix) == 0;
        const int64_t skipped = prefixed ? COUNT_OF(prefix) : 0;
        job->orientation = exif_orientation(exif + skipped, size - skipped);
    }
    free(exif);
    return status;
}

/* Copies pixels that lie `down` and `across` bytes apart. Tiles keep a transposition in cache. */
static inline void gather(const char *from, int64_t down, int64_t across, int64_t pixel_bytes,
                          tensor_shape shape, char *to)
{
    enum { TILE = 64 };
    for (int64_t left = 0; left < shape.w; left += TILE)
        for (int64_t y = 0; y < shape.h; y++)
            for (int64_t x = left; x < min64(left + TILE, shape.w); x++)
                memcpy(to + (y * shape.w + x) * pixel_bytes, from + y * down + x * across,
                       (size_t)pixel_bytes);
}

pleat_status exif_turn_upright(image_job *job, pleat_error *error)
{
    const upright_turn turn = turn_of_orientation(job->orientation);
    const decoded_image stored = job->image;
    if (turn.swap)
        job->image.shape = image_shape(stored.shape.c, stored.shape.w, stored.shape.h);
    if (turn_is_none(turn) || !stored.pixels)
        return PLEAT_OK;

    const int64_t pixel = stored.shape.c * stored.value_bytes, row = stored.shape.w * pixel;
    const int64_t row_step = turn.rows_back ? -row : row;
    const int64_t column_step = turn.columns_back ? -pixel : pixel;
    const char *corner = (const char *)stored.pixels +
                         (row_step < 0 ? (stored.shape.h - 1) * row : 0) +
                         (column_step < 0 ? row - pixel : 0);
    const int64_t down = turn.swap ? column_step : row_step;
    const int64_t across = turn.swap ? row_step : column_step;
    const pleat_status status = image_alloc_pixels(job, error);
    if (status == PLEAT_OK && pixel == 3) /* a constant size spares photos a call for each pixel */
        gather(corner, down, across, 3, job->image.shape, job->image.pixels);
    else if (status == PLEAT_OK)
        gather(corner, down, across, pixel, job->image.shape, job->image.pixels);
    free(stored.pixels);
    return status;
}
