/* BMP through stb_image. That misreads some kinds of header, takes a truncated file for a black
 * one, and gives no indices. So it is handed the pixels behind a header of one kind, with a palette
 * in which each index is its own grey. */
#include "base/memory.h"
#include "formats/palette.h"
#include "formats/stb.h"

enum { FILE_HEADER = 14, CORE_HEADER = 12, INFO_HEADER = 40, V4_HEADER = 108, V5_HEADER = 124 };
enum { PLAIN, RUNS_OF_8, RUNS_OF_4, BIT_FIELDS, ALPHA_BIT_FIELDS = 6 };
enum { MASKS_AT = FILE_HEADER + INFO_HEADER };

typedef struct {
    int64_t h, w, bits, compression;
    bool top_down;
    int64_t masks[4];      /* of red, green, blue and alpha, for BIT_FIELDS */
    int64_t start, length; /* of the pixels in the file */
    image_palette palette;
} bmp_header;

static bool has_runs(const bmp_header *b)
{
    return b->compression == RUNS_OF_8 || b->compression == RUNS_OF_4;
}

static int64_t row_bytes(const bmp_header *b)
{
    return ceil_div(b->w * b->bits, 32) * 4;
}

static void read_palette(const uint8_t *head, int64_t header_bytes, bmp_header *b)
{
    const int64_t first = FILE_HEADER + header_bytes, each = header_bytes == CORE_HEADER ? 3 : 4;
    const int64_t used = header_bytes == CORE_HEADER ? 0 : little_endian(head + 46, 4);
    if (b->start == first) /* some programs leave the palette out of the pixels' offset */
        b->start += each * (used > 0 ? min64(used, 1 << b->bits) : 1 << b->bits);
    const int64_t most = min64(1 << b->bits, (b->start - first) / each);
    b->palette.count = (int)(used > 0 ? min64(used, most) : most);
    for (int i = 0; i < b->palette.count; i++)
        b->palette.colours[i] = (int32_t)little_endian(head + first + i * each, 3);
}

static bool has_usable_masks(const bmp_header *b)
{
    for (int i = 0; i < COUNT_OF(b->masks); i++)
        if (__builtin_popcountll((uint64_t)b->masks[i]) > 8 || (i < 3 && b->masks[i] == 0))
            return false;
    return true;
}

static bool is_supported(const bmp_header *b)
{
    switch (b->compression) {
    case PLAIN:
        return b->bits == 1 || b->bits == 4 || (b->bits % 8 == 0 && b->bits > 0 && b->bits <= 32);
    case RUNS_OF_8:
    case RUNS_OF_4:
        return b->bits == (b->compression == RUNS_OF_8 ? 8 : 4);
    default:
        return b->compression == BIT_FIELDS && (b->bits == 16 || b->bits == 32) &&
               has_usable_masks(b);
    }
}

static pleat_status read_header(const image_job *job, bmp_header *b, pleat_error *error)
{
    uint8_t head[FILE_HEADER + V5_HEADER + 4 * PALETTE_ROOM] = {0};
    TRY(opened_file_read(job->file, 0, head, min64(job->file->size, COUNT_OF(head)), error));
    const int64_t header_bytes = little_endian(head + FILE_HEADER, 4);
    if (job->file->size < FILE_HEADER + clamp64(header_bytes, CORE_HEADER, V5_HEADER))
        return FAIL(error, PLEAT_ERROR_DATA, "%s: truncated BMP", job->path);
    const bool is_core = header_bytes == CORE_HEADER;
    const int64_t h = is_core ? little_endian(head + 20, 2) : (int32_t)little_endian(head + 22, 4);
    *b = (bmp_header){.h = llabs(h),
                      .w = (int32_t)little_endian(head + 18, is_core ? 2 : 4),
                      .bits = little_endian(head + (is_core ? 24 : 28), 2),
                      .compression = is_core ? PLAIN : little_endian(head + 30, 4),
                      .top_down = h < 0,
                      .start = little_endian(head + 10, 4),
                      .palette.transparent = NO_INDEX};
    const bool has_alpha = header_bytes >= INFO_HEADER + 16 || b->compression == ALPHA_BIT_FIELDS;
    b->compression = b->compression == ALPHA_BIT_FIELDS ? BIT_FIELDS : b->compression;
    for (int64_t i = 0; b->compression == BIT_FIELDS && i < 3 + has_alpha; i++)
        b->masks[i] = little_endian(head + MASKS_AT + 4 * i, 4);
    if ((!is_core && (header_bytes < INFO_HEADER || header_bytes > V5_HEADER)) || b->h == 0 ||
        b->w <= 0 || b->start < FILE_HEADER + header_bytes)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: damaged BMP (its header)", job->path);
    if (!is_supported(b))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: a BMP of %d bits in compression %d%s is not supported, but PNG is",
                    job->path, (int)b->bits, (int)(b->compression & INT32_MAX),
                    b->compression == BIT_FIELDS ? ", with these masks," : "");
    if (b->bits <= 8)
        read_palette(head, header_bytes, b);
    b->length = job->file->size - b->start;
    return b->bits <= 8 && b->palette.count == 0
               ? FAIL(error, PLEAT_ERROR_DATA, "%s: damaged BMP (it has no colours)", job->path)
               : PLEAT_OK;
}

/* stb has no run-length coding. A pair of bytes is a count and an index; or 0 and one of these, or
 * 0 and the count of indices that follow. Returns whether the codes reach the end. `indices` may be
 * NULL. */
static bool unpack_runs(const bmp_header *b, const uint8_t *codes, uint8_t *indices)
{
    enum { END_OF_ROW, END_OF_IMAGE, JUMP };
    int64_t y = 0, x = 0;
    for (int64_t at = 0; y < b->h && at + 2 <= b->length;) {
        const uint8_t *pair = codes + at;
        const bool repeats = pair[0] > 0;
        const int64_t count = repeats ? pair[0] : pair[1] > JUMP ? pair[1] : 0;
        at += 2 + (repeats ? 0 : pair[1] == JUMP ? 2 : ceil_div(count * b->bits, 16) * 2);
        if (at > b->length)
            return false;
        const int64_t first = (b->top_down ? y : b->h - 1 - y) * b->w + x;
        for (int64_t i = 0; indices && i < min64(count, b->w - x); i++) {
            const uint8_t byte = repeats ? pair[1] : pair[2 + i * b->bits / 8];
            indices[first + i] = b->bits == 8 ? byte : i % 2 ? byte & 0xf : byte >> 4;
        }
        x += count;
        if (count > 0)
            continue;
        x = pair[1] == JUMP ? x + pair[2] : 0;
        y += pair[1] == JUMP ? pair[3] : pair[1] == END_OF_ROW ? 1 : b->h;
    }
    return y >= b->h || (y == b->h - 1 && x >= b->w);
}

static pleat_status decode_runs(image_job *job, const bmp_header *b, const uint8_t *codes,
                                pleat_error *error)
{
    job->image.pixels = job->header_only ? NULL : memory_zeroed(b->h * b->w, 1);
    if (!job->header_only && !job->image.pixels)
        return FAIL_MEMORY(error, b->h * b->w, job->path);
    return unpack_runs(b, codes, job->image.pixels)
               ? PLEAT_OK
               : FAIL(error, PLEAT_ERROR_DATA, "%s: truncated BMP", job->path);
}

static void put_word(uint8_t *at, int64_t value)
{
    memcpy(at, &(uint32_t){(uint32_t)value}, sizeof(uint32_t));
}

/* `file` is zeros up to `start`, and then the pixels. */
static pleat_status decode_rows(image_job *job, const bmp_header *b, uint8_t *file, int64_t start,
                                pleat_error *error)
{
    const int64_t words[] = {
        start, V4_HEADER, b->w, b->top_down ? -b->h : b->h, 1 | b->bits << 16, b->compression};
    put_word(file, 'B' | 'M' << 8);
    for (int64_t i = 0; i < COUNT_OF(words); i++)
        put_word(file + 10 + 4 * i, words[i]);
    for (int64_t i = 0; i < COUNT_OF(b->masks); i++)
        put_word(file + MASKS_AT + 4 * i, b->masks[i]);
    for (int64_t i = 0; b->bits <= 8 && i < PALETTE_ROOM; i++)
        put_word(file + FILE_HEADER + V4_HEADER + 4 * i, i * 0x010101);
    const bool has_alpha = b->compression == PLAIN ? b->bits == 32 : b->masks[3] != 0;
    TRY(stb_decode(job, "BMP", file, start + b->length, b->bits <= 8 ? 1 : 3 + has_alpha, error));
    if (has_alpha)
        image_remove_alpha(job);
    return PLEAT_OK;
}

static pleat_status read_pixels(image_job *job, const bmp_header *b, pleat_error *error)
{
    const int64_t start = FILE_HEADER + V4_HEADER + (b->bits <= 8 ? 4 * PALETTE_ROOM : 0);
    uint8_t *file = memory_alloc(start + b->length);
    if (!file)
        return FAIL_MEMORY(error, start + b->length, job->path);
    memset(file, 0, (size_t)start);
    pleat_status status = opened_file_read(job->file, b->start, file + start, b->length, error);
    if (status == PLEAT_OK)
        status = has_runs(b) ? decode_runs(job, b, file + start, error)
                             : decode_rows(job, b, file, start, error);
    free(file);
    return status == PLEAT_OK && b->bits <= 8 && !job->header_only
               ? palette_apply(job, &b->palette, error)
               : status;
}

pleat_status decode_bmp(image_job *job, pleat_error *error)
{
    bmp_header b;
    TRY(read_header(job, &b, error));
    job->facts.bits = b.bits == 1 ? 1 : 8;
    TRY(b.bits <= 8 ? palette_set_shape(job, &b.palette, b.h, b.w, error)
                    : image_set_shape(job, image_shape(3, b.h, b.w), 1, error));
    /* Some programs leave the last row without its padding. */
    const int64_t least = has_runs(&b) ? 2 : (b.h - 1) * row_bytes(&b) + ceil_div(b.w * b.bits, 8);
    if (b.length < least)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: truncated BMP", job->path);
    if (has_runs(&b)) /* only their codes tell whether they are whole */
        return read_pixels(job, &b, error);
    b.length = least;
    return job->header_only ? PLEAT_OK : read_pixels(job, &b, error);
}
