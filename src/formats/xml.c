#include "formats/xml.h"

#include <string.h>

static bool starts_with(slice s, const char *text)
{
    return s.length >= (int64_t)strlen(text) && memcmp(s.start, text, strlen(text)) == 0;
}

static void skip_past(slice *rest, const char *ending)
{
    while (rest->length > 0 && !starts_with(*rest, ending))
        *rest = (slice){rest->start + 1, rest->length - 1};
    slice_cut(rest, ">");
}

/* Up to the '>' that no quotes hold. */
static slice cut_tag(slice *rest)
{
    slice tag = {rest->start, 0};
    for (char quote = 0; tag.length < rest->length; tag.length++) {
        const char c = tag.start[tag.length];
        if (!quote && c == '>')
            break;
        if (quote ? c == quote : c == '"' || c == '\'')
            quote = quote ? 0 : c;
    }
    *rest = (slice){tag.start + tag.length, rest->length - tag.length};
    slice_cut(rest, ">");
    tag.length -= tag.length > 0 && tag.start[tag.length - 1] == '/';
    return tag;
}

bool xml_next(slice *rest, xml_element *element)
{
    for (slice_cut(rest, "<"); rest->length > 0; slice_cut(rest, "<")) {
        if (strchr("!?/", rest->start[0])) {
            skip_past(rest, starts_with(*rest, "!--")        ? "-->"
                            : starts_with(*rest, "![CDATA[") ? "]]>"
                                                             : ">");
            continue;
        }
        element->attributes = cut_tag(rest);
        slice name = slice_cut(&element->attributes, " \t\r\n"), after = *rest;
        while (name.start)
            element->name = slice_cut(&name, ":");
        element->text = slice_trim(slice_cut(&after, "<"));
        return true;
    }
    return false;
}

slice xml_attribute(const xml_element *element, const char *name)
{
    for (slice rest = element->attributes; rest.length > 0;) {
        const slice key = slice_trim(slice_cut(&rest, "="));
        slice_cut(&rest, "\"'");
        if (!rest.start)
            break;
        const slice value = slice_cut(&rest, (char[]){rest.start[-1], '\0'});
        if (slice_equals(key, name))
            return value;
    }
    return (slice){0};
}

int64_t xml_count(const xml_element *element, const char *name, int64_t absent)
{
    const slice text = xml_attribute(element, name);
    int64_t count;
    return !text.start ? absent : slice_to_sizes(text, &count, 1) ? count : -1;
}
