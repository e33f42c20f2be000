/* The size of a TIFF's voxels, from the description of ImageJ, OME or Aperio, or from GeoTIFF's
 * tags. A bare resolution is a size for printing, and is not taken. */
#include <math.h>

#include "formats/directory.h"
#include "formats/scans/source.h"
#include "formats/tiff_geometry.h"
#include "formats/tiff_reader.h"

/* 0 for pixels, inches and all that is unknown. */
static double millimetres_in(const char *unit)
{
    static const struct {
        const char *names;
        double millimetres;
    } units[] = {
        {"angstrom \xc3\x85 \\u00C5", 1e-7},
        {"nm nanometer nanometre", 1e-6},
        {"um micron microns micrometer micrometre \xc2\xb5m \xce\xbcm \\u00B5m &#181;m &#xB5;m",
         1e-3},
        {"mm millimeter millimetre", 1},
        {"cm centimeter centimetre", 10},
        {"m meter metre", 1000},
    };
    for (int i = 0; unit && i < COUNT_OF(units); i++)
        if (is_among(unit, units[i].names))
            return units[i].millimetres;
    return 0;
}

static const char *text_of(const json_t *facts, const char *key, const char *absent)
{
    const char *const text = json_string_value(json_object_get(facts, key));
    return text ? text : absent;
}

static void find_in_ome(const json_t *facts, double spacing[SPATIAL_AXES])
{
    static const char *const keys[][2] = {{"PhysicalSizeZ", "PhysicalSizeZUnit"},
                                          {"PhysicalSizeY", "PhysicalSizeYUnit"},
                                          {"PhysicalSizeX", "PhysicalSizeXUnit"}};
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        spacing[axis] = json_number_value(json_object_get(facts, keys[axis][0])) *
                        millimetres_in(text_of(facts, keys[axis][1], "um"));
}

static double pixel_size(TIFF *tiff, uint32_t tag)
{
    float pixels = 0;
    TIFFGetField(tiff, tag, &pixels);
    return pixels > 0 ? 1.0 / pixels : 0;
}

/* ImageJ leaves out a spacing of 1, and the units that are the same as x's. */
static void find_in_imagej(TIFF *tiff, const json_t *facts, double spacing[SPATIAL_AXES])
{
    const char *const unit = text_of(facts, "unit", NULL);
    const json_t *const step = json_object_get(facts, "spacing");
    spacing[AXIS_D] =
        (step ? fabs(json_number_value(step)) : 1) * millimetres_in(text_of(facts, "zunit", unit));
    spacing[AXIS_H] =
        pixel_size(tiff, TIFFTAG_YRESOLUTION) * millimetres_in(text_of(facts, "yunit", unit));
    spacing[AXIS_W] = pixel_size(tiff, TIFFTAG_XRESOLUTION) * millimetres_in(unit);
}

/* Its description has fields such as |MPP = 0.499|, in microns for a pixel. */
static void find_in_slide(const char *description, double spacing[SPATIAL_AXES])
{
    for (slice rest = slice_of(description); rest.start;) {
        slice field = slice_cut(&rest, "|");
        double microns;
        if (slice_equals(slice_trim(slice_cut(&field, "=")), "MPP") && field.start &&
            slice_to_real(slice_trim(field), &microns))
            spacing[AXIS_H] = spacing[AXIS_W] = microns / 1000;
    }
}

void scan_find_tiff_spacing(const raster *tiff, char depth_axis, double spacing[SPATIAL_AXES])
{
    const tiff_decoder *d = tiff->tiff->decoders;
    const stack_description *stack = &tiff->tiff->stack;
    if (stack->dialect == &ome_dialect) {
        find_in_ome(stack->facts, spacing);
    } else if (stack->dialect == &imagej_dialect) {
        find_in_imagej(d->tiff, stack->facts, spacing);
    } else if (tiff_is_slide(tiff->tiff)) {
        find_in_slide(tiff->tiff->description.chars, spacing);
    } else {
        const pixel_point metres = tiff_ground_spacing(d->tiff);
        spacing[AXIS_H] = 1000 * metres.y;
        spacing[AXIS_W] = 1000 * metres.x;
    }
    if (turn_of_orientation(d->layout.orientation).swap) {
        const double stored_height = spacing[AXIS_H];
        spacing[AXIS_H] = spacing[AXIS_W];
        spacing[AXIS_W] = stored_height;
    }
    if (depth_axis != 'Z' && depth_axis != UNNAMED_AXIS)
        spacing[AXIS_D] = 0;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        spacing[axis] = isfinite(spacing[axis]) && spacing[axis] > 0 ? spacing[axis] : 0;
}
