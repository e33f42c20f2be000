/* A GIF's first frame, through stb_image. That gives no indices, and takes a truncated file for a
 * transparent one. So the blocks are checked here, and changed so that each index is its own grey,
 * and only pixels that were never drawn are transparent. */
#include "base/memory.h"
#include "formats/palette.h"
#include "formats/stb.h"

enum { SCREEN_BYTES = 13, FRAME_BYTES = 10, HAS_COLOURS = 0x80 };
enum { WIDTH_AT = 6, HEIGHT_AT = 8, FIRST_READ = 1 << 16 };
enum { EXTENSION = 0x21, FRAME = 0x2c, CONTROL = 0xf9 };

typedef struct {
    uint8_t *bytes;
    int64_t size, at; /* `at` passes the size if the first frame does */
    image_palette palette;
    int64_t frame_pixels; /* the frame may cover only a part of the screen */
} gif_file;

/* If `flags` say that a table of colours comes next. */
static void take_colours(gif_file *g, int flags)
{
    const int count = flags & HAS_COLOURS ? 2 << (flags & 7) : 0;
    if (count > 0)
        g->palette.count = count;
    for (int i = 0; i < count; i++, g->at += 3) {
        if (g->at + 3 > g->size)
            continue;
        uint8_t *colour = g->bytes + g->at;
        g->palette.colours[i] = colour[0] << 16 | colour[1] << 8 | colour[2];
        memset(colour, i, 3);
    }
}

/* Each piece follows its length, and the last has none. */
static void skip_pieces(gif_file *g)
{
    while (g->at < g->size && g->bytes[g->at] > 0)
        g->at += 1 + g->bytes[g->at];
    g->at++;
}

/* Viewers and Pillow enlarge a screen that is too small for the frame. */
static void make_room_for(gif_file *g, const uint8_t *frame)
{
    for (int64_t axis = 0; axis < 2; axis++) {
        uint8_t *size = g->bytes + WIDTH_AT + 2 * axis;
        const int64_t end =
            little_endian(frame + 1 + 2 * axis, 2) + little_endian(frame + 5 + 2 * axis, 2);
        if (end > little_endian(size, 2) && end <= UINT16_MAX)
            memcpy(size, &(uint16_t){(uint16_t)end}, sizeof(uint16_t));
    }
}

static pleat_status find_first_frame(const char *path, gif_file *g, pleat_error *error)
{
    g->at = SCREEN_BYTES;
    if (g->size >= SCREEN_BYTES) {
        g->bytes[11] = 0; /* the background's index */
        take_colours(g, g->bytes[10]);
    }
    while (g->at + FRAME_BYTES <= g->size && g->bytes[g->at] == EXTENSION) {
        uint8_t *block = g->bytes + g->at;
        if (block[1] == CONTROL && block[2] == 4) {
            g->palette.transparent = block[3] & 1 ? block[6] : NO_INDEX;
            block[3] = 0;
        }
        g->at += 2;
        skip_pieces(g);
    }
    const uint8_t *frame = g->at + FRAME_BYTES <= g->size ? g->bytes + g->at : NULL;
    if (frame && frame[0] != FRAME)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: damaged GIF (no frame)", path);
    if (!frame) {
        g->at = g->size + 1;
        return PLEAT_OK;
    }
    make_room_for(g, frame);
    g->frame_pixels = little_endian(frame + 5, 2) * little_endian(frame + 7, 2);
    g->at += FRAME_BYTES;
    take_colours(g, frame[9]);
    g->at++; /* the size of the codes */
    skip_pieces(g);
    return PLEAT_OK;
}

/* An animation may be far larger than its first frame, so ever more of the file is tried. */
static pleat_status read_first_frame(const image_job *job, gif_file *g, pleat_error *error)
{
    for (int64_t size = FIRST_READ; g->size < job->file->size; size *= 8) {
        free(g->bytes);
        *g = (gif_file){.size = min64(size, job->file->size), .palette.transparent = NO_INDEX};
        if (!(g->bytes = memory_alloc(g->size)))
            return FAIL_MEMORY(error, g->size, job->path);
        TRY(opened_file_read(job->file, 0, g->bytes, g->size, error));
        TRY(find_first_frame(job->path, g, error));
        if (g->at <= g->size)
            return PLEAT_OK;
    }
    return FAIL(error, PLEAT_ERROR_DATA, "%s: truncated GIF", job->path);
}

static pleat_status decode_file(image_job *job, gif_file *g, pleat_error *error)
{
    TRY(read_first_frame(job, g, error));
    const int64_t h = little_endian(g->bytes + HEIGHT_AT, 2),
                  w = little_endian(g->bytes + WIDTH_AT, 2);
    if (g->palette.count == 0)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: damaged GIF (it has no colours)", job->path);
    if (g->frame_pixels == 0 || g->frame_pixels > h * w)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: damaged GIF (its size)", job->path);
    TRY(palette_set_shape(job, &g->palette, h, w, error));
    if (job->header_only)
        return PLEAT_OK;
    TRY(stb_decode(job, "GIF", g->bytes, g->at, 4, error));
    uint8_t *pixels = job->image.pixels;
    int64_t drawn = 0;
    for (int64_t i = 0; i < h * w; i++) {
        const bool is_drawn = pixels[4 * i + 3] > 0;
        drawn += is_drawn;
        pixels[i] = is_drawn ? pixels[4 * i] : (uint8_t)max64(g->palette.transparent, 0);
    }
    if (drawn != g->frame_pixels)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: damaged GIF (pixels are missing)", job->path);
    return palette_apply(job, &g->palette, error);
}

pleat_status decode_gif(image_job *job, pleat_error *error)
{
    gif_file g = {0};
    const pleat_status status = decode_file(job, &g, error);
    free(g.bytes);
    return status;
}
