#include "formats/text_file.h"

#include <errno.h>
#include <iconv.h>
#include <inttypes.h>

#include "base/memory.h"
#include "formats/class_name.h"

static bool is_text_byte(uint8_t c)
{
    return c >= ' ' || (c >= '\t' && c <= '\r') || c == 0x1a || c == 0x1b;
}

/* Text with a NUL beside each character, as UTF-16 has. Unless it is marked, reader_text refuses it
 * and says why; taken for binary, it could pass for a format that has no signature. */
static bool is_text_between_nuls(const reader *in)
{
    const int64_t pairs = min64(in->head_size / 2, 8);
    for (const uint8_t *pair = in->head; pair < in->head + 2 * pairs; pair += 2)
        if ((pair[0] && pair[1]) || !is_text_byte(pair[0] | pair[1]))
            return false;
    return pairs > 0;
}

static bool starts_with(const reader *in, const char *mark, int64_t size)
{
    return in->head_size >= size && memcmp(in->head, mark, (size_t)size) == 0;
}

/* What the byte-order mark says, as iconv names it; NULL for an encoding that extends ASCII. */
static const char *wide_encoding(const reader *in)
{
    if (starts_with(in, "\xff\xfe\0\0", 4))
        return "UTF-32LE";
    if (starts_with(in, "\0\0\xfe\xff", 4))
        return "UTF-32BE";
    if (starts_with(in, "\xff\xfe", 2))
        return "UTF-16LE";
    return starts_with(in, "\xfe\xff", 2) ? "UTF-16BE" : NULL;
}

static int64_t leading_text_bytes(const reader *in)
{
    int64_t count = 0;
    while (count < in->head_size && is_text_byte(in->head[count]))
        count++;
    return count;
}

bool reader_is_text(const reader *in)
{
    return leading_text_bytes(in) >= in->head_size || wide_encoding(in) || is_text_between_nuls(in);
}

static int64_t line_of(const char *text, const char *at)
{
    int64_t line = 0;
    for (slice rest = {text, at - text}; rest.start; slice_cut_line(&rest))
        line++;
    return line;
}

/* `expected` is NULL for a file that did start as text. */
static pleat_status refuse_byte(const reader *in, const char *expected, const char *text,
                                const char *at, pleat_error *error)
{
    return FAIL(error, PLEAT_ERROR_DATA,
                "%s: %s%s%sline %" PRId64 " has %s: the file is damaged, mixes encodings, or is "
                "UTF-16 with no byte-order mark; save it as UTF-8, as with iconv -f UTF-16LE -t "
                "UTF-8",
                in->path, expected ? "not " : "", expected ? expected : "", expected ? ": " : "",
                line_of(text, at), *at ? "a control character" : "a NUL byte");
}

pleat_status reader_expect_text(const reader *in, const char *expected, pleat_error *error)
{
    if (reader_looks_like(in))
        return reader_wrong_format(in, expected, error);
    const char *head = (const char *)in->head;
    return reader_is_text(in)
               ? PLEAT_OK
               : refuse_byte(in, expected, head, head + leading_text_bytes(in), error);
}

static pleat_status convert(const char *path, const char *encoding, text_buffer *text,
                            pleat_error *error)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return errno == ENOMEM ? FAIL_MEMORY(error, MIB, path)
                               : FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                                      "%s: this system cannot convert %s; save the file as UTF-8",
                                      path, encoding);
    size_t left = text->length, room = left / 2 * 3;
    char *from = text->chars, *utf8 = memory_alloc((int64_t)room + 1), *end = utf8;
    if (utf8)
        iconv(converter, &from, &left, &end, &room);
    iconv_close(converter);
    if (!utf8)
        return FAIL_MEMORY(error, room, path);
    *end = '\0';
    free(text->chars);
    *text = (text_buffer){utf8, (size_t)(end - utf8), (size_t)(end - utf8) + room + 1, false};
    if (left > 0)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: line %" PRId64 ": damaged or truncated %s; save the file as UTF-8", path,
                    line_of(utf8, end), encoding);
    return PLEAT_OK;
}

/* Joined files have marks in their middle, and text from a web page has the rest of these. */
static void drop_invisibles(text_buffer *text)
{
    static const struct {
        const char *character;
        bool is_space;
    } invisibles[] = {{"\xef\xbb\xbf", false},
                      {"\xe2\x80\x8b", false},
                      {"\xc2\xa0", true},
                      {"\xe2\x80\xaf", true},
                      {"\xe2\x80\x89", true}};
    char *to = text->chars;
    while (*to && (uint8_t)*to < 0x80)
        to++;
    for (const char *from = to; *from;) {
        int64_t i = (uint8_t)*from < 0x80 ? COUNT_OF(invisibles) : 0;
        while (i < COUNT_OF(invisibles) &&
               strncmp(from, invisibles[i].character, strlen(invisibles[i].character)) != 0)
            i++;
        if (i == COUNT_OF(invisibles)) {
            *to++ = *from++;
            continue;
        }
        from += strlen(invisibles[i].character);
        if (invisibles[i].is_space)
            *to++ = ' ';
    }
    to -= to > text->chars && to[-1] == '\x1a';
    *to = '\0';
    text->length = (size_t)(to - text->chars);
}

pleat_status reader_text(reader *in, int64_t max_bytes, text_buffer *text, pleat_error *error)
{
    TRY(reader_rest(in, max_bytes, text, error));
    if (wide_encoding(in))
        TRY(convert(in->path, wide_encoding(in), text, error));
    const char *end = strchr(text->chars, '\0');
    if (end < text->chars + text->length)
        return refuse_byte(in, NULL, text->chars, end, error);
    drop_invisibles(text);
    return PLEAT_OK;
}

/* A spreadsheet saves a name that has a comma or a quote in quotes, and doubles those inside. */
static void copy_unquoted(slice line, char *name)
{
    bool quoted = line.length > 2 && line.start[0] == '"' && line.start[line.length - 1] == '"';
    int64_t length = 0;
    for (int64_t i = 1; quoted && i < line.length - 1; i++) {
        name[length++] = line.start[i];
        if (line.start[i] == '"')
            quoted = ++i < line.length - 1 && line.start[i] == '"';
    }
    if (!quoted)
        memcpy(name, line.start, (size_t)line.length);
}

static pleat_status add_lines(const char *path, slice text, name_list *names, pleat_error *error)
{
    for (int64_t number = 1; text.start; number++) {
        const slice line = slice_trim(slice_cut_line(&text));
        if (line.length == 0)
            continue;
        if (line.length > MAX_LABEL_BYTES || names->count == MAX_CLASSES)
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s: line %" PRId64 " is over the limit of %d names of %d bytes, one to a "
                        "line",
                        path, number, MAX_CLASSES, MAX_LABEL_BYTES);
        char name[MAX_LABEL_BYTES + 1] = "";
        copy_unquoted(line, name);
        if (!is_utf8(name))
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s: line %" PRId64 " is not UTF-8; save the file as UTF-8", path, number);
        TRY(names_add_tidy(names, name, error));
    }
    return PLEAT_OK;
}

pleat_status read_class_list(const char *path, name_list *names, pleat_error *error)
{
    reader in;
    text_buffer text = {0};
    pleat_status status = reader_open(path, &in, error);
    if (status == PLEAT_OK)
        status = reader_expect_text(&in, "a text file with a name on each line", error);
    if (status == PLEAT_OK)
        status = reader_text(&in, MAX_CLASS_LIST_BYTES, &text, error);
    if (status == PLEAT_OK)
        status = add_lines(path, slice_of(text.chars), names, error);
    reader_close(&in);
    free(text.chars);
    return status;
}
