#include "infer/pictures/panels.h"

#include <math.h>

#include "base/memory.h"
#include "formats/png_bytes.h"
#include "formats/scans/mark.h"

enum { GAP = 6, BAND_VALUES = 1 << 18 };

/* The place among `wanted` that has the middle of place `index` among `count`. */
static int64_t matching_place(int64_t index, int64_t count, int64_t wanted)
{
    return (2 * index + 1) * wanted / (2 * count);
}

void panels_frame(panel_row *row, const scan *image, int64_t side)
{
    const double *spacing = image->geometry.spacing;
    const bool has_spacing = spacing[AXIS_H] > 0 && spacing[AXIS_W] > 0;
    const double tall = (double)image->shape.h * (has_spacing ? spacing[AXIS_H] : 1),
                 wide = (double)image->shape.w * (has_spacing ? spacing[AXIS_W] : 1);
    row->h = max64(1, lround((double)side * tall / fmax(tall, wide)));
    row->w = max64(1, lround((double)side * wide / fmax(tall, wide)));
    row->planes = image->shape.d;
    row->plane = row->planes / 2;
    const char toward = image->geometry.orientation.toward[AXIS_H];
    row->upside_down = toward == 'A' || toward == 'S';
}

void panels_free(panel_row *row)
{
    while (row->count > 0)
        free(row->panels[--row->count].values);
}

static pleat_status count_foreground(const panel_source *classes, int64_t plane, int64_t band,
                                     float *values, int64_t *count, pleat_error *error)
{
    const tensor_shape s = classes->shape;
    for (int64_t y = 0; y < s.h; y += band) {
        const tensor_region rows = {{0, 1},
                                    {{plane, plane + 1}, {y, min64(y + band, s.h)}, {0, s.w}}};
        TRY(classes->read(classes->user, rows, values, error));
        for (int64_t i = 0, end = region_values(rows); i < end; i++)
            *count += values[i] > 0;
    }
    return PLEAT_OK;
}

pleat_status panels_pick_plane(panel_row *row, const panel_source *classes, pleat_error *error)
{
    const tensor_shape s = classes->shape;
    if (s.d == 1)
        return PLEAT_OK;
    const int64_t band = clamp64(BAND_VALUES / s.w, 1, s.h);
    float *values = floats_alloc(band * s.w);
    pleat_status status =
        values ? PLEAT_OK : FAIL_MEMORY(error, float_bytes(band * s.w), "a picture");
    for (int64_t plane = 0, most = 0; plane < s.d && status == PLEAT_OK; plane++) {
        int64_t count = 0;
        status = count_foreground(classes, plane, band, values, &count, error);
        row->plane = count > most ? matching_place(plane, s.d, row->planes) : row->plane;
        most = max64(most, count);
    }
    free(values);
    return status;
}

pleat_status panels_add(panel_row *row, int64_t channels, pleat_error *error)
{
    panel *p = &row->panels[row->count++];
    *p = (panel){.colours = channels >= 3 ? 3 : 1};
    const int64_t count = row->h * row->w * p->colours;
    p->values = memory_zeroed(count, sizeof *p->values);
    return p->values ? PLEAT_OK : FAIL_MEMORY(error, float_bytes(count), "a picture");
}

/* The first of the panel's rows that shows the source's row `y`, or a later one. */
static int64_t first_showing(const panel_row *row, tensor_shape shape, int64_t y)
{
    return ceil_div(2 * row->h * y, shape.h) / 2;
}

static range rows_showing(const panel_row *row, tensor_shape shape, int64_t index)
{
    const int64_t y = index % shape.h;
    return index / shape.h == matching_place(row->plane, row->planes, shape.d)
               ? (range){first_showing(row, shape, y), first_showing(row, shape, y + 1)}
               : (range){0};
}

bool panels_want_row(const panel_row *row, tensor_shape shape, int64_t index)
{
    return range_size(rows_showing(row, shape, index)) > 0;
}

void panels_take_row(panel_row *row, tensor_shape shape, int64_t index, const float *values,
                     const int64_t steps[2])
{
    const panel *p = &row->panels[row->count - 1];
    const range shown = rows_showing(row, shape, index);
    for (int64_t y = shown.first; y < shown.end; y++) {
        float *to = p->values + (row->upside_down ? row->h - 1 - y : y) * row->w * p->colours;
        for (int64_t x = 0; x < row->w; x++)
            for (int64_t c = 0; c < p->colours; c++)
                *to++ = values[matching_place(x, row->w, shape.w) * steps[0] + c * steps[1]];
    }
}

pleat_status panels_read(panel_row *row, const panel_source *source, int64_t channels,
                         pleat_error *error)
{
    const tensor_shape s = source->shape;
    TRY(panels_add(row, channels, error));
    float *values = floats_alloc(s.c * s.w);
    pleat_status status =
        values ? PLEAT_OK : FAIL_MEMORY(error, float_bytes(s.c * s.w), "a picture");
    const int64_t plane = matching_place(row->plane, row->planes, s.d);
    for (int64_t y = 0; y < s.h && status == PLEAT_OK; y++) {
        if (!panels_want_row(row, s, plane * s.h + y))
            continue;
        const tensor_region line = {{0, s.c}, {{plane, plane + 1}, {y, y + 1}, {0, s.w}}};
        status = source->read(source->user, line, values, error);
        if (status == PLEAT_OK)
            panels_take_row(row, s, plane * s.h + y, values, (const int64_t[]){1, s.w});
    }
    free(values);
    return status;
}

static int by_value(const void *left, const void *right)
{
    const float a = *(const float *)left, b = *(const float *)right;
    return (a > b) - (a < b);
}

pleat_status panels_fit_contrast(panel_row *row, int index, pleat_error *error)
{
    enum { SAMPLES = 1 << 14, ONE_IN = 400 };
    panel *p = &row->panels[index];
    const int64_t count = row->h * row->w * p->colours, step = count / SAMPLES * 3 + 1;
    float *sorted = floats_alloc(count / step + 1);
    if (!sorted)
        return FAIL_MEMORY(error, float_bytes(SAMPLES), "a picture");
    int64_t kept = 0;
    for (int64_t i = 0; i < count; i += step)
        if (isfinite(p->values[i]))
            sorted[kept++] = p->values[i];
    qsort(sorted, (size_t)kept, sizeof *sorted, by_value);
    if (kept > 0) {
        /* In a nearly empty plane, the extremes are all that there is to see. */
        const int64_t cut =
            sorted[kept / ONE_IN] < sorted[kept - 1 - kept / ONE_IN] ? kept / ONE_IN : 0;
        p->low = sorted[cut];
        p->high = sorted[kept - 1 - cut];
    }
    free(sorted);
    return PLEAT_OK;
}

int32_t class_colour(int64_t class_index)
{
    static const int32_t first[] = {0,        0x1e9bff, 0xff8a1e, 0x2ecc5a,
                                    0xb55cff, 0xff3d5a, 0xffd91e, 0x1ee0d0};
    if (class_index < COUNT_OF(first))
        return first[max64(class_index, 0)];
    /* Hues a golden angle apart stay distinct however many there are. */
    int32_t colour = 0;
    for (int c = 0; c < 3; c++)
        colour =
            colour << 8 | (int32_t)(160 + 95 * cos(2.39996 * (double)class_index + c * 2.0944));
    return colour;
}

/* NaN is black. */
static float level_of(const panel *p, int64_t pixel, int c)
{
    const float value = p->values[pixel * p->colours + c % p->colours];
    return p->high > p->low ? fminf(fmaxf((value - p->low) / (p->high - p->low), 0), 1) * 255 : 0;
}

/* How much of a class's colour covers a pixel: all at its edge. Ignored voxels are hatched. */
static float cover_at(const panel_row *row, const float *classes, int64_t y, int64_t x)
{
    const float *at = classes + y * row->w + x;
    if (*at <= 0)
        return *at < 0 && (x + y) % 6 == 0 ? 0.7F : 0;
    const bool is_edge = (x > 0 && at[-1] != *at) || (x + 1 < row->w && at[1] != *at) ||
                         (y > 0 && at[-row->w] != *at) || (y + 1 < row->h && at[row->w] != *at);
    return is_edge ? 1 : 0.3F;
}

static void paint(const panel_row *row, const panel *image, const float *classes, uint8_t *to,
                  int64_t row_bytes)
{
    enum { IGNORED_GREY = 0xb0b0b0 };
    for (int64_t y = 0, pixel = 0; y < row->h; y++) {
        for (int64_t x = 0; x < row->w; x++, pixel++) {
            const float cover = classes ? cover_at(row, classes, y, x) : 0;
            const int32_t colour = !classes || classes[pixel] < 0
                                       ? IGNORED_GREY
                                       : class_colour((int64_t)classes[pixel]);
            for (int c = 0; c < 3; c++)
                to[y * row_bytes + 3 * x + c] =
                    (uint8_t)((1 - cover) * level_of(image, pixel, c) +
                              cover * (float)(colour >> (16 - 8 * c) & 0xff) + 0.5F);
        }
    }
}

static pleat_status wrap(const panel_row *row, const void *png, size_t size,
                         pleat_picture **picture, pleat_error *error)
{
    pleat_picture *made = *picture = memory_alloc((int64_t)(sizeof *made + size + PNG_MARK_BYTES));
    if (!made)
        return FAIL_MEMORY(error, size, "a picture");
    copy_png_with_mark(png, size, made + 1);
    *made = (pleat_picture){made + 1, (int64_t)size + PNG_MARK_BYTES, row->count, row->plane,
                            row->planes};
    return PLEAT_OK;
}

pleat_status panels_encode(const panel_row *row, bool masks, pleat_picture **picture,
                           pleat_error *error)
{
    const int64_t w = row->count * (row->w + GAP) - GAP, bytes = 3 * row->h * w;
    uint8_t *pixels = memory_alloc(bytes);
    if (!pixels)
        return FAIL_MEMORY(error, bytes, "a picture");
    memset(pixels, 0xff, (size_t)bytes);
    for (int i = 0; i < row->count; i++)
        paint(row, &row->panels[masks ? 0 : i], masks && i > 0 ? row->panels[i].values : NULL,
              pixels + 3 * (row->w + GAP) * i, 3 * w);
    void *png;
    size_t size;
    pleat_status status =
        encode_png("a picture", image_shape(3, row->h, w), pixels, &png, &size, error);
    if (status == PLEAT_OK)
        status = wrap(row, png, size, picture, error);
    free(png);
    free(pixels);
    return status;
}
