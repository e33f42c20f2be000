#include "data/frames.h"

#include <inttypes.h>

#include "base/memory.h"
#include "data/pixel_scale.h"
#include "data/preprocess.h"
#include "formats/alpha.h"

enum { NO_ALPHA = -1 };

/* Places among a pixel's bytes. Green is `onward` from red, and blue as far from green. */
typedef struct {
    int64_t bytes, red, onward, alpha;
} pixel_order;

static const pixel_order orders[] = {
    [PLEAT_FRAME_RGB] = {3, 0, 1, NO_ALPHA},  [PLEAT_FRAME_BGR] = {3, 2, -1, NO_ALPHA},
    [PLEAT_FRAME_GREY] = {1, 0, 1, NO_ALPHA}, [PLEAT_FRAME_RGBA] = {4, 0, 1, 3},
    [PLEAT_FRAME_BGRA] = {4, 2, -1, 3},       [PLEAT_FRAME_ARGB] = {4, 1, 1, 0},
    [PLEAT_FRAME_ABGR] = {4, 3, -1, 0},       [PLEAT_FRAME_RGBX] = {4, 0, 1, NO_ALPHA},
    [PLEAT_FRAME_BGRX] = {4, 2, -1, NO_ALPHA}};

static pleat_status check_frame(const pleat_frame *frame, pleat_error *error)
{
    const int64_t h = frame->height, w = frame->width, stride = frame->row_stride;
    if (frame->format < 0 || frame->format >= COUNT_OF(orders))
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "unknown format of a frame, %" PRId64,
                    frame->format);
    if (!frame->pixels || h < 1 || w < 1 || w > MAX_IMAGE_PIXELS / h)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "a frame needs from 1 to 2^27 pixels, and this one has %" PRId64 "x%" PRId64
                    "%s",
                    h, w, frame->pixels ? "" : " at NULL");
    const int64_t row_bytes = w * orders[frame->format].bytes;
    if (stride < -MAX_DIMENSION || stride > MAX_DIMENSION || (stride && llabs(stride) < row_bytes))
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "a frame's rows of %" PRId64 " bytes cannot lie %" PRId64 " apart; row_stride "
                    "counts bytes, not pixels",
                    row_bytes, stride);
    return check_pixel_divisor(frame->pixel_divisor, error);
}

static sample_view view_of(const pleat_frame *frame)
{
    const pixel_order *order = &orders[frame->format];
    const int64_t stride = frame->row_stride ? frame->row_stride : frame->width * order->bytes;
    return (sample_view){.values = frame->pixels + order->red,
                         .type = PLEAT_PIXEL_U8,
                         .gain = frame->pixel_divisor ? UINT8_MAX / (float)frame->pixel_divisor : 1,
                         .shape = image_shape(min64(order->bytes, 3), frame->height, frame->width),
                         .channel_stride = order->onward,
                         .strides = {0, stride, order->bytes}};
}

static const uint8_t *red_at(const sample_view *view, int64_t y, int64_t x)
{
    return (const uint8_t *)view->values + y * view->strides[AXIS_H] + x * view->strides[AXIS_W];
}

/* For a photograph this ends within a few pixels. */
static bool has_one_colour(const sample_view *view)
{
    for (int64_t y = 0; y < view->shape.h; y++)
        for (int64_t x = 0; x < view->shape.w; x++)
            for (int64_t c = 0; c < 3; c++)
                if (!is_same_shade(red_at(view, y, x)[c * view->channel_stride],
                                   red_at(view, 0, 0)[c * view->channel_stride], UINT8_MAX))
                    return false;
    return true;
}

/* Points the view at a copy without alpha, if that could hold the drawing. */
static pleat_status apply_alpha(const pixel_order *order, scratch_block *copy, sample_view *view,
                                pleat_error *error)
{
    const int64_t h = view->shape.h, w = view->shape.w;
    TRY(scratch_reserve(copy, 4 * h * w, error));
    if (!has_one_colour(view))
        return PLEAT_OK;
    uint8_t *to = copy->memory;
    for (int64_t y = 0; y < h; y++)
        for (int64_t x = 0; x < w; x++)
            for (int64_t c = 0; c < 4; c++)
                *to++ = red_at(view, y, x)[c < 3 ? c * order->onward : order->alpha - order->red];
    remove_alpha(&(decoded_image){image_shape(4, h, w), 1, copy->memory});
    const float gain = view->gain;
    *view = view_of(&(pleat_frame){.pixels = copy->memory, .height = h, .width = w});
    view->gain = gain;
    return PLEAT_OK;
}

pleat_status frame_render(const kernel_table *kernels, const pleat_model *model,
                          const pleat_frame *frame, frame_scratch *scratch, pleat_error *error)
{
    TRY(check_frame(frame, error));
    sample_view view = view_of(frame);
    const pleat_dataset as_file = {
        .name = "the frame",
        .images = {1, view.shape, .kind = &source_image_files},
        .options = {.channel_order = PLEAT_CHANNELS_LAST, .pixel_divisor = frame->pixel_divisor}};
    TRY(check_images_fit(model, &as_file, error));
    const sample_source source = {&as_file, model->graph.nodes[0].shape,
                                  .preprocessing = &model->preprocessing};
    TRY(scratch_reserve(&scratch->sample, float_bytes(shape_values(source.shape)), error));
    /* These are enough for any format, and for all the sizes that cameras have. */
    TRY(scratch_reserve(&scratch->render.colours, float_bytes(3 * shape_pixels(source.shape)),
                        error));
    TRY(scratch_reserve(&scratch->render.filters, MIB, error));
    if (orders[frame->format].alpha != NO_ALPHA)
        TRY(apply_alpha(&orders[frame->format], &scratch->rgba, &view, error));
    return render_view(kernels, &source, 0, 0, &view, &scratch->render, scratch->sample.memory,
                       error);
}

void frame_scratch_free(frame_scratch *scratch)
{
    render_scratch_free(&scratch->render);
    free(scratch->rgba.memory);
    free(scratch->sample.memory);
}
