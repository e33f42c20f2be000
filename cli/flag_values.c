/* From the text of a flag's value to its field of `arguments`. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "flags.h"

/* Units are powers of 1024, as in 48K, 48KiB or 1.5G. */
static bool parse_bytes(const char *text, int64_t *bytes)
{
    static const char units[] = "KMGT";
    char *unit;
    double value = strtod(text, &unit);
    const bool has_digits = unit != text;
    const char *power = *unit ? strchr(units, *unit & ~0x20) : NULL;
    if (power && *power) {
        value = ldexp(value, 10 * (int)(power - units + 1));
        unit += 1 + (unit[1] == 'i');
    }
    if (!has_digits || (*unit && strcasecmp(unit, "B") != 0) || !(value >= 0 && value < 0x1p62))
        return false;
    *bytes = (int64_t)value;
    return true;
}

static int64_t choice_index(const char *choices, const char *text, size_t text_length)
{
    for (int64_t index = 0;; index++) {
        const size_t length = strcspn(choices, "|");
        if (text_length == length && strncmp(choices, text, length) == 0)
            return index;
        if (!choices[length])
            return NOT_GIVEN;
        choices += length + 1;
    }
}

static bool parse_set(const char *choices, const char *text, int64_t *bits)
{
    *bits = 0;
    for (const char *word = text; strcmp(text, "none") != 0; word += strcspn(word, ",") + 1) {
        const int64_t index = choice_index(choices, word, strcspn(word, ","));
        if (index == NOT_GIVEN)
            return false;
        *bits |= (int64_t)1 << index;
        if (!strchr(word, ','))
            break;
    }
    return true;
}

/* Up to `most` sizes, joined by x. Returns their count, or 0 if the text is something else. */
static int parse_sizes(const char *text, int most, int64_t *sizes)
{
    int count = 0;
    char *end;
    do {
        sizes[count] = strtoll(text, &end, 10);
        if (sizes[count++] < 1)
            return 0;
        text = end + 1;
    } while (*end == 'x' && count < most);
    return *end ? 0 : count;
}

/* Gives channels, height, width and depth. */
static bool parse_shape(const char *text, int64_t shape[4])
{
    int64_t sizes[4];
    const int count = parse_sizes(text, 4, sizes);
    if (count == 0)
        return false;
    shape[3] = count == 4 ? sizes[1] : 0;
    shape[0] = count >= 3 ? sizes[0] : 0;
    shape[1] = sizes[count > 1 ? count - 2 : 0];
    shape[2] = sizes[count - 1];
    return true;
}

static bool parse_patch(const char *text, int64_t patch[3])
{
    int64_t sizes[3];
    const int count = parse_sizes(text, 3, sizes);
    for (int axis = 0; axis < 3; axis++)
        patch[axis] = axis + count >= 3 ? sizes[axis + count - 3] : 0;
    return count > 0;
}

/* A grey colour is its level. */
static bool parse_label(const char *text, int64_t *label)
{
    const bool is_colour = text[0] == '#';
    char *end;
    *label = strtoll(text + is_colour, &end, is_colour ? 16 : 10);
    if (!is_colour)
        return end != text && !*end && *label > -PLEAT_LABEL_COLOUR && *label < PLEAT_LABEL_COLOUR;
    if (strspn(text + 1, "0123456789abcdefABCDEF") != 6 || text[7])
        return false;
    *label = *label % 0x010101 == 0 ? *label & 0xff : PLEAT_LABEL_COLOUR + *label;
    return true;
}

/* Units are powers of 1000, as in 340M or 2.5T. */
static bool parse_figure(const char *text, double *value)
{
    static const char units[] = "KMGTP";
    char *unit;
    *value = strtod(text, &unit);
    const char *power = *unit ? strchr(units, *unit == 'k' ? 'K' : *unit) : NULL;
    if (power)
        *value *= pow(1000, (double)(power - units + 1));
    return !unit[power != NULL] && isfinite(*value) && *value > 0;
}

void clear_flag(const flag *f, arguments *args)
{
    void *field = (char *)args + f->offset;
    if (f->kind == REAL || f->kind == FIGURE)
        *(double *)field = NOT_GIVEN;
    else if (f->kind >= POSITIVE && f->kind <= SET)
        *(int64_t *)field = NOT_GIVEN;
    else if (f->kind == LABEL)
        *(int64_t *)field = NO_LABEL;
}

const char *set_flag(const flag *f, const char *text, arguments *args)
{
    void *field = (char *)args + f->offset;
    char *end;
    errno = 0;
    switch (f->kind) {
    case SWITCH:
        *(bool *)field = true;
        return text ? "no value" : NULL;
    case TEXT:
    case INPUT:
    case OUTPUT:
    case DUMP:
        *(const char **)field = text;
        return text[0] ? NULL : "a value that is not empty";
    case BYTES:
        return parse_bytes(text, field) ? NULL : "a size such as 65536, 48K or 2G";
    case CHOICE:
        *(int64_t *)field = choice_index(f->value, text, strlen(text));
        return *(int64_t *)field == NOT_GIVEN ? f->value : NULL;
    case SET:
        return parse_set(f->value, text, field)
                   ? NULL
                   : "none, or some of the choices in --help joined by commas";
    case SHAPE:
        return parse_shape(text, field) ? NULL
                                        : "a size such as 224, 96x128, 1x96x128 or 1x64x96x96";
    case PATCH:
        return parse_patch(text, field) ? NULL : "a size such as 128, 256x320 or 40x56x40";
    case LABEL:
        return parse_label(text, field) ? NULL
                                        : "a number such as 255, or a colour such as '#e0e0c0'";
    case FIGURE:
        return parse_figure(text, field) ? NULL : "a finite number above 0, such as 0.5, 2e9 or 2G";
    case REAL:
        *(double *)field = strtod(text, &end);
        return end == text || *end || !isfinite(*(double *)field) || *(double *)field < 0
                   ? "a finite number, 0 or more"
                   : NULL;
    default:
        *(int64_t *)field = strtoll(text, &end, 10);
        if (end != text && !*end && !errno && *(int64_t *)field >= (f->kind == POSITIVE))
            return NULL;
        if (errno == ERANGE && !*end && *(int64_t *)field > 0)
            return "a smaller number, under 2^63";
        return f->kind == POSITIVE ? "a whole number above 0" : "a whole number, 0 or more";
    }
}
