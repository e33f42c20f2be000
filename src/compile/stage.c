#include "compile/stage.h"

#include <string.h>

#include "compile/rewrite.h"

typedef struct {
    bool needs_gradient;
    bool is_read; /* by this stage */
} node_facts;

typedef struct {
    rewriter r;
    const stage_options *options;
    node_facts *facts; /* by place in the shard */
    pipeline_stage *made;
} builder;

static int stage_at(const builder *b, int place)
{
    const stage_options *o = b->options;
    return o->stages > 1 ? o->whole->nodes[b->r.from->nodes[place].number].stage : 0;
}

static void mark_gradients(const builder *b)
{
    const graph *g = b->r.from;
    const bool *frozen = b->options->frozen;
    for (int place = 0; place < g->count && b->options->training; place++) {
        const node *n = &g->nodes[place];
        bool needed = n->param_count > 0 && !(frozen && frozen[n->number]);
        for (int i = 0; i < n->input_count; i++)
            needed |= b->facts[n->inputs[i]].needs_gradient;
        b->facts[place].needs_gradient = needed;
    }
}

/* Readers in one stage share a port. */
static void add_port(const builder *b, int source, int peer, stage_port *ports, int *count)
{
    int index = 0;
    for (const stage_port *p = ports; p < ports + *count; p++) {
        if (p->peer == peer && p->source == source)
            return;
        index += p->peer == peer;
    }
    ports[(*count)++] = (stage_port){source,
                                     peer,
                                     index,
                                     shape_values(b->r.from->nodes[source].shape),
                                     b->facts[source].needs_gradient,
                                     VALUES_FP32};
}

/* Every stage has the samples, so the model's inputs do not travel. */
static void note_reading(const builder *b, int source, int reader_stage)
{
    pipeline_stage *s = b->made;
    const int own = b->options->stage, maker = stage_at(b, source);
    b->facts[source].is_read |= reader_stage == own;
    if (source < b->r.from->input_count || maker == reader_stage)
        return;
    if (reader_stage == own)
        add_port(b, source, maker, s->ins, &s->in_count);
    else if (maker == own && s->out_count <= MAX_STAGE_OUTPUTS)
        add_port(b, source, reader_stage, s->outs, &s->out_count);
}

static pleat_status find_ports(const builder *b, pleat_error *error)
{
    const graph *g = b->r.from;
    for (int place = g->input_count; place < g->count; place++)
        for (int i = 0; i < g->nodes[place].input_count; i++)
            note_reading(b, g->nodes[place].inputs[i], stage_at(b, place));
    for (int i = 0; i < graph_output_count(g); i++)
        note_reading(b, graph_output_place(g, i), b->options->stages - 1);
    return b->made->out_count <= MAX_STAGE_OUTPUTS
               ? PLEAT_OK
               : FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                      "stage %d of the pipeline would send more than %d tensors to later ones; use "
                      "fewer stages, or another split",
                      b->options->stage + 1, MAX_STAGE_OUTPUTS);
}

static node input_for(const node *source, bool needs_gradient)
{
    node n = {.number = source->number,
              .shape = source->shape,
              .spatial_axes = source->spatial_axes,
              .share = {.whole = source->share.whole, .held = source->share.held},
              .needs_gradient = needs_gradient};
    memcpy(n.name, source->name, sizeof n.name);
    return n;
}

static pleat_status add_nodes(builder *b, pleat_error *error)
{
    const graph *g = b->r.from;
    pipeline_stage *s = b->made;
    for (int place = 0; place < g->input_count; place++) {
        node n = g->nodes[place];
        if (!b->facts[place].is_read)
            n.shape = (tensor_shape){0};
        TRY(rewriter_add(&b->r, place, &n, error));
    }
    for (const stage_port *p = s->ins; p < s->ins + s->in_count; p++) {
        const node n = input_for(&g->nodes[p->source], p->has_gradient);
        TRY(rewriter_add(&b->r, p->source, &n, error));
    }
    for (int place = g->input_count; place < g->count; place++) {
        if (stage_at(b, place) != b->options->stage)
            continue;
        const node n = rewritten(&b->r, &g->nodes[place]);
        TRY(rewriter_add(&b->r, place, &n, error));
    }
    rewriter_finish(&b->r);
    if (b->options->stage + 1 < b->options->stages)
        s->graph.output_count = s->out_count;
    for (int i = 0; i < s->out_count; i++)
        s->graph.outputs[i] = b->r.places[s->outs[i].source];
    return PLEAT_OK;
}

static pleat_status build(builder *b, pleat_error *error)
{
    if (!b->facts || !b->made->ins || !b->made->outs)
        return FAIL_MEMORY(error, (size_t)b->r.from->count * sizeof(stage_port), "a stage");
    mark_gradients(b);
    TRY(find_ports(b, error));
    return add_nodes(b, error);
}

pleat_status stage_create(const graph *shard, const stage_options *options, pipeline_stage *made,
                          pleat_error *error)
{
    *made = (pipeline_stage){.ins = memory_zeroed(shard->count, sizeof *made->ins),
                             .outs = memory_zeroed(MAX_STAGE_OUTPUTS + 1, sizeof *made->outs)};
    builder b = {.options = options, .made = made};
    TRY(rewriter_start(shard, &made->graph, &b.r, error));
    b.facts = memory_zeroed(shard->count, sizeof *b.facts);
    const pleat_status status = build(&b, error);
    free(b.facts);
    rewriter_free(&b.r);
    return status;
}

void stage_free(pipeline_stage *s)
{
    graph_free(&s->graph);
    free(s->ins);
    free(s->outs);
    *s = (pipeline_stage){0};
}

ties_across_stages find_ties_across_stages(const graph *whole)
{
    ties_across_stages shared = {0};
    for (const node *n = whole->nodes; n < whole->nodes + whole->count; n++)
        for (int role = 0; role < LEARNT_ROLES; role++)
            if (is_tied(n, role) && whole->nodes[n->use.tied_to[role]].stage != n->stage)
                shared.of[n->use.tied_to[role]][role] = true;
    return shared;
}

void graph_keep_stage(graph *whole, int stage)
{
    const ties_across_stages shared = find_ties_across_stages(whole);
    whole->arena_floats = 0;
    for (node *n = whole->nodes; n < whole->nodes + whole->count; n++) {
        for (int i = 0; i < n->param_count; i++) {
            parameter *p = &n->params[i];
            p->is_copy |= n->stage != stage;
            if (n->stage != stage && !(i < LEARNT_ROLES && shared.of[n->number][i]))
                p->size = 0;
            p->offset = whole->arena_floats;
            whole->arena_floats += round_up(p->size, LINE);
        }
    }
}
