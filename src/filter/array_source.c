#include "filter/array_source.h"

#include <string.h>

static const char *pixel_at(const padded_array *array, int64_t y, int64_t x)
{
    const raster *image = array->image;
    return image->pixels + image->type.size * (array->plane * image->page_stride +
                                               y * image->row_stride + x * image->column_stride);
}

static void copy_outside(const padded_array *array, int64_t y, range cols, char *to)
{
    const filter_problem *p = array->problem;
    const int size = p->image.value_bytes;
    if (p->boundary == PLEAT_BOUNDARY_ZERO) {
        memset(to, 0, (size_t)(range_size(cols) * size));
        return;
    }
    for (int64_t x = cols.first; x < cols.end; x++, to += size)
        raster_convert(array->image->type,
                       pixel_at(array, y, boundary_index(p->boundary, x, p->image.w)), 1, to, 1);
}

static range inside_of(const filter_problem *p, range cols)
{
    return (range){clamp64(0, cols.first, cols.end), clamp64(p->image.w, cols.first, cols.end)};
}

static memory_rows find(const void *user, range rows, range padded, bool *are_values)
{
    const padded_array *array = user;
    const filter_problem *p = array->problem;
    const raster *image = array->image;
    const element_type type = image->type;
    const range inside = inside_of(p, (range){padded.first - p->left, padded.end - p->left});
    *are_values = false;
    if (rows.first < p->top || rows.end - p->top >= p->image.h || range_size(inside) == 0 ||
        image->column_stride != 1)
        return (memory_rows){0};
    const char *const start = pixel_at(array, rows.first - p->top, inside.first);
    *are_values = range_size(inside) == range_size(padded) && type.kind == ELEMENT_FLOAT &&
                  !type.big_endian && type.size == p->image.value_bytes &&
                  (uintptr_t)start % (size_t)type.size == 0 &&
                  image->row_stride * type.size >= CORRELATE_SLACK_BYTES;
    return (memory_rows){start, range_size(inside) * type.size, image->row_stride * type.size};
}

static void copy(const void *user, range rows, range padded, char *to, int64_t row_bytes)
{
    const padded_array *array = user;
    const filter_problem *p = array->problem;
    const raster *image = array->image;
    const int size = p->image.value_bytes;
    const range cols = {padded.first - p->left, padded.end - p->left};
    const range inside = inside_of(p, cols);
    for (int64_t row = rows.first; row < rows.end; row++, to += row_bytes) {
        const int64_t y = boundary_index(p->boundary, row - p->top, p->image.h);
        if (y < 0) {
            memset(to, 0, (size_t)(range_size(cols) * size));
            continue;
        }
        copy_outside(array, y, (range){cols.first, inside.first}, to);
        if (range_size(inside) > 0)
            raster_convert(image->type, pixel_at(array, y, inside.first), image->column_stride,
                           to + (inside.first - cols.first) * size, range_size(inside));
        copy_outside(array, y, (range){inside.end, cols.end},
                     to + (inside.end - cols.first) * size);
    }
}

pixel_source source_of_array(const padded_array *array)
{
    return (pixel_source){find, copy, array};
}
