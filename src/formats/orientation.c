#include "formats/orientation.h"

upright_turn turn_of_orientation(int orientation)
{
    static const upright_turn turns[] = {
        [1] = {0, 0, 0}, [2] = {0, 1, 0}, [3] = {1, 1, 0}, [4] = {1, 0, 0},
        [5] = {0, 0, 1}, [6] = {1, 0, 1}, [7] = {1, 1, 1}, [8] = {0, 1, 1}};
    return turns[orientation >= 1 && orientation <= 8 ? orientation : 1];
}

static pixel_point mirrored(const pixel_map *map, pixel_point p, double centre)
{
    return (pixel_point){map->turn.columns_back ? (double)map->w - 1 + 2 * centre - p.x : p.x,
                         map->turn.rows_back ? (double)map->h - 1 + 2 * centre - p.y : p.y};
}

static pixel_point swapped(const pixel_map *map, pixel_point p)
{
    return map->turn.swap ? (pixel_point){p.y, p.x} : p;
}

/* The image's corner stays where it is. */
static double zoomed(double place, double zoom, double centre)
{
    return place * zoom + (0.5 - centre) * (zoom - 1);
}

pixel_point point_in_result(const pixel_map *map, pixel_point stored, double centre)
{
    const pixel_point upright = swapped(map, mirrored(map, stored, centre));
    return (pixel_point){zoomed(upright.x - (double)map->across, map->zoom.x, centre),
                         zoomed(upright.y - (double)map->down, map->zoom.y, centre)};
}

pixel_point point_in_stored(const pixel_map *map, pixel_point result, double centre)
{
    const pixel_point upright = {zoomed(result.x, 1 / map->zoom.x, centre) + (double)map->across,
                                 zoomed(result.y, 1 / map->zoom.y, centre) + (double)map->down};
    return mirrored(map, swapped(map, upright), centre);
}
