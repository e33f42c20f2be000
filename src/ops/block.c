#include "ops/block.h"

#include <math.h>
#include <stdio.h>

#include "base/memory.h"
#include "ops/batchnorm.h"

typedef struct {
    block_plan plan;
    char name[64];
} block_state;

static const node *stage_node(const layer *l, block_stage stage)
{
    return SETTINGS_OF(l->node, block_nodes)->stages[stage];
}

static bool is_convolution(const node *n)
{
    return n && n->op->convolution;
}

static pleat_status describe_stages(const layer *l, block_problem *problem, pleat_error *error)
{
    const node *norm = stage_node(l, STAGE_NORM), *pool = SETTINGS_OF(l->node, block_nodes)->pool;
    tensor_shape shape = norm ? norm->shape : l->inputs[0];
    for (block_stage stage = 0; stage < BLOCK_STAGES; stage++) {
        const node *n = stage_node(l, stage);
        problem->has[stage] = n != NULL;
        if (!n)
            continue;
        problem->functions[stage] = (band_function){n->fused.activation, n->fused.settings};
        problem->of[stage] = geometry_of_vectors(l->batch, n->params[WEIGHT].fan_in, n->shape.c, 1);
        if (is_convolution(n)) {
            TRY(n->op->convolution(n, &shape, l->batch, &problem->of[stage], error));
            shape = n->shape;
        }
    }
    problem->averages = pool != NULL;
    for (int axis = 0; pool && axis < SPATIAL_AXES; axis++) {
        problem->of[STAGE_PROJECT].axes[axis].stride = node_windows(pool)[axis].stride;
        problem->of[STAGE_PROJECT].axes[axis].out = pool->shape.size[axis];
    }
    return PLEAT_OK;
}

static void name_stages(block_state *state)
{
    static const char *const words[BLOCK_STAGES] = {"+norm", "+expand", "+depthwise",
                                                    "+gate", "",        "+project"};
    size_t length = 0;
    for (block_stage stage = 0; stage < BLOCK_STAGES; stage++)
        if (state->plan.problem.has[stage])
            length += (size_t)snprintf(state->name + length, sizeof state->name - length, "%s",
                                       words[stage] + (length == 0));
}

static pleat_status prepare(layer *l, layer_budget *budget, pleat_error *error)
{
    block_problem problem = {0};
    TRY(describe_stages(l, &problem, error));
    block_state *state = l->state = calloc(1, sizeof *state);
    if (!state)
        return FAIL_MEMORY(error, sizeof *state, "a layer");
    state->plan = block_plan_of(&l->device.cpu, &problem);
    name_stages(state);
    l->algos[PLEAT_FORWARD] = state->name;
    l->constant_floats = state->plan.constants[BLOCK_STAGES];
    l->forward_scratch = state->plan.at.end;
    for (block_stage stage = 0; stage < BLOCK_STAGES; stage++)
        if (is_convolution(stage_node(l, stage)) && stage_node(l, stage)->fused.norm)
            l->forward_scratch = max64(l->forward_scratch, geometry_w_size(&problem.of[stage]));
    return PLEAT_OK;
}

static float *parameter_of(const layer_call *call, const node *n, int index)
{
    return n && index < n->param_count ? call->weights + n->params[index].offset : NULL;
}

static void load_norm(const layer_call *call, const node *norm, float *shifts, float *scales)
{
    const float *weight = parameter_of(call, norm, NORM_WEIGHT),
                *bias = parameter_of(call, norm, NORM_BIAS),
                *mean = parameter_of(call, norm, NORM_MEAN),
                *variance = parameter_of(call, norm, NORM_VARIANCE);
    for (int64_t c = 0; c < norm->shape.c; c++) {
        const double scale = weight[c] / sqrt(variance[c] + norm_epsilon(norm));
        scales[c] = (float)scale;
        shifts[c] = (float)(bias[c] - mean[c] * scale);
    }
}

/* Writes the bias, and returns the filters, which are in the scratch if a norm is folded in. */
static const float *load_bias(const layer *l, const layer_call *call, const node *n, float *bias)
{
    layer_call own = {0};
    for (int i = 0; i < MAX_NODE_PARAMS; i++) {
        own.params[i] = parameter_of(call, n, i);
        own.norm_params[i] = parameter_of(call, n->fused.norm, i);
    }
    return fold_filters(&(layer){.node = n, .device = l->device}, &own, call->scratch, bias);
}

static void load(const layer *l, const layer_call *call)
{
    const block_plan *plan = &((const block_state *)l->state)->plan;
    for (block_stage stage = 0; stage < BLOCK_STAGES; stage++) {
        const node *n = stage_node(l, stage);
        float *bias = call->constants + plan->constants[stage];
        if (is_convolution(n))
            block_pack(plan, stage, load_bias(l, call, n, bias), call->constants);
        else if (n && stage == STAGE_NORM)
            load_norm(call, n, bias, bias + block_bias_floats(plan, stage));
    }
}

static void forward(const layer *l, const layer_call *call)
{
    const int joined = l->input_count - l->node->fused.has_residual;
    channel_part parts[MAX_INPUTS];
    for (int i = 0; i < joined; i++)
        parts[i] = (channel_part){call->x[i], l->inputs[i].c, l->inputs[i].c};
    block_call run = {.tensors = {.n = call->n,
                                  .x = call->x[0],
                                  .residual = joined < l->input_count ? call->x[joined] : NULL,
                                  .y = call->y,
                                  .x_pixel = l->inputs[0].c,
                                  .residual_pixel = l->node->shape.c,
                                  .y_pixel = l->node->shape.c,
                                  .parts = joined > 1 ? parts : NULL},
                      .constants = call->constants,
                      .scratch = call->scratch};
    for (int role = 0; role < LEARNT_ROLES; role++) {
        run.dense[0][role] = parameter_of(call, stage_node(l, STAGE_SQUEEZE), role);
        run.dense[1][role] = parameter_of(call, stage_node(l, STAGE_EXCITE), role);
    }
    block_run(&((const block_state *)l->state)->plan, &run);
}

static const op_runner on_cpu = {.prepare = prepare, .load = load, .forward = forward};

static op_cost cost(const node *n, const tensor_shape *inputs)
{
    op_cost all = cost_of_sweeps(n, inputs, 1);
    for (block_stage stage = STAGE_EXPAND; stage < BLOCK_STAGES; stage++) {
        const node *part = SETTINGS_OF(n, block_nodes)->stages[stage];
        const pass_cost own =
            part ? cost_of_product(part, inputs).passes[PLEAT_FORWARD] : (pass_cost){0};
        all.passes[PLEAT_FORWARD].flops += own.flops;
        /* The tensor that `project` reads may be written out. */
        if (part && part->number != n->number && stage == STAGE_DEPTHWISE)
            all.passes[PLEAT_FORWARD].tensor_values += 2 * (double)shape_values(part->shape);
        all.passes[PLEAT_FORWARD].parameter_values += own.parameter_values;
    }
    return all;
}

const op op_block = {.name = "block", .cost = cost, .run = {[BACKEND_CPU] = &on_cpu}};
