#include "ops/conv.h"

#include <stdio.h>

#include "base/memory.h"
#include "ops/batchnorm.h"
#include "ops/gpu/layers.h"

typedef struct {
    conv_plan plans[3]; /* by pleat_pass */
} conv_state;

pleat_conv_problem conv_node_problem(const node *n, tensor_shape input, int64_t batch)
{
    const attributes *a = &n->attributes;
    return (pleat_conv_problem){.size = sizeof(pleat_conv_problem),
                                .n = batch,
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
}

pleat_status conv_node_geometry(const node *n, tensor_shape input, int64_t batch,
                                conv_geometry *geometry, pleat_error *error)
{
    const pleat_conv_problem problem = conv_node_problem(n, input, batch);
    return geometry_from_problem(&problem, geometry, error);
}

static bool covers_once(const conv_axis *a)
{
    return a->out == 1 && a->pad == 0 && a->taps == a->in && axis_reach(a) == a->in;
}

static bool is_dense(const conv_geometry *g)
{
    return g->groups == 1 && covers_once(&g->rows) && covers_once(&g->cols);
}

bool conv_node_is_dense(const graph *g, const node *n)
{
    conv_geometry geometry;
    return conv_node_geometry(n, g->nodes[n->inputs[0]].shape, 1, &geometry, NULL) == PLEAT_OK &&
           is_dense(&geometry);
}

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    conv_geometry g;
    TRY(conv_node_geometry(n, inputs[0], 1, &g, error));
    n->shape = image_shape(g.k, g.rows.out, g.cols.out);
    n->params[0] = (parameter){.suffix = "weight",
                               .rank = 4,
                               .shape = {g.k, g.c / g.groups, g.rows.taps, g.cols.taps},
                               .fan_in = geometry_w_size(&g) / g.k};
    n->params[1] = (parameter){.suffix = "bias", .rank = 1, .shape = {g.k}};
    n->param_count = n->attributes.bias ? 2 : 1;
    return PLEAT_OK;
}

const conv_plan *conv_layer_plan(const layer *l, pleat_pass pass)
{
    return l->algos[pass] ? &((const conv_state *)l->state)->plans[pass] : NULL;
}

static bool takes_bf16(const layer *l)
{
    conv_geometry g;
    return conv_node_geometry(l->node, l->inputs[0], 1, &g, NULL) == PLEAT_OK && !is_dense(&g) &&
           conv_takes_bf16(&l->device.cpu, &g);
}

/* The rest of the choice that starts with `key`, or NULL. */
static const char *earlier_choice(const name_list *choices, const char *key)
{
    for (int64_t i = 0; choices && i < choices->count; i++)
        if (strncmp(choices->items[i], key, strlen(key)) == 0)
            return choices->items[i] + strlen(key);
    return NULL;
}

static pleat_status plan_pass(layer *l, const layer_budget *budget, conv_task task, pleat_pass pass,
                              pleat_error *error)
{
    conv_plan *plan = &((conv_state *)l->state)->plans[pass];
    task.pass = pass;
    task.guarded = budget->guarded;
    task.relu = pass == PLEAT_FORWARD && layer_rectifies(l);
    task.packed_once = pass == PLEAT_FORWARD && !l->learns;
    char choice[MAX_NAME + 96];
    const size_t length =
        (size_t)snprintf(choice, sizeof choice, "%s %s ", l->node->name, conv_pass_name(pass));
    const char *earlier = earlier_choice(budget->earlier_choices, choice);
    if (!earlier || !conv_plan_named(&l->device.cpu, &task, earlier, budget->workspace_limit, plan))
        TRY((budget->estimates ? conv_plan_estimate : conv_plan_create)(
            budget->context, &l->device.cpu, &task, NULL, budget->workspace_limit, plan, error));
    int64_t *scratch = pass == PLEAT_FORWARD ? &l->forward_scratch : &l->backward_scratch;
    *scratch = max64(*scratch, conv_workspace_floats(plan));
    l->algos[pass] = plan->variant.name;
    snprintf(choice + length, sizeof choice - length, "%s", plan->variant.name);
    return names_add(budget->choices, choice, error);
}

/* The constants are the bias, then the packed filters. */
static int64_t bias_floats(const layer *l)
{
    return round_up(l->node->shape.c, LINE);
}

static pleat_status prepare(layer *l, layer_budget *budget, pleat_error *error)
{
    conv_task task = {
        .layout = l->layout, .arithmetic = l->arithmetic, .gpu = l->device.gpu, .type = l->type};
    TRY(conv_node_geometry(l->node, l->inputs[0], l->batch, &task.geometry, error));
    if (is_dense(&task.geometry)) {
        l->op = &op_dense;
        return op_dense.prepare(l, budget, error);
    }
    conv_state *state = l->state = calloc(1, sizeof *state);
    if (!state)
        return FAIL_MEMORY(error, sizeof *state, "a layer");
    TRY(plan_pass(l, budget, task, PLEAT_FORWARD, error));
    if (l->needs_dx[0])
        TRY(plan_pass(l, budget, task, PLEAT_GRAD_INPUT, error));
    l->needs_x = l->learns;
    if (!l->learns) {
        l->constant_floats = bias_floats(l) + conv_packed_floats(&state->plans[PLEAT_FORWARD]);
        l->forward_scratch += l->norm ? geometry_w_size(&task.geometry) : 0;
        return PLEAT_OK;
    }
    TRY(plan_pass(l, budget, task, PLEAT_GRAD_WEIGHT, error));
    const int64_t kept =
        conv_kept_floats(&state->plans[PLEAT_FORWARD], &state->plans[PLEAT_GRAD_WEIGHT]);
    l->saved_floats = kept <= budget->spare_floats ? kept : 0;
    budget->spare_floats -= l->saved_floats;
    return PLEAT_OK;
}

static void load(const layer *l, const layer_call *call)
{
    const conv_plan *plan = &((const conv_state *)l->state)->plans[PLEAT_FORWARD];
    const int64_t filters = l->node->shape.c,
                  filter = geometry_w_size(&plan->task.geometry) / filters;
    float *w = l->norm ? call->scratch + conv_workspace_floats(plan) : call->params[0];
    if (l->device.gpu && l->norm)
        gpu_fold_norm(l, call, w, call->constants);
    else if (l->device.gpu && call->params[1])
        gpu_copy(l->device.gpu, call->params[1], call->constants, filters);
    else if (l->device.gpu)
        gpu_fill(l->device.gpu, call->constants, 0, filters);
    for (int64_t k = 0; k < filters && !l->device.gpu; k++) {
        float *bias = call->constants + k;
        *bias = call->params[1] ? call->params[1][k] : 0;
        if (!l->norm)
            continue;
        const double scale = norm_running_scale(l->norm, call->norm_params, k);
        *bias = (float)(((double)*bias - call->norm_params[NORM_MEAN][k]) * scale +
                        call->norm_params[NORM_BIAS][k]);
        l->device.cpu.kernels->scale_floats(call->params[0] + k * filter, (float)scale, 0,
                                            w + k * filter, filter);
    }
    conv_pack(plan, w, call->constants + bias_floats(l), call->scratch);
}

static void forward(const layer *l, const layer_call *call)
{
    const conv_state *state = l->state;
    const conv_call run = {.n = call->n,
                           .x = call->x[0],
                           .w = call->params[0],
                           .packed = l->learns ? NULL : call->constants + bias_floats(l),
                           .bias = l->learns ? call->params[1] : call->constants,
                           .y = call->y,
                           .kept = call->saved};
    conv_run(&state->plans[PLEAT_FORWARD], &run, call->scratch);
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
    if (l->learns)
        conv_run(&state->plans[PLEAT_GRAD_WEIGHT], &weights, call->scratch);
    const conv_call input = {.n = call->n, .dy = call->dy, .w = call->params[0], .dx = call->dx[0]};
    if (input.dx)
        conv_run(&state->plans[PLEAT_GRAD_INPUT], &input, call->scratch);
}

const op op_conv = {
    .name = "conv",
    .settings = "filters! kernel! stride pad dilation groups bias" PARAMETER_SETTINGS,
    .defaults = {.stride = {1, 1}, .dilation = {1, 1}, .groups = 1, .bias = 1},
    .reach = REACH_WINDOW,
    .needs_x = true,
    .in_lanes = true,
    .fuses = 1U << ACTIVATION_RELU,
    .infer = infer,
    .takes_bf16 = takes_bf16,
    .prepare = prepare,
    .load = load,
    .forward = forward,
    .backward = backward,
};
