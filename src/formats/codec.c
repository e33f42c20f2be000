#include "formats/codec.h"

#include <inttypes.h>

#include "base/memory.h"
#include "formats/alpha.h"

pleat_status image_set_shape(image_job *job, tensor_shape shape, int value_bytes,
                             pleat_error *error)
{
    if (shape_pixels(shape) > MAX_IMAGE_PIXELS)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: %" PRId64 "x%" PRId64 " pixels are over the limit of %" PRId64, job->path,
                    shape.h, shape.w, MAX_IMAGE_PIXELS);
    job->image.shape = shape;
    job->image.value_bytes = value_bytes;
    return PLEAT_OK;
}

pleat_status image_alloc_pixels(image_job *job, pleat_error *error)
{
    const int64_t bytes = shape_values(job->image.shape) * job->image.value_bytes;
    job->image.pixels = memory_can_hold(bytes) ? malloc((size_t)bytes) : NULL;
    return job->image.pixels ? PLEAT_OK : FAIL_MEMORY(error, bytes, job->path);
}

int64_t little_endian(const uint8_t *bytes, int count)
{
    int64_t value = 0;
    while (count-- > 0)
        value = value << 8 | bytes[count];
    return value;
}

void image_remove_alpha(image_job *job)
{
    job->image.shape.c++;
    if (job->is_mask)
        remove_mask_alpha(&job->image);
    else
        remove_alpha(&job->image);
}
