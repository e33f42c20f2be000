#include "base/memory.h"
#include "ops/ranks/ops.h"

typedef struct {
    exchange exchange;
    exchange_piece room[];
} exchange_state;

static pleat_status prepare(layer *l, layer_budget *budget, pleat_error *error)
{
    const exchange_plan *plan = l->node->share.plan;
    const size_t bytes =
        sizeof(exchange_state) + 2 * (size_t)plan->grid->parts.size * sizeof(exchange_piece);
    exchange_state *state = l->state = malloc(bytes);
    if (!state)
        return FAIL_MEMORY(error, bytes, "a layer");
    state->exchange = exchange_create(plan, &l->device.cpu, 0, state->room);
    l->forward_scratch = l->backward_scratch = l->batch * state->exchange.scratch_floats;
    return PLEAT_OK;
}

static void run(const layer *l, const exchange_call *call)
{
    const exchange_state *state = l->state;
    exchange_start(&state->exchange, call);
    exchange_finish(&state->exchange, call);
}

static void forward(const layer *l, const layer_call *call)
{
    run(l, &(exchange_call){EXCHANGE_VALUES, call->n, call->x[0], call->y, call->scratch});
}

static void backward(const layer *l, const layer_call *call)
{
    run(l, &(exchange_call){EXCHANGE_GRADIENT, call->n, call->dy, call->dx[0], call->scratch});
}

static const op_runner exchanger = {.prepare = prepare, .forward = forward, .backward = backward};

/* The result is written once, and read once where it comes from. */
static op_cost cost(const node *n, const tensor_shape *inputs)
{
    const pass_cost copy = {.tensor_values = 2 * (double)shape_values(n->shape)};
    return (op_cost){.passes = {[PLEAT_FORWARD] = copy, [PLEAT_GRAD_INPUT] = copy}};
}

static part_messages messages(const node *n, int part)
{
    return exchange_messages(n->share.plan, part);
}

static const op op_exchange = {
    .name = "exchange", .cost = cost, .messages = messages, .run = {[BACKEND_CPU] = &exchanger}};

node exchange_node(const node *source, int place, const exchange_plan *plan)
{
    const tensor_region held = spread_region(&plan->to, plan->grid->split, plan->grid->parts.rank);
    node n = node_of(&op_exchange, place);
    memcpy(n.name, source->name, sizeof n.name);
    n.shape = region_shape(held);
    n.spatial_axes = source->spatial_axes;
    n.share = (node_share){.whole = plan->from.shape, .held = held, .plan = plan};
    return n;
}

bool is_exchange(const node *n)
{
    return n->op == &op_exchange;
}

static void do_nothing(const layer *l, const layer_call *call)
{
}

static void zero_gradients(const layer *l, const layer_call *call)
{
    for (int i = 0; i < l->input_count; i++)
        if (call->dx[i])
            floats_zero(call->dx[i], call->n * shape_values(l->inputs[i]));
    /* It still has the parameters that every part holds whole. */
    for (int i = 0; i < l->node->param_count && l->learns; i++)
        floats_zero(call->grads[i], l->node->params[i].size);
}

static const op_runner idler = {.forward = do_nothing, .backward = zero_gradients};

static const op op_absent = {.name = "absent", .run = {[BACKEND_CPU] = &idler}};

void make_absent(node *n)
{
    n->op = &op_absent;
    n->shape = (tensor_shape){0};
    n->share.held = (tensor_region){0};
}
