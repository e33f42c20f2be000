/* PNG, JPEG, BMP, GIF and WebP files, told apart by their content. Images come out upright, as grey
 * or RGB, with the values that Pillow gives: colour profiles and gamma are ignored, and alpha is
 * dropped unless it alone holds the drawing. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/limits.h"
#include "formats/decoded_image.h"
#include "formats/opened_file.h"
#include "formats/signature.h"

/* For messages. All callers read TIFF too, in ways of their own. */
#define IMAGE_FORMATS "PNG, JPEG, TIFF, BMP, GIF or WebP"

pleat_status image_decode(const char *path, decoded_image *image, pleat_error *error);

/* The same with the facts. `header_only` gives the shape from the header and the file's end, and so
 * finds truncation but not damage in between; free the pixels even then. A mask keeps its palette's
 * indices and its single bits, and is 0 where it is transparent. */
pleat_status image_read(const char *path, bool header_only, bool is_mask, decoded_image *image,
                        image_facts *facts, pleat_error *error);

/* The same from a file that is open. */
pleat_status image_read_open(const opened_file *file, bool header_only, bool is_mask,
                             decoded_image *image, image_facts *facts, pleat_error *error);

signature signature_of_opened(const opened_file *file);

/* By its first bytes; unknown if it cannot be opened. */
content_kind content_of_file(const char *path);

/* Whether the file starts as an image does, in any common format. */
static inline bool is_image_file(const char *path)
{
    return is_image_content(content_of_file(path));
}

/* Asks the system to start reading the file, and returns at once. */
void image_read_ahead(const char *path);
