/* stb_image's decoders of BMP and GIF. They are compiled in, and not linked: a shared libstb has
 * settings for the whole process, by which a program could turn pleat's images upside down. */
#pragma once

#include "formats/codec.h"

/* Sets job->image.pixels to `channels` bytes for each pixel of its shape, from a file in memory.
 * `format` is its name. */
pleat_status stb_decode(image_job *job, const char *format, const uint8_t *bytes, int64_t size,
                        int channels, pleat_error *error);
