#include "scan_files.h"

typedef struct {
    uint8_t *bytes;
    bool second, big_endian;
} header_writer;

static void put_bytes(const header_writer *h, int64_t at, const void *value, int size)
{
    for (int i = 0; i < size; i++)
        h->bytes[at + i] = ((const uint8_t *)value)[h->big_endian ? size - 1 - i : i];
}

/* Entry i of a field, whose place and size are given for both versions. */
static void put_integer(const header_writer *h, int at_1, int size_1, int at_2, int size_2, int i,
                        int64_t value)
{
    put_bytes(h, h->second ? at_2 + i * size_2 : at_1 + i * size_1, &value,
              h->second ? size_2 : size_1);
}

static void put_real(const header_writer *h, int at_1, int at_2, int i, double value)
{
    if (h->second)
        put_bytes(h, at_2 + 8 * i, &value, 8);
    else
        put_bytes(h, at_1 + 4 * i, &(float){(float)value}, 4);
}

static void put_fields(const header_writer *h, const nifti_style *s, int64_t start)
{
    int rank = 0;
    for (; rank < 7 && s->sizes[rank]; rank++)
        put_integer(h, 40, 2, 16, 8, 1 + rank, s->sizes[rank]);
    put_integer(h, 40, 2, 16, 8, 0, rank);
    put_integer(h, 0, 4, 0, 4, 0, s->second ? 540 : 348);
    put_integer(h, 70, 2, 12, 2, 0, s->code);
    put_integer(h, 72, 2, 14, 2, 0, 8L * s->bytes);
    put_integer(h, 123, 1, 500, 4, 0, s->units);
    put_integer(h, 252, 2, 344, 4, 0, s->qform_code);
    put_integer(h, 252, 2, 344, 4, 1, s->sform_code);
    if (s->second)
        put_bytes(h, 168, &start, 8);
    else
        put_real(h, 108, 0, 0, (double)start);
    put_real(h, 112, 176, 0, s->slope);
    put_real(h, 112, 176, 1, s->intercept);
    for (int i = 0; i < 4; i++)
        put_real(h, 76, 104, i, s->pixdim[i] != 0 ? s->pixdim[i] : 1);
    for (int i = 0; i < 6; i++)
        put_real(h, 256, 352, i, i < 3 ? s->quaternion[i] : s->offset[i - 3]);
    for (int i = 0; i < 12; i++)
        put_real(h, 280, 400, i, s->sform[i / 4][i % 4]);
}

void write_nifti(const char *path, nifti_style s, const void *values)
{
    enum { FLOAT32 = 16, RGB24 = 128 };
    s.bytes = s.code ? s.bytes : 4;
    s.code = s.code ? s.code : FLOAT32;
    int64_t size = s.bytes;
    for (int i = 0; i < 7 && s.sizes[i]; i++)
        size *= s.sizes[i];
    const char *const ending = strstr(path, ".hdr");
    const int64_t start = (s.second ? 544 : 352) + s.padding;
    const header_writer h = {memory_zeroed(start + size, 1), s.second, s.big_endian};
    put_fields(&h, &s, ending ? 0 : start);
    const char magic[] = {'n', ending ? 'i' : '+', s.second ? '2' : '1', 0, '\r', '\n', 26, '\n'};
    memcpy(h.bytes + (s.second ? 4 : 344), magic, s.second ? 8 : 4);
    const int unit = s.code == RGB24 ? 1 : s.bytes;
    for (int64_t at = 0; at < size; at += unit)
        put_bytes(&h, start + at, (const char *)values + at, unit);

    make_parents(path);
    void (*const save)(const char *, const void *, size_t) =
        strstr(path, ".gz") ? write_gzip : write_file;
    save(path, h.bytes, (size_t)(ending ? start : start + size));
    if (ending) {
        char name[256];
        snprintf(name, sizeof name, "%.*s.img%s", (int)(ending - path), path, ending + 4);
        save(name, h.bytes + start, (size_t)size);
    }
    free(h.bytes);
}

void write_plain_nifti(const char *path, int64_t d, int64_t h, int64_t w, const float *values)
{
    write_nifti(path, (nifti_style){{w, h, d}, .qform_code = 1}, values);
}

scan open_scan(const char *path, scan_options options)
{
    scan image;
    ASSERT_OK(scan_open(path, &options, &image, &last_error));
    return image;
}

float *read_whole_scan(scan *image)
{
    float *values = floats_alloc(shape_values(image->shape));
    ASSERT_OK(scan_read(image, whole_region(image->shape), values, &last_error));
    return values;
}

int32_t *read_whole_mask(scan *mask)
{
    int32_t *labels = memory_zeroed(shape_values(mask->shape), sizeof *labels);
    ASSERT_OK(scan_read_labels(mask, whole_region(mask->shape), labels, &last_error));
    return labels;
}

static range random_range(int64_t size, rng *r)
{
    const int64_t first = rng_below(r, size);
    return (range){first, first + 1 + rng_below(r, size - first)};
}

tensor_region random_region(tensor_shape shape, rng *r)
{
    tensor_region region = {.channels = random_range(shape.c, r)};
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        region.axes[axis] = random_range(shape.size[axis], r);
    return region;
}

void assert_is_part(const void *part, tensor_region region, const void *whole, tensor_shape s)
{
    const int64_t bytes = float_bytes(range_size(region.axes[AXIS_W]));
    const char *next = part;
    for (int64_t c = region.channels.first; c < region.channels.end; c++) {
        for (int64_t z = region.axes[AXIS_D].first; z < region.axes[AXIS_D].end; z++) {
            for (int64_t y = region.axes[AXIS_H].first; y < region.axes[AXIS_H].end; y++) {
                const int64_t at = ((c * s.d + z) * s.h + y) * s.w + region.axes[AXIS_W].first;
                if (memcmp(next, (const char *)whole + float_bytes(at), (size_t)bytes) != 0)
                    fail_msg("row %d of plane %d of channel %d differs", (int)y, (int)z, (int)c);
                next += bytes;
            }
        }
    }
}

static void assert_content(const char *path, scan_options options, const char *shape,
                           const void *expected)
{
    scan image = open_scan(path, options);
    assert_string_equal(format_shape(image.shape).chars, shape);
    void *values = floats_alloc(shape_values(image.shape));
    rng r = rng_stream(1, 0, 0);
    for (int i = 0; i < 6; i++) {
        const tensor_region region = i ? random_region(image.shape, &r) : whole_region(image.shape);
        ASSERT_OK(options.is_mask ? scan_read_labels(&image, region, values, &last_error)
                                  : scan_read(&image, region, values, &last_error));
        assert_is_part(values, region, expected, image.shape);
    }
    free(values);
    scan_close(&image);
}

void assert_scan(const char *path, scan_options options, const char *shape, const float *values)
{
    assert_content(path, options, shape, values);
}

void assert_mask(const char *path, const char *shape, const int32_t *labels)
{
    assert_content(path, (scan_options){.is_mask = true}, shape, labels);
}
