#include "model/model_ends.h"

#include <stdio.h>
#include <string.h>

#include "graph/op.h"
#include "model/outputs.h"

static pleat_model_end describe_end(const graph_end *end, const node *n, const char *name)
{
    int64_t sizes[PLEAT_MAX_RANK];
    const int first = !end->has_no_batch, rank = end_sizes(end, n, sizes);
    pleat_model_end told = {.name = name,
                            .rank = first + rank,
                            .shape = {1},
                            .values = shape_values(n->shape),
                            .has_batch = first,
                            .channels_last = end->channels_last};
    memcpy(told.shape + first, sizes, (size_t)rank * sizeof *sizes);
    return told;
}

static bool is_taken(const graph *g, const model_ends *ends, const char *name, int earlier)
{
    const int place = graph_find(g, name);
    bool taken = place >= 0 && place < g->input_count;
    for (int i = 0; i < graph_output_count(g); i++)
        taken |= strcmp(name, i < earlier ? ends->output_names[i] : g->output_names[i]) == 0;
    return taken;
}

static void name_output(const graph *g, int index, model_ends *ends)
{
    char *name = ends->output_names[index];
    memcpy(name, g->output_names[index], MAX_NAME);
    if (name[0])
        return;
    const node *n = &g->nodes[graph_output_place(g, index)];
    const char *stem = graph_output_count(g) > 1 ? n->name
                       : is_made_of_sigmoids(g, n->number) || (index == 0 && graph_last_softmax(g))
                           ? "probabilities"
                           : "logits";
    snprintf(name, MAX_NAME, "%s", stem);
    for (int number = 1; is_taken(g, ends, name, index); number++)
        snprintf(name, MAX_NAME, "%.*s_%d", MAX_NAME - 13, stem, number);
}

void describe_ends(const graph *g, model_ends *ends, pleat_model_info *info)
{
    info->input_count = g->input_count;
    info->output_count = graph_output_count(g);
    info->inputs = ends->inputs;
    info->outputs = ends->outputs;
    for (int i = 0; i < g->input_count; i++)
        ends->inputs[i] = describe_end(&g->input_ends[i], &g->nodes[i], g->nodes[i].name);
    for (int i = 0; i < graph_output_count(g); i++) {
        name_output(g, i, ends);
        ends->outputs[i] = describe_end(&g->output_ends[i], &g->nodes[graph_output_place(g, i)],
                                        ends->output_names[i]);
    }
    const tensor_shape in = g->nodes[0].shape, out = graph_output(g);
    memcpy(info->input, (const int64_t[]){in.c, in.h, in.w}, sizeof info->input);
    memcpy(info->output, (const int64_t[]){out.c, out.h, out.w}, sizeof info->output);
    info->input_depth = in.d;
    info->output_depth = out.d;
    info->output_rank = g->nodes[graph_output_place(g, 0)].spatial_axes + 2;
}

sizes_text format_end(const pleat_model_end *end)
{
    sizes_text text = {"a scalar"};
    const sizes_text sizes = format_sizes(end->shape, (int)end->rank);
    if (end->rank > 0)
        text = sizes;
    if (end->has_batch)
        text.chars[0] = 'N';
    return text;
}

bool end_takes_sample(const pleat_model_end *end, const int64_t *sizes, int64_t rank)
{
    for (int64_t theirs = 0, ours = end->has_batch;; theirs++, ours++) {
        while (theirs < rank && sizes[theirs] == 1)
            theirs++;
        while (ours < end->rank && end->shape[ours] == 1)
            ours++;
        if (theirs == rank || ours == end->rank)
            return theirs == rank && ours == end->rank;
        if (sizes[theirs] != end->shape[ours])
            return false;
    }
}
