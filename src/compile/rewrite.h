/* What passes share: copying nodes from one graph to the next. */
#pragma once

#include "base/memory.h"
#include "graph/graph.h"

typedef struct {
    const graph *from;
    graph *to;
    int *places; /* in `to`, of the node that stands for each of `from` */
} rewriter;

/* Empties `to`, which may be {0}. On success, call rewriter_free. */
static inline pleat_status rewriter_start(const graph *from, graph *to, rewriter *made,
                                          pleat_error *error)
{
    *made = (rewriter){from, to, NULL};
    graph_empty(to);
    TRY(graph_reserve(to, from->count, error));
    made->places = memory_zeroed(from->count, sizeof *made->places);
    return made->places ? PLEAT_OK
                        : FAIL_MEMORY(error, (size_t)from->count * sizeof(int), "the graph");
}

static inline void rewriter_free(rewriter *r)
{
    free(r->places);
}

/* A node of `from`, reading the nodes that stand for its inputs. */
static inline node rewritten(const rewriter *r, const node *source)
{
    node n = *source;
    for (int i = 0; i < n.input_count; i++)
        n.inputs[i] = r->places[n.inputs[i]];
    return n;
}

/* Appends the node that stands for `place`. */
static inline pleat_status rewriter_add(rewriter *r, int place, const node *n, pleat_error *error)
{
    r->places[place] = r->to->count;
    return graph_append(r->to, n, error);
}

/* Carries over the outputs and the parameters. */
static inline void rewriter_finish(rewriter *r)
{
    r->to->arena_floats = r->from->arena_floats;
    r->to->parameters = r->from->parameters;
    r->to->output_count = graph_output_count(r->from);
    for (int i = 0; i < r->to->output_count; i++)
        r->to->outputs[i] = r->places[graph_output_place(r->from, i)];
}
