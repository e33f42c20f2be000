/* A *net* is a graph that is ready to run: it has been through the passes, each node has a layer
 * with its algorithms chosen, and every buffer has its place in one arena. */
#pragma once

#include "compile/place.h"
#include "compile/setup.h"
#include "graph/op.h"

enum { PASSES_BEFORE_LAST = 5 };

typedef struct {
    int64_t constants; /* in the net's */
    int64_t settled;   /* once the layer has run backward, the gradients from here on are final */
} layer_offsets;

typedef struct {
    net_setup setup;
    graph graph;                       /* that runs */
    graph earlier[PASSES_BEFORE_LAST]; /* which its nodes may point into */
    layer *layers;                     /* by place in `graph`; an input's has no runner */
    int front_end;                     /* see front.h */
    placement arena;
    float *constants; /* what layers that do not learn made of their parameters */
    layer_offsets *offsets;
    name_list choices; /* "LAYER PASS ALGORITHM" */
} net;

/* The graph must outlive the net. Call net_free even on failure. */
pleat_status net_create(pleat_context *context, const graph *g, const net_setup *setup, net *made,
                        pleat_error *error);

/* The same without choosing algorithms or offsets, which is much quicker. It cannot run, and its
 * arena lacks the layers' workspaces and what they save for backward, but it can be priced. `made`
 * is {0}, or an earlier outline whose memory is used again. */
pleat_status net_outline(const graph *g, const net_setup *setup, net *made, pleat_error *error);

void net_free(net *network);
