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

/* Gives channels, height, width and depth. */
static bool parse_shape(const char *text, int64_t shape[4])
{
    int64_t sizes[4];
    int count = 0;
    char *end;
    do {
        sizes[count] = strtoll(text, &end, 10);
        if (sizes[count++] < 1)
            return false;
        text = end + 1;
    } while (*end == 'x' && count < 4);
    shape[3] = count == 4 ? sizes[1] : 0;
    shape[0] = count >= 3 ? sizes[0] : 0;
    shape[1] = sizes[count > 1 ? count - 2 : 0];
    shape[2] = sizes[count - 1];
    return !*end;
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
