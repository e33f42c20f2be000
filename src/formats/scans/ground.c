/* Whether two GeoTIFFs lie in the same place. */
#include <math.h>

#include "formats/scans/source.h"
#include "formats/tiff_geometry.h"
#include "formats/tiff_reader.h"

static bool find_corners(const scan *image, pixel_point corners[3])
{
    const tiff_reader *tiff = scan_first_file(image)->source->tiff.tiff;
    if (!tiff)
        return false;
    const tiff_layout *p = &tiff->decoders->layout;
    const pixel_map map = pixel_map_of(turn_of_orientation(p->orientation), p->h, p->w);
    return tiff_ground_corners(tiff->decoders->tiff, &map, corners);
}

static double distance(pixel_point a, pixel_point b)
{
    return hypot(a.x - b.x, a.y - b.y);
}

pleat_status scan_check_same_ground(const scan *first, const scan *other, pleat_error *error)
{
    /* Programs differ by half a pixel each way on whether a tie is a corner or a centre. */
    const double slack = 0.75;
    pixel_point own[3], others[3];
    if (!find_corners(first, own) || !find_corners(other, others))
        return PLEAT_OK;
    const double pixel = fmax(distance(own[0], own[1]) / (double)first->shape.w,
                              distance(own[0], own[2]) / (double)first->shape.h);
    double most = 0;
    for (int i = 0; i < 3; i++)
        most = fmax(most, distance(own[i], others[i]) / pixel);
    return most <= slack
               ? PLEAT_OK
               : FAIL(
                     error, PLEAT_ERROR_DATA,
                     "%s: its geographic tags put a corner %.0f pixels from that of %s; warp it to "
                     "that grid, or remove its tags if the two match pixel by pixel",
                     other->path, most, first->path);
}
