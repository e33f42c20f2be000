#include "infer/embedding.h"

#include "graph/op.h"

embedding_place find_embedding(const graph *g)
{
    const node *head = &g->nodes[graph_output_place(g, 0)];
    if (shape_pixels(head->shape) > 1)
        return (embedding_place){0};
    while (head->input_count == 1 && !setting_of_kind(head->op->settings, SETTING_OUTPUTS))
        head = &g->nodes[head->inputs[0]];
    if (head->input_count != 1 || head->inputs[0] < g->input_count)
        return (embedding_place){0};
    const tensor_shape read = g->nodes[head->inputs[0]].shape;
    const int64_t averaged = shape_pixels(head->shape) > 1 ? shape_pixels(read) : 1;
    return (embedding_place){head->inputs[0], shape_values(read) / averaged, averaged};
}

pleat_status add_embedding_output(graph *g, embedding_place *place, pleat_error *error)
{
    *place = find_embedding(g);
    if (place->node == 0)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "an embedding is what a classifier's last layer reads from the others, and "
                    "this network ends in no such layer; if its output is the embedding, save that "
                    "with --logits FILE");
    if (g->output_count == 0)
        TRY(graph_add_output(g, g->count - 1, error));
    return graph_add_named_output(g, place->node, "", &(graph_end){0}, error);
}

void take_embeddings(const embedding_place *place, const float *values, int64_t samples, float *to)
{
    for (int64_t i = 0; i < samples * place->size; i++) {
        double sum = 0;
        for (int64_t k = 0; k < place->averaged; k++)
            sum += *values++;
        to[i] = (float)(sum / (double)place->averaged);
    }
}
