#include "formats/tiff_tags.h"

#include <string.h>

/* How libtiff hands over the count depends on who has told it of the tag. */
tag_values tiff_get_tag(TIFF *tiff, uint32_t tag, TIFFDataType type)
{
    const TIFFField *field = TIFFFindField(tiff, tag, type);
    void *values = NULL;
    uint32_t long_count = 0;
    uint16_t short_count = 0;
    if (!field)
        return (tag_values){0};
    if (TIFFFieldPassCount(field) && TIFFFieldReadCount(field) == TIFF_VARIABLE2)
        TIFFGetField(tiff, tag, &long_count, &values);
    else if (TIFFFieldPassCount(field))
        TIFFGetField(tiff, tag, &short_count, &values);
    else if (type == TIFF_ASCII && TIFFGetField(tiff, tag, &values) && values)
        return (tag_values){values, (int64_t)strlen(values) + 1};
    return (tag_values){values, values ? (int64_t)long_count + short_count : 0};
}

slice tiff_get_text(TIFF *tiff, uint32_t tag)
{
    const tag_values text = tiff_get_tag(tiff, tag, TIFF_ASCII);
    return (slice){text.values,
                   text.values ? (int64_t)strnlen(text.values, (size_t)text.count) : 0};
}

bool tiff_set_tag(TIFF *tiff, uint32_t tag, TIFFDataType type, tag_values values)
{
    if (values.count == 0)
        return true;
    /* libtiff forgets this with each directory, and ignores it for a tag that it knows. */
    const TIFFFieldInfo info = {tag,  TIFF_VARIABLE2,     TIFF_VARIABLE2,       type, FIELD_CUSTOM,
                                true, type != TIFF_ASCII, (char *)"carried tag"};
    if (TIFFMergeFieldInfo(tiff, &info, 1) != 0)
        return false;
    const TIFFField *field = TIFFFindField(tiff, tag, type);
    return field && (TIFFFieldPassCount(field)
                         ? TIFFSetField(tiff, tag, (uint32_t)values.count, values.values)
                         : TIFFSetField(tiff, tag, values.values));
}

bool tiff_set_text(TIFF *tiff, uint32_t tag, const char *text)
{
    return !text ||
           tiff_set_tag(tiff, tag, TIFF_ASCII, (tag_values){text, (int64_t)strlen(text) + 1});
}
