/* Reading a region of a scan as floats or as labels, a band of rows at a time. */
#include <inttypes.h>
#include <math.h>

#include "base/memory.h"
#include "formats/scans/source.h"

#define BAND_VALUES (256 * KIB)

static bool reads_tiff(const scan_source *source)
{
    return !source->array.read;
}

/* Whether stored values come as floats or as doubles. */
static int value_bytes(const scan_source *source)
{
    return (reads_tiff(source) ? &source->tiff : &source->array)->shape.value_bytes;
}

static pleat_status get_ready(scan *image, tensor_region region, pleat_error *error)
{
    scan_source *source = image->source;
    if (source->load)
        TRY(source->load(image, error));
    source->load = NULL;
    const bool whole_planes = range_size(region.axes[AXIS_H]) == image->shape.h &&
                              range_size(region.axes[AXIS_W]) == image->shape.w;
    return reads_tiff(source) && source->dear_in_parts && !whole_planes
               ? scan_unpack_tiff(image, error)
               : PLEAT_OK;
}

static pleat_status read_array(const raster *array, tensor_region region, char *to,
                               int64_t channel_bytes, pleat_error *error)
{
    const range columns = region.axes[AXIS_W], rows = region.axes[AXIS_H];
    raster part = *array;
    part.offset +=
        array->type.size * (rows.first * array->row_stride + columns.first * array->column_stride);
    part.shape.h = range_size(rows);
    part.shape.w = range_size(columns);
    if (part.row_stride == part.shape.w * part.column_stride) { /* one run, for fewer calls */
        part.shape.w *= part.shape.h;
        part.shape.h = 1;
    }
    for (int64_t c = region.channels.first; c < region.channels.end; c++, to += channel_bytes)
        TRY(part.read(&part, region.axes[AXIS_D].first * part.shape.channels + c,
                      (range){0, part.shape.h}, to, part.shape.w * part.shape.value_bytes, error));
    return PLEAT_OK;
}

static void scale_floats(const scan_source *source, float *values, int64_t count)
{
    const double scale = source->scale, offset = source->offset;
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)(values[i] * scale + offset);
}

/* Rows of one plane, scaled. Its channels go `gap` values apart. */
static pleat_status read_band(const scan *image, tensor_region band, void *to, int64_t gap,
                              pleat_error *error)
{
    const scan_source *source = image->source;
    const int size = value_bytes(source);
    TRY(reads_tiff(source) ? scan_read_tiff(image, band, to, gap * size, error)
                           : read_array(&source->array, band, to, gap * size, error));
    if (source->scale == 1 && source->offset == 0)
        return PLEAT_OK;
    const tensor_shape s = region_shape(band);
    for (int64_t c = 0; c < s.c; c++) {
        if (size == sizeof(float))
            scale_floats(source, (float *)to + c * gap, s.h * s.w);
        for (int64_t i = c * gap; size == sizeof(double) && i < c * gap + s.h * s.w; i++)
            ((double *)to)[i] = ((double *)to)[i] * source->scale + source->offset;
    }
    return PLEAT_OK;
}

/* Turns `count` voxels of each stored channel into those of a caller's region, from its voxel
 * `first` on. */
typedef pleat_status band_converter(const scan *image, tensor_region region, const void *stored,
                                    int64_t count, void *to, int64_t first, pleat_error *error);

static pleat_status convert_bands(const scan *image, tensor_region region, range stored_channels,
                                  int64_t rows, void *stored, band_converter *convert, void *to,
                                  pleat_error *error)
{
    const range all = region.axes[AXIS_H];
    int64_t done = 0;
    for (int64_t z = region.axes[AXIS_D].first; z < region.axes[AXIS_D].end; z++) {
        for (int64_t i = all.first / rows; i * rows < all.end; i++) {
            const tensor_region band = {stored_channels,
                                        {{z, z + 1},
                                         range_overlap(block_range(i, rows, all.end), all),
                                         region.axes[AXIS_W]}};
            const int64_t count = shape_pixels(region_shape(band));
            TRY(read_band(image, band, stored, count, error));
            TRY(convert(image, region, stored, count, to, done, error));
            done += count;
        }
    }
    return PLEAT_OK;
}

static pleat_status read_converted(const scan *image, tensor_region region, band_converter *convert,
                                   void *to, pleat_error *error)
{
    const scan_source *source = image->source;
    const range channels =
        source->channels == image->shape.c ? region.channels : (range){0, source->channels};
    const int64_t row_values = range_size(channels) * range_size(region.axes[AXIS_W]);
    const int64_t rows = round_up(max64(BAND_VALUES / row_values, 1),
                                  reads_tiff(source) ? scan_tiff_band(source) : 1);
    const int64_t bytes =
        min64(rows, range_size(region.axes[AXIS_H])) * row_values * value_bytes(source);
    void *stored = memory_alloc(bytes);
    const pleat_status status =
        stored ? convert_bands(image, region, channels, rows, stored, convert, to, error)
               : FAIL_MEMORY(error, bytes, image->path);
    free(stored);
    return status;
}

static pleat_status convert_to_floats(const scan *image, tensor_region region, const void *stored,
                                      int64_t count, void *to, int64_t first, pleat_error *error)
{
    const int size = value_bytes(image->source);
    const int64_t have = image->source->channels;
    for (int64_t c = 0; c < range_size(region.channels); c++) {
        float *const values = (float *)to + c * shape_pixels(region_shape(region)) + first;
        for (int64_t i = 0; have <= image->shape.c && i < count; i++)
            values[i] = (float)real_at(stored, size, (have == 1 ? 0 : c * count) + i);
        /* Luma, in a form that leaves a grey exactly as it is. */
        for (int64_t i = 0; have > image->shape.c && i < count; i++) {
            const double green = real_at(stored, size, count + i);
            values[i] = (float)(green + 0.299 * (real_at(stored, size, i) - green) +
                                0.114 * (real_at(stored, size, 2 * count + i) - green));
        }
    }
    return PLEAT_OK;
}

static pleat_status check_region(const scan *image, tensor_region region, pleat_error *error)
{
    const tensor_shape s = region_shape(region);
    if (same_shape(region_shape(region_overlap(region, whole_region(image->shape))), s))
        return PLEAT_OK;
    return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s: a region of %s reaches outside its %s",
                image->path, format_shape(s).chars, format_shape(image->shape).chars);
}

static pleat_status read_parts(const scan_source *source, tensor_region region, float *to,
                               pleat_error *error)
{
    range rest = region.channels;
    for (int64_t i = 0; i < source->part_count && rest.end > 0; i++) {
        scan *const part = &source->parts[i];
        region.channels = range_overlap(rest, (range){0, part->shape.c});
        TRY(scan_read(part, region, to, error));
        to += region_values(region);
        rest = (range){rest.first - part->shape.c, rest.end - part->shape.c};
    }
    return PLEAT_OK;
}

pleat_status scan_read(scan *image, tensor_region region, float *to, pleat_error *error)
{
    const scan_source *source = image->source;
    TRY(check_region(image, region, error));
    const tensor_shape s = region_shape(region);
    if (shape_values(s) == 0)
        return PLEAT_OK;
    if (source->parts)
        return read_parts(source, region, to, error);
    TRY(get_ready(image, region, error));
    if (value_bytes(source) != sizeof(float) || source->channels != image->shape.c)
        return read_converted(image, region, convert_to_floats, to, error);
    tensor_region plane = region;
    for (int64_t z = 0; z < s.d; z++) {
        plane.axes[AXIS_D].first = region.axes[AXIS_D].first + z;
        plane.axes[AXIS_D].end = plane.axes[AXIS_D].first + 1;
        TRY(read_band(image, plane, to + z * s.h * s.w, shape_pixels(s), error));
    }
    return PLEAT_OK;
}

/* Whether they are all labels as they stand, which is the common case. */
static bool take_whole_floats(const float *stored, int64_t count, int32_t *labels)
{
    int faults = 0;
#pragma omp simd reduction(| : faults)
    for (int64_t i = 0; i < count; i++)
        faults |= !(fabsf(stored[i]) < (float)LABEL_IS_COLOUR);
    if (faults)
        return false;
#pragma omp simd reduction(| : faults)
    for (int64_t i = 0; i < count; i++) {
        labels[i] = (int32_t)stored[i];
        faults |= (float)labels[i] != stored[i];
    }
    return !faults;
}

/* nibabel saves a float mask as integers with a slope, which leaves a label up to half of one step
 * from where it was. That stays when the mask is saved again as floats. */
static pleat_status take_number(const scan *mask, double value, int32_t *label, pleat_error *error)
{
    const double step = mask->type.kind == ELEMENT_FLOAT ? 0 : fabs(mask->source->scale);
    const double slack = 0.01 + (step < 0.5 ? step / 2 : 0);
    if (!(fabs(value) < LABEL_IS_COLOUR - 1) || fabs(value - rint(value)) > slack)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: has the value %.9g, where a mask has whole numbers under 2^30; round it, "
                    "and resample masks by the nearest neighbour",
                    mask->path, value);
    *label = (int32_t)rint(value);
    return PLEAT_OK;
}

static pleat_status take_colour(const scan *mask, const double *rgb, int32_t *label,
                                pleat_error *error)
{
    if (rgb[0] == rgb[1] && rgb[1] == rgb[2])
        return take_number(mask, rgb[0], label, error);
    *label = LABEL_IS_COLOUR;
    for (int c = 0; c < 3; c++) {
        if (!(rgb[c] >= 0 && rgb[c] <= UINT8_MAX) || rgb[c] != (int)rgb[c])
            return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                        "%s: has the colour (%g, %g, %g), where those of a mask have 8 bits; save "
                        "it so, or as label numbers",
                        mask->path, rgb[0], rgb[1], rgb[2]);
        *label |= (int32_t)rgb[c] << (16 - 8 * c);
    }
    return PLEAT_OK;
}

static pleat_status convert_to_labels(const scan *mask, tensor_region region, const void *stored,
                                      int64_t count, void *to, int64_t first, pleat_error *error)
{
    const int size = value_bytes(mask->source);
    const bool in_colour = mask->source->channels > mask->shape.c;
    int32_t *const labels = (int32_t *)to + first;
    if (!in_colour && size == sizeof(float) && take_whole_floats(stored, count, labels))
        return PLEAT_OK;
    double last[3] = {NAN, NAN, NAN};
    for (int64_t i = 0; i < count; i++) {
        bool repeats = true;
        for (int c = 0; c < (in_colour ? 3 : 1); c++) {
            const double value = real_at(stored, size, c * count + i);
            repeats &= value == last[c];
            last[c] = value;
        }
        if (repeats)
            labels[i] = labels[i - 1];
        else
            TRY(in_colour ? take_colour(mask, last, &labels[i], error)
                          : take_number(mask, last[0], &labels[i], error));
    }
    return PLEAT_OK;
}

pleat_status scan_read_labels(scan *mask, tensor_region region, int32_t *to, pleat_error *error)
{
    if (mask->shape.c != 1)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s: has %" PRId64 " channels, and a mask one",
                    mask->path, mask->shape.c);
    TRY(check_region(mask, region, error));
    if (region_values(region) == 0)
        return PLEAT_OK;
    TRY(get_ready(mask, region, error));
    return read_converted(mask, region, convert_to_labels, to, error);
}
