/* Scans whose voxels are a plain array: in memory, in a file, or behind gzip. */
#include <errno.h>
#include <fcntl.h>

#include "base/memory.h"
#include "formats/array.h"
#include "formats/image.h"
#include "formats/scans/axes.h"

void scan_set_array(scan *image, element_type type, const void *values, const int64_t strides[4])
{
    const tensor_shape s = image->shape;
    raster *array = &image->source->array;
    const int64_t channels = max64(image->source->channels, s.c);
    *array =
        raster_of_array((raster_shape){s.d, channels, s.h, s.w, .has_pages = true}, type, values,
                        (const int64_t[]){strides[1], strides[0], strides[2], strides[3]});
    array->path = image->path;
}

void scan_use_unpacked(scan *image)
{
    scan_source *source = image->source;
    source->array.pixels = source->unpacked.bytes;
    source->array.fd = source->unpacked.fd;
    source->array.offset = 0;
}

/* Of the array, from its first element to its last. */
static int64_t array_bytes(const raster *array)
{
    const raster_shape *s = &array->shape;
    return array->type.size *
           (1 + (s->pages - 1) * array->page_stride + (s->channels - 1) * array->channel_stride +
            (s->h - 1) * array->row_stride + (s->w - 1) * array->column_stride);
}

/* A row of an array in Fortran's order is spread over the whole file. */
static bool has_scattered_rows(const raster *array)
{
    return array->shape.h > 1 && array->shape.w > 1 && array->column_stride > array->row_stride;
}

static pleat_status copy_to_spool(reader *in, const spool *to, int64_t bytes, pleat_error *error)
{
    if (to->bytes)
        return reader_bytes(in, to->bytes, bytes, error);
    char chunk[64 * KIB];
    for (int64_t done = 0; done < bytes; done += COUNT_OF(chunk)) {
        const int64_t some = min64(COUNT_OF(chunk), bytes - done);
        TRY(reader_bytes(in, chunk, some, error));
        TRY(spool_write(to, done, chunk, some, error));
    }
    return PLEAT_OK;
}

static pleat_status unpack_from(reader *in, scan *image, pleat_error *error)
{
    scan_source *source = image->source;
    const int64_t bytes = array_bytes(&source->array);
    TRY(reader_skip(in, source->array.offset, error));
    spool_close(&source->unpacked);
    TRY(spool_open(image->path, bytes,
                   has_scattered_rows(&source->array) ? INT64_MAX : SPOOL_MEMORY_BYTES,
                   &source->unpacked, error));
    TRY(copy_to_spool(in, &source->unpacked, bytes, error));
    TRY(reader_pass_padding(in, error));
    scan_use_unpacked(image);
    return PLEAT_OK;
}

static pleat_status unpack(scan *image, pleat_error *error)
{
    reader in;
    pleat_status status = reader_open(image->source->array.path, &in, error);
    if (status == PLEAT_OK)
        status = unpack_from(&in, image, error);
    reader_close(&in);
    return status;
}

static pleat_status open_as_it_lies(scan *image, pleat_error *error)
{
    raster *array = &image->source->array;
    array->fd = open(array->path, O_RDONLY | O_CLOEXEC);
    array->has_file = array->fd >= 0;
    return array->has_file ? PLEAT_OK : FAIL_ERRNO(error, errno, "open", array->path);
}

pleat_status scan_find_array(scan *image, const reader *in, int64_t offset, int64_t bytes,
                             pleat_error *error)
{
    scan_source *source = image->source;
    TRY(reader_expect(in, offset + bytes - in->position, error));
    source->array.path = in->path;
    source->array.offset = offset;
    source->load =
        gzdirect(in->file) && !has_scattered_rows(&source->array) ? open_as_it_lies : unpack;
    return PLEAT_OK;
}

pleat_status scan_take_npy_axes(scan *image, file_array *array, const void *values,
                                const scan_options *options, pleat_error *error)
{
    const bool sized = checked_product(array->shape, array->rank, &array->count);
    if (!sized || array->count == 0)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: a scan of %s is %s", image->path,
                    format_sizes(array->shape, array->rank).chars,
                    sized ? "empty" : "over the limit of 2^42 values");
    int64_t strides[PLEAT_MAX_RANK], stride = 1;
    for (int i = 0; i < array->rank; i++) {
        const int axis = array->column_major ? i : array->rank - 1 - i;
        strides[axis] = stride;
        stride *= array->shape[axis];
    }
    axes_reading reading;
    TRY(choose_axes(image->path, array->rank, array->shape, strides, options, &reading, error));
    image->shape = reading.shape;
    image->type = array->type;
    image->source->channel_axis = reading.channel_axis;
    scan_set_array(image, array->type, values, reading.strides);
    return PLEAT_OK;
}

pleat_status scan_open_npy(reader *in, const scan_options *options, scan *image, pleat_error *error)
{
    file_array array = {0};
    image->format = SCAN_NPY;
    TRY(npy_read_header(in, &array, error));
    TRY(scan_take_npy_axes(image, &array, NULL, options, error));
    return scan_find_array(image, in, in->position, array.count * array.type.size, error);
}

static pleat_status decode_picture(scan *image, pleat_error *error)
{
    scan_source *source = image->source;
    const raster_shape *s = &source->array.shape;
    decoded_image decoded;
    TRY(image_read(image->path, false, source->is_mask, &decoded, NULL, error));
    free(source->array.owned);
    source->array.pixels = source->array.owned = decoded.pixels;
    return same_shape(decoded.shape, image_shape(s->channels, s->h, s->w)) &&
                   decoded.value_bytes == image->type.size
               ? PLEAT_OK
               : FAIL(error, PLEAT_ERROR_DATA, "%s: changed while it was being read", image->path);
}

pleat_status scan_open_picture(scan *image, pleat_error *error)
{
    decoded_image header;
    image_facts facts;
    TRY(image_read(image->path, true, image->source->is_mask, &header, &facts, error));
    free(header.pixels);
    const tensor_shape s = image->shape = header.shape;
    image->type = (element_type){ELEMENT_UNSIGNED, header.value_bytes, false};
    image->bits = facts.bits == 1 && image->source->is_mask ? 1 : 0;
    image->is_rgb = s.c == 3;
    image->is_lossy = facts.is_lossy;
    image->palette.count = facts.palette_size;
    memcpy(image->palette.colours, facts.palette, sizeof facts.palette);
    image->source->channel_axis = s.c > 1 ? CHANNELS_BEHIND : NO_CHANNEL_AXIS;
    image->source->load = decode_picture;
    scan_set_array(image, image->type, NULL, (const int64_t[]){1, 0, s.w * s.c, s.c});
    return PLEAT_OK;
}
