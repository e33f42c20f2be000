/* The size of a network's input, where its source leaves that to the options and the data. */
#include "data/dataset.h"
#include "open/opening.h"

static tensor_shape overlaid(tensor_shape under, tensor_shape over)
{
    under.c = over.c ? over.c : under.c;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        under.size[axis] = over.size[axis] ? over.size[axis] : under.size[axis];
    return under;
}

/* Channels, height and width, of which any may be 0. */
static tensor_shape partial_shape(const int64_t sizes[3], int64_t depth)
{
    return (tensor_shape){sizes[0], .size = {depth, sizes[1], sizes[2]}};
}

/* As far as the input's own depth, the cases or the kind of source tell. An ONNX file that turns
 * out to be 2-D overlooks a depth. */
static bool may_be_volume(const opening *o, tensor_shape input)
{
    if (input.d > 0)
        return input.d > 1;
    return cases_of(o) ? cases_of(o)->info.cases->largest[AXIS_D] > 1 : !o->builtin;
}

tensor_shape with_asked_sizes(const opening *o, tensor_shape input)
{
    const int64_t *patch = o->options->patch, side = patch[AXIS_W];
    input = overlaid(input, partial_shape(o->options->input, o->options->input_depth));
    if (side == 0)
        return input;
    if (patch[AXIS_H] > 0)
        return (tensor_shape){input.c, .size = {max64(patch[AXIS_D], 1), patch[AXIS_H], side}};
    return (tensor_shape){input.c, .size = {may_be_volume(o, input) ? side : 1, side, side}};
}

/* For a source that does not state its input: by rising precedence, what is usual, what the data
 * have, what the weights were trained on, and what was asked for. */
data_outline outline_of(const opening *o)
{
    const pleat_dataset *data = o->options->data;
    data_outline outline = o->builtin ? o->builtin->usual : (data_outline){0};
    const bool keeps_size = (o->builtin && o->builtin->imagenet) || cases_of(o);
    if (keeps_size)
        outline.input = overlaid(outline.input, o->init.config.input);
    if (data) {
        outline.input =
            overlaid(outline.input,
                     keeps_size ? (tensor_shape){.c = data->images.shape.c} : data->images.shape);
        outline.classes = data->cases                          ? outputs_for_cases(o)
                          : data->labels || data->answers.task ? data->classes.count
                                                               : outline.classes;
    }
    outline.input = overlaid(outline.input, partial_shape(o->options->usual_input, 0));
    const pleat_tensor *example = o->options->example_count > 0 ? o->options->examples : NULL;
    if (example && example->rank >= 4 && example->rank <= 2 + SPATIAL_AXES)
        outline.input = shape_of_sizes(example->shape + 1, (int)example->rank - 1);
    if (o->init.model)
        outline.input = o->init.model->graph.nodes[0].shape;
    outline.input = with_asked_sizes(o, outline.input);
    /* fit_graph reads them off the weights. */
    outline.classes = max64(outline.classes, o->weights ? 1 : 0);
    return outline;
}

tensor_shape size_for_open_input(const opening *o)
{
    const donor *d = &o->source;
    return overlaid(shape_pixels(graph_output(&d->model->graph)) > 1
                        ? partial_shape(o->options->image_size, 0)
                        : d->config.input,
                    outline_of(o).input);
}
