/* Scanning and building short texts, whatever the locale. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* A piece of a longer text; not terminated. Print it with "%.*s" and SLICE_ARGS. */
typedef struct {
    const char *start;
    int64_t length;
} slice;

#define SLICE_ARGS(s) (int)((s).length < 80 ? (s).length : 80), (s).start

slice slice_of(const char *text);
slice slice_trim(slice s);
bool slice_equals(slice s, const char *text);

/* Takes from `rest` the piece before the first of `separators`, and drops that separator. After
 * the last piece, rest->start is NULL. */
slice slice_cut(slice *rest, const char *separators);

/* The same for a line that ends in LF, CRLF or CR. */
slice slice_cut_line(slice *rest);

bool text_starts_with(const char *text, const char *start);

bool is_utf8(const char *text);

/* Reads numbers from 0 to MAX_DIMENSION joined by 'x', as in "2x1". Returns how many there were,
 * or 0 if they are malformed or more than `capacity`. */
int slice_to_sizes(slice s, int64_t *sizes, int capacity);

/* Reads a finite number with a decimal point or none, as in -1.5e-3. */
bool slice_to_real(slice s, double *value);

/* A growing string. Start from {0}, check `failed` once at the end, and free `chars`. */
typedef struct {
    char *chars;
    size_t length, capacity;
    bool failed;
} text_buffer;

PRINTF_LIKE(2) void text_append(text_buffer *text, const char *format, ...);

/* Sizes as "3x32x32", for messages. */
typedef struct {
    char chars[176];
} sizes_text;

sizes_text format_sizes(const int64_t *sizes, int count);

/* The shortest text that slice_to_real turns back into this value. */
sizes_text format_real(double value);
