/* The whole strip is computed where it lies, with padding in the place of its halo. Meanwhile the
 * rows that its two edges read are gathered, and the edges are then computed again from those. */
#include "backend/cpu/arrays.h"
#include "base/memory.h"
#include "ops/ranks/ops.h"

typedef struct {
    exchange exchanges[MAX_DEFERRED_INPUTS]; /* of each input, all into one x */
    tensor_region results;                   /* empty at the image's own edge */
    node node;
    layer layer;
    /* Offsets in the saved floats, the constants and the scratch: */
    int64_t x, saved, constants, y, dx, packed[MAX_DEFERRED_INPUTS], grads[MAX_NODE_PARAMS];
} edge;

typedef struct {
    layer body;
    edge edges[2];
    int64_t inner_scratch; /* offset of the scratch that the three layers take turns with */
    exchange_piece room[];
} strip_state;

/* Whether the strip's windows fit its own rows, with less padding than one window spans. */
static bool fits_bare_strip(const conv_axis *window, int strip, int strips)
{
    const range own = share_range(strip, strips, window->in),
                results = share_range(strip, strips, window->out);
    const int64_t before = own.first - axis_input(window, results.first, 0),
                  after = axis_input(window, results.end - 1, 0) + axis_reach(window) - own.end;
    return before >= 0 && after > -window->stride && max64(before, after) < axis_reach(window);
}

static bool holds_the_channels(const tensor_cut *held, const spread *wanted, rank_split split)
{
    for (int slice_part = 0; slice_part < split.filter; slice_part++) {
        const range wants = spread_region(wanted, split, slice_part).channels,
                    has = cut_region(held, split, slice_part).channels;
        if (range_size(wants) > 0 && (wants.first != has.first || wants.end != has.end))
            return false;
    }
    return true;
}

int64_t strip_edge_rows(const tensor_cut *held, const spread *wanted, rank_split split)
{
    const conv_axis window = node_window_axis(wanted->reader, held->shape, STRIP_AXIS);
    if (!held->in_strips || shape_pixels(wanted->cut.shape) == window.out ||
        !holds_the_channels(held, wanted, split))
        return -1;
    int64_t most = 0;
    spread portion = *wanted;
    for (int strip = 0; strip < split.spatial; strip++) {
        if (!fits_bare_strip(&window, strip, split.spatial))
            return -1;
        for (portion.portion = FIRST_EDGE; portion.portion <= LAST_EDGE; portion.portion++) {
            const tensor_region results = spread_results(&portion, split, strip * split.filter);
            most = max64(most, range_size(results.axes[STRIP_AXIS]));
        }
    }
    return most;
}

static exchange_plan plan_of_edge(const node *n, int index)
{
    exchange_plan plan = *(const exchange_plan *)n->share.plan;
    plan.to.portion = index ? LAST_EDGE : FIRST_EDGE;
    return plan;
}

static part_messages messages(const node *n, int part)
{
    part_messages both = {0};
    for (int i = 0; i < 2; i++) {
        const exchange_plan plan = plan_of_edge(n, i);
        const part_messages halo = exchange_messages(&plan, part);
        both = (part_messages){both.values + halo.values, both.count + n->input_count * halo.count};
    }
    return both;
}

/* The strip's node, with the settings and the shape that suit one edge. */
static node node_of_edge(const node *strip, const exchange_plan *plan, const edge *e)
{
    node n = *strip;
    memcpy(n.settings, plan->to.reader->settings, sizeof n.settings);
    n.shape = plan->to.reader->shape;
    n.input_count = 1;
    n.fused.deferred = (deferred_inputs){0};
    node_restrict(&n, plan->from.shape, e->exchanges[0].sides[1].held, e->results);
    return n;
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
    for (int i = 0; i < l->input_count; i++)
        e->packed[i] = reserve(scratch, l->batch * e->exchanges[i].scratch_floats);
    if (region_values(e->results) == 0)
        return PLEAT_OK;
    name_list choices = {0};
    budget = (layer_budget){budget.context, budget.workspace_limit, 0, NULL, &choices, true,
                            budget.guarded, budget.error_limit};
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

static void release_inner(layer *inner)
{
    if (inner->state && inner->run->release)
        inner->run->release(inner);
    free(inner->state);
}

static void release(layer *l)
{
    strip_state *state = l->state;
    release_inner(&state->body);
    release_inner(&state->edges[0].layer);
    release_inner(&state->edges[1].layer);
}

static pleat_status prepare(layer *l, layer_budget *budget, pleat_error *error)
{
    const rank_grid *grid = ((const exchange_plan *)l->node->share.plan)->grid;
    const int parts = grid->parts.size;
    layer plain = *l;
    plain.run = l->node->op->run[l->device.kind];
    strip_state *state = l->state =
        calloc(1, sizeof *state + 4 * (size_t)(l->input_count * parts) * sizeof *state->room);
    if (!state)
        return FAIL_MEMORY(error, sizeof *state, "a layer");
    state->body = plain;
    TRY(prepare_inner(&state->body, budget, error));
    l->backward_reads = state->body.backward_reads;
    l->workspace_floats = state->body.workspace_floats;
    l->saved_floats = state->body.saved_floats;
    l->constant_floats = state->body.constant_floats;
    memcpy(l->algos, state->body.algos, sizeof l->algos);

    int64_t forward = state->body.forward_scratch, backward = state->body.backward_scratch;
    exchange_piece *room = state->room;
    for (int i = 0; i < 2; i++) {
        edge *e = &state->edges[i];
        const exchange_plan plan = plan_of_edge(l->node, i);
        for (int j = 0; j < l->input_count; j++, room += (ptrdiff_t)2 * parts) {
            e->exchanges[j] = exchange_create(&plan, &l->device.cpu, 2 * j + i, room);
            if (l->input_count > 1)
                exchange_keep_channels(&e->exchanges[j], joined_channels(l, j));
        }
        e->results = spread_results(&plan.to, grid->split, grid->parts.rank);
        if (region_values(e->results) > 0)
            e->node = node_of_edge(l->node, &plan, e);
        e->layer = plain;
        e->layer.node = &e->node;
        e->layer.input_count = 1;
        e->layer.inputs[0] = region_shape(e->exchanges[0].sides[1].held);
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

typedef void exchange_half(const exchange *e, const exchange_call *call);

/* Starts or finishes bringing an edge its rows, or adding their gradient to the strips'. */
static void move_halo(exchange_half *half, const layer *l, const edge *e, const layer_call *call,
                      bool backward)
{
    for (int i = 0; i < l->input_count; i++) {
        float *packed = at(call->scratch, e->packed[i]);
        if (!backward)
            half(&e->exchanges[i], &(exchange_call){EXCHANGE_VALUES, call->n, call->x[i],
                                                    at(call->saved, e->x), packed});
        else if (call->dx[i])
            half(&e->exchanges[i], &(exchange_call){EXCHANGE_ADD_GRADIENT, call->n,
                                                    at(call->scratch, e->dx), call->dx[i], packed});
    }
}

static void forward(const layer *l, const layer_call *call)
{
    const strip_state *state = l->state;
    for (int i = 0; i < 2; i++)
        move_halo(exchange_start, l, &state->edges[i], call, false);
    const layer_call body = body_call(state, call);
    state->body.run->forward(&state->body, &body);
    for (int i = 0; i < 2; i++) {
        const edge *e = &state->edges[i];
        move_halo(exchange_finish, l, e, call, false);
        if (region_values(e->results) == 0)
            continue;
        const layer_call inner = edge_call(state, e, call);
        e->layer.run->forward(&e->layer, &inner);
        region_move(&l->device.cpu, call->n, e->results, (region_array){inner.y, e->results},
                    (region_array){call->y, l->node->share.held}, REGION_COPY);
    }
}

/* Takes the edge's rows out of dy, so that the body passes nothing back through them. */
static void edge_backward(const layer *l, const edge *e, const layer_call *call)
{
    const strip_state *state = l->state;
    const layer_call inner = edge_call(state, e, call);
    const region_array dy = {call->dy, l->node->share.held};
    region_move(&l->device.cpu, call->n, e->results, dy, (region_array){inner.dy, e->results},
                REGION_COPY);
    region_zero(&l->device.cpu, call->n, e->results, dy);
    e->layer.run->backward(&e->layer, &inner);
}

static void backward(const layer *l, const layer_call *call)
{
    const strip_state *state = l->state;
    for (int i = 0; i < 2; i++) {
        const edge *e = &state->edges[i];
        if (region_values(e->results) > 0)
            edge_backward(l, e, call);
        move_halo(exchange_start, l, e, call, true);
    }
    const layer_call body = body_call(state, call);
    state->body.run->backward(&state->body, &body);
    for (int i = 0; i < 2; i++) {
        const edge *e = &state->edges[i];
        for (int j = 0; j < l->node->param_count && l->learns && region_values(e->results) > 0; j++)
            array_add(&l->device.cpu, VALUES_FP32, call->grads[j], call->scratch + e->grads[j],
                      call->grads[j], l->node->params[j].size, false);
        move_halo(exchange_finish, l, e, call, true);
    }
}

/* Only the two plain tensors of training. */
static bool takes_deferred(const node *n)
{
    return n->needs_gradient;
}

static const op_runner on_cpu = {.takes_deferred = takes_deferred,
                                 .prepare = prepare,
                                 .release = release,
                                 .load = load,
                                 .forward = forward,
                                 .backward = backward};

static const op op_strip = {
    .name = "strip", .messages = messages, .run = {[BACKEND_CPU] = &on_cpu}};

void overlap_halo(node *n, const exchange_plan *plan)
{
    n->share.runner = &op_strip;
    n->share.plan = plan;
}
