/* PNG and JPEG files, told apart by their content. Images come out upright, as grey or RGB, with
 * the values that Pillow gives: colour profiles and gamma are ignored, and alpha is dropped unless
 * it alone holds the drawing. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/limits.h"
#include "formats/decoded_image.h"

pleat_status image_decode(const char *path, decoded_image *image, pleat_error *error);

/* The shape that decoding would give. Reads only the header and the last bytes of a file that ends
 * as it should, and so finds truncation but not damage in between. */
pleat_status image_probe(const char *path, tensor_shape *shape, pleat_error *error);

/* Either of those, with the facts. A mask keeps its palette's indices and its single bits, and is 0
 * where it is transparent. Free the pixels even after asking only for the header. */
pleat_status image_read(const char *path, bool header_only, bool is_mask, decoded_image *image,
                        image_facts *facts, pleat_error *error);

/* Whether the file starts as an image does, in any common format. */
bool is_image_file(const char *path);

/* Asks the system to start reading the file, and returns at once. */
void image_read_ahead(const char *path);
