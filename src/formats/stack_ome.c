/* OME-TIFF's description: XML in which each image's Pixels has the sizes and order of its axes, and
 * holds TiffData that say which page has which plane. */
#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"
#include "formats/stack.h"
#include "formats/xml.h"

static bool find(slice *rest, const char *name, xml_element *element)
{
    while (xml_next(rest, element))
        if (slice_equals(element->name, name))
            return true;
    return false;
}

static bool recognises(const char *text)
{
    slice rest = slice_of(text);
    xml_element root;
    return xml_next(&rest, &root) && slice_equals(root.name, "OME");
}

static int64_t count_along(const xml_element *element, const char *prefix, char axis,
                           int64_t absent)
{
    char name[8];
    snprintf(name, sizeof name, "%s%c", prefix, axis);
    return xml_count(element, name, absent);
}

/* Those of over one plane. False if the image is not of the pages' size. */
static bool read_axes(const xml_element *pixels, const stack_pages *pages, stack_axes *axes)
{
    const slice order = xml_attribute(pixels, "DimensionOrder"); /* from the fastest, as XYCZT */
    *axes = (stack_axes){0};
    if (order.length != 5 || xml_count(pixels, "SizeX", 0) != pages->w ||
        xml_count(pixels, "SizeY", 0) != pages->h)
        return false;
    for (int i = 4; i >= 2; i--) {
        const char name = order.start[i];
        const int64_t size =
            count_along(pixels, "Size", name, 0) / (name == 'C' ? pages->samples : 1);
        if (size < 1 || !strchr("CZT", name) || strchr(axes->names, name))
            return false;
        if (size > 1)
            stack_add_axis(axes, size, name);
    }
    return true;
}

/* Notes the pages of a TiffData in its image's part of `order`. False if they do not fit. */
static bool place_pages(const xml_element *data, const stack_axes *axes, int64_t pages,
                        int64_t *order)
{
    int64_t place = 0;
    for (int i = 0; i < axes->rank; i++) {
        const int64_t first = count_along(data, "First", axes->names[i], 0);
        if (first < 0 || first >= axes->sizes[i])
            return false;
        place = place * axes->sizes[i] + first;
    }
    const int64_t page = xml_count(data, "IFD", 0), room = stack_count(axes) - place;
    const int64_t unstated = xml_attribute(data, "IFD").start ? 1 : room;
    const int64_t count = xml_count(data, "PlaneCount", xml_count(data, "NumPlanes", unstated));
    if (page < 0 || count > min64(room, pages - page))
        return false;
    for (int64_t i = 0; i < count; i++) {
        if (order[place + i] >= 0)
            return false;
        order[place + i] = page + i;
    }
    return true;
}

/* False unless the images are alike, and have as many planes as the file has pages. A file that is
 * one of a set has fewer. */
static bool read_images(const stack_description *stack, stack_axes *axes, int64_t *order)
{
    const int64_t pages = stack->pages.count;
    int64_t images = 0;
    xml_element element;
    for (slice rest = slice_of(stack->text); xml_next(&rest, &element);) {
        if (slice_equals(element.name, "Pixels")) {
            const stack_axes before = *axes;
            if (!read_axes(&element, &stack->pages, axes) || stack_count(axes) > pages / ++images)
                return false;
            if (images > 1 && (strcmp(before.names, axes->names) != 0 ||
                               memcmp(before.sizes, axes->sizes, sizeof before.sizes) != 0))
                return false;
        } else if (images > 0 && slice_equals(element.name, "TiffData") &&
                   !place_pages(&element, axes, pages, order + (images - 1) * stack_count(axes))) {
            return false;
        }
    }
    if (images > 1)
        *axes = stack_repeated(axes, images);
    return stack_count(axes) == pages;
}

static bool has_each_page_once(const int64_t *order, int64_t *seen, int64_t pages)
{
    for (int64_t i = 0; i < pages; i++)
        if (order[i] < 0 || seen[order[i]]++)
            return false;
    return true;
}

static pleat_status read_ome(stack_description *stack, pleat_error *error)
{
    static const char *const facts[] = {
        "PhysicalSizeX", "PhysicalSizeXUnit", "PhysicalSizeY", "PhysicalSizeYUnit",
        "PhysicalSizeZ", "PhysicalSizeZUnit", "TimeIncrement", "TimeIncrementUnit"};
    slice rest = slice_of(stack->text);
    xml_element pixels;
    if (!find(&rest, "Pixels", &pixels))
        return PLEAT_OK;
    for (int i = 0; i < COUNT_OF(facts); i++)
        TRY(stack_add_fact(stack, facts[i], xml_attribute(&pixels, facts[i]), error));

    const int64_t pages = stack->pages.count;
    int64_t *const order = memory_zeroed(2 * pages, sizeof *order);
    if (!order)
        return FAIL_MEMORY(error, 16 * pages, "the description");
    for (int64_t i = 0; i < pages; i++)
        order[i] = -1;
    stack_axes axes = {0};
    if (read_images(stack, &axes, order) && has_each_page_once(order, order + pages, pages)) {
        stack->axes = axes;
        stack->order = order;
    } else {
        free(order);
    }
    return PLEAT_OK;
}

static void copy_attribute(const xml_element *element, const char *name, text_buffer *text)
{
    const slice value = xml_attribute(element, name);
    if (value.start)
        text_append(text, " %s=%c%.*s%c", name, value.start[-1], (int)value.length, value.start,
                    value.start[-1]);
}

/* Without what they hold, which points to parts that a result does not have. */
static void copy_elements(slice rest, const char *name, text_buffer *text)
{
    for (xml_element element; find(&rest, name, &element);)
        text_append(text, "<%s %.*s/>", name, (int)element.attributes.length,
                    element.attributes.start ? element.attributes.start : "");
}

static int64_t size_along(const stack_axes *axes, char name)
{
    const char *const found = strchr(axes->names, name);
    return found ? axes->sizes[found - axes->names] : 1;
}

/* The attributes that say how a result's pixels are stored. */
static void describe_pixels(const raster_shape *result, text_buffer *text)
{
    const element_type type = result->integers;
    const stack_axes *axes = &result->stack;
    if (type.size > 0)
        text_append(text, " Type=\"%sint%d\"", type.kind == ELEMENT_SIGNED ? "" : "u",
                    8 * type.size);
    else
        text_append(text, " Type=\"%s\"", result->value_bytes == 8 ? "double" : "float");
    text_append(text,
                " BigEndian=\"false\" Interleaved=\"%s\" SizeX=\"%" PRId64 "\" SizeY=\"%" PRId64
                "\" DimensionOrder=\"XY",
                result->interleaved ? "true" : "false", result->w, result->h);
    for (int i = axes->rank - 1; i >= 0; i--)
        text_append(text, "%c", axes->names[i]);
    for (const char *name = "CZT"; *name; name++)
        if (!strchr(axes->names, *name))
            text_append(text, "%c", *name);
    text_append(text, "\" SizeZ=\"%" PRId64 "\" SizeC=\"%" PRId64 "\" SizeT=\"%" PRId64 "\"",
                size_along(axes, 'Z'), size_along(axes, 'C') * result->channels,
                size_along(axes, 'T'));
}

/* What is said of channels and planes is kept if the result has the same ones. */
static bool write_ome(const stack_description *source, const raster_shape *result, json_t *facts,
                      text_buffer *text)
{
    slice rest = slice_of(source->text);
    xml_element image, pixels;
    if (!source->order || result->stack.names[0] == UNNAMED_AXIS || !find(&rest, "Image", &image) ||
        !find(&rest, "Pixels", &pixels))
        return false;
    const int64_t channels = size_along(&result->stack, 'C');
    const bool same_channels =
        result->channels == source->pages.samples && channels == size_along(&source->axes, 'C');
    text_append(text, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>"
                      "<OME xmlns=\"http://www.openmicroscopy.org/Schemas/OME/2016-06\">"
                      "<Image ID=\"Image:0\"");
    copy_attribute(&image, "Name", text);
    text_append(text, "><Pixels ID=\"Pixels:0\"");
    describe_pixels(result, text);
    for (void *at = json_object_iter(facts); at; at = json_object_iter_next(facts, at)) {
        text_append(text, " %s=\"", json_object_iter_key(at));
        stack_append_fact(text, json_object_iter_value(at));
        text_append(text, "\"");
    }
    text_append(text, ">");
    if (same_channels)
        copy_elements(rest, "Channel", text);
    for (int64_t c = 0; !same_channels && c < channels; c++)
        text_append(text, "<Channel ID=\"Channel:0:%" PRId64 "\" SamplesPerPixel=\"%" PRId64 "\"/>",
                    c, result->channels);
    text_append(text, "<TiffData IFD=\"0\" PlaneCount=\"%" PRId64 "\"/>", result->pages);
    if (same_channels && result->pages == source->pages.count)
        copy_elements(rest, "Plane", text);
    text_append(text, "</Pixels></Image></OME>");
    return true;
}

const stack_dialect ome_dialect = {recognises, read_ome, write_ome};
