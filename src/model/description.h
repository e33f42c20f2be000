/* The text form of a graph. Users write it, built-in models are made from it, and saved models
 * hold it. docs/formats.md has the syntax. */
#pragma once

#include "base/text.h"
#include "graph/graph.h"

#define DESCRIPTION_VERSION 2
#define MOST_SETTINGS 32 /* of one op */

/* What a description may leave to the data; zeros where there are no data. */
typedef struct {
    tensor_shape input;
    int64_t classes;
} data_outline;

/* On failure the graph is empty, and the message gives the line. */
pleat_status description_parse(slice text, const data_outline *data, graph *g, pleat_error *error);

/* Appends the layer, input or output of one line to a graph that has been started. */
pleat_status description_add_layer(slice line, graph *g, pleat_error *error);

/* The oldest version that can describe the graph, which is the one that is written. */
int description_version(const graph *g);

void description_format(const graph *g, text_buffer *text);
