#include "formats/raster.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "formats/opened_file.h"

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

int raster_sizes(const raster_shape *shape, int64_t *sizes)
{
    const stack_axes stack = raster_page_axes(shape);
    int rank = stack.rank;
    memcpy(sizes, stack.sizes, (size_t)rank * sizeof *sizes);
    if (shape->has_channels)
        sizes[rank++] = shape->channels;
    sizes[rank++] = shape->h;
    sizes[rank++] = shape->w;
    return rank;
}

volume_axis raster_depth(const raster_shape *shape)
{
    const stack_axes stack = raster_page_axes(shape);
    if (shape->channels_are_unnamed)
        return (volume_axis){stack.rank, shape->channels, 1};
    volume_axis found = NO_DEPTH;
    int64_t step = shape->channels;
    for (int i = stack.rank - 1; i >= 0; step *= stack.sizes[i--])
        if (stack.names[i] == DEPTH_AXIS || (found.index < 0 && !strchr("CS", stack.names[i])))
            found = (volume_axis){i, stack.sizes[i], step};
    return found;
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

/* A signed value is its bits with the top one flipped, less that bit's worth. */
static void convert_short_integers(element_type type, const char *from, float *to, int64_t count)
{
    typedef uint16_t loose_short __attribute__((aligned(1), may_alias));
    const int sign = type.kind == ELEMENT_SIGNED ? 1 << (8 * type.size - 1) : 0;
    if (type.size == 1) {
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            to[i] = (float)(((uint8_t)from[i] ^ sign) - sign);
        return;
    }
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        to[i] = (float)((((const loose_short *)from)[i] ^ sign) - sign);
}

/* For rows of some kilobytes, memcpy takes an instruction that is slow on AMD processors. */
static void copy_row(char *to, const char *from, int64_t bytes)
{
    enum { STEP = 64 };
    int64_t done = 0;
    for (; done + STEP <= bytes; done += STEP)
        memcpy(to + done, from + done, STEP);
    memcpy(to + done, from + done, (size_t)(bytes - done));
}

void raster_convert(element_type type, const char *from, int64_t step, void *to, int64_t count)
{
    float *const floats = to;
    const bool plain_unsigned = type.kind == ELEMENT_UNSIGNED && !type.big_endian;
    if (step == 1 && needs_no_conversion(type)) {
        copy_row(to, from, count * type.size);
    } else if (raster_value_bytes(type) == 8) {
        for (int64_t i = 0; i < count; i++)
            ((double *)to)[i] = double_of_bits(type, wide_bits(type, from + i * step * type.size));
    } else if (step == 1 && !type.big_endian && type.size <= 2 && type.kind != ELEMENT_FLOAT &&
               type.kind != ELEMENT_BFLOAT) {
        convert_short_integers(type, from, floats, count);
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

pleat_status raster_check_array(const raster *image, pleat_error *error)
{
    for (int64_t plane = 0; image->type.size == 8 && plane < raster_planes(&image->shape); plane++)
        for (int64_t y = 0; y < image->shape.h; y++)
            TRY(raster_check_exact("the image", image->type,
                                   image->pixels +
                                       8 * (plane_start(image, plane) + y * image->row_stride),
                                   image->column_stride, image->shape.w, NAN, error));
    return PLEAT_OK;
}

void raster_make_column_major(raster *image)
{
    image->column_major = true;
    image->read = read_by_columns;
    image->good_rows = 512;
}
