#include "formats/palette.h"

#include "base/memory.h"
#include "formats/alpha.h"

enum { GREY_STEP = 0x010101 };

pleat_status palette_set_shape(image_job *job, const image_palette *palette, int64_t h, int64_t w,
                               pleat_error *error)
{
    bool is_grey = true, is_ramp = true;
    for (int i = 0; i < palette->count; i++) {
        is_grey &= palette->colours[i] == (palette->colours[i] & UINT8_MAX) * GREY_STEP;
        is_ramp &= palette->colours[i] == i * GREY_STEP;
    }
    const bool is_bit = job->facts.bits == 1 && palette->colours[0] == 0 &&
                        palette->colours[1] == UINT8_MAX * GREY_STEP;
    job->facts.bits = is_bit ? 1 : 8;
    if (job->is_mask && !is_ramp && !is_bit) {
        job->facts.palette_size = palette->count;
        memcpy(job->facts.palette, palette->colours, sizeof palette->colours);
    }
    return image_set_shape(job, image_shape(is_grey || job->is_mask ? 1 : 3, h, w), 1, error);
}

pleat_status palette_apply(image_job *job, const image_palette *palette, pleat_error *error)
{
    if (job->is_mask)
        return PLEAT_OK;
    decoded_image *image = &job->image;
    uint8_t *indices = image->pixels;
    const int64_t colours = image->shape.c, count = shape_pixels(image->shape);
    const bool has_alpha = palette->transparent != NO_INDEX;
    image->shape.c += has_alpha;
    const pleat_status status = image_alloc_pixels(job, error);
    uint8_t *to = image->pixels;
    for (int64_t i = 0; to && i < count; i++) {
        for (int64_t c = colours - 1; c >= 0; c--)
            *to++ = (uint8_t)(palette->colours[indices[i]] >> 8 * c);
        if (has_alpha)
            *to++ = indices[i] == palette->transparent ? 0 : UINT8_MAX;
    }
    free(indices);
    if (to && has_alpha)
        remove_alpha(image);
    return status;
}
