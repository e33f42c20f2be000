/* The eight ways in which TIFF and EXIF say that an image is stored. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether the stored rows and columns run backwards, and whether the two then swap. */
typedef struct {
    bool rows_back, columns_back, swap;
} upright_turn;

/* `orientation` is the tag's value. Any but 2 to 8 needs no turn. */
upright_turn turn_of_orientation(int orientation);

static inline bool turn_is_none(upright_turn turn)
{
    return !turn.rows_back && !turn.columns_back && !turn.swap;
}

/* Where the pixels of a result lie in the stored image. */
typedef struct {
    upright_turn turn;
    int64_t h, w;         /* as stored */
    int64_t down, across; /* the result's first pixel, in the upright image */
    struct {
        double z, y, x;
    } zoom;         /* the result's pixels for each of the upright image's */
    int64_t behind; /* its first plane */
} pixel_map;

static inline pixel_map pixel_map_of(upright_turn turn, int64_t h, int64_t w)
{
    return (pixel_map){turn, h, w, .zoom = {1, 1, 1}};
}

typedef struct {
    double x, y;
} pixel_point;

/* `centre` is where the middle of a first pixel lies in the points' coordinates: at 0 or 0.5. */
pixel_point point_in_result(const pixel_map *map, pixel_point stored, double centre);
pixel_point point_in_stored(const pixel_map *map, pixel_point result, double centre);
