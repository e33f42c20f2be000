#include "data/render.h"

#include <inttypes.h>

#include "base/memory.h"
#include "data/augment.h"
#include "data/formats.h"
#include "data/pixel_scale.h"
#include "formats/image.h"

static int64_t resize_of(const sample_source *source)
{
    return source->preprocessing ? source->preprocessing->resize : 0;
}

pleat_status samples_check(const sample_source *source, pleat_error *error)
{
    const pleat_dataset *data = source->data;
    const tensor_shape have = data->shape, want = source->shape;
    const bool channels_fit =
        have.c == want.c || (have.c == 1 && want.c == 3) || (have.c == 3 && want.c == 1);
    const bool size_fits = dataset_is_streamed(data) || resize_of(source) > 0 ||
                           (have.h == want.h && have.w == want.w);
    if (resize_of(source) < 0 || resize_of(source) > MAX_DIMENSION)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "images cannot be resized to %" PRId64 " pixels",
                    resize_of(source));
    if (channels_fit && size_fits)
        return PLEAT_OK;
    return FAIL(error, PLEAT_ERROR_DATA, "%s: the images are %s, but the model takes %s",
                data->name, dataset_is_streamed(data) ? "grey or RGB" : format_shape(have).chars,
                format_shape(want).chars);
}

/* Scales an image that is stored as `grids` grids in a row: one for a file, and one for each
 * channel of an array. */
static pleat_status render_grids(const kernel_table *kernels, const sample_source *source,
                                 int64_t index, int64_t epoch, pixel_grid grid, int64_t grids,
                                 float *to, pleat_error *error)
{
    const tensor_shape shape = source->shape;
    image_view view = source->augment & PLEAT_AUGMENT_CROP
                          ? augment_view(source, index, epoch, grid.shape)
                          : centre_view(grid.shape, shape, resize_of(source));
    view.bicubic = source->preprocessing && source->preprocessing->bicubic;
    const int64_t channels = grids * grid.shape.c, plane = shape_pixels(shape);
    float *scaled = channels > shape.c ? malloc((size_t)float_bytes(channels * plane)) : to;
    if (!scaled)
        return FAIL_MEMORY(error, float_bytes(channels * plane), "scaling an image");
    pleat_status status = PLEAT_OK;
    for (int64_t i = 0; i < grids && status == PLEAT_OK; i++) {
        status = scale_image(&grid, &view, shape.h, shape.w, scaled + i * plane, error);
        grid.values = (const char *)grid.values + shape_values(grid.shape) * grid.value_bytes;
    }
    const float gain = file_pixel_gain(source->data, grid.value_bytes);
    if (status == PLEAT_OK && gain != 1)
        kernels->scale_floats(scaled, gain, 0, scaled, channels * plane);
    if (status == PLEAT_OK)
        sample_finish(kernels, source, index, epoch, scaled, PLEAT_PIXEL_F32, channels, to);
    if (channels > shape.c)
        free(scaled);
    return status;
}

pleat_status sample_render(const kernel_table *kernels, const sample_source *source, int64_t index,
                           int64_t epoch, float *to, pleat_error *error)
{
    const pleat_dataset *data = source->data;
    if (samples_are_at_hand(source)) {
        sample_copy(kernels, source, index, epoch, to);
        return PLEAT_OK;
    }
    if (!dataset_is_streamed(data)) {
        const pixel_grid plane = {dataset_image(data, index),
                                  data->type == PLEAT_PIXEL_U8 ? 1 : (int)sizeof(float),
                                  image_shape(1, data->shape.h, data->shape.w)};
        return render_grids(kernels, source, index, epoch, plane, data->shape.c, to, error);
    }
    decoded_image image;
    TRY(advise_on_bad_file(image_decode(data->files.items[index], &image, error), error));
    const pixel_grid grid = {image.pixels, image.value_bytes, image.shape};
    const pleat_status status = render_grids(kernels, source, index, epoch, grid, 1, to, error);
    free(image.pixels);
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
