#include "base/text.h"

#include <inttypes.h>
#include <langinfo.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"

static bool is_one_of(char c, const char *set)
{
    return c != '\0' && strchr(set, c);
}

slice slice_of(const char *text)
{
    return (slice){text, (int64_t)strlen(text)};
}

slice slice_trim(slice s)
{
    while (s.length > 0 && is_one_of(s.start[0], " \t\r\n")) {
        s.start++;
        s.length--;
    }
    while (s.length > 0 && is_one_of(s.start[s.length - 1], " \t\r\n"))
        s.length--;
    return s;
}

bool slice_equals(slice s, const char *text)
{
    return s.start && (int64_t)strlen(text) == s.length && !memcmp(s.start, text, (size_t)s.length);
}

slice slice_cut(slice *rest, const char *separators)
{
    slice piece = {rest->start, 0};
    while (piece.length < rest->length && !is_one_of(piece.start[piece.length], separators))
        piece.length++;
    if (piece.length < rest->length)
        *rest = (slice){piece.start + piece.length + 1, rest->length - piece.length - 1};
    else
        *rest = (slice){NULL, 0};
    return piece;
}

slice slice_cut_line(slice *rest)
{
    const slice line = slice_cut(rest, "\r\n");
    if (rest->length > 0 && rest->start[-1] == '\r' && rest->start[0] == '\n')
        *rest = (slice){rest->start + 1, rest->length - 1};
    return line;
}

bool text_starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

bool is_utf8(const char *text)
{
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    for (const unsigned char *c = (const unsigned char *)text; *c;) {
        const int more = *c < 0x80 ? 0 : *c < 0xe0 ? 1 : *c < 0xf0 ? 2 : 3;
        if ((*c & 0xc0) == 0x80 || *c > 0xf4)
            return false;
        uint32_t point = *c++ & (more ? 0x3fU >> more : 0x7fU);
        for (int i = 0; i < more; i++, c++) {
            if ((*c & 0xc0) != 0x80)
                return false;
            point = point << 6 | (*c & 0x3fU);
        }
        if (point < least[more] || point > 0x10ffff || (point >= 0xd800 && point < 0xe000))
            return false;
    }
    return true;
}

int slice_to_sizes(slice s, int64_t *sizes, int capacity)
{
    int count = 0;
    while (s.start) {
        const slice digits = slice_trim(slice_cut(&s, "xX"));
        if (digits.length == 0 || count == capacity)
            return 0;
        int64_t value = 0;
        for (int64_t i = 0; i < digits.length; i++) {
            value = value * 10 + (digits.start[i] - '0');
            if (digits.start[i] < '0' || digits.start[i] > '9' || value > MAX_DIMENSION)
                return 0;
        }
        sizes[count++] = value;
    }
    return count;
}

bool slice_to_real(slice s, double *value)
{
    /* strtod wants the locale's own decimal point. */
    const char *point = nl_langinfo(RADIXCHAR);
    char text[128];
    size_t length = 0;
    for (int64_t i = 0; i < s.length; i++) {
        const size_t size = s.start[i] == '.' ? strlen(point) : 1;
        if (!is_one_of(s.start[i], "0123456789+-.eE") || length + size >= sizeof text)
            return false;
        memcpy(text + length, s.start[i] == '.' ? point : s.start + i, size);
        length += size;
    }
    text[length] = '\0';
    char *end;
    *value = strtod(text, &end);
    return length > 0 && !*end && isfinite(*value);
}

void text_append(text_buffer *text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const int added = vsnprintf(NULL, 0, format, args);
    va_end(args);
    text->failed |= added < 0;
    if (text->failed)
        return;
    const size_t needed = text->length + (size_t)added + 1;
    if (needed > text->capacity) {
        char *grown = realloc(text->chars, 2 * needed);
        text->failed = !grown;
        if (!grown)
            return;
        text->chars = grown;
        text->capacity = 2 * needed;
    }
    va_start(args, format);
    vsnprintf(text->chars + text->length, (size_t)added + 1, format, args);
    va_end(args);
    text->length += (size_t)added;
}

sizes_text format_sizes(const int64_t *sizes, int count)
{
    sizes_text text = {"a scalar"};
    size_t length = 0;
    for (int i = 0; i < count && length < sizeof text.chars; i++)
        length += (size_t)snprintf(text.chars + length, sizeof text.chars - length, "%s%" PRId64,
                                   i ? "x" : "", sizes[i]);
    return text;
}

sizes_text format_real(double value)
{
    const char *point = nl_langinfo(RADIXCHAR);
    sizes_text text;
    for (int digits = 1; digits <= 17; digits++) {
        snprintf(text.chars, sizeof text.chars, "%.*g", digits, value);
        if (strtod(text.chars, NULL) == value)
            break;
    }
    char *at = strstr(text.chars, point);
    if (at) {
        memmove(at + 1, at + strlen(point), strlen(at + strlen(point)) + 1);
        *at = '.';
    }
    return text;
}
