/* Results as a PNG to look at. */
#include <math.h>
#include <png.h>

#include "base/memory.h"
#include "base/save.h"
#include "formats/png_bytes.h"
#include "formats/raster.h"

enum { GAP = 2 }; /* pixels between pictures */

/* Draws `colours` planes, 1 or 3, as one picture. NaN is black, and infinities black or white. */
static void draw(const raster_shape *s, int64_t colours, bool inverted, const void *values,
                 uint8_t *to, int64_t row_bytes)
{
    const int64_t pixel_bytes = raster_is_rgb(s) ? 3 : 1;
    double least = INFINITY, most = -INFINITY;
    for (int64_t i = 0; i < colours * s->h * s->w; i++) {
        const double value = real_at(values, s->value_bytes, i);
        least = isfinite(value) && value < least ? value : least;
        most = isfinite(value) && value > most ? value : most;
    }
    const double scale = most > least ? 255 / (most - least) : 1;
    for (int64_t c = 0; c < pixel_bytes; c++) {
        for (int64_t y = 0, i = c % colours * s->h * s->w; y < s->h; y++) {
            for (int64_t x = 0; x < s->w; x++, i++) {
                const double value = real_at(values, s->value_bytes, i);
                const double level = (inverted ? most - value : value - least) * scale + 0.5;
                to[y * row_bytes + x * pixel_bytes + c] = level >= 255 ? 255
                                                          : level > 0  ? (uint8_t)level
                                                                       : 0;
            }
        }
    }
}

pleat_status picture_save(const char *path, const raster_shape *s, const void *values,
                          pleat_error *error)
{
    const int64_t colours = raster_is_rgb(s) ? 3 : 1;
    const int64_t in_page = 1 + s->channels - colours, count = s->pages * in_page; /* pictures */
    const int64_t across = (int64_t)ceil(sqrt((double)count));
    const int64_t h = ceil_div(count, across) * (s->h + GAP) - GAP, w = across * (s->w + GAP) - GAP;
    if (max64(h, w) > PNG_USER_WIDTH_MAX || h * w * colours > INT32_MAX)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "%s: the result is too large for a PNG; save as .npy or .tif", path);
    uint8_t *pixels = memory_zeroed(h * w, (size_t)colours);
    if (!pixels)
        return FAIL_MEMORY(error, h * w * colours, path);
    for (int64_t i = 0, plane = 0; i < count; i++) {
        const bool first = i % in_page == 0;
        draw(s, first ? colours : 1, first && s->colours == COLOURS_INVERTED_GREY,
             (const char *)values + plane * s->h * s->w * s->value_bytes,
             pixels + (i / across * (s->h + GAP) * w + i % across * (s->w + GAP)) * colours,
             w * colours);
        plane += first ? colours : 1;
    }
    void *bytes;
    size_t size;
    pleat_status status =
        encode_png(path, image_shape(colours, h, w), pixels, &bytes, &size, error);
    if (status == PLEAT_OK)
        status = save_file(path, &(file_part){bytes, size}, 1, error);
    free(bytes);
    free(pixels);
    return status;
}
