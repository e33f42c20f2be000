/* The tags that say how large a TIFF's pixels are, and where on Earth they lie. */
#pragma once

#include <tiffio.h>

#include "formats/orientation.h"

/* From the directory of an image to that of its result, in which each pixel keeps its place. */
bool tiff_carry_geometry(TIFF *from, TIFF *to, const pixel_map *map);

/* The size of a stored pixel on a projected map, in metres; 0 if the tags do not give it. */
pixel_point tiff_ground_spacing(TIFF *from);

/* On the map, the upper left, upper right and lower left corners of the upright image. False if
 * the tags give it no place. */
bool tiff_ground_corners(TIFF *from, const pixel_map *map, pixel_point corners[3]);
