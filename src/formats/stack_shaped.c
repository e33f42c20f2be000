/* tifffile's description: {"shape": [2, 3, 16, 16], "axes": "TZYX"}, with any other keys, or in old
 * files shape=(2, 3, 16, 16). */
#include <string.h>

#include "formats/stack.h"

enum { MOST_AXES = 64 }; /* NumPy's */

/* Python writes NaN, which is not JSON, so the keys that place the pixels are found without
 * parsing. tifffile puts the shape first. Empty if there is no such key. */
static slice text_after(const char *text, const char *quoted_key)
{
    const char *const key = strstr(text, quoted_key);
    return slice_trim(slice_of(key ? key + strlen(quoted_key) : ""));
}

static bool recognises(const char *text)
{
    return strncmp(text, "shape=(", 7) == 0 || (text[0] == '{' && strstr(text, "\"shape\":"));
}

bool stack_is_marked_truncated(const char *text)
{
    return recognises(text) && text_after(text, "\"truncated\":").start[0] == 't';
}

/* Returns the rank, or 0. */
static int read_shape(const char *text, int64_t *shape)
{
    slice rest = text_after(text, text[0] == '{' ? "\"shape\":" : "shape=");
    slice_cut(&rest, "[(");
    int rank = 0;
    for (slice sizes = slice_cut(&rest, "])"); sizes.length > 0; rank++)
        if (rank == MOST_AXES || !slice_to_sizes(slice_cut(&sizes, ","), &shape[rank], 1) ||
            shape[rank] == 0)
            return 0;
    return rank;
}

static slice read_names(const char *text, int rank)
{
    slice rest = text_after(text, "\"axes\":");
    slice_cut(&rest, "\"");
    const slice names = slice_cut(&rest, "\"");
    for (int64_t i = 0; i < names.length; i++)
        if (names.start[i] < 'A' || names.start[i] > 'Z')
            return (slice){0};
    return names.length == rank ? names : (slice){0};
}

/* Takes the axes of one page off the end of the shape, and with them any of size 1. Returns how
 * many are left, or -1 if they are not there. `plane` gets the places of the height and width. */
static int take_page(const stack_pages *pages, const int64_t *shape, int rank, int plane[2])
{
    const int64_t sizes[] = {pages->interleaved ? 1 : pages->samples, pages->h, pages->w,
                             pages->interleaved ? pages->samples : 1};
    for (int i = 3; i >= 0; i--) {
        const bool in_plane = i == 1 || i == 2;
        if (!in_plane && sizes[i] == 1)
            continue;
        while (rank > 0 && shape[rank - 1] == 1 && sizes[i] > 1)
            rank--;
        if (rank == 0 || shape[--rank] != sizes[i])
            return -1;
        if (in_plane)
            plane[i - 1] = rank;
    }
    return rank;
}

static pleat_status read_axes(stack_description *stack, pleat_error *error)
{
    int64_t shape[MOST_AXES];
    const int rank = read_shape(stack->text, shape);
    const slice names = read_names(stack->text, rank);
    int plane[2];
    const int leading = take_page(&stack->pages, shape, rank, plane);
    if (leading < 0 && stack_is_marked_truncated(stack->text))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "its ImageDescription tells of unlisted pages, in a shape that does not fit "
                    "the first; save the stack again");
    if (leading < 0)
        return PLEAT_OK;
    if (leading > MAX_STACK_RANK)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "its ImageDescription has a shape over the limit of %d axes; merge some",
                    PLEAT_MAX_RANK);
    if (names.start && memchr(names.start, 'Y', (size_t)leading) &&
        strchr("CS", names.start[plane[1]]))
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "its ImageDescription has the axes %.*s, but its pages are not Y by X; save it "
                    "with those two last",
                    SLICE_ARGS(names));
    for (int i = 0; i < leading; i++)
        stack_add_axis(&stack->axes, shape[i], names.start ? names.start[i] : (char)UNNAMED_AXIS);
    return PLEAT_OK;
}

static pleat_status read_shaped(stack_description *stack, pleat_error *error)
{
    TRY(read_axes(stack, error));
    json_t *all;
    const pleat_status parsed = json_parse(slice_of(stack->text), "the description", &all, NULL);
    if (parsed == PLEAT_ERROR_MEMORY)
        return FAIL_MEMORY(error, 16 * strlen(stack->text), "the description");
    if (parsed != PLEAT_OK)
        return PLEAT_OK;
    json_object_del(all, "shape");
    json_object_del(all, "axes");
    json_object_del(all, "truncated");
    json_decref(stack->facts);
    stack->facts = all;
    return PLEAT_OK;
}

static bool write_shaped(const stack_description *source, const raster_shape *result, json_t *facts,
                         text_buffer *text)
{
    const stack_axes *axes = &result->stack;
    if (axes->rank == 0 && json_object_size(facts) == 0)
        return true;
    json_t *shape = json_array();
    for (int i = 0; i < axes->rank; i++)
        shape = json_appended(shape, json_integer(axes->sizes[i]));
    if (result->has_channels && !result->interleaved)
        shape = json_appended(shape, json_integer(result->channels));
    shape = json_appended(json_appended(shape, json_integer(result->h)), json_integer(result->w));
    if (result->has_channels && result->interleaved)
        shape = json_appended(shape, json_integer(result->channels));
    char names[PLEAT_MAX_RANK + 2];
    snprintf(names, sizeof names, "%s%s", axes->names,
             !result->has_channels ? "YX"
             : result->interleaved ? "YXS"
                                   : "SYX");
    json_t *all = json_with(json_with(json_object(), "shape", shape), "axes", json_string(names));
    text->failed |= json_object_update(all, facts) != 0;
    char *const written = json_to_text(all, 17);
    text->failed |= !written;
    text_append(text, "%s", written ? written : "");
    free(written);
    return true;
}

const stack_dialect shaped_dialect = {recognises, read_shaped, write_shaped};
