#include "data/alpha_band.h"

#include <math.h>

#include "base/memory.h"
#include "data/cases/case_set.h"
#include "formats/image.h"
#include "formats/scan.h"

enum { MOST_SAMPLED = 16, MOST_READ_VALUES = 1 << 20 };

typedef struct {
    int64_t with_alpha;
    const char *marked, *shaded; /* one file with alpha, and one in which that has shades */
} alpha_survey;

/* A square in the middle of the middle slice, since a slide may not fit in memory. */
static tensor_region middle_of(tensor_shape shape)
{
    const int64_t side = (int64_t)fmax(sqrt((double)MOST_READ_VALUES / (double)shape.c), 1);
    tensor_region region = whole_region(shape);
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const int64_t size = min64(shape.size[axis], axis == AXIS_D ? 1 : side),
                      first = (shape.size[axis] - size) / 2;
        region.axes[axis] = (range){first, first + size};
    }
    return region;
}

/* Whatever the band's type, programs write one of these for opaque. */
static bool is_shade(float alpha)
{
    return !isnan(alpha) && alpha != 0 && alpha != 1 && alpha != UINT8_MAX && alpha != UINT16_MAX;
}

/* A classifier's picture of one colour loses nothing: it is laid over a background. */
static pleat_status find_shades(scan *image, bool is_picture, bool *has_shades, pleat_error *error)
{
    const tensor_region region = middle_of(image->shape);
    const int64_t count = region_values(region), plane = count / image->shape.c;
    float *values = floats_alloc(count);
    if (!values)
        return FAIL_MEMORY(error, float_bytes(count), image->path);
    const pleat_status status = scan_read(image, region, values, error);
    bool would_be_lost = !is_picture;
    for (int64_t i = 0; status == PLEAT_OK && i < count - plane && !would_be_lost; i++)
        would_be_lost = values[i] != values[i - i % plane];
    for (int64_t i = count - plane; status == PLEAT_OK && i < count && would_be_lost; i++)
        *has_shades |= is_shade(values[i]);
    free(values);
    return status;
}

/* Any fault of the file is left for reading it to report. */
static pleat_status survey_file(const pleat_dataset *data, const char *path, alpha_survey *survey,
                                pleat_error *error)
{
    if (content_of_file(path) != CONTENT_TIFF)
        return PLEAT_OK;
    const scan_options options = {.order = (pleat_channel_order)data->options.channel_order,
                                  .keeps_alpha = true};
    scan image;
    bool has_shades = false;
    pleat_status status = scan_open(path, &options, &image, error);
    if (status == PLEAT_OK && image.has_alpha) {
        survey->with_alpha++;
        survey->marked = path;
        if (!survey->shaded)
            status = find_shades(&image, !data->cases, &has_shades, error);
    }
    survey->shaded = has_shades ? path : survey->shaded;
    scan_close(&image);
    return status == PLEAT_ERROR_MEMORY ? status : PLEAT_OK;
}

static pleat_status check_files(const pleat_context *context, const pleat_dataset *data,
                                bool of_targets, bool is_taken, const char *caveat,
                                pleat_error *error)
{
    const int64_t all = data->images.files.count, count = min64(all, MOST_SAMPLED);
    alpha_survey survey = {0};
    for (int64_t i = 0; i < count; i++) {
        const int64_t at = i * all / count;
        TRY(survey_file(
            data, of_targets ? data->cases->items[at].answer_file : data->images.files.items[at],
            &survey, error));
    }
    /* A band that only some files have cannot be a channel. */
    if (survey.shaded && survey.with_alpha == count)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: its last band is marked as alpha, but may be a measurement, such as near "
                    "infrared; pass --alpha drop to leave it out, or --alpha keep to take it as a "
                    "channel%s",
                    survey.shaded, caveat);
    if (survey.marked && !is_taken)
        context_notice(context,
                       "the band that is marked as alpha is left out of TIFFs such as %s%s",
                       survey.marked,
                       survey.with_alpha == count ? "; --alpha keep takes it as a channel" : "");
    return PLEAT_OK;
}

pleat_status check_alpha_is_settled(const pleat_context *context, const pleat_dataset *data,
                                    trained_input input, pleat_error *error)
{
    const bool takes_it = input.channels == data->images.shape.c + 1;
    if (data->options.alpha == PLEAT_ALPHA_DROP && takes_it)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "%s: with --alpha drop, the images have one channel fewer than the network "
                    "takes; pass --alpha keep, or give another network",
                    data->name);
    if (data->options.alpha || (data->cases ? data->cases->declared.channels.count > 0
                                            : takes_it || input.channels_were_asked))
        return PLEAT_OK;
    const char *caveat = input.has_weights && !takes_it ? ", with other weights than these" : "";
    TRY(check_files(context, data, false, takes_it, caveat, error));
    return data->cases && data->cases->task == PLEAT_TASK_IMAGE
               ? check_files(context, data, true, false, "", error)
               : PLEAT_OK;
}
