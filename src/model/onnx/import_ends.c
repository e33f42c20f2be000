#include "model/onnx/import_ends.h"

#include <string.h>

#include "ops/moves/constant.h"

enum { USUAL_CHANNELS = 3, USUAL_SIZE = 224, USUAL_SIZE_OF_VOLUME = 128 };

static bool is_one_of(const char *words, const char *word)
{
    for (slice rest = slice_of(words); rest.start;)
        if (slice_equals(slice_cut(&rest, " "), word))
            return true;
    return false;
}

static bool reads_one_of(const Onnx__Node *source, const char *const *names, int count)
{
    for (size_t i = 0; i < source->n_input; i++)
        for (int j = 0; j < count; j++)
            if (strcmp(source->input[i], names[j]) == 0)
                return true;
    return false;
}

static bool puts_last_axis_second(const Onnx__Node *transpose)
{
    const Onnx__Attribute *perm = transpose->n_attribute == 1 ? transpose->attribute[0] : NULL;
    const int64_t rank = perm ? (int64_t)perm->n_ints : 0;
    bool does = rank > 2 && perm->ints[0] == 0;
    for (int i = 1; does && i < rank; i++)
        does = perm->ints[i] == (i == 1 ? rank - 1 : i - 1);
    return does;
}

/* Keras's graphs take NHWC, perhaps scale or pad it, and then transpose it for their first
 * convolution; a single channel is reshaped instead. Either answer computes the same, but only the
 * right one lets the model take images. */
static bool takes_channels_last(const Onnx__Graph *g, const char *name, const onnx_shape *declared)
{
    const char *alike[32] = {name};
    bool reshaped = false;
    int count = 1;
    if (declared->rank < 3 || declared->rank > 1 + LAYER_AXES)
        return false;
    for (size_t i = 0; i < g->n_node && count < COUNT_OF(alike); i++) {
        const Onnx__Node *source = g->node[i];
        const char *type = source->op_type;
        if (!reads_one_of(source, alike, count) || !source->n_output || is_one_of("Shape", type))
            continue;
        if (strncmp(source->doc_string, LAYER_MARK, strlen(LAYER_MARK)) == 0)
            return false;
        if (!reshaped && is_one_of("Transpose", type))
            return puts_last_axis_second(source) &&
                   strcmp(source->doc_string, LAYER_MARK "part") != 0;
        if (!is_one_of("Add Sub Mul Div Cast Identity Pad Min Max Clip Slice Split Gather Concat "
                       "Unsqueeze Reshape",
                       type))
            return reshaped && is_one_of("Conv", type) && declared->dims[declared->rank - 1] == 1 &&
                   declared->dims[1] != 1;
        reshaped |= is_one_of("Reshape", type);
        alike[count++] = source->output[0];
    }
    return false;
}

static axis_order channels_last_order(int rank)
{
    axis_order order = {rank, {NO_AXIS}};
    for (int i = 1; i < rank; i++)
        order.of[i] = i == rank - 1 ? LAYER_CHANNELS : LAYER_AXES - (rank - 1 - i);
    return order;
}

/* Sizes that are left open are 0. */
static pleat_status read_declared_shape(const Onnx__ValueInfo *info, onnx_shape *shape,
                                        pleat_error *error)
{
    const Onnx__TensorType *type = info->type ? info->type->tensor_type : NULL;
    if (!type || !is_real(element_of(type->elem_type)))
        return UNSUPPORTED(error, "input '%s' is not a tensor of real numbers", info->name);
    if (!type->shape || type->shape->n_dim > MAX_AXES)
        return UNSUPPORTED(error, "input '%s' must declare its axes, and have at most %d",
                           info->name, MAX_AXES);
    *shape = (onnx_shape){(int)type->shape->n_dim, {1, 1}};
    for (int i = 0; i < shape->rank; i++)
        shape->dims[i] = max64(type->shape->dim[i]->dim_value, 0);
    return PLEAT_OK;
}

static const char *size_name(graph_input input, int axis)
{
    return input.declared->type->tensor_type->shape->dim[axis]->dim_param;
}

/* That of an earlier input's axis with the same symbolic name, or 0. */
static int64_t size_of_namesake(const graph_input *inputs, int index, int axis)
{
    const char *name = size_name(inputs[index], axis);
    for (int i = 0; i < index && name[0]; i++)
        for (int other = 1; other < inputs[i].image->shape.rank; other++)
            if (strcmp(size_name(inputs[i], other), name) == 0)
                return inputs[i].image->shape.dims[other];
    return 0;
}

static void fill_open_sizes(importer *im, const graph_input *inputs, int index, bool channels_last,
                            known_sizes known)
{
    onnx_shape *shape = &inputs[index].image->shape;
    const int rank = (int)min64(shape->rank, 1 + LAYER_AXES);
    const axis_order order = channels_last ? channels_last_order(rank) : usual_order(rank);
    const bool has_example =
        index < known.example_count && known.examples[index].rank == shape->rank;
    for (int i = 1; i < shape->rank; i++) {
        if (shape->dims[i] > 0)
            continue;
        const int axis = i < rank ? order.of[i] : LAYER_AXES - 1;
        const int64_t choices[] = {has_example ? known.examples[index].shape[i] : 0,
                                   size_of_namesake(inputs, index, i),
                                   *shape_axis(&known.image, axis),
                                   axis == LAYER_CHANNELS ? USUAL_CHANNELS
                                   : rank > LAYER_AXES    ? USUAL_SIZE_OF_VOLUME
                                                          : USUAL_SIZE};
        for (int choice = 0; shape->dims[i] == 0; choice++)
            shape->dims[i] = choices[choice];
        im->has_free_size = true;
    }
}

/* The sizes of one sample, as its callers see them. */
static onnx_shape sizes_at_end(const onnx_shape *shape, bool has_no_batch)
{
    onnx_shape sizes = {0};
    for (int i = !has_no_batch; i < shape->rank; i++)
        sizes.dims[sizes.rank++] = shape->dims[i];
    return sizes;
}

static bool has_no_batch(const importer *im, const value *v)
{
    return im->is_one_sample && (v->shape.rank == 0 || v->shape.dims[0] != 1);
}

static pleat_status settle_batch(importer *im, value *input, bool is_first, pleat_error *error)
{
    int64_t *size = &input->shape.dims[0];
    *size = *size ? *size : SYMBOLIC_BATCH;
    if (is_first)
        im->batch = im->is_one_sample ? 1 : *size;
    if (im->is_one_sample && is_symbolic(*size))
        return UNSUPPORTED(error,
                           "only some inputs have a batch; export the model with a fixed one");
    return spare_the_batch(im, *size != im->batch || (input->shape.rank < 2 && !is_symbolic(*size)),
                           error);
}

static pleat_status import_input(importer *im, const Onnx__Graph *g, const graph_input *inputs,
                                 int index, bool keeps_name, known_sizes known, pleat_error *error)
{
    const graph_input input = inputs[index];
    value *v = input.image;
    graph_end *end = &im->draft.input_ends[im->draft.count];
    TRY(read_declared_shape(input.declared, &v->shape, error));
    v->kind = VALUE_IMAGE;
    v->layer = im->draft.count;
    TRY(settle_batch(im, v, v->layer == 0, error));
    end->has_no_batch = has_no_batch(im, v);
    end->channels_last = !end->has_no_batch && takes_channels_last(g, v->name, &v->shape);
    fill_open_sizes(im, inputs, index, end->channels_last, known);
    const onnx_shape sizes = sizes_at_end(&v->shape, end->has_no_batch);
    if (!shape_is_valid(&sizes) || im->batch > MAX_DIMENSION / 2)
        return UNSUPPORTED(error, "input '%s' is too large", v->name);

    onnx_shape own = sizes;
    for (int i = 0; end->channels_last && i < sizes.rank; i++)
        own.dims[i] = sizes.dims[(i + sizes.rank - 1) % sizes.rank];
    int axes;
    const tensor_shape shape = shape_holding(own, &axes);
    v->view = end->channels_last ? channels_last_view(shape) : (tensor_view){0};
    char name[MAX_NAME] = "input";
    if (keeps_name)
        name_end(im, input.declared->name, false, name);
    TRY(from_graph(graph_add_input(&im->draft, name, shape, axes, error), error));
    graph_declare_end(end, &im->draft.nodes[v->layer], sizes.rank, sizes.dims);
    return PLEAT_OK;
}

pleat_status import_inputs(importer *im, const Onnx__Graph *g, const graph_input *inputs, int count,
                           known_sizes known, pleat_error *error)
{
    if (count == 0)
        return UNSUPPORTED(error, "the output depends on no input");
    for (int i = 0; i < count; i++)
        TRY(import_input(im, g, inputs, i, count > 1 || im->is_pleats, known, error));
    return PLEAT_OK;
}

/* A map that a graph has transposed to NHWC stays the image that it is. */
static bool gives_channels_last(const importer *im, const value *output)
{
    const int rank = output->shape.rank;
    if (rank < 3 || rank > 1 + LAYER_AXES || output->shape.dims[0] != im->batch)
        return false;
    const axis_order last = channels_last_order(rank), first = usual_order(rank);
    return lies_in_order(im, output, &last) && !lies_in_order(im, output, &first) &&
           im->draft.nodes[output->layer].spatial_axes == rank - 2;
}

pleat_status settle_output(importer *im, value *output, graph_end *end, pleat_error *error)
{
    if (output->kind == VALUE_CONSTANT) {
        TRY(spare_the_batch(im, 1, error));
        im->result = *output;
        TRY(give_each_sample(im, error));
        *output = im->result;
    }
    TRY(require_image(output, error));
    TRY(spare_the_batch(im, output->shape.dims[0] != im->batch, error));
    *end = (graph_end){.channels_last = gives_channels_last(im, output),
                       .has_no_batch = has_no_batch(im, output)};
    const onnx_shape sizes = sizes_at_end(&output->shape, end->has_no_batch);
    const value declared = *output;
    int axes;
    const tensor_shape shape = shape_holding(sizes, &axes);
    /* Export gives every classifier NxC, though its model may have had NxCx1x1. */
    const bool keeps_axes = im->is_pleats && sizes.rank == 1 && !end->has_no_batch;
    if (!end->channels_last) {
        TRY(require_shape(im, output, shape, axes, error));
        if (im->draft.nodes[output->layer].spatial_axes != axes && !keeps_axes)
            TRY(rearrange_into(im, output, shape, axes, error));
    }
    if (output->layer < im->draft.input_count) {
        const node input = im->draft.nodes[output->layer];
        output->view = (tensor_view){0};
        TRY(rearrange_into(im, output, input.shape, input.spatial_axes, error));
    }
    /* A single logit that has been squeezed to N is still a classifier's. */
    if (!keeps_axes && (declared.shape.rank != 1 || im->is_one_sample))
        graph_declare_end(end, &im->draft.nodes[output->layer], sizes.rank, sizes.dims);
    return PLEAT_OK;
}
