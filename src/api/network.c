/* Building a network a layer at a time. */
#include <pleat/model.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/api.h"
#include "base/names.h"
#include "model/description.h"

struct pleat_network {
    graph graph;
    name_list names; /* of the layers, at addresses that last */
};

static pleat_status keep_last_name(pleat_network *network, pleat_error *error)
{
    return names_add(&network->names, network->graph.nodes[network->graph.count - 1].name, error);
}

static pleat_status create(tensor_shape input, int spatial_axes, pleat_network **network,
                           pleat_error *error)
{
    *network = calloc(1, sizeof **network);
    if (!*network)
        return FAIL_MEMORY(error, sizeof **network, "a network");
    pleat_status status = graph_add_input(&(*network)->graph, "input", input, spatial_axes, error);
    if (status == PLEAT_OK)
        status = keep_last_name(*network, error);
    if (status != PLEAT_OK) {
        pleat_network_destroy(*network);
        *network = NULL;
    }
    return status;
}

pleat_status pleat_network_create(int64_t channels, int64_t height, int64_t width,
                                  pleat_network **network, pleat_error *error)
{
    REQUIRE(network);
    return create(image_shape(channels, height, width), 2, network, error);
}

pleat_status pleat_network_create_3d(int64_t channels, int64_t depth, int64_t height, int64_t width,
                                     pleat_network **network, pleat_error *error)
{
    REQUIRE(network);
    return create((tensor_shape){channels, .size = {depth, height, width}}, SPATIAL_AXES, network,
                  error);
}

void pleat_network_destroy(pleat_network *network)
{
    if (network) {
        graph_free(&network->graph);
        names_free(&network->names);
    }
    free(network);
}

pleat_status pleat_network_add(pleat_network *network, pleat_error *error, const char *format, ...)
{
    REQUIRE(network);
    REQUIRE(format);
    char line[MAX_DESCRIPTION_LINE + 1];
    va_list args;
    va_start(args, format);
    const int length = vsnprintf(line, sizeof line, format, args);
    va_end(args);
    if (length < 0 || length > MAX_DESCRIPTION_LINE)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "a layer takes at most %d characters",
                    MAX_DESCRIPTION_LINE);
    graph *g = &network->graph;
    const int count = g->count;
    pleat_status status = description_add_layer(slice_of(line), g, error);
    if (status == PLEAT_OK && g->count > count) {
        status = keep_last_name(network, error);
        g->count -= status != PLEAT_OK;
        g->input_count = (int)min64(g->input_count, g->count);
    }
    if (status != PLEAT_OK)
        error_prefix(error, "%.200s", line);
    return status;
}

const char *pleat_network_last(const pleat_network *network, int64_t shape[3])
{
    const tensor_shape last = network->graph.nodes[network->graph.count - 1].shape;
    if (shape)
        memcpy(shape, (const int64_t[]){last.c, last.h, last.w}, 3 * sizeof *shape);
    return network->names.items[network->names.count - 1];
}

pleat_status pleat_model_from_network(pleat_context *context, const pleat_network *network,
                                      const pleat_model_options *options, pleat_model **model,
                                      pleat_error *error)
{
    REQUIRE(model);
    *model = NULL;
    REQUIRE(network);
    text_buffer text = {0};
    description_format(&network->graph, &text);
    const pleat_status status = text.failed
                                    ? FAIL_MEMORY(error, MIB, "the network")
                                    : pleat_model_parse(context, text.chars, options, model, error);
    free(text.chars);
    return status;
}
