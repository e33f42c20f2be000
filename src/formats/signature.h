/* Telling a file's format from its first bytes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    CONTENT_UNKNOWN,
    CONTENT_PNG,
    CONTENT_JPEG,
    CONTENT_BMP,
    CONTENT_GIF,
    CONTENT_WEBP,
    CONTENT_TIFF,
    CONTENT_OTHER_IMAGE, /* which pleat cannot decode */
    CONTENT_ZIP,
    CONTENT_PICKLE, /* Python's or PyTorch's */
    CONTENT_OTHER
} content_kind;

/* A *picture* is what formats/image.h decodes. */
static inline bool is_picture_content(content_kind kind)
{
    return kind >= CONTENT_PNG && kind <= CONTENT_WEBP;
}

static inline bool is_image_content(content_kind kind)
{
    return kind >= CONTENT_PNG && kind <= CONTENT_OTHER_IMAGE;
}

typedef struct {
    content_kind kind;
    const char *name; /* as in "a PNG image"; NULL if the kind is unknown */
} signature;

signature signature_of(const void *head, int64_t size);
