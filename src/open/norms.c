/* Giving back the batch norms that an exporter has folded into a deep network's convolutions,
 * without which it hardly fine-tunes. Each is set from the data so that it starts by changing
 * nothing. */
#include <math.h>
#include <stdio.h>

#include "backend/cpu/arrays.h"
#include "base/memory.h"
#include "data/render.h"
#include "open/opening.h"
#include "ops/batchnorm.h"
#include "runtime/net_run.h"

/* Networks with fewer convolutions train well enough without. */
enum { LEAST_FOLDED = 8, MEASURED_IMAGES = 64, MEASURED_BATCH = 8 };

/* The layer that gives the classes, or else the last convolution. */
static int last_unfolded(const graph *g)
{
    int last = head_of(g);
    if (last == g->count)
        while (--last >= g->input_count && !g->nodes[last].op->convolution)
            continue;
    return last;
}

/* On a single pixel, as in squeeze-and-excite, statistics would be those of a few values. */
static bool may_be_folded(const node *n, int head)
{
    return n->op && n->op->fusion.takes_norm && n->number < head && n->param_count > BIAS &&
           !is_constant(n, WEIGHT) && shape_pixels(n->shape) > 1;
}

static bool looks_folded(const graph *g)
{
    const int head = last_unfolded(g);
    int folded = 0;
    for (const node *n = g->nodes + g->input_count; n < g->nodes + g->count; n++) {
        if (n->op->normalizes)
            return false;
        folded += may_be_folded(n, head);
    }
    return g->input_count == 1 && !graph_learns_norms(g) && folded >= LEAST_FOLDED &&
           g->count + folded <= MAX_NODES;
}

static pleat_status add_norm(const graph *folded, const node *conv, graph *g, pleat_error *error)
{
    node norm = batch_norm_after(g->count - 1);
    /* So that a freeze pattern for the convolution takes in its norm. */
    snprintf(norm.name, sizeof norm.name, "%.*s.norm", MAX_NAME - 18, conv->name);
    for (int i = 0; graph_find(folded, norm.name) >= 0 || graph_find(g, norm.name) >= 0; i++)
        snprintf(norm.name, sizeof norm.name, "%.*s.norm%d", MAX_NAME - 18, conv->name, i);
    return graph_add(g, &norm, error);
}

static pleat_status copy_with_norms(const graph *folded, graph *g, pleat_error *error)
{
    const int head = last_unfolded(folded);
    int places[MAX_NODES] = {0}, results[MAX_NODES] = {0}; /* of each node, and of its norm */
    TRY(graph_copy_inputs(folded, folded->nodes[0].shape, g, error));
    for (int i = 1; i < folded->count; i++) {
        node n = folded->nodes[i];
        for (int j = 0; j < n.input_count; j++)
            n.inputs[j] = results[n.inputs[j]];
        for (int role = 0; role < LEARNT_ROLES; role++)
            n.use.tied_to[role] = places[n.use.tied_to[role]];
        places[i] = g->count;
        TRY(graph_add(g, &n, error));
        if (may_be_folded(&n, head))
            TRY(add_norm(folded, &n, g, error));
        results[i] = g->count - 1;
    }
    return graph_copy_outputs(folded, results, g, error);
}

pleat_status restore_norms(opening *o, pleat_error *error)
{
    const pleat_model_options *options = o->options;
    if (o->task || !options->fine_tune || !options->data || options->weights ||
        !is_onnx_donor(&o->source) || !looks_folded(&o->graph))
        return PLEAT_OK;
    graph g = {0};
    const pleat_status status = copy_with_norms(&o->graph, &g, error);
    graph_free(&o->graph);
    o->graph = g;
    o->measures_norms = o->weights == &o->source;
    return status;
}

bool is_restored_norm(const opening *o, const node *n)
{
    return o->measures_norms && is_learning_norm(n);
}

/* Stands in for a norm. Its node's `plan` is each channel's sum, and sum of squares. */
static void add_up_channels(const layer *l, const layer_call *call)
{
    double *sums = (double *)l->node->share.plan;
    const int64_t channels = l->node->shape.c, values = layer_values(l, call->n);
    for (const float *pixel = call->x[0]; pixel < call->x[0] + values; pixel += channels) {
        for (int64_t c = 0; c < channels; c++) {
            sums[2 * c] += pixel[c];
            sums[2 * c + 1] += (double)pixel[c] * pixel[c];
        }
    }
    floats_copy(call->y, call->x[0], values);
}

static const op_runner probe_runner = {.forward = add_up_channels};
static const op probe = {.name = "probe", .run = {[BACKEND_CPU] = &probe_runner}};

typedef struct {
    graph graph; /* up to the last norm, with probes, over the weights of the file */
    net net;
    float *memory;
    double *sums; /* of each norm in turn */
    int64_t sum_count, images;
} measurement;

static pleat_status place_probes(const opening *o, measurement *m, pleat_error *error)
{
    const graph *model = &o->model->graph;
    graph *g = &m->graph;
    TRY(graph_refit(model, model->nodes[0].shape, 0, 0, g, error));
    g->output_count = 0;
    while (!is_restored_norm(o, &g->nodes[g->count - 1]))
        g->count--;
    double *sums = m->sums;
    for (node *n = g->nodes; n < g->nodes + g->count; n++) {
        if (is_restored_norm(o, n)) {
            n->op = &probe;
            n->param_count = 0;
            n->share.plan = sums;
            sums += 2 * n->shape.c;
        }
        for (int i = 0; i < n->param_count; i++)
            n->params[i].offset = donor_find(&o->source, n, i)->begin;
    }
    return PLEAT_OK;
}

static pleat_status measure(const opening *o, measurement *m, pleat_error *error)
{
    const cpu_team *cpu = &o->context->cpu;
    const sample_source source = {.data = o->options->data,
                                  .shape = o->model->graph.nodes[0].shape,
                                  .preprocessing = &o->model->preprocessing};
    const net_setup setup = {.device.cpu = *cpu,
                             .layout = LAYOUT_NHWC,
                             .batch = MEASURED_BATCH,
                             .workspace_limit = o->context->workspace_limit,
                             .estimates = true};
    TRY(samples_check(&source, error));
    TRY(place_probes(o, m, error));
    TRY(net_create(o->context, &m->graph, &setup, &m->net, error));
    const int64_t floats = m->net.arena.floats + MEASURED_BATCH * shape_values(source.shape);
    if (!(m->memory = floats_alloc(floats)))
        return FAIL_MEMORY(error, float_bytes(floats), "measuring the network");
    net_frame frame = {.arena = m->memory, .params = o->source.model->weights};
    float *images = m->memory + m->net.arena.floats;
    net_load(&m->net, &frame);
    int64_t order[MEASURED_IMAGES];
    sample_evenly(source.data->images.count, m->images, order);
    for (int64_t first = 0; first < m->images; first += MEASURED_BATCH) {
        frame.n = min64(MEASURED_BATCH, m->images - first);
        TRY(samples_render(cpu, &source, &(sample_run){order, first, frame.n, 0}, NULL, images,
                           error));
        array_from_nchw(cpu, LAYOUT_NHWC, frame.n, source.shape, images,
                        net_input(&m->net, &frame, 0));
        net_forward(&m->net, &frame);
    }
    return PLEAT_OK;
}

static void set_norm(const node *n, const double *sums, int64_t images, float *weights)
{
    const double count = (double)(images * shape_pixels(n->shape));
    const parameter *p = n->params;
    for (int64_t i = 0; i < p->size; i++) {
        const double *own = sums + 2 * (p->first + i), mean = own[0] / count;
        const double variance = fmax(own[1] / count - mean * mean, 0);
        weights[p[NORM_BIAS].offset + i] = weights[p[NORM_MEAN].offset + i] = (float)mean;
        weights[p[NORM_VARIANCE].offset + i] = (float)variance;
        weights[p[NORM_WEIGHT].offset + i] = (float)sqrt(variance + norm_epsilon(n));
    }
}

pleat_status measure_norms(const opening *o, pleat_error *error)
{
    const comm *world = &o->context->world;
    const graph *g = &o->model->graph;
    measurement m = {.images = min64(o->options->data->images.count, MEASURED_IMAGES)};
    for (const node *n = g->nodes; n < g->nodes + g->count; n++)
        m.sum_count += is_restored_norm(o, n) ? 2 * n->shape.c : 0;
    m.sums = memory_zeroed(m.sum_count, sizeof *m.sums);
    pleat_status status = m.sums ? PLEAT_OK : FAIL_MEMORY(error, 8 * m.sum_count, "the norms");
    if (status == PLEAT_OK && world->rank == 0)
        status = measure(o, &m, error);
    status = comm_agree(world, status, error);
    if (status == PLEAT_OK) {
        comm_all_reduce(world, m.sums, m.sum_count, SUM_DOUBLES);
        const double *sums = m.sums;
        for (const node *n = g->nodes; n < g->nodes + g->count; n++) {
            if (is_restored_norm(o, n)) {
                set_norm(n, sums, m.images, o->model->weights);
                sums += 2 * n->shape.c;
            }
        }
        context_notice(o->context,
                       "%s has no batch norm, as if that was folded into its convolutions; each "
                       "gets one for training, named LAYER.norm, that starts by changing nothing",
                       o->source.in.path);
    }
    net_free(&m.net);
    graph_free(&m.graph);
    free(m.memory);
    free(m.sums);
    return status;
}
