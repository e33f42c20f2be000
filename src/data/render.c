#include "data/render.h"

#include "base/memory.h"
#include "base/parallel_try.h"
#include "data/augment.h"
#include "data/cases/patches.h"

void render_scratch_free(render_scratch *scratch)
{
    free(scratch->filters.memory);
    free(scratch->colours.memory);
}

pleat_status render_view(const kernel_table *kernels, const sample_source *source, int64_t index,
                         int64_t epoch, const sample_view *image, render_scratch *scratch,
                         float *to, pleat_error *error)
{
    const tensor_shape shape = source->shape;
    image_view view = source->augment & PLEAT_AUGMENT_CROP || shape.d > 1
                          ? stretched_view(image->shape, shape)
                          : centre_view(image->shape, shape, samples_resize(source));
    view.bicubic = source->preprocessing && source->preprocessing->bicubic;
    const tensor_shape read = sample_as_read(source, image->shape);
    const int64_t channels = read.c, count = channels * shape_pixels(shape);
    if (read.d != shape.d || (channels != shape.c && channels * shape.c != 3))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: its shape has changed since the data set was opened; run again",
                    source->data->name);
    /* The slices of a volume, which has the input's size, pass as channels do. */
    sample_view planes = *image;
    planes.shape = image_shape(channels * read.d, read.h, read.w);
    if (image->shape.d > 1)
        planes.channel_stride = image->strides[AXIS_D];
    if (channels > shape.c)
        TRY(scratch_reserve(&scratch->colours, float_bytes(count), error));
    float *scaled = channels > shape.c ? scratch->colours.memory : to;
    TRY(scale_sample(&planes, &view, shape.h, shape.w, &scratch->filters, scaled, error));
    if (image->gain != 1)
        kernels->scale_floats(scaled, image->gain, 0, scaled, count);
    sample_finish(kernels, source, index, epoch, scaled, PLEAT_PIXEL_F32, channels, to);
    return PLEAT_OK;
}

pleat_status sample_render(const kernel_table *kernels, const sample_source *source, int64_t index,
                           int64_t epoch, float *to, pleat_error *error)
{
    if (samples_are_at_hand(source)) {
        sample_copy(kernels, source, index, epoch, to);
        return PLEAT_OK;
    }
    data_source images = source->data->images;
    images.adds_alpha = source->shape.c == images.shape.c + 1;
    sample_view image;
    if (source->augment & PLEAT_AUGMENT_CROP) {
        tensor_region crop = augment_crop((augment_key){source->seed, epoch, index},
                                          source_sample_shape(&images, index));
        crop.channels.end += images.adds_alpha;
        TRY(source_read(&images, index, &crop, &image, error));
    } else {
        TRY(source_read(&images, index, NULL, &image, error));
    }
    render_scratch scratch = {0};
    const pleat_status status =
        render_view(kernels, source, index, epoch, &image, &scratch, to, error);
    render_scratch_free(&scratch);
    free(image.owned);
    return status;
}

typedef struct {
    const kernel_table *kernels;
    const sample_source *source;
    const sample_run *run;
    const bool *done;
    float *images;
} render_job;

static pleat_status render_place(const void *shared, int64_t i, pleat_error *error)
{
    const render_job *job = shared;
    const sample_source *source = job->source;
    const int64_t index = sample_index(job->run, i), floats = shape_values(source->shape);
    float *image = job->images + i * floats;
    if (job->done && job->done[i])
        return PLEAT_OK;
    if (!source->data->cases)
        return sample_render(job->kernels, source, index, job->run->epoch, image, error);
    float *target = job->images + job->run->count * floats + i * sample_target_floats(source);
    return patch_render(source, index, job->run->epoch, image, target, error);
}

pleat_status samples_render(const cpu_team *cpu, const sample_source *source, const sample_run *run,
                            const bool *done, float *to, pleat_error *error)
{
    const render_job job = {cpu->kernels, source, run, done, to};
    return parallel_try(cpu->threads, run->count, render_place, &job, error);
}
