#include "infer/pictures/thumbnail.h"

#include "base/memory.h"
#include "data/render.h"
#include "infer/pictures/panels.h"

typedef struct {
    tensor_shape shape;
    float *values; /* CDHW */
} rendered_image;

static pleat_status read_row(void *user, tensor_region row, float *to, pleat_error *error)
{
    const rendered_image *image = user;
    const tensor_shape s = image->shape;
    const int64_t at = (row.axes[AXIS_D].first * s.h + row.axes[AXIS_H].first) * s.w;
    for (int64_t c = 0; c < s.c; c++)
        floats_copy(to + c * s.w, image->values + c * shape_pixels(s) + at, s.w);
    return PLEAT_OK;
}

/* A photo keeps its brightness. Other scales, such as 12 bits in 16, would be black or white. */
static pleat_status set_contrast(panel_row *row, pleat_error *error)
{
    panel *p = row->panels;
    TRY(panels_fit_contrast(row, 0, error));
    if (p->low >= 0 && p->high <= 1.001F && (p->high > 0.1F || p->high == p->low)) {
        p->low = 0;
        p->high = 1;
    }
    return PLEAT_OK;
}

static pleat_status draw(const pleat_context *context, const sample_source *source, int64_t index,
                         rendered_image *image, panel_row *row, pleat_error *error)
{
    TRY(sample_render(context->cpu.kernels, source, index, 0, image->values, error));
    TRY(panels_read(row, &(panel_source){image->shape, read_row, image}, image->shape.c, error));
    return set_contrast(row, error);
}

pleat_status draw_thumbnail(const pleat_context *context, const pleat_dataset *data, int64_t index,
                            int64_t side, pleat_picture **picture, pleat_error *error)
{
    tensor_shape shape = source_sample_shape(&data->images, index);
    panel_row row = {0};
    panels_frame(&row, &(scan){.shape = shape}, min64(side, max64(shape.h, shape.w)));
    if (shape.d == 1)
        shape = image_shape(shape.c, row.h, row.w);
    rendered_image image = {shape, floats_alloc(shape_values(shape))};
    pleat_status status = image.values
                              ? draw(context, &(sample_source){.data = data, .shape = shape}, index,
                                     &image, &row, error)
                              : FAIL_MEMORY(error, float_bytes(shape_values(shape)), "a picture");
    if (status == PLEAT_OK)
        status = panels_encode(&row, false, picture, error);
    panels_free(&row);
    free(image.values);
    return status;
}
