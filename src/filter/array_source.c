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

static memory_rows copy(const void *user, range rows, range padded, char *to, int64_t row_bytes)
{
    const padded_array *array = user;
    const filter_problem *p = array->problem;
    const raster *image = array->image;
    const int size = p->image.value_bytes;
    const range cols = {padded.first - p->left, padded.end - p->left};
    const range inside = {clamp64(0, cols.first, cols.end),
                          clamp64(p->image.w, cols.first, cols.end)};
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
    const int64_t next = rows.end - p->top;
    if (next < 0 || next + CELL > p->image.h || range_size(inside) == 0 ||
        image->column_stride != 1)
        return (memory_rows){0};
    return (memory_rows){pixel_at(array, next, inside.first), range_size(inside) * image->type.size,
                         image->row_stride * image->type.size};
}

pixel_source source_of_array(const padded_array *array)
{
    return (pixel_source){copy, array};
}
