#include "graph/settings.h"

#include <stdio.h>

enum { MOST_NUMBERS = 2 * SPATIAL_AXES };

/* Descriptions spell a signal and a vector as an image, with a height and a width. */
static int spelt_axes(int axes)
{
    return axes == SPATIAL_AXES ? SPATIAL_AXES : 2;
}

static bool is_per_axis(const setting *s)
{
    return s->axis_step > 0;
}

/* Points at the whole numbers of a setting in the order of a description, where pads come first
 * before each axis and then after each. Returns how many there are. */
static int numbers_of(const setting *s, const node *n, int axes, int64_t *numbers[MOST_NUMBERS])
{
    if (!is_per_axis(s)) {
        numbers[0] = setting_number(s, n);
        return 1;
    }
    int count = 0;
    for (int end = 0; end <= (s->kind == SETTING_PADS); end++)
        for (int axis = SPATIAL_AXES - spelt_axes(axes); axis < SPATIAL_AXES; axis++)
            numbers[count++] =
                setting_number(s, n) + (size_t)axis * s->axis_step / sizeof(int64_t) + end;
    return count;
}

/* The same for real numbers. */
static int reals_of(const setting *s, const node *n, int axes, double *reals[MOST_NUMBERS])
{
    int64_t *places[MOST_NUMBERS];
    const int count = numbers_of(s, n, axes, places);
    for (int i = 0; i < count; i++)
        reals[i] = (double *)places[i];
    return count;
}

void settings_reset(const setting *list, node *n)
{
    for (const setting *s = list; s && s->key; s++) {
        int64_t *numbers[MOST_NUMBERS];
        double *reals[MOST_NUMBERS];
        if (s->kind == SETTING_REAL)
            for (int i = reals_of(s, n, SPATIAL_AXES, reals); i-- > 0;)
                *reals[i] = s->usual;
        else
            for (int i = numbers_of(s, n, SPATIAL_AXES, numbers); i-- > 0;)
                *numbers[i] = (int64_t)s->usual;
    }
}

const setting *setting_named(const setting *list, slice key)
{
    for (const setting *s = list; s && s->key; s++)
        if (slice_equals(key, s->key))
            return s;
    return NULL;
}

const setting *setting_of_kind(const setting *list, setting_kind kind)
{
    for (const setting *s = list; s && s->key; s++)
        if (s->kind == kind)
            return s;
    return NULL;
}

/* One number for a signal is for its length alone, and its height keeps the usual value. */
static bool is_signal_height(const setting *s, int axes, int index)
{
    return axes == 1 && is_per_axis(s) && index % 2 == 0;
}

/* Fewer numbers than the setting has repeat, as in pad=1. */
static pleat_status parse_numbers(const setting *s, slice value, int axes, node *n,
                                  pleat_error *error)
{
    static const char *const longer_forms[MOST_NUMBERS + 1] = {"",
                                                               "",
                                                               ", or two as in 2x1",
                                                               ", or three as in 1x2x2",
                                                               ", or four as in 0x0x1x1",
                                                               "",
                                                               ", or six as in 0x0x0x0x1x1"};
    int64_t *numbers[MOST_NUMBERS], given[MOST_NUMBERS];
    const int wanted = numbers_of(s, n, axes, numbers),
              count = slice_to_sizes(value, given, wanted);
    const bool takes_zero = s->kind == SETTING_PADS || s->may_be_zero;
    bool valid = count == 1 || count == wanted || count == spelt_axes(axes);
    for (int i = 0; i < wanted && valid; i++) {
        if (count == 1 && is_signal_height(s, axes, i))
            continue;
        *numbers[i] = given[i % count];
        valid = takes_zero || *numbers[i] > 0;
    }
    return valid ? PLEAT_OK
                 : FAIL(error, PLEAT_ERROR_ARGUMENT, "%s takes a whole number%s%s, not '%.*s'",
                        s->key, takes_zero ? "" : " above 0", longer_forms[wanted],
                        SLICE_ARGS(value));
}

static pleat_status parse_reals(const setting *s, slice value, int axes, node *n,
                                pleat_error *error)
{
    double *reals[MOST_NUMBERS], given[MOST_NUMBERS];
    const int wanted = reals_of(s, n, axes, reals);
    int count = 0;
    bool valid = true;
    for (slice rest = value; rest.start && valid; count++)
        valid = count < wanted && slice_to_real(slice_cut(&rest, "x"), &given[count]);
    if (!valid || (count != 1 && count != wanted))
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "%s takes a number such as 0.1 or 1e-5%s, not '%.*s'", s->key,
                    wanted > 1 ? ", or one for each axis as in 2x1.5" : "", SLICE_ARGS(value));
    for (int i = 0; i < wanted; i++)
        if (count > 1 || !is_signal_height(s, axes, i))
            *reals[i] = given[i % count];
    return PLEAT_OK;
}

static sizes_text format_reals(const setting *s, const node *n, int axes)
{
    double *reals[MOST_NUMBERS];
    const int count = reals_of(s, n, axes, reals);
    bool alike = true;
    for (int i = 0; i < count; i++)
        alike = alike && *reals[i] == (is_signal_height(s, axes, i) ? s->usual : *reals[count - 1]);
    sizes_text text = {""};
    for (int i = alike ? count - 1 : 0; i < count; i++) {
        const size_t length = strlen(text.chars);
        snprintf(text.chars + length, sizeof text.chars - length, "%s%.40s", length ? "x" : "",
                 format_real(*reals[i]).chars);
    }
    return text;
}

static pleat_status parse_word(const setting *s, slice value, node *n, pleat_error *error)
{
    *setting_number(s, n) = 0;
    for (slice rest = slice_of(s->words); rest.start; ++*setting_number(s, n)) {
        const slice word = slice_cut(&rest, " ");
        if (word.length == value.length &&
            memcmp(word.start, value.start, (size_t)word.length) == 0)
            return PLEAT_OK;
    }
    return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s is not '%.*s', but one of: %s", s->key,
                SLICE_ARGS(value), s->words);
}

static sizes_text format_word(const setting *s, const node *n)
{
    slice rest = slice_of(s->words), word = slice_cut(&rest, " ");
    for (int64_t i = 0; i < *setting_number(s, n); i++)
        word = slice_cut(&rest, " ");
    sizes_text text;
    snprintf(text.chars, sizeof text.chars, "%.*s", SLICE_ARGS(word));
    return text;
}

static pleat_status parse_list(const setting *s, slice value, node *n, pleat_error *error)
{
    number_list *list = (number_list *)setting_number(s, n);
    list->count = slice_to_sizes(value, list->at, MAX_LIST_NUMBERS);
    bool valid = list->count > 0;
    for (int i = 0; i < list->count; i++)
        valid = valid && list->at[i] > 0;
    return valid ? PLEAT_OK
                 : FAIL(error, PLEAT_ERROR_ARGUMENT,
                        "%s takes up to %d whole numbers above 0, as in 2x3x1, not '%.*s'", s->key,
                        MAX_LIST_NUMBERS, SLICE_ARGS(value));
}

pleat_status setting_parse(const setting *s, slice value, int axes, int64_t classes, node *n,
                           pleat_error *error)
{
    if (s->kind == SETTING_REAL)
        return parse_reals(s, value, axes, n, error);
    if (s->kind == SETTING_WORD || s->kind == SETTING_LIST)
        return (s->kind == SETTING_WORD ? parse_word : parse_list)(s, value, n, error);
    if (s->kind == SETTING_YES_NO) {
        *setting_number(s, n) = slice_equals(value, "yes");
        return slice_equals(value, "yes") || slice_equals(value, "no")
                   ? PLEAT_OK
                   : FAIL(error, PLEAT_ERROR_ARGUMENT, "%s is yes or no, not '%.*s'", s->key,
                          SLICE_ARGS(value));
    }
    if (s->kind == SETTING_OUTPUTS && slice_equals(value, "classes")) {
        *setting_number(s, n) = classes;
        return classes > 0 ? PLEAT_OK
                           : FAIL(error, PLEAT_ERROR_ARGUMENT,
                                  "%s=classes needs labelled data; give a number instead", s->key);
    }
    return parse_numbers(s, value, axes, n, error);
}

bool setting_is_set(const setting *s, const node *n, int axes)
{
    int64_t *numbers[MOST_NUMBERS];
    bool differs = false;
    for (int i = numbers_of(s, n, axes, numbers); i-- > 0;)
        differs |= s->kind == SETTING_REAL ? *(double *)numbers[i] != s->usual
                                           : *numbers[i] != (int64_t)s->usual;
    return s->is_required || differs;
}

sizes_text setting_format(const setting *s, const node *n, int axes)
{
    if (s->kind == SETTING_REAL)
        return format_reals(s, n, axes);
    if (s->kind == SETTING_WORD)
        return format_word(s, n);
    if (s->kind == SETTING_LIST)
        return format_sizes(setting_number(s, n) + 1, (int)*setting_number(s, n));
    if (s->kind == SETTING_YES_NO)
        return *setting_number(s, n) ? (sizes_text){"yes"} : (sizes_text){"no"};
    int64_t *numbers[MOST_NUMBERS], values[MOST_NUMBERS] = {0};
    const int count = numbers_of(s, n, axes, numbers);
    bool alike = true;
    for (int i = count; i-- > 0;) {
        values[i] = *numbers[i];
        const int64_t unit = s->kind == SETTING_PER_AXIS && !s->may_be_zero;
        alike = alike && values[i] == (is_signal_height(s, axes, i) ? unit : values[count - 1]);
    }
    return alike ? format_sizes(values + count - 1, 1) : format_sizes(values, count);
}
