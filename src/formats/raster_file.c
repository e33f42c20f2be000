/* Opens a raster on a file of any format. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/memory.h"
#include "formats/array.h"
#include "formats/fits.h"
#include "formats/image.h"
#include "formats/scans/nifti_header.h"
#include "formats/scans/nifti_raster.h"
#include "formats/signature.h"
#include "formats/tiff.h"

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
                      .has_channels = interleaved || array.rank > 3,
                      .channels_are_unnamed = !interleaved && array.rank > 3};
    for (int axis = 0; axis < array.rank - 2 - s.has_channels; axis++)
        stack_add_axis(&s.stack, array.shape[axis], UNNAMED_AXIS);
    s.pages = stack_count(&s.stack);
    const int64_t n = s.pages, c = s.channels, h = s.h, w = s.w;
    const int64_t strides[2][2][4] = {/* [column-major][interleaved] */
                                      {{c * h * w, h * w, w, 1}, {h * w * c, 1, w * c, c}},
                                      {{1, n, n * c, n * c * h}, {1, n * h * w, n, n * h}}};
    *image = raster_of_array(s, array.type, NULL, strides[array.column_major][interleaved]);
    if (array.column_major)
        raster_make_column_major(image);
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

static pleat_status open_content(reader *in, pleat_channel_order order, const char *hdu,
                                 raster *image, pleat_error *error)
{
    if (is_fits(in))
        return fits_open_raster(in, hdu, image, error);
    if (hdu)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s: is not a FITS file, and so takes no --hdu",
                    in->path);
    if (is_nifti(in))
        return nifti_open_raster(in->path, image, error);
    if (is_npy(in))
        return open_npy(in, order, image, error);
    const content_kind kind = signature_of(in->head, in->head_size).kind;
    if (kind != CONTENT_TIFF && !is_picture_content(kind))
        return reader_wrong_format(in, "a .npy, TIFF, FITS, NIfTI, PNG or JPEG image", error);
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
    return raster_open_part(path, order, NULL, image, error);
}

pleat_status raster_open_part(const char *path, pleat_channel_order order, const char *hdu,
                              raster *image, pleat_error *error)
{
    *image = (raster){0};
    TRY(check_channel_order(order, error));
    reader in;
    pleat_status status = reader_open(path, &in, error);
    if (status == PLEAT_OK)
        status = open_content(&in, order, hdu, image, error);
    reader_close(&in);
    image->path = path;
    return status;
}

void raster_close(raster *image)
{
    if (image->has_file)
        close(image->fd);
    tiff_close(image->tiff);
    (image->release ? image->release : free)(image->owned);
    *image = (raster){0};
}
