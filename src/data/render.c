#include "data/render.h"

#include "base/memory.h"
#include "data/augment.h"
#include "data/scale.h"

/* Makes a sample from an image of any size, or from its random crop. */
static pleat_status render_view(const kernel_table *kernels, const sample_source *source,
                                int64_t index, int64_t epoch, const sample_view *image, float *to,
                                pleat_error *error)
{
    const tensor_shape shape = source->shape;
    image_view view = source->augment & PLEAT_AUGMENT_CROP
                          ? stretched_view(image->shape, shape)
                          : centre_view(image->shape, shape, samples_resize(source));
    view.bicubic = source->preprocessing && source->preprocessing->bicubic;
    const int64_t channels = image->shape.c, count = channels * shape_pixels(shape);
    float *scaled = channels > shape.c ? malloc((size_t)float_bytes(count)) : to;
    if (!scaled)
        return FAIL_MEMORY(error, float_bytes(count), "scaling an image");
    const pleat_status status = scale_sample(image, &view, shape.h, shape.w, scaled, error);
    if (status == PLEAT_OK && image->gain != 1)
        kernels->scale_floats(scaled, image->gain, 0, scaled, count);
    if (status == PLEAT_OK)
        sample_finish(kernels, source, index, epoch, scaled, PLEAT_PIXEL_F32, channels, to);
    if (channels > shape.c)
        free(scaled);
    return status;
}

pleat_status sample_render(const kernel_table *kernels, const sample_source *source, int64_t index,
                           int64_t epoch, float *to, pleat_error *error)
{
    if (samples_are_at_hand(source)) {
        sample_copy(kernels, source, index, epoch, to);
        return PLEAT_OK;
    }
    const data_source *images = &source->data->images;
    sample_view image;
    if (source->augment & PLEAT_AUGMENT_CROP) {
        const tensor_region crop = augment_crop((augment_key){source->seed, epoch, index},
                                                source_sample_shape(images, index));
        TRY(source_read(images, index, &crop, &image, error));
    } else {
        TRY(source_read(images, index, NULL, &image, error));
    }
    const pleat_status status = render_view(kernels, source, index, epoch, &image, to, error);
    free(image.owned);
    return status;
}

typedef struct {
    pthread_mutex_t lock;
    int64_t place; /* in the run */
    pleat_error error;
} first_failure;

typedef struct {
    const kernel_table *kernels;
    const sample_source *source;
    const sample_run *run;
    const bool *done;
    float *images;
    first_failure *failure;
} render_job;

static void render_place(const void *shared, int64_t i, int thread)
{
    const render_job *job = shared;
    pleat_error error;
    if ((job->done && job->done[i]) ||
        sample_render(job->kernels, job->source, sample_index(job->run, i), job->run->epoch,
                      job->images + i * shape_values(job->source->shape), &error) == PLEAT_OK)
        return;
    pthread_mutex_lock(&job->failure->lock);
    if (i < job->failure->place) {
        job->failure->place = i;
        job->failure->error = error;
    }
    pthread_mutex_unlock(&job->failure->lock);
}

pleat_status samples_render(const cpu_team *cpu, const sample_source *source, const sample_run *run,
                            const bool *done, float *to, pleat_error *error)
{
    first_failure failure = {.lock = PTHREAD_MUTEX_INITIALIZER, .place = run->count};
    const render_job job = {cpu->kernels, source, run, done, to, &failure};
    parallel_for(cpu->threads, run->count, render_place, &job);
    pthread_mutex_destroy(&failure.lock);
    if (failure.place == run->count)
        return PLEAT_OK;
    return FAIL(error, failure.error.status, "%s", failure.error.message);
}
