/* The whole strip is computed where it lies, with padding in the place of its halo. Meanwhile the
 * rows that its two edges read are gathered, and the edges are then computed again from those. */
#include <stdio.h>

#include "backend/cpu/arrays.h"
#include "base/memory.h"
#include "ops/ranks/ops.h"

typedef struct {
    exchange exchange;
    box results; /* empty at the image's own edge */
    node node;
    layer layer;
    /* Offsets in the saved floats, the constants and the scratch: */
    int64_t x, saved, constants, y, dx, packed, grads[MAX_NODE_PARAMS];
} edge;

typedef struct {
    layer body;
    box results;
    edge edges[2];
    int64_t inner_scratch; /* offset of the scratch that the three layers take turns with */
    exchange_piece room[];
} strip_state;

node node_for_rows(const node *n, const conv_axis *window, int64_t pad_bottom, range inputs,
                   range results)
{
    const int64_t top = results.first * window->stride - window->pad,
                  bottom = top + (range_size(results) - 1) * window->stride + axis_reach(window);
    node part = *n;
    part.shape.h = range_size(results);
    node_windows(&part)[AXIS_H].pad_before = inputs.first - top;
    node_windows(&part)[AXIS_H].pad_after =
        max64(min64(bottom, window->in + pad_bottom) - inputs.end, 0);
    return part;
}

static int64_t reserve(int64_t *total, int64_t floats)
{
    const int64_t offset = round_up(*total, LINE);
    *total = offset + round_up(floats, LINE);
    return offset;
}

static pleat_status prepare_inner(layer *inner, layer_budget *budget, pleat_error *error)
{
    return inner->run->prepare ? inner->run->prepare(inner, budget, error) : PLEAT_OK;
}

static pleat_status prepare_edge(layer *l, edge *e, layer_budget budget, int64_t *scratch,
                                 pleat_error *error)
{
    e->packed = reserve(scratch, l->batch * e->exchange.scratch_floats);
    if (box_area(e->results) == 0)
        return PLEAT_OK;
    name_list choices = {0};
    budget = (layer_budget){budget.context, budget.workspace_limit, 0, NULL, &choices,
                            true,           budget.guarded};
    const pleat_status status = prepare_inner(&e->layer, &budget, error);
    names_free(&choices);
    const int64_t x_floats = l->batch * shape_values(e->layer.inputs[0]);
    e->x = reserve(&l->saved_floats, x_floats);
    e->saved = reserve(&l->saved_floats, e->layer.saved_floats);
    e->constants = reserve(&l->constant_floats, e->layer.constant_floats);
    e->y = reserve(scratch, layer_values(&e->layer, l->batch));
    e->dx = reserve(scratch, l->needs_dx[0] ? x_floats : 0);
    for (int i = 0; i < l->node->param_count && l->learns; i++)
        e->grads[i] = reserve(scratch, l->node->params[i].size);
    return status;
}

static void release(layer *l)
{
    strip_state *state = l->state;
    free(state->body.state);
    free(state->edges[0].layer.state);
    free(state->edges[1].layer.state);
}

static pleat_status prepare(layer *l, layer_budget *budget, pleat_error *error)
{
    const strip_plan *given = l->node->share.plan;
    exchange_plan plan = given->halo;
    const comm *strips = &plan.grid->strips;
    const int parts = plan.grid->parts.size;
    layer plain = *l;
    plain.run = l->node->op->run[l->device.kind];
    strip_state *state = l->state =
        calloc(1, sizeof *state + 4 * (size_t)parts * sizeof *state->room);
    if (!state)
        return FAIL_MEMORY(error, sizeof *state, "a layer");
    state->body = plain;
    state->results = (box){strip_results(&plan.to.window, STRIP_READS, strips->rank, strips->size),
                           {0, l->node->shape.c}};
    TRY(prepare_inner(&state->body, budget, error));
    l->backward_reads = state->body.backward_reads;
    l->workspace_floats = state->body.workspace_floats;
    l->saved_floats = state->body.saved_floats;
    l->constant_floats = state->body.constant_floats;
    memcpy(l->algos, state->body.algos, sizeof l->algos);

    int64_t forward = state->body.forward_scratch, backward = state->body.backward_scratch;
    for (int i = 0; i < 2; i++) {
        edge *e = &state->edges[i];
        plan.to.rows = i ? BOTTOM_READS : TOP_READS;
        e->exchange =
            exchange_create(&plan, &l->device.cpu, i, state->room + (ptrdiff_t)2 * i * parts);
        e->results = (box){strip_results(&plan.to.window, plan.to.rows, strips->rank, strips->size),
                           state->results.channels};
        e->node = node_for_rows(l->node, &plan.to.window, given->pad_bottom,
                                e->exchange.sides[1].held.rows, e->results.rows);
        e->layer = plain;
        e->layer.node = &e->node;
        e->layer.inputs[0].h = range_size(e->exchange.sides[1].held.rows);
        TRY(prepare_edge(l, e, *budget, &state->inner_scratch, error));
        forward = max64(forward, e->layer.forward_scratch);
        backward = max64(backward, e->layer.backward_scratch);
    }
    l->forward_scratch = state->inner_scratch + forward;
    l->backward_scratch = state->inner_scratch + backward;
    return PLEAT_OK;
}

static float *at(float *base, int64_t offset)
{
    return base ? base + offset : NULL;
}

static layer_call body_call(const strip_state *state, const layer_call *call)
{
    layer_call inner = *call;
    inner.saved = state->body.saved_floats ? call->saved : NULL;
    inner.scratch = at(call->scratch, state->inner_scratch);
    return inner;
}

static layer_call edge_call(const strip_state *state, const edge *e, const layer_call *call)
{
    layer_call inner = body_call(state, call);
    inner.x[0] = at(call->saved, e->x);
    inner.saved = e->layer.saved_floats ? call->saved + e->saved : NULL;
    inner.constants += e->constants;
    inner.y = inner.dy = at(call->scratch, e->y);
    inner.dx[0] = call->dx[0] ? at(call->scratch, e->dx) : NULL;
    for (int i = 0; i < e->node.param_count; i++)
        inner.grads[i] = at(call->scratch, e->grads[i]);
    return inner;
}

static void load(const layer *l, const layer_call *call)
{
    const strip_state *state = l->state;
    const layer_call body = body_call(state, call);
    state->body.run->load(&state->body, &body);
    for (const edge *e = state->edges; e < state->edges + 2; e++) {
        const layer_call inner = edge_call(state, e, call);
        if (e->layer.constant_floats)
            e->layer.run->load(&e->layer, &inner);
    }
}

static void forward(const layer *l, const layer_call *call)
{
    const strip_state *state = l->state;
    exchange_call halos[2];
    for (int i = 0; i < 2; i++) {
        const edge *e = &state->edges[i];
        halos[i] = (exchange_call){EXCHANGE_VALUES, call->n, call->x[0], at(call->saved, e->x),
                                   at(call->scratch, e->packed)};
        exchange_start(&e->exchange, &halos[i]);
    }
    const layer_call body = body_call(state, call);
    state->body.run->forward(&state->body, &body);
    for (int i = 0; i < 2; i++) {
        const edge *e = &state->edges[i];
        exchange_finish(&e->exchange, &halos[i]);
        if (box_area(e->results) == 0)
            continue;
        const layer_call inner = edge_call(state, e, call);
        e->layer.run->forward(&e->layer, &inner);
        box_move(&l->device.cpu, call->n, l->node->shape.w, e->results,
                 (boxed_images){inner.y, e->results}, (boxed_images){call->y, state->results},
                 false);
    }
}

/* Takes the edge's rows out of dy, so that the body passes nothing back through them. */
static void edge_backward(const layer *l, const edge *e, const layer_call *call)
{
    const strip_state *state = l->state;
    const layer_call inner = edge_call(state, e, call);
    const boxed_images dy = {call->dy, state->results};
    box_move(&l->device.cpu, call->n, l->node->shape.w, e->results, dy,
             (boxed_images){inner.dy, e->results}, false);
    box_move(&l->device.cpu, call->n, l->node->shape.w, e->results, (boxed_images){NULL, dy.held},
             dy, false);
    e->layer.run->backward(&e->layer, &inner);
}

static void backward(const layer *l, const layer_call *call)
{
    const strip_state *state = l->state;
    exchange_call halos[2];
    for (int i = 0; i < 2; i++) {
        const edge *e = &state->edges[i];
        if (box_area(e->results) > 0)
            edge_backward(l, e, call);
        halos[i] = (exchange_call){EXCHANGE_ADD_GRADIENT, call->n, at(call->scratch, e->dx),
                                   call->dx[0], at(call->scratch, e->packed)};
        if (call->dx[0])
            exchange_start(&e->exchange, &halos[i]);
    }
    const layer_call body = body_call(state, call);
    state->body.run->backward(&state->body, &body);
    for (int i = 0; i < 2; i++) {
        const edge *e = &state->edges[i];
        for (int j = 0; j < l->node->param_count && l->learns && box_area(e->results) > 0; j++)
            array_add(&l->device.cpu, VALUES_FP32, call->grads[j], call->scratch + e->grads[j],
                      call->grads[j], l->node->params[j].size, false);
        if (call->dx[0])
            exchange_finish(&e->exchange, &halos[i]);
    }
}

static const op_runner on_cpu = {
    .prepare = prepare, .release = release, .load = load, .forward = forward, .backward = backward};

const op op_strip = {.name = "strip", .run = {[BACKEND_CPU] = &on_cpu}};
