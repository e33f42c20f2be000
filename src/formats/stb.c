#include "formats/stb.h"

#include <string.h>

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_BMP
#define STBI_ONLY_GIF
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STBI_ASSERT(rule) ((void)0) /* the library never exits */
#ifdef __clang_analyzer__
#undef STB_IMAGE_IMPLEMENTATION
#undef STB_IMAGE_STATIC
#endif
/* The compiler reports stb's unused functions at the end of this file. */
#pragma GCC diagnostic ignored "-Wunused-function"
#include <stb_image.h>

pleat_status stb_decode(image_job *job, const char *format, const uint8_t *bytes, int64_t size,
                        int channels, pleat_error *error)
{
    if (size > INT32_MAX)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: a %s over the limit of 2 GiB", job->path, format);
    int w = 0, h = 0, stored;
    const tensor_shape shape = job->image.shape;
    job->image.pixels = stbi_load_from_memory(bytes, (int)size, &w, &h, &stored, channels);
    if (job->image.pixels && h == shape.h && w == shape.w)
        return PLEAT_OK;
    const char *cause = job->image.pixels ? NULL : stbi_failure_reason();
    if (cause && strcmp(cause, "outofmem") == 0)
        return FAIL_MEMORY(error, channels * shape_pixels(shape), job->path);
    if (cause && strcmp(cause, "too many codes") == 0)
        return FAIL(
            error, PLEAT_ERROR_DATA,
            "%s: a GIF that does not clear its full table of codes is not supported, but PNG is",
            job->path);
    return FAIL(error, PLEAT_ERROR_DATA, "%s: damaged %s (%s)", job->path, format,
                cause && cause[0] ? cause : "its pixels cannot be decoded");
}
