#include "model/onnx/export_scaling.h"

/* Less than the deviation of any image of whole numbers that is not flat. */
#define LEAST_DEVIATION 1e-5F

/* `second` may be NULL. Returns the output. */
static const char *write_step(writer *w, const char *op_type, const char *output, const char *first,
                              const char *second)
{
    write_node(w, op_type, output, output, (const char *[]){first, second}, second ? 2 : 1);
    return output;
}

static const char *write_image_mean(writer *w, const char *output, const char *images)
{
    write_step(w, "ReduceMean", output, images, NULL);
    write_ints(w, "axes", (const int64_t[]){1, 2, 3}, 3);
    return output;
}

/* The second mean is the rounding error of the first, which is all that a flat image has left. */
static void write_scaling_by_image(writer *w, const char *pixels)
{
    const char *rough =
        write_step(w, "Sub", "input#rough", pixels, write_image_mean(w, "input#mean", pixels));
    const char *centred =
        write_step(w, "Sub", "input#centred", rough, write_image_mean(w, "input#rest", rough));
    const char *variance = write_image_mean(
        w, "input#variance", write_step(w, "Mul", "input#squares", centred, centred));
    const char *deviation = write_step(w, "Sqrt", "input#deviation", variance, NULL);
    const char *least = write_scalar(w, "input#least", LEAST_DEVIATION);
    write_step(w, "Div", SCALED_INPUT, centred,
               write_step(w, "Max", "input#divisor", deviation, least));
}

static const char *write_in_pixels(writer *w, const char *name, const float *shares, int64_t count)
{
    float *values = pool_alloc(&w->memory, count, sizeof *values);
    for (int64_t c = 0; values && c < count; c++)
        values[c] = UINT8_MAX * shares[c];
    return write_tensor(w, name, ONNX_FLOAT, (onnx_shape){3, {count, 1, 1}}, values);
}

pleat_status write_scaling(writer *w, const pleat_model *model, const char *pixels,
                           pleat_error *error)
{
    const graph *g = &model->graph;
    if (model->task != PLEAT_TASK_AUTO)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "a model on scans takes windows, and a whole scan sets their scale; export it "
                    "without --preprocess");
    if (g->input_count > 1 || g->nodes[0].spatial_axes != 2 || !end_is_plain(g->input_ends))
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "only a graph whose one input is NxCxHxW can scale its pixels; export this one "
                    "without --preprocess");
    const preprocessing *p = &model->preprocessing;
    const int64_t channels = model->info.input[0];
    if (p->standardize == PLEAT_STANDARDIZE_IMAGE) {
        write_scaling_by_image(w, pixels);
        return PLEAT_OK;
    }
    if (p->standardize == PLEAT_STANDARDIZE_CHANNEL)
        pixels = write_step(w, "Sub", "input#centred", pixels,
                            write_in_pixels(w, "input#mean", p->mean, channels));
    write_step(w, "Div", SCALED_INPUT, pixels,
               write_in_pixels(w, "input#deviation", p->deviation, channels));
    return PLEAT_OK;
}

const char *write_units(writer *w, const pleat_model *model, const char *result, int rank)
{
    const onnx_shape shape = {rank - 1, {model->info.classes, 1, 1, 1}};
    const char *deviation =
        write_tensor(w, "output#deviation", ONNX_FLOAT, shape, model->answers.deviation);
    const char *mean = write_tensor(w, "output#mean", ONNX_FLOAT, shape, model->answers.mean);
    write_step(w, "Identity", STANDARD_OUTPUT, result, NULL);
    return write_step(w, "Add", "output#in_units",
                      write_step(w, "Mul", "output#spread", STANDARD_OUTPUT, deviation), mean);
}
