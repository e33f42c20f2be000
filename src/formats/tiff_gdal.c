#include "formats/tiff_gdal.h"

#include <ctype.h>
#include <float.h>
#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "formats/xml.h"

/* As C libraries have printed numbers: also -inf, nan and 1.#QNAN, or with a decimal comma. */
static bool read_number(slice text, double *value)
{
    char plain[128] = {0};
    for (int64_t i = 0; i < min64(text.length, COUNT_OF(plain) - 1); i++)
        plain[i] = (char)(text.start[i] == ',' ? '.' : tolower((unsigned char)text.start[i]));
    if (strstr(plain, "nan") || strstr(plain, "#ind"))
        *value = NAN;
    else if (strstr(plain, "inf"))
        *value = plain[0] == '-' ? -INFINITY : INFINITY;
    else
        return text.length < COUNT_OF(plain) && slice_to_real(slice_of(plain), value);
    return true;
}

pleat_status gdal_no_data(const char *path, slice text, element_type type, double *value,
                          pleat_error *error)
{
    if (!read_number(text, value))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: its GDAL_NODATA is '%.*s', not a number; correct or remove that tag", path,
                    SLICE_ARGS(text));
    if (type.kind == ELEMENT_FLOAT && type.size == 4)
        *value =
            fabs(fabs(*value) / FLT_MAX - 1) < 0.001 ? copysign(FLT_MAX, *value) : (float)*value;
    if (type.kind == ELEMENT_FLOAT && type.size == 2 && fabs(*value) < 65519)
        *value = element_to_double(type, &(uint16_t){half_of_float((float)*value)});
    return PLEAT_OK;
}

/* Where the item's role has its value go; NULL for any other item. */
static double *scaling_of(const xml_element *item, double *scale, double *offset)
{
    const slice role = xml_attribute(item, "role");
    return slice_equals(role, "scale") ? scale : slice_equals(role, "offset") ? offset : NULL;
}

pleat_status gdal_scaling(const char *path, slice metadata, int64_t sample, double *scale,
                          double *offset, pleat_error *error)
{
    for (xml_element item; xml_next(&metadata, &item);) {
        double *const value = scaling_of(&item, scale, offset);
        if (value && xml_count(&item, "sample", -1) == sample && !read_number(item.text, value))
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s: its GDAL_METADATA has '%.*s' for a scale or offset; correct that tag",
                        path, SLICE_ARGS(item.text));
    }
    return PLEAT_OK;
}

static bool holds_for_result(const xml_element *item)
{
    slice name = xml_attribute(item, "name");
    double unused;
    return slice_equals(item->name, "Item") && name.start && !scaling_of(item, &unused, &unused) &&
           !slice_equals(slice_cut(&name, "_"), "STATISTICS") &&
           !xml_attribute(item, "domain").start;
}

void gdal_carry_metadata(slice metadata, text_buffer *text)
{
    for (xml_element item; xml_next(&metadata, &item);)
        if (holds_for_result(&item))
            text_append(text, "%s  <Item %.*s>%.*s</Item>\n",
                        text->length ? "" : "<GDALMetadata>\n", (int)item.attributes.length,
                        item.attributes.start, (int)item.text.length,
                        item.text.length ? item.text.start : "");
    if (text->length)
        text_append(text, "</GDALMetadata>\n");
}
