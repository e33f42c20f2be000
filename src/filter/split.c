#include "filter/split.h"

double split_bytes_moved(const filter_problem *problem, rank_split split, bool image_in_memory)
{
    const raster_shape *in = &problem->image;
    const double row = (double)(raster_planes(in) * in->w * in->value_bytes);
    const double bank = (double)problem->k * (double)problem->t *
                        (double)(problem->r * problem->s) * sizeof(double);
    const double halos = (split.spatial - 1) * (double)(problem->r - 1) * row;
    const double strips = (double)in->h * row + halos;
    const double broadcast = (split.filter - 1) * strips;
    const double handed_out = image_in_memory ? (strips - halos) * (1 - 1.0 / split.spatial) : 0;
    return halos + broadcast + handed_out + bank * (split.spatial - 1.0 / split.filter);
}
