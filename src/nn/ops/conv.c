#include "nn/ops/conv.h"

#include <stdlib.h>

#include "conv/plan.h"
#include "nn/op.h"

typedef struct {
    conv_plan forward, grad_input, grad_weight;
} conv_state;

pleat_status conv_node_geometry(const node *n, image_shape input, int64_t batch,
                                conv_geometry *geometry, pleat_error *error)
{
    const attributes *a = &n->attributes;
    const pleat_conv_problem problem = {.n = batch,
                                        .c = input.c,
                                        .h = input.h,
                                        .w = input.w,
                                        .k = a->outputs,
                                        .r = a->kernel[0],
                                        .s = a->kernel[1],
                                        .stride_h = a->stride[0],
                                        .stride_w = a->stride[1],
                                        .pad_top = a->pad[0],
                                        .pad_left = a->pad[1],
                                        .pad_bottom = a->pad[2],
                                        .pad_right = a->pad[3],
                                        .dilation_h = a->dilation[0],
                                        .dilation_w = a->dilation[1],
                                        .groups = a->groups};
    return geometry_from_problem(&problem, geometry, error);
}

static bool covers_once(const conv_axis *a)
{
    return a->out == 1 && a->pad == 0 && a->taps == a->in && axis_reach(a) == a->in;
}

bool conv_is_dense(const conv_geometry *g)
{
    return g->groups == 1 && covers_once(&g->rows) && covers_once(&g->cols);
}

static pleat_status infer(node *n, const image_shape *inputs, pleat_error *error)
{
    conv_geometry g;
    TRY(conv_node_geometry(n, inputs[0], 1, &g, error));
    n->shape = (image_shape){g.k, g.rows.out, g.cols.out};
    n->params[0] = (parameter){.suffix = "weight",
                               .rank = 4,
                               .shape = {g.k, g.c / g.groups, g.rows.taps, g.cols.taps},
                               .fan_in = geometry_w_size(&g) / g.k};
    n->params[1] = (parameter){.suffix = "bias", .rank = 1, .shape = {g.k}};
    n->param_count = n->attributes.bias ? 2 : 1;
    return PLEAT_OK;
}

static pleat_status prepare(layer *l, layer_budget *budget, pleat_error *error)
{
    conv_task task = {
        .pass = PLEAT_FORWARD, .layout = l->layout, .relu = l->relu, .packed_once = !l->training};
    TRY(conv_node_geometry(l->node, l->inputs[0], l->batch, &task.geometry, error));
    if (conv_is_dense(&task.geometry)) {
        l->op = &op_dense;
        return op_dense.prepare(l, budget, error);
    }
    conv_state *state = l->state = calloc(1, sizeof *state);
    if (!state)
        return FAIL_MEMORY(error, sizeof *state, "a layer");
    TRY(conv_plan_create(budget->context, &l->cpu, &task, NULL, budget->workspace_limit,
                         &state->forward, error));
    l->forward_scratch = conv_workspace_floats(&state->forward);
    if (!l->training) {
        l->constant_floats = conv_packed_floats(&state->forward);
        return PLEAT_OK;
    }
    task.relu = false;
    task.pass = PLEAT_GRAD_WEIGHT;
    TRY(conv_plan_create(budget->context, &l->cpu, &task, NULL, budget->workspace_limit,
                         &state->grad_weight, error));
    l->backward_scratch = conv_workspace_floats(&state->grad_weight);
    const int64_t kept = conv_kept_floats(&state->forward, &state->grad_weight);
    l->saved_floats = kept <= budget->spare_floats ? kept : 0;
    budget->spare_floats -= l->saved_floats;
    if (l->needs_dx[0]) {
        task.pass = PLEAT_GRAD_INPUT;
        TRY(conv_plan_create(budget->context, &l->cpu, &task, NULL, budget->workspace_limit,
                             &state->grad_input, error));
        l->backward_scratch = max64(l->backward_scratch, conv_workspace_floats(&state->grad_input));
    }
    return PLEAT_OK;
}

static void load(const layer *l, const layer_call *call)
{
    const conv_state *state = l->state;
    conv_pack(&state->forward, call->params[0], call->constants, call->scratch);
}

static void forward(const layer *l, const layer_call *call)
{
    const conv_state *state = l->state;
    const conv_call run = {.n = call->n,
                           .x = call->x[0],
                           .w = call->params[0],
                           .packed = call->constants,
                           .bias = call->params[1],
                           .y = call->y,
                           .kept = call->saved};
    conv_run(&state->forward, &run, call->scratch);
}

static void backward(const layer *l, const layer_call *call)
{
    const conv_state *state = l->state;
    const conv_call weights = {.n = call->n,
                               .x = call->x[0],
                               .dy = call->dy,
                               .dw = call->grads[0],
                               .dbias = call->grads[1],
                               .kept = call->saved};
    conv_run(&state->grad_weight, &weights, call->scratch);
    const conv_call input = {.n = call->n, .dy = call->dy, .w = call->params[0], .dx = call->dx[0]};
    if (input.dx)
        conv_run(&state->grad_input, &input, call->scratch);
}

const op op_conv = {
    .name = "conv",
    .settings = "filters! kernel! stride pad dilation groups bias",
    .defaults = {.stride = {1, 1}, .dilation = {1, 1}, .groups = 1, .bias = 1},
    .needs_x = true,
    .can_relu = true,
    .infer = infer,
    .prepare = prepare,
    .load = load,
    .forward = forward,
    .backward = backward,
};
