/* ImageJ's description: lines such as images=12, channels=2, slices=3 and spacing=0.5. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "formats/stack.h"

static const char axis_names[] = "CZT";
static const char *const axis_keys[] = {"channels", "slices", "frames"};

static bool recognises(const char *text)
{
    return strncmp(text, "ImageJ=", 7) == 0 || strncmp(text, "SCIFIO=", 7) == 0;
}

/* Its `start` is NULL if there is no such line. */
static slice value_of(const char *text, const char *key)
{
    for (slice rest = slice_of(text); rest.start;) {
        slice line = slice_cut_line(&rest);
        if (slice_equals(slice_trim(slice_cut(&line, "=")), key))
            return slice_trim(line);
    }
    return (slice){0};
}

static int64_t count_of(const char *text, const char *key)
{
    int64_t count;
    return slice_to_sizes(value_of(text, key), &count, 1) ? max64(count, 1) : 1;
}

/* The axes, from the fastest on. */
static const char *order_of(const char *text)
{
    static const char *const orders[] = {"czt", "ctz", "zct", "ztc", "tcz", "tzc"};
    const slice given = value_of(text, "order");
    for (int i = 0; i < COUNT_OF(orders); i++)
        if (slice_equals(given, orders[i]))
            return orders[i];
    return orders[0];
}

static stack_axes axes_of(const char *text, const stack_pages *pages)
{
    int64_t sizes[3], images = count_of(text, "images");
    for (int i = 0; i < 3; i++)
        sizes[i] = count_of(text, axis_keys[i]);
    /* Bio-Formats counts the samples of a pixel as channels. */
    if (sizes[0] == pages->samples && sizes[0] > 1 && sizes[1] * sizes[2] == pages->count)
        sizes[0] = images = 1;
    stack_axes axes = {0};
    const char *const order = order_of(text);
    for (int i = 2; i >= 0; i--) {
        const char *const name = strchr(axis_names, toupper(order[i]));
        if (name && sizes[name - axis_names] > 1)
            stack_add_axis(&axes, sizes[name - axis_names], *name);
    }
    const int64_t repeats = images / stack_count(&axes);
    return repeats > 1 ? stack_repeated(&axes, repeats) : axes;
}

static pleat_status read_imagej(stack_description *stack, pleat_error *error)
{
    /* The range on display is not among them, since a result has another. */
    static const char *const facts[] = {"hyperstack", "order",   "mode",    "unit",      "yunit",
                                        "zunit",      "tunit",   "spacing", "finterval", "fps",
                                        "loop",       "xorigin", "yorigin", "zorigin"};
    stack->axes = axes_of(stack->text, &stack->pages);
    /* Calibration function 0 is a straight line, by which ImageJ also stores signed pixels. */
    double offset, scale;
    if (slice_equals(value_of(stack->text, "cf"), "0") &&
        slice_to_real(value_of(stack->text, "c0"), &offset) &&
        slice_to_real(value_of(stack->text, "c1"), &scale)) {
        stack->offset = offset;
        stack->scale = scale;
    }
    for (int i = 0; i < COUNT_OF(facts); i++)
        TRY(stack_add_fact(stack, facts[i], value_of(stack->text, facts[i]), error));
    return PLEAT_OK;
}

/* ImageJ has no RGB of floats, and no room for another axis. */
static bool write_imagej(const stack_description *source, const raster_shape *result, json_t *facts,
                         text_buffer *text)
{
    const stack_axes *axes = &result->stack;
    const bool is_rgb = result->channels == 3 && result->integers.size == 1 && result->interleaved;
    if ((result->channels > 1 && !is_rgb) || (axes->rank > 1 && axes->names[0] == UNNAMED_AXIS))
        return false;
    if (strcmp(axes->names, source->axes.names) != 0) {
        json_object_del(facts, "order");
        json_object_del(facts, "mode");
    }
    text_append(text, "ImageJ=1.11a\nimages=%" PRId64 "\n", result->pages);
    for (int i = 0; i < 3; i++) {
        const char *const name = strchr(axes->names, axis_names[i]);
        if (name)
            text_append(text, "%s=%" PRId64 "\n", axis_keys[i], axes->sizes[name - axes->names]);
    }
    for (void *at = json_object_iter(facts); at; at = json_object_iter_next(facts, at)) {
        text_append(text, "%s=", json_object_iter_key(at));
        stack_append_fact(text, json_object_iter_value(at));
        text_append(text, "\n");
    }
    return true;
}

const stack_dialect imagej_dialect = {recognises, read_imagej, write_imagej};
