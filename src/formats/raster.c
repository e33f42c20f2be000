#include "formats/raster.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <unistd.h>

#include "base/memory.h"
#include "formats/array.h"
#include "formats/image.h"
#include "formats/signature.h"
#include "formats/tiff.h"

enum { CHUNK_BYTES = 16384 };

static bool needs_no_conversion(element_type type)
{
    return type.kind == ELEMENT_FLOAT && type.size >= 4 && !type.big_endian;
}

stack_axes raster_page_axes(const raster_shape *shape)
{
    if (shape->stack.rank > 0 || !shape->has_pages)
        return shape->stack;
    return (stack_axes){1, {shape->pages}, {UNNAMED_AXIS}};
}

/* Of an element of 4 or 8 bytes; a signed one keeps its sign. */
static inline uint64_t wide_bits(element_type type, const char *from)
{
    if (type.size == 4) {
        uint32_t bits;
        memcpy(&bits, from, 4);
        bits = type.big_endian ? __builtin_bswap32(bits) : bits;
        return type.kind == ELEMENT_SIGNED ? (uint64_t)(int32_t)bits : bits;
    }
    uint64_t bits;
    memcpy(&bits, from, 8);
    return type.big_endian ? __builtin_bswap64(bits) : bits;
}

static inline double double_of_bits(element_type type, uint64_t bits)
{
    double value;
    memcpy(&value, &bits, 8);
    return type.kind == ELEMENT_FLOAT    ? value
           : type.kind == ELEMENT_SIGNED ? (double)(int64_t)bits
                                         : (double)bits;
}

void raster_convert(element_type type, const char *from, int64_t step, void *to, int64_t count)
{
    float *const floats = to;
    const bool plain_unsigned = type.kind == ELEMENT_UNSIGNED && !type.big_endian;
    if (step == 1 && needs_no_conversion(type)) {
        memcpy(to, from, (size_t)(count * type.size));
    } else if (raster_value_bytes(type) == 8) {
        for (int64_t i = 0; i < count; i++)
            ((double *)to)[i] = double_of_bits(type, wide_bits(type, from + i * step * type.size));
    } else if (plain_unsigned && type.size == 1) {
        for (int64_t i = 0; i < count; i++)
            floats[i] = (uint8_t)from[i * step];
    } else if (plain_unsigned && type.size == 2) {
        for (int64_t i = 0; i < count; i++) {
            uint16_t value;
            memcpy(&value, from + i * step * 2, 2);
            floats[i] = value;
        }
    } else if (step == 1) {
        elements_to_floats(type, from, floats, count);
    } else {
        for (int64_t i = 0; i < count; i++)
            elements_to_floats(type, from + i * step * type.size, floats + i, 1);
    }
}

pleat_status raster_check_exact(const char *path, element_type type, const char *from, int64_t step,
                                int64_t count, double no_data, pleat_error *error)
{
    if (type.size < 8 || type.kind == ELEMENT_FLOAT)
        return PLEAT_OK;
    for (int64_t i = 0; i < count; i++) {
        const uint64_t bits = wide_bits(type, from + i * step * 8);
        const bool negative = type.kind == ELEMENT_SIGNED && bits >> 63;
        const uint64_t size = negative ? -bits : bits;
        if (size >> 53 && size >> __builtin_ctzll(size) >> 53 &&
            double_of_bits(type, bits) != no_data)
            return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                        "%s: the pixel %s%" PRIu64 " has more digits than fp64 holds; subtract the "
                        "image's offset, or save it as float64 to have it rounded",
                        path, negative ? "-" : "", size);
    }
    return PLEAT_OK;
}

pleat_status read_at(int fd, const char *path, int64_t offset, void *to, int64_t bytes,
                     pleat_error *error)
{
    for (int64_t done = 0; done < bytes;) {
        const ssize_t got = pread(fd, (char *)to + done, (size_t)(bytes - done), offset + done);
        if (got == 0)
            return FAIL(error, PLEAT_ERROR_DATA, "%s: truncated while it was being read", path);
        if (got < 0 && errno != EINTR)
            return FAIL_ERRNO(error, errno, "read", path);
        done += max64(got, 0);
    }
    return PLEAT_OK;
}

static pleat_status convert_exactly(const raster *image, const char *from, int64_t step, void *to,
                                    int64_t count, pleat_error *error)
{
    raster_convert(image->type, from, step, to, count);
    return raster_check_exact(image->path, image->type, from, step, count, NAN, error);
}

/* Reads `count` pixels, `step` apart from pixel `first` on. */
static pleat_status read_run(const raster *image, int64_t first, int64_t step, char *to,
                             int64_t count, pleat_error *error)
{
    const int64_t size = image->type.size, at = image->offset + first * size;
    if (image->pixels)
        return convert_exactly(image, image->pixels + at, step, to, count, error);
    if (step == 1 && needs_no_conversion(image->type))
        return read_at(image->fd, image->path, at, to, count * size, error);
    char chunk[CHUNK_BYTES];
    const int64_t most = max64(CHUNK_BYTES / size / step, 1);
    for (int64_t done = 0; done < count; done += most) {
        const int64_t some = min64(most, count - done);
        TRY(read_at(image->fd, image->path, at + done * step * size, chunk,
                    ((some - 1) * step + 1) * size, error));
        TRY(convert_exactly(image, chunk, step, to + done * image->shape.value_bytes, some, error));
    }
    return PLEAT_OK;
}

static int64_t plane_start(const raster *image, int64_t plane)
{
    const stack_axes *stack = &image->shape.stack;
    int64_t page = plane / image->shape.channels;
    if (image->column_major && stack->rank > 0) {
        int64_t rest = page;
        page = 0;
        for (int axis = stack->rank - 1; axis >= 0; rest /= stack->sizes[axis--])
            page = page * stack->sizes[axis] + rest % stack->sizes[axis];
    }
    return page * image->page_stride + plane % image->shape.channels * image->channel_stride;
}

static pleat_status read_by_rows(const raster *image, int64_t plane, range rows, char *to,
                                 int64_t row_bytes, pleat_error *error)
{
    for (int64_t y = rows.first; y < rows.end; y++, to += row_bytes)
        TRY(read_run(image, plane_start(image, plane) + y * image->row_stride, image->column_stride,
                     to, image->shape.w, error));
    return PLEAT_OK;
}

static pleat_status read_by_columns(const raster *image, int64_t plane, range rows, char *to,
                                    int64_t row_bytes, pleat_error *error)
{
    double column[CHUNK_BYTES / sizeof(double)];
    const int size = image->shape.value_bytes;
    for (int64_t y = rows.first; y < rows.end; y += COUNT_OF(column)) {
        const int64_t count = min64(COUNT_OF(column), rows.end - y);
        const int64_t first = plane_start(image, plane) + y * image->row_stride;
        for (int64_t x = 0; x < image->shape.w; x++) {
            TRY(read_run(image, first + x * image->column_stride, image->row_stride, (char *)column,
                         count, error));
            for (int64_t i = 0; i < count; i++)
                memcpy(to + (y - rows.first + i) * row_bytes + x * size, (char *)column + i * size,
                       (size_t)size);
        }
    }
    return PLEAT_OK;
}

raster raster_of_array(raster_shape shape, element_type type, const void *pixels,
                       const int64_t strides[4])
{
    shape.value_bytes = raster_value_bytes(type);
    return (raster){.shape = shape,
                    .type = type,
                    .read = read_by_rows,
                    .concurrent = true,
                    .pixels = pixels,
                    .page_stride = strides[0],
                    .channel_stride = strides[1],
                    .row_stride = strides[2],
                    .column_stride = strides[3]};
}

static pleat_status describe_npy(reader *in, pleat_channel_order order, raster *image,
                                 int64_t *bytes, pleat_error *error)
{
    file_array array = {0};
    TRY(npy_read_header(in, &array, error));
    const sizes_text text = format_sizes(array.shape, array.rank);
    if (array.rank < 2)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: an image has a height and a width, and this is %s", in->path, text.chars);
    const bool sized = checked_product(array.shape, array.rank, &array.count);
    if (!sized || array.count == 0)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: an image of %s is %s", in->path, text.chars,
                    sized ? "empty" : "too large; the header may be damaged");
    *bytes = array.count * array.type.size;
    TRY(reader_expect(in, *bytes, error));

    if (order == PLEAT_CHANNELS_AUTO && array_seems_channels_last(&array))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: the last axis of %s could be channels or the width; pass --layout nhwc "
                    "for channels, or --layout nchw for the width",
                    in->path, text.chars);
    const bool interleaved = order == PLEAT_CHANNELS_LAST && array.rank > 2;
    const int64_t *const width = array.shape + array.rank - 1 - interleaved;
    raster_shape s = {.channels = interleaved      ? width[1]
                                  : array.rank > 3 ? width[-2]
                                                   : 1,
                      .h = width[-1],
                      .w = width[0],
                      .has_pages = array.rank > 2 + interleaved,
                      .has_channels = interleaved || array.rank > 3};
    for (int axis = 0; axis < array.rank - 2 - s.has_channels; axis++)
        stack_add_axis(&s.stack, array.shape[axis], UNNAMED_AXIS);
    s.pages = stack_count(&s.stack);
    const int64_t n = s.pages, c = s.channels, h = s.h, w = s.w;
    const int64_t strides[2][2][4] = {/* [column-major][interleaved] */
                                      {{c * h * w, h * w, w, 1}, {h * w * c, 1, w * c, c}},
                                      {{1, n, n * c, n * c * h}, {1, n * h * w, n, n * h}}};
    *image = raster_of_array(s, array.type, NULL, strides[array.column_major][interleaved]);
    if (array.column_major) {
        image->column_major = true;
        image->read = read_by_columns;
        image->good_rows = 512;
    }
    return PLEAT_OK;
}

static pleat_status open_npy(reader *in, pleat_channel_order order, raster *image,
                             pleat_error *error)
{
    int64_t bytes;
    TRY(describe_npy(in, order, image, &bytes, error));
    const bool seekable = in->most_bytes < INT64_MAX && gzdirect(in->file);
    if (seekable) {
        image->offset = in->position;
        image->fd = open(in->path, O_RDONLY | O_CLOEXEC);
        image->has_file = image->fd >= 0;
        return image->has_file ? PLEAT_OK : FAIL_ERRNO(error, errno, "open", in->path);
    }
    image->pixels = image->owned = memory_alloc(bytes);
    if (!image->owned)
        return FAIL_MEMORY(error, bytes, in->path);
    TRY(reader_bytes(in, image->owned, bytes, error));
    return reader_finish(in, error);
}

static pleat_status open_decoded(const char *path, raster *image, pleat_error *error)
{
    decoded_image decoded;
    TRY(image_decode(path, &decoded, error));
    const tensor_shape s = decoded.shape;
    *image = raster_of_array((raster_shape){1, s.c, s.h, s.w, .has_channels = s.c > 1},
                             (element_type){ELEMENT_UNSIGNED, decoded.value_bytes, false},
                             decoded.pixels, (const int64_t[]){0, 1, s.w * s.c, s.c});
    image->owned = decoded.pixels;
    return PLEAT_OK;
}

static pleat_status open_content(reader *in, pleat_channel_order order, raster *image,
                                 pleat_error *error)
{
    if (is_npy(in))
        return open_npy(in, order, image, error);
    const content_kind kind = signature_of(in->head, in->head_size).kind;
    if (kind != CONTENT_TIFF && kind != CONTENT_PNG && kind != CONTENT_JPEG)
        return reader_wrong_format(in, "a .npy, TIFF, PNG or JPEG image", error);
    if (in->most_bytes == INT64_MAX || !gzdirect(in->file))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: %s cannot be read through gzip or a pipe; make it a plain file", in->path,
                    reader_looks_like(in));
    return kind == CONTENT_TIFF ? tiff_open(in->path, image, error)
                                : open_decoded(in->path, image, error);
}

pleat_status raster_open(const char *path, pleat_channel_order order, raster *image,
                         pleat_error *error)
{
    *image = (raster){0};
    TRY(check_channel_order(order, error));
    reader in;
    pleat_status status = reader_open(path, &in, error);
    if (status == PLEAT_OK)
        status = open_content(&in, order, image, error);
    reader_close(&in);
    image->path = path;
    return status;
}

void raster_close(raster *image)
{
    if (image->has_file)
        close(image->fd);
    tiff_close(image->tiff);
    free(image->owned);
    *image = (raster){0};
}
