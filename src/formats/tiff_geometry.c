#include "formats/tiff_geometry.h"

#include <math.h>

#include "base/arith.h"
#include "base/memory.h"
#include "formats/tiff_tags.h"

enum { TIE_SIZE = 6, MATRIX_SIZE = 16 }; /* a tie is x, y, z in the image, then in the world */

static bool carry_resolution(TIFF *from, TIFF *to, const pixel_map *map)
{
    const double zoom[] = {map->zoom.x, map->zoom.y};
    const uint32_t tags[] = {TIFFTAG_XRESOLUTION, TIFFTAG_YRESOLUTION};
    for (int i = 0; i < 2; i++) {
        float pixels;
        if (TIFFGetField(from, tags[i ^ map->turn.swap], &pixels) &&
            !TIFFSetField(to, tags[i], pixels * zoom[i]))
            return false;
    }
    uint16_t unit;
    return !TIFFGetField(from, TIFFTAG_RESOLUTIONUNIT, &unit) ||
           TIFFSetField(to, TIFFTAG_RESOLUTIONUNIT, unit);
}

static bool set_doubles(TIFF *to, uint32_t tag, const double *values, int64_t count)
{
    return tiff_set_tag(to, tag, TIFF_DOUBLE, (tag_values){values, count});
}

/* Of a GeoTIFF key that is a plain number; 0 if it is absent. */
static int geo_key(TIFF *from, int key)
{
    enum { KEY_SIZE = 4 };
    const tag_values keys = tiff_get_tag(from, TAG_GEO_KEYS, TIFF_SHORT);
    const uint16_t *const words = keys.values;
    for (int64_t at = KEY_SIZE; at + KEY_SIZE <= keys.count; at += KEY_SIZE)
        if (words[at] == key)
            return words[at + 3];
    return 0;
}

/* Of the first pixel, in the image's coordinates. */
static double pixel_centre(TIFF *from)
{
    enum { RASTER_TYPE = 1025, PIXEL_IS_POINT = 2 };
    return geo_key(from, RASTER_TYPE) == PIXEL_IS_POINT ? 0 : 0.5;
}

pixel_point tiff_ground_spacing(TIFF *from)
{
    enum { MODEL_TYPE = 1024, PROJECTED = 1, UNITS = 3076, METRE = 9001, FOOT, SURVEY_FOOT };
    const int units = geo_key(from, UNITS);
    const double metres = geo_key(from, MODEL_TYPE) != PROJECTED  ? 0
                          : units == 0 || units == METRE          ? 1
                          : units == FOOT || units == SURVEY_FOOT ? 0.3048
                                                                  : 0;
    const tag_values scales = tiff_get_tag(from, TAG_PIXEL_SCALE, TIFF_DOUBLE);
    const tag_values matrix = tiff_get_tag(from, TAG_TRANSFORMATION, TIFF_DOUBLE);
    const double *const s = scales.values, *const m = matrix.values;
    if (scales.count >= 2)
        return (pixel_point){metres * fabs(s[0]), metres * fabs(s[1])};
    return matrix.count == MATRIX_SIZE
               ? (pixel_point){metres * hypot(m[0], m[4]), metres * hypot(m[1], m[5])}
               : (pixel_point){0, 0};
}

bool tiff_ground_corners(TIFF *from, const pixel_map *map, pixel_point corners[3])
{
    const tag_values ties = tiff_get_tag(from, TAG_TIE_POINTS, TIFF_DOUBLE);
    const tag_values scales = tiff_get_tag(from, TAG_PIXEL_SCALE, TIFF_DOUBLE);
    const tag_values matrix = tiff_get_tag(from, TAG_TRANSFORMATION, TIFF_DOUBLE);
    const double *const tie = ties.values, *const scale = scales.values;
    double m[MATRIX_SIZE] = {0};
    if (ties.count >= TIE_SIZE && scales.count >= 2) {
        m[0] = scale[0];
        m[3] = tie[3] - tie[0] * scale[0];
        m[5] = -scale[1];
        m[7] = tie[4] + tie[1] * scale[1];
    } else if (matrix.count == MATRIX_SIZE) {
        memcpy(m, matrix.values, sizeof m);
    }
    const double centre = pixel_centre(from), w = (double)(map->turn.swap ? map->h : map->w),
                 h = (double)(map->turn.swap ? map->w : map->h);
    for (int i = 0; i < 3; i++) {
        const pixel_point at = point_in_stored(
            map, (pixel_point){centre - 0.5 + (i == 1 ? w : 0), centre - 0.5 + (i == 2 ? h : 0)},
            centre);
        corners[i] =
            (pixel_point){m[0] * at.x + m[1] * at.y + m[3], m[4] * at.x + m[5] * at.y + m[7]};
    }
    /* Programs that are not told where an array lies put it at the origin, in steps of 1. */
    const bool is_default = m[3] == 0 && m[7] == 0 && m[0] == 1 && fabs(m[5]) == 1;
    return m[0] * m[5] != m[1] * m[4] && !is_default;
}

/* Its rows give the world's coordinates from the image's (x, y, z, 1). */
static bool carry_matrix(const double *stored, TIFF *to, const pixel_map *map, double centre)
{
    const pixel_point origin = point_in_stored(map, (pixel_point){0, 0}, centre);
    const pixel_point right = point_in_stored(map, (pixel_point){1, 0}, centre);
    const pixel_point below = point_in_stored(map, (pixel_point){0, 1}, centre);
    double moved[MATRIX_SIZE];
    for (int at = 0; at < MATRIX_SIZE; at += 4) {
        const double *const row = stored + at;
        moved[at] = row[0] * (right.x - origin.x) + row[1] * (right.y - origin.y);
        moved[at + 1] = row[0] * (below.x - origin.x) + row[1] * (below.y - origin.y);
        moved[at + 2] = row[2];
        moved[at + 3] = row[3] + row[0] * origin.x + row[1] * origin.y;
    }
    return set_doubles(to, TAG_TRANSFORMATION, moved, MATRIX_SIZE);
}

/* A tie and a scale can only say that x goes east and y south, so a turn needs a matrix. */
static bool carry_grid(const double *tie, tag_values scales, TIFF *to, const pixel_map *map,
                       double centre)
{
    const double *const scale = scales.values;
    if (turn_is_none(map->turn)) {
        const pixel_point at = point_in_stored(map, (pixel_point){tie[0], tie[1]}, centre);
        const double finer[] = {scale[0] / map->zoom.x, scale[1] / map->zoom.y,
                                scales.count > 2 ? scale[2] : 0};
        const double moved[] = {tie[0],
                                tie[1],
                                tie[2],
                                tie[3] + (at.x - tie[0]) * scale[0],
                                tie[4] - (at.y - tie[1]) * scale[1],
                                tie[5]};
        return set_doubles(to, TAG_TIE_POINTS, moved, TIE_SIZE) &&
               set_doubles(to, TAG_PIXEL_SCALE, finer, COUNT_OF(finer));
    }
    const double steps[] = {scale[0], -scale[1], scales.count > 2 ? scale[2] : 0};
    double matrix[MATRIX_SIZE] = {[MATRIX_SIZE - 1] = 1};
    for (int64_t i = 0; i < 3; i++) {
        matrix[4 * i + i] = steps[i];
        matrix[4 * i + 3] = tie[3 + i] - tie[i] * steps[i];
    }
    return carry_matrix(matrix, to, map, centre);
}

static bool carry_control_points(tag_values ties, TIFF *to, const pixel_map *map, double centre)
{
    double *const moved = memory_zeroed(ties.count, sizeof *moved);
    if (!moved)
        return false;
    memcpy(moved, ties.values, (size_t)ties.count * sizeof *moved);
    for (double *tie = moved; moved + ties.count - tie >= TIE_SIZE; tie += TIE_SIZE) {
        const pixel_point point = point_in_result(map, (pixel_point){tie[0], tie[1]}, centre);
        tie[0] = point.x;
        tie[1] = point.y;
    }
    const bool carried = set_doubles(to, TAG_TIE_POINTS, moved, ties.count);
    free(moved);
    return carried;
}

static bool carry_location(TIFF *from, TIFF *to, const pixel_map *map)
{
    const tag_values ties = tiff_get_tag(from, TAG_TIE_POINTS, TIFF_DOUBLE);
    const tag_values scales = tiff_get_tag(from, TAG_PIXEL_SCALE, TIFF_DOUBLE);
    const tag_values matrix = tiff_get_tag(from, TAG_TRANSFORMATION, TIFF_DOUBLE);
    const double centre = pixel_centre(from), *const scale = scales.values;
    if (ties.count >= TIE_SIZE && scales.count >= 2 && scale[0] != 0 && scale[1] != 0)
        return carry_grid(ties.values, scales, to, map, centre);
    if (matrix.count == MATRIX_SIZE)
        return carry_matrix(matrix.values, to, map, centre);
    if (ties.count >= TIE_SIZE)
        return carry_control_points(ties, to, map, centre);
    const bool swap = map->turn.swap;
    return scales.count < 3 ||
           set_doubles(to, TAG_PIXEL_SCALE,
                       (double[]){scale[swap] / map->zoom.x, scale[!swap] / map->zoom.y, scale[2]},
                       3);
}

/* A satellite's camera model. It gives the row, and likewise the column, of a place on the ground
 * as offset + scale * numerator / denominator. */
static bool carry_camera_model(TIFF *from, TIFF *to, const pixel_map *map)
{
    enum { OFFSETS = 2, SCALES = 7, POLYNOMIALS = 12, TERMS = 20, COUNT = POLYNOMIALS + 4 * TERMS };
    const tag_values model = tiff_get_tag(from, TAG_RATIONAL_POLYNOMIALS, TIFF_DOUBLE);
    if (model.count != COUNT)
        return true;
    const double *const stored = model.values;
    double moved[COUNT];
    memcpy(moved, stored, sizeof moved);
    const pixel_point offset =
        point_in_result(map, (pixel_point){stored[OFFSETS + 1], stored[OFFSETS]}, 0);
    moved[OFFSETS] = offset.y;
    moved[OFFSETS + 1] = offset.x;
    for (int axis = 0; axis < 2; axis++) {
        const int was = axis ^ map->turn.swap;
        const bool back = was == 0 ? map->turn.rows_back : map->turn.columns_back;
        moved[SCALES + axis] = stored[SCALES + was] * (axis == 0 ? map->zoom.y : map->zoom.x);
        for (int i = 0; i < 2 * TERMS; i++)
            moved[POLYNOMIALS + 2 * TERMS * axis + i] =
                stored[POLYNOMIALS + 2 * TERMS * was + i] * (back && i < TERMS ? -1 : 1);
    }
    return set_doubles(to, TAG_RATIONAL_POLYNOMIALS, moved, COUNT);
}

static bool copy_tag(TIFF *from, TIFF *to, uint32_t tag, TIFFDataType type)
{
    return tiff_set_tag(to, tag, type, tiff_get_tag(from, tag, type));
}

static bool copy_text(TIFF *from, TIFF *to, uint32_t tag)
{
    const slice text = tiff_get_text(from, tag);
    char *const ended = text.start ? strndup(text.start, (size_t)text.length) : NULL;
    const bool copied = !text.start || (ended && tiff_set_text(to, tag, ended));
    free(ended);
    return copied;
}

bool tiff_carry_geometry(TIFF *from, TIFF *to, const pixel_map *map)
{
    return carry_resolution(from, to, map) && carry_location(from, to, map) &&
           carry_camera_model(from, to, map) && copy_tag(from, to, TAG_GEO_KEYS, TIFF_SHORT) &&
           copy_tag(from, to, TAG_GEO_DOUBLES, TIFF_DOUBLE) && copy_text(from, to, TAG_GEO_TEXTS);
}
