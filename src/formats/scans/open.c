/* Opening scans on files and arrays. */
#include <inttypes.h>
#include <strings.h>

#include "base/memory.h"
#include "formats/array.h"
#include "formats/scans/nifti_header.h"
#include "formats/scans/source.h"
#include "formats/signature.h"

static pleat_status begin(const char *path, bool is_mask, scan *image, pleat_error *error)
{
    *image = (scan){.path = strdup(path), .source = malloc(sizeof(scan_source))};
    if (image->source)
        *image->source = (scan_source){.is_mask = is_mask, .scale = 1};
    return image->path && image->source ? PLEAT_OK : FAIL_MEMORY(error, KIB, path);
}

static pleat_status open_content(reader *in, const scan_options *options, scan *image,
                                 pleat_error *error)
{
    if (in->most_bytes == INT64_MAX)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: a scan cannot be read from a pipe or a device; make it a plain file",
                    in->path);
    if (is_npy(in))
        return scan_open_npy(in, options, image, error);
    if (is_nifti(in))
        return scan_open_nifti(in, image, error);
    const content_kind kind = signature_of(in->head, in->head_size).kind;
    if (kind != CONTENT_TIFF && !is_picture_content(kind))
        return reader_wrong_format(in, "a NIfTI, TIFF, PNG, JPEG, BMP, GIF, WebP or .npy file",
                                   error);
    if (!gzdirect(in->file))
        return FAIL(error, PLEAT_ERROR_DATA, "%s: %s cannot be read through gzip; unpack it",
                    in->path, reader_looks_like(in));
    if (kind == CONTENT_TIFF)
        return scan_open_tiff(options, image, error);
    image->format = SCAN_PICTURE;
    return scan_open_picture(image, error);
}

static pleat_status take_as_mask(scan *mask, pleat_error *error)
{
    const bool is_colour =
        mask->is_rgb || (mask->shape.c == 3 && mask->source->channel_axis == CHANNELS_BEHIND);
    if (mask->shape.c > 1 && !is_colour)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "%s: has %" PRId64 " channels, where a mask has one label or colour for each "
                    "voxel; merge them into one channel of label numbers",
                    mask->path, mask->shape.c);
    mask->is_rgb = is_colour;
    mask->shape.c = 1;
    return PLEAT_OK;
}

/* What follows from all that a format has set. */
static pleat_status complete(scan *image, pleat_error *error)
{
    image->source->channels = image->shape.c;
    if (image->bits == 0)
        image->bits = image->type.kind == ELEMENT_BOOL ? 1 : 8 * image->type.size;
    return image->source->is_mask ? take_as_mask(image, error) : PLEAT_OK;
}

pleat_status scan_open(const char *path, const scan_options *options, scan *image,
                       pleat_error *error)
{
    TRY(begin(path, options->is_mask, image, error));
    TRY(check_channel_order(options->order, error));
    reader in;
    pleat_status status = reader_open(image->path, &in, error);
    if (status == PLEAT_OK)
        status = open_content(&in, options, image, error);
    reader_close(&in);
    TRY(status);
    return complete(image, error);
}

static pleat_status check_same_grid(const scan *first, const scan *other, pleat_error *error)
{
    tensor_shape sizes = other->shape;
    sizes.c = first->shape.c;
    const char *const own = other->geometry.orientation.toward;
    const char *const wanted = first->geometry.orientation.toward;
    if (!same_shape(sizes, first->shape))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: is %s, and %s is %s; resample the channels of a scan to one grid",
                    other->path, format_shape(other->shape).chars, first->path,
                    format_shape(first->shape).chars);
    if ((own[0] && wanted[0] && strcmp(own, wanted) != 0) ||
        geometry_distance(first->shape, &first->geometry, sizes, &other->geometry) > 0.5)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: lies elsewhere in space than %s, or in another orientation; resample the "
                    "channels of a scan to one grid",
                    other->path, first->path);
    return scan_check_same_ground(first, other, error);
}

pleat_status scan_open_channels(const char *const *paths, int64_t count,
                                const scan_options *options, scan *image, pleat_error *error)
{
    if (count == 1)
        return scan_open(paths[0], options, image, error);
    TRY(begin(paths[0], false, image, error));
    scan_source *source = image->source;
    scan *const parts = source->parts = memory_zeroed(count, sizeof *parts);
    if (!parts)
        return FAIL_MEMORY(error, count * (int64_t)sizeof *parts, paths[0]);
    source->part_count = count;
    scan_options of_part = {.order = options->order,
                            .expected = options->expected,
                            .keeps_alpha = options->keeps_alpha};
    of_part.expected.c = options->expected.c == count;
    int64_t channels = 0;
    for (int64_t i = 0; i < count; i++) {
        TRY(scan_open(paths[i], &of_part, &parts[i], error));
        TRY(check_same_grid(parts, &parts[i], error));
        channels += parts[i].shape.c;
    }
    *image = (scan){image->path, parts->format, parts->shape,    parts->geometry,
                    parts->type, parts->bits,   .source = source};
    image->shape.c = channels;
    return complete(image, error);
}

pleat_status scan_of_array(const char *name, tensor_shape shape, element_type type,
                           const void *values, const int64_t *strides, scan *image,
                           pleat_error *error)
{
    TRY(begin(name, false, image, error));
    int64_t count;
    if (!values || !checked_product((int64_t[]){shape.c, shape.d, shape.h, shape.w}, 4, &count) ||
        count == 0 || max64(shape.d, max64(shape.h, shape.w)) > MAX_DIMENSION)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s: an array of %s is empty or too large", name,
                    format_shape(shape).chars);
    const int64_t packed[] = {shape_pixels(shape), shape.h * shape.w, shape.w, 1};
    image->format = SCAN_ARRAY;
    image->shape = shape;
    image->type = type;
    image->source->channel_axis = shape.c > 1 ? CHANNELS_IN_FRONT : NO_CHANNEL_AXIS;
    scan_set_array(image, type, values, strides ? strides : packed);
    return complete(image, error);
}

pleat_status scan_of_npy_array(const char *name, const pleat_array *array,
                               const scan_options *options, scan *image, pleat_error *error)
{
    TRY(begin(name, options->is_mask, image, error));
    TRY(check_channel_order(options->order, error));
    bool sane = array->values && array->dtype && array->rank >= 0 && array->rank <= PLEAT_MAX_RANK;
    file_array header = {0};
    for (; sane && header.rank < array->rank; header.rank++) {
        header.shape[header.rank] = array->shape[header.rank];
        sane = header.shape[header.rank] <= MAX_DIMENSION;
    }
    if (!sane)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "%s: needs values, a dtype, and up to %d axes of under 2^31 entries", name,
                    PLEAT_MAX_RANK);
    image->format = SCAN_ARRAY;
    TRY(npy_take_type(array->dtype, &header.type, error));
    TRY(scan_take_npy_axes(image, &header, array->values, options, error));
    return complete(image, error);
}

bool scan_adapt_channels(scan *image, int64_t channels)
{
    const scan_source *source = image->source;
    const bool is_picture = image->format == SCAN_PICTURE || image->format == SCAN_TIFF;
    const bool can_adapt = source->channels == 1 ? is_picture : image->is_rgb;
    if (can_adapt && !source->is_mask && (channels == 1 || channels == 3))
        image->shape.c = channels;
    return image->shape.c == channels;
}

void scan_close(scan *image)
{
    scan_source *source = image->source;
    if (source) {
        for (int64_t i = 0; i < source->part_count; i++)
            scan_close(&source->parts[i]);
        free(source->parts);
        raster_close(&source->array);
        raster_close(&source->tiff);
        spool_close(&source->unpacked);
        free(source->data_path);
        free(source->nifti);
    }
    free(source);
    free(image->path);
    *image = (scan){0};
}

int64_t scan_ending_length(const char *name)
{
    static const char *const endings[] = {
        ".nii.gz", ".nii", ".hdr.gz", ".hdr", ".ome.tiff", ".ome.tif", ".tiff", ".tif",
        ".svs",    ".png", ".jpeg",   ".jpg", ".bmp",      ".gif",     ".webp", ".npy"};
    const size_t length = strlen(name);
    for (int i = 0; i < COUNT_OF(endings); i++) {
        const size_t own = strlen(endings[i]);
        if (length >= own && strcasecmp(name + length - own, endings[i]) == 0)
            return (int64_t)own;
    }
    return 0;
}
