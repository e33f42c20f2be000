#include "formats/png_bytes.h"

#include <errno.h>
#include <png.h>
#include <stdlib.h>

pleat_status encode_png(const char *name, tensor_shape shape, const uint8_t *pixels, void **bytes,
                        size_t *size, pleat_error *error)
{
    png_image png = {.version = PNG_IMAGE_VERSION,
                     .width = (png_uint_32)shape.w,
                     .height = (png_uint_32)shape.h,
                     .format = shape.c == 3 ? PNG_FORMAT_RGB : PNG_FORMAT_GRAY};
    *size = PNG_IMAGE_PNG_SIZE_MAX(png);
    if (!(*bytes = malloc(*size)))
        return FAIL_MEMORY(error, *size, name);
    errno = 0;
    return png_image_write_to_memory(&png, *bytes, size, 0, pixels, 0, NULL)
               ? PLEAT_OK
               : unless_out_of_memory(
                     FAIL(error, PLEAT_ERROR_IO, "%s: cannot write PNG (%s)", name, png.message),
                     name, error);
}
