#include "formats/stack.h"

pleat_status stack_read(const char *text, const stack_pages *pages, stack_description *stack,
                        pleat_error *error)
{
    static const stack_dialect *const dialects[] = {&imagej_dialect, &shaped_dialect, &ome_dialect};
    *stack = (stack_description){.text = text, .pages = *pages, .scale = 1};
    for (int i = 0; i < COUNT_OF(dialects) && !stack->dialect; i++)
        stack->dialect = dialects[i]->recognises(text) ? dialects[i] : NULL;
    if (!stack->dialect)
        return PLEAT_OK;
    stack->facts = json_object();
    return stack->facts ? stack->dialect->read(stack, error)
                        : FAIL_MEMORY(error, KIB, "the description");
}

void stack_free(stack_description *stack)
{
    free(stack->order);
    json_decref(stack->facts);
    *stack = (stack_description){0};
}

/* JSON must be UTF-8. Other bytes are Latin-1, and get the escapes that ImageJ reads. */
static json_t *string_of(slice value)
{
    text_buffer text = {0};
    text_append(&text, "%.*s", (int)value.length, value.start);
    if (!text.failed && !is_utf8(text.chars)) {
        text.length = 0;
        for (int64_t i = 0; i < value.length; i++) {
            const unsigned char c = (unsigned char)value.start[i];
            text_append(&text, c < 0x80 ? "%c" : "\\u%04X", c);
        }
    }
    json_t *string = text.failed ? NULL : json_string(text.chars);
    free(text.chars);
    return string;
}

pleat_status stack_add_fact(stack_description *stack, const char *key, slice value,
                            pleat_error *error)
{
    double number;
    if (value.start && json_object_set_new(stack->facts, key,
                                           slice_to_real(value, &number) ? json_real(number)
                                                                         : string_of(value)) != 0)
        return FAIL_MEMORY(error, value.length + KIB, "the description");
    return PLEAT_OK;
}

void stack_append_fact(text_buffer *text, const json_t *value)
{
    if (json_is_string(value))
        text_append(text, "%s", json_string_value(value));
    else
        text_append(text, "%s", format_real(json_number_value(value)).chars);
}

/* The facts about x and y follow the pixels. `facts` starts as a copy of `stored`. */
static bool move_facts(json_t *facts, const json_t *stored, const pixel_map *map)
{
    static const char *const pairs[][2] = {{"PhysicalSizeX", "PhysicalSizeY"},
                                           {"PhysicalSizeXUnit", "PhysicalSizeYUnit"},
                                           {"unit", "yunit"}};
    /* ImageJ's unit is y's too, unless y has its own. */
    const int64_t count = map->turn.swap ? COUNT_OF(pairs) - !json_object_get(stored, "yunit") : 0;
    for (int i = 0; i < 2 * count; i++) {
        json_t *other = json_object_get(stored, pairs[i / 2][1 - i % 2]);
        if (!other)
            json_object_del(facts, pairs[i / 2][i % 2]);
        else if (json_object_set(facts, pairs[i / 2][i % 2], other) != 0)
            return false;
    }
    const json_t *z = json_object_get(stored, "zorigin");
    if (json_is_number(z) && map->behind != 0 &&
        json_object_set_new(facts, "zorigin",
                            json_real(json_number_value(z) - (double)map->behind)) != 0)
        return false;
    const json_t *x = json_object_get(stored, "xorigin"), *y = json_object_get(stored, "yorigin");
    const pixel_point origin =
        point_in_result(map, (pixel_point){json_number_value(x), json_number_value(y)}, 0.5);
    return (!x && !y) || (json_object_set_new(facts, "xorigin", json_real(origin.x)) == 0 &&
                          json_object_set_new(facts, "yorigin", json_real(origin.y)) == 0);
}

static bool zoom_facts(json_t *facts, const pixel_map *map)
{
    /* ImageJ leaves out a spacing of 1. */
    if (map->zoom.z != 1 && json_object_get(facts, "unit") && !json_object_get(facts, "spacing") &&
        json_object_set_new(facts, "spacing", json_real(1)) != 0)
        return false;
    const char *const keys[] = {"PhysicalSizeX", "PhysicalSizeY", "PhysicalSizeZ", "spacing"};
    const double zooms[] = {map->zoom.x, map->zoom.y, map->zoom.z, map->zoom.z};
    for (int i = 0; i < COUNT_OF(keys); i++) {
        const json_t *size = json_object_get(facts, keys[i]);
        if (json_is_number(size) && zooms[i] != 1 &&
            json_object_set_new(facts, keys[i], json_real(json_number_value(size) / zooms[i])) != 0)
            return false;
    }
    return true;
}

void stack_write(const stack_description *source, const raster_shape *result, const pixel_map *map,
                 text_buffer *text)
{
    json_t *facts = json_object();
    if (!facts ||
        (source->facts && (json_object_update(facts, source->facts) != 0 ||
                           !move_facts(facts, source->facts, map) || !zoom_facts(facts, map))))
        text->failed = true;
    else if (!source->dialect || !source->dialect->write(source, result, facts, text))
        shaped_dialect.write(source, result, facts, text);
    json_decref(facts);
}
