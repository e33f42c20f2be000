/* Finding the blocks of a graph whose chains are already fused. */
#include "ops/block.h"

extern const op op_block, op_conv, op_dense, op_global_avgpool, op_concat, op_batchnorm, op_avgpool,
    op_mul;

typedef struct {
    const graph *g;
    const int *uses;
    block_nodes found;
    const node *pool, *product; /* of a gate */
} search;

static int place_of(const search *s, const node *n)
{
    return (int)(n - s->g->nodes);
}

/* The first node of this op after `n` whose input `input` is `n`, if it can be part of a block. */
static const node *reader(const search *s, const node *n, const op *kind, int input)
{
    for (const node *r = n + 1; r < s->g->nodes + s->g->count; r++)
        if (r->op == kind && r->input_count > input && r->inputs[input] == place_of(s, n))
            return r->needs_gradient || r->share.runner ? NULL : r;
    return NULL;
}

static const node *only_reader(const search *s, const node *n, const op *kind)
{
    return n && s->uses[place_of(s, n)] == 1 && !n->fused.has_residual ? reader(s, n, kind, 0)
                                                                       : NULL;
}

static conv_geometry geometry_of(const search *s, const node *n)
{
    conv_geometry g = {0};
    if (n && n->op == &op_conv)
        op_conv.convolution(n, &s->g->nodes[n->inputs[0]].shape, 1, &g, NULL);
    return g;
}

static bool is_product(const search *s, const node *n)
{
    const conv_geometry g = geometry_of(s, n);
    return is_pointwise(&g);
}

static bool is_unstrided_product(const search *s, const node *n)
{
    return is_product(s, n) &&
           shape_pixels(n->shape) == shape_pixels(s->g->nodes[n->inputs[0]].shape);
}

static bool is_depthwise(const search *s, const node *n)
{
    const conv_geometry g = geometry_of(s, n);
    return block_takes_depthwise(&g) && !n->fused.has_residual;
}

/* x is pooled, and scaled by what two dense layers make of that, for a 1x1 layer alone. */
static bool find_gate(search *s, const node *x, const node *pool)
{
    const node *squeeze = only_reader(s, pool, &op_dense),
               *excite = only_reader(s, squeeze, &op_dense);
    for (int side = 0; excite && s->uses[place_of(s, excite)] == 1 && side < 2; side++) {
        const node *product = reader(s, excite, &op_mul, side),
                   *project = only_reader(s, product, &op_conv);
        if (!is_product(s, project) || product->inputs[!side] != place_of(s, x) ||
            excite->shape.c != x->shape.c || pool->fused.activation != ACTIVATION_NONE ||
            product->fused.activation != ACTIVATION_NONE)
            continue;
        s->pool = pool;
        s->product = product;
        s->found.stages[STAGE_SQUEEZE] = squeeze;
        s->found.stages[STAGE_EXCITE] = excite;
        s->found.stages[STAGE_PROJECT] = project;
        return true;
    }
    return false;
}

static bool find_from_depthwise(search *s, const node *depthwise)
{
    if (!is_depthwise(s, depthwise))
        return false;
    s->found.stages[STAGE_DEPTHWISE] = depthwise;
    const node *project = only_reader(s, depthwise, &op_conv);
    if (is_product(s, project))
        s->found.stages[STAGE_PROJECT] = project;
    else if (s->uses[place_of(s, depthwise)] == 2)
        find_gate(s, depthwise, reader(s, depthwise, &op_global_avgpool, 0));
    return true;
}

static bool find_from_product(search *s, const node *expand, const cpu_team *cpu)
{
    const node *next = only_reader(s, expand, &op_conv);
    const conv_geometry first = geometry_of(s, expand), second = geometry_of(s, next);
    s->found.stages[STAGE_EXPAND] = expand;
    if (find_from_depthwise(s, next))
        return true;
    s->found.stages[STAGE_PROJECT] = next;
    return is_unstrided_product(s, next) && block_joins_products(cpu, &first, &second);
}

/* Means of whole windows that tile the image are the same before a 1x1 layer as after it. */
static bool commutes_with(const search *s, const node *project, const node *pool)
{
    bool tiles = pool && is_unstrided_product(s, project) &&
                 project->fused.activation == ACTIVATION_NONE &&
                 pool->fused.activation == ACTIVATION_NONE &&
                 shape_pixels(pool->shape) < shape_pixels(project->shape);
    for (int axis = 0; tiles && axis < SPATIAL_AXES; axis++) {
        const conv_axis a = node_window_axis(pool, project->shape, axis);
        tiles = a.taps == a.stride && a.dilation == 1 && a.pad == 0 && a.out * a.taps <= a.in;
    }
    return tiles;
}

static bool find_from_norm(search *s, const node *norm)
{
    const node *project = only_reader(s, norm, &op_conv),
               *pool = only_reader(s, project, &op_avgpool);
    s->found.stages[STAGE_NORM] = norm;
    s->found.stages[STAGE_PROJECT] = project;
    s->found.pool = commutes_with(s, project, pool) ? pool : NULL;
    return is_product(s, project);
}

/* Its inputs and a residual must fit one node. */
static bool joins_channels(const search *s, const node *n)
{
    return n->op == &op_concat && n->input_count < MAX_INPUTS &&
           shape_pixels(n->shape) == shape_pixels(s->g->nodes[n->inputs[0]].shape);
}

static bool find_stages(search *s, const node *first, const cpu_team *cpu)
{
    if (!first->op || first->needs_gradient || first->share.runner)
        return false;
    if (joins_channels(s, first))
        return find_from_norm(s, only_reader(s, first, &op_batchnorm));
    if (first->op->fusion.is_batch_norm)
        return find_from_norm(s, first);
    if (first->op == &op_global_avgpool)
        return find_gate(s, &s->g->nodes[first->inputs[0]], first);
    return is_unstrided_product(s, first) ? find_from_product(s, first, cpu)
                                          : find_from_depthwise(s, first);
}

int find_block(const graph *g, const int *uses, int place, const compute_device *device, node *made,
               bool *taken)
{
    const node *first = &g->nodes[place], *last = first;
    search s = {.g = g, .uses = uses};
    if (!op_block.run[device->kind] || !find_stages(&s, first, &device->cpu))
        return 0;
    for (block_stage stage = 0; stage < BLOCK_STAGES; stage++) {
        if (s.found.stages[stage]) {
            last = s.found.stages[stage];
            taken[place_of(&s, last)] = true;
        }
    }
    if (s.pool)
        taken[place_of(&s, s.pool)] = taken[place_of(&s, s.product)] = true;
    *made = *last;
    if (s.found.pool) {
        last = s.found.pool;
        made->shape = last->shape;
        made->share = last->share;
    }
    taken[place] = taken[place_of(&s, last)] = true;
    made->op = &op_block;
    made->input_count = first->op == &op_concat ? first->input_count : 1;
    memcpy(made->inputs, first->inputs, sizeof made->inputs);
    if (last->fused.has_residual)
        made->inputs[made->input_count++] = last->inputs[last->input_count - 1];
    made->param_count = 0;
    made->fused.norm = NULL;
    *SETTINGS_OF(made, block_nodes) = s.found;
    return place_of(&s, last);
}
