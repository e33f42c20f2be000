/* Stepping through the start tags of the XML that TIFF files hold. Nothing is unescaped, so that
 * what is found can be copied into other XML. */
#pragma once

#include "base/text.h"

typedef struct {
    slice name;       /* without a namespace */
    slice attributes; /* all between the name and the tag's end */
    slice text;       /* up to the next tag */
} xml_element;

/* Takes the next element from `rest`; false if there is none. */
bool xml_next(slice *rest, xml_element *element);

/* Its `start` is NULL if there is no such attribute. */
slice xml_attribute(const xml_element *element, const char *name);

/* A number from 0 to MAX_DIMENSION; `absent` without the attribute, and -1 for any other text. */
int64_t xml_count(const xml_element *element, const char *name, int64_t absent);
