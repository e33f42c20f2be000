/* Users' text on its way out. Names and paths may hold any bytes, and must stay mere text. */
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "cli.h"

enum { NOT_UTF8 = -1 };

/* Moves past one character, or past one byte that starts none. */
static int32_t next_character(const char **text)
{
    utf8proc_int32_t point;
    const utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)*text,
                                                     (utf8proc_ssize_t)strnlen(*text, 4), &point);
    *text += length > 0 ? length : 1;
    return length > 0 ? point : NOT_UTF8;
}

/* Controls, line breaks, and the marks that reorder the text after them. */
static bool is_active(int32_t point)
{
    return point < ' ' || (point >= 0x7f && point < 0xa0) || (point >= 0x2028 && point <= 0x202e) ||
           (point >= 0x2066 && point <= 0x2069);
}

printable_text printable(const char *text)
{
    printable_text safe;
    char *to = safe.chars;
    while (*text && to + 4 < safe.chars + sizeof safe.chars) {
        const char *from = text;
        if (is_active(next_character(&text)))
            *to++ = '?';
        else
            while (from < text)
                *to++ = *from++;
    }
    *to = '\0';
    return safe;
}

printable_text padded(const char *text, int width)
{
    printable_text safe = printable(text);
    for (const char *rest = safe.chars; *rest;) {
        const int32_t point = next_character(&rest);
        width -= point == NOT_UTF8 ? 1 : utf8proc_charwidth(point);
    }
    append_text(&safe, "%*s", width > 0 ? width : 0, "");
    return safe;
}

void append_text(printable_text *text, const char *format, ...)
{
    const size_t used = strlen(text->chars);
    va_list args;
    va_start(args, format);
    vsnprintf(text->chars + used, sizeof text->chars - used, format, args);
    va_end(args);
}

/* A file's name need not be UTF-8, but JSON must be. */
json_t *json_text(const char *text)
{
    enum { REPLACEMENT = 0xfffd };
    utf8proc_uint8_t *valid = malloc(3 * strlen(text) + 1), *to = valid;
    if (!valid)
        return NULL;
    while (*text) {
        const int32_t point = next_character(&text);
        to += utf8proc_encode_char(point == NOT_UTF8 ? REPLACEMENT : point, to);
    }
    json_t *string = json_stringn((const char *)valid, (size_t)(to - valid));
    free(valid);
    return string;
}

/* JSON is often read in a terminal. In ASCII, it has no character that one might obey. */
pleat_status print_json(json_t *object, pleat_error *error)
{
    char *text = json_dumps(object, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
    json_decref(object);
    if (!text)
        return OUT_OF_MEMORY(error, "the JSON result");
    puts(text);
    free(text);
    return PLEAT_OK;
}
