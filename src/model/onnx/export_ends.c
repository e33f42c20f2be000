#include "model/onnx/export_ends.h"

#include <string.h>

/* As the file declares it. The batch is open only if every end has one. */
static onnx_shape declared_shape(const pleat_model_info *info, const pleat_model_end *end)
{
    onnx_shape shape = {.rank = (int)end->rank};
    memcpy(shape.dims, end->shape, sizeof shape.dims);
    bool is_open = true;
    for (int64_t i = 0; i < info->input_count; i++)
        is_open = is_open && info->inputs[i].has_batch;
    for (int64_t i = 0; i < info->output_count; i++)
        is_open = is_open && info->outputs[i].has_batch;
    if (is_open)
        shape.dims[0] = -1;
    return shape;
}

static void write_reshape(writer *w, const char *input, const char *output, onnx_shape shape)
{
    const char *inputs[] = {
        input, write_integers(w, writer_text(w, "%s#sizes", output), shape.dims, shape.rank)};
    write_node(w, "Reshape", writer_text(w, "%s#reshape", output), output, inputs, 2);
}

/* To or from channels last. */
static void write_transpose(writer *w, const char *input, const char *output, int rank,
                            bool to_last)
{
    int64_t order[MAX_AXES] = {0};
    for (int axis = 1; axis < rank; axis++)
        order[axis] = 1 + (to_last ? axis : axis + rank - 3) % (rank - 1);
    write_node(w, "Transpose", writer_text(w, "%s#transpose", output), output, &input, 1);
    write_ints(w, "perm", order, rank);
}

const char *write_input(writer *w, const pleat_model *model, int index)
{
    const node *n = &model->graph.nodes[index];
    const graph_end *end = &model->graph.input_ends[index];
    const char *name = n->name;
    write_graph_input(w, name, declared_shape(&model->info, &model->info.inputs[index]));
    onnx_shape own = {.dims = {end->has_no_batch ? 1 : -1}};
    own.rank = 1 + node_sizes(n, end->channels_last, own.dims + 1);
    if (end->is_reshaped || end->has_no_batch) {
        name = writer_text(w, "%s#sample", n->name);
        write_reshape(w, n->name, name, own);
    }
    if (!end->channels_last)
        return name;
    const char *ordered = writer_text(w, "%s#ordered", n->name);
    write_transpose(w, name, ordered, own.rank, false);
    return ordered;
}

/* The logits of a classifier are NxC, whichever layer gives them. */
static bool gives_classes(const graph *g)
{
    return graph_output_count(g) == 1 && end_is_plain(g->output_ends) &&
           shape_pixels(graph_output(g)) == 1;
}

static onnx_shape output_shape(const pleat_model *model, int index)
{
    onnx_shape shape = declared_shape(&model->info, &model->info.outputs[index]);
    shape.rank = gives_classes(&model->graph) ? 2 : shape.rank;
    return shape;
}

const char *name_of_result(const layer_writer *l, const pleat_model *model)
{
    const graph *g = &model->graph;
    /* The first output of a regression has yet to get its units. */
    for (int i = model->answers.mean != NULL; i < graph_output_count(g); i++)
        if (graph_output_place(g, i) == l->n->number && end_is_plain(&g->output_ends[i]) &&
            output_shape(model, i).rank == l->rank)
            return model->info.outputs[i].name;
    return part_name(l, "out");
}

void write_output(writer *w, const pleat_model *model, int index, const char *result, int rank)
{
    const graph_end *end = &model->graph.output_ends[index];
    const char *name = model->info.outputs[index].name;
    const onnx_shape shape = output_shape(model, index);
    write_graph_output(w, name, shape);
    if (result == name)
        return;
    if (gives_classes(&model->graph)) {
        write_node(w, "Flatten", writer_text(w, "%s#flatten", name), name, &result, 1);
        return;
    }
    if (end->channels_last) {
        const bool finishes = !end->is_reshaped && !end->has_no_batch && rank == shape.rank;
        const char *ordered = finishes ? name : writer_text(w, "%s#last", name);
        write_transpose(w, result, ordered, rank, true);
        result = ordered;
    }
    if (result != name)
        write_reshape(w, result, name, shape);
}
