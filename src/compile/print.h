/* A compiled graph in words, for --verbose and for profiles. */
#pragma once

#include "backend/context.h"
#include "graph/graph.h"

/* The node's op and all that it has taken in, as "conv+batchnorm+relu". */
typedef struct {
    char chars[64];
} node_kind;

node_kind kind_of(const node *n);

/* One notice for each node. */
void print_graph(const pleat_context *context, const char *after_pass, const graph *g);
