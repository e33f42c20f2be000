/* Planning a convolution layer's passes, and giving them inputs that are not one plain tensor. */
#include <stdio.h>

#include "base/memory.h"
#include "ops/conv.h"
#include "ops/norms/sweeps.h"
#include "ops/ranks/regions.h"
#include "tensor/problem.h"

/* Where a gradient passes, the two inputs are as they lie, and each gets its own dx. */
static bool is_joined(const layer *l)
{
    return l->node->fused.deferred.count > 0 && l->node->needs_gradient;
}

static bool is_deferred(const layer *l)
{
    return l->node->fused.deferred.count > 0 && !is_joined(l);
}

/* ---- Planning ---- */

/* What a choice starts with; the variant's name follows. */
typedef struct {
    char chars[MAX_NAME + 96];
} choice_key;

static choice_key key_of(const layer *l, const char *pass)
{
    choice_key key;
    snprintf(key.chars, sizeof key.chars, "%s %s ", l->node->name, pass);
    return key;
}

/* The name of the variant, or NULL. */
static const char *earlier_choice(const layer_budget *budget, choice_key key)
{
    const name_list *choices = budget->earlier_choices;
    for (int64_t i = 0; choices && i < choices->count; i++)
        if (strncmp(choices->items[i], key.chars, strlen(key.chars)) == 0)
            return choices->items[i] + strlen(key.chars);
    return NULL;
}

/* An input that must be made, or that may have to be, has room after the workspace. */
static int64_t room_offset(const conv_plan *plan)
{
    return round_up(conv_workspace_floats(plan), LINE);
}

static pleat_status adopt_plan(layer *l, const layer_budget *budget, choice_key key,
                               const conv_plan *plan, int64_t *scratch, pleat_error *error)
{
    int64_t floats = conv_workspace_floats(plan);
    l->workspace_floats = max64(l->workspace_floats, floats);
    if (is_deferred(l) || (is_joined(l) && !plan->needs.takes_join)) {
        floats = room_offset(plan);
        for (int i = 0; i < l->node->fused.deferred.count; i++)
            floats += l->batch * shape_values(l->inputs[i]);
    }
    *scratch = max64(*scratch, floats);
    const size_t length = strlen(key.chars);
    snprintf(key.chars + length, sizeof key.chars - length, "%s", plan->variant.name);
    return names_add(budget->choices, key.chars, error);
}

static pleat_status plan_pass(layer *l, const layer_budget *budget, conv_task task, pleat_pass pass,
                              pleat_error *error)
{
    conv_plan *plan = &((conv_state *)l->state)->plans[pass];
    task.pass = mirrored_pass(pass, task.transposed);
    task.relu = pass == PLEAT_FORWARD && only_rectifies(l);
    task.wants_moments = pass == PLEAT_FORWARD && l->node->fused.gathers_moments;
    task.packed_once = pass == PLEAT_FORWARD && !l->learns;
    const choice_key key = key_of(l, conv_pass_name(pass));
    const char *earlier = earlier_choice(budget, key);
    if (!earlier || !conv_plan_named(&l->device.cpu, &task, earlier, budget->workspace_limit, plan))
        TRY((budget->estimates ? conv_plan_estimate : conv_plan_create)(
            budget->context, &l->device.cpu, &task, NULL, budget->workspace_limit, plan, error));
    l->algos[pass] = plan->variant.name;
    return adopt_plan(l, budget, key, plan,
                      pass == PLEAT_FORWARD ? &l->forward_scratch : &l->backward_scratch, error);
}

/* The separate plans stay, for a backward pass that is run in two halves. */
static pleat_status plan_both_gradients(layer *l, const layer_budget *budget, conv_task task,
                                        pleat_error *error)
{
    conv_state *state = l->state;
    task.pass = PLEAT_GRAD_INPUT;
    task.with_weight_gradient = true;
    const choice_key key = key_of(l, "backward");
    const char *earlier = earlier_choice(budget, key);
    conv_plan plan;
    bool is_taken = false;
    if (earlier)
        is_taken = conv_plan_named(&l->device.cpu, &task, earlier, budget->workspace_limit, &plan);
    else if (!earlier_choice(budget, key_of(l, conv_pass_name(PLEAT_GRAD_WEIGHT))))
        is_taken = conv_plan_both_gradients(budget->context, &state->plans[PLEAT_GRAD_INPUT],
                                            &state->plans[PLEAT_GRAD_WEIGHT],
                                            budget->workspace_limit, &plan);
    if (!is_taken)
        return PLEAT_OK;
    state->both = plan;
    l->algos[PLEAT_GRAD_INPUT] = l->algos[PLEAT_GRAD_WEIGHT] = state->both.variant.name;
    return adopt_plan(l, budget, key, &plan, &l->backward_scratch, error);
}

pleat_status plan_conv_passes(layer *l, const layer_budget *budget, conv_task task,
                              pleat_error *error)
{
    if (!(l->state = calloc(1, sizeof(conv_state))))
        return FAIL_MEMORY(error, sizeof(conv_state), "a layer");
    task.guarded = budget->guarded;
    task.error_limit = budget->error_limit;
    task.training = l->learns;
    task.is_deferred = is_deferred(l);
    task.is_joined = is_joined(l);
    l->backward_reads.inputs = !l->learns ? 0 : task.is_joined ? INPUT(0) | INPUT(1) : INPUT(0);
    TRY(plan_pass(l, budget, task, PLEAT_FORWARD, error));
    if (l->needs_dx[0])
        TRY(plan_pass(l, budget, task, PLEAT_GRAD_INPUT, error));
    if (l->learns)
        TRY(plan_pass(l, budget, task, PLEAT_GRAD_WEIGHT, error));
    return l->needs_dx[0] && l->learns ? plan_both_gradients(l, budget, task, error) : PLEAT_OK;
}

/* ---- Running ---- */

_Static_assert(MAX_DEFERRED_INPUTS <= MOST_DEFERRED, "a source has room for them all");

const float *input_of_conv(const layer *l, const layer_call *call, deferred_source *source)
{
    const conv_plan *plan = &((const conv_state *)l->state)->plans[PLEAT_FORWARD];
    const deferred_inputs *inputs = &l->node->fused.deferred;
    source->count = is_deferred(l) ? inputs->count : 0;
    for (int i = 0; i < source->count; i++) {
        const int64_t channels = l->inputs[i].c;
        source->tensors[i] =
            (deferred_tensor){call->x[i], channels, .sample_norms = norm_table_floats(channels)};
        if (inputs->tables[i])
            source->tensors[i].norms =
                norms_in_table(call->x[inputs->tables[i]], channels, inputs->slopes[i]);
    }
    return source->count ? call->scratch + room_offset(plan) : call->x[0];
}

/* Sets the two inputs side by side in `room`, or deals its channels out to their gradients. */
static void copy_join(const layer *l, const layer_call *call, float *room, bool backward)
{
    region_array whole = {room, whole_region(l->inputs[0])};
    whole.held.channels.end += l->inputs[1].c;
    for (int i = 0; i < JOINED_TENSORS; i++) {
        region_array part = {backward ? call->dx[i] : (float *)call->x[i], whole.held};
        part.held.channels = joined_channels(l, i);
        region_move(&l->device.cpu, call->n, part.held, backward ? whole : part,
                    backward ? part : whole, REGION_COPY);
    }
}

void run_conv_pass(const layer *l, const conv_plan *plan, const layer_call *call, conv_call run)
{
    const conv_join join = {
        {l->inputs[0].c, l->inputs[1].c}, {call->x[0], call->x[1]}, {call->dx[0], call->dx[1]}};
    const bool copies = is_joined(l) && !plan->needs.takes_join,
               gives_dx = plan->task.pass == PLEAT_GRAD_INPUT;
    if (plan->needs.takes_join)
        run.join = &join;
    if (copies)
        run.x = run.dx = call->scratch + room_offset(plan);
    if (copies && !gives_dx)
        copy_join(l, call, run.dx, false);
    conv_run(plan, &run, call->scratch);
    if (copies && gives_dx)
        copy_join(l, call, run.dx, true);
}
