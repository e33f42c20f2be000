/* Telling a file's format from its first bytes. */
#pragma once

#include <stdint.h>

typedef enum {
    CONTENT_UNKNOWN,
    CONTENT_PNG,
    CONTENT_JPEG,
    CONTENT_OTHER_IMAGE, /* which pleat cannot decode */
    CONTENT_ZIP,
    CONTENT_OTHER
} content_kind;

typedef struct {
    content_kind kind;
    const char *name; /* as in "a PNG image"; NULL if the kind is unknown */
} signature;

signature signature_of(const void *head, int64_t size);
