/* Under every split, the ranks' shards give one process's outputs and gradients, hold each
 * parameter once, and send the bytes that were priced. The ranks are threads. */
#include <float.h>
#include <math.h>
#include <stdio.h>

#include "base/random.h"
#include "compile/price.h"
#include "compile/shard.h"
#include "model/description.h"
#include "runtime/buckets.h"
#include "runtime/net_run.h"
#include "thread_ranks.h"

/* ---- Two rows that pleat does not have: y = gain[channel] * (x > 0 ? x : slope * x). ---- */

enum { SLOPE, GAIN };

static pleat_status infer_slope(node *n, const tensor_shape *inputs, pleat_error *error)
{
    n->params[SLOPE] = (parameter){.suffix = "slope", .rank = 1, .shape = {1}, .split = HELD_WHOLE};
    n->param_count = 1;
    return PLEAT_OK;
}

static pleat_status infer_gains(node *n, const tensor_shape *inputs, pleat_error *error)
{
    TRY(infer_slope(n, inputs, error));
    n->params[n->param_count++] = (parameter){.suffix = "gain", .rank = 1, .shape = {n->shape.c}};
    return PLEAT_OK;
}

static void leak(const layer *l, const layer_call *call)
{
    for (int64_t i = 0; i < layer_values(l, call->n); i++) {
        const float x = call->x[0][i], *gains = call->params[GAIN];
        call->y[i] =
            (gains ? gains[i % l->node->shape.c] : 1) * (x > 0 ? x : *call->params[SLOPE] * x);
    }
}

static void leak_backward(const layer *l, const layer_call *call)
{
    for (int j = 0; j < l->node->param_count; j++)
        floats_zero(call->grads[j], l->node->params[j].size);
    for (int64_t i = 0; i < layer_values(l, call->n); i++) {
        const int64_t channel = i % l->node->shape.c;
        const float x = call->x[0][i], slope = x > 0 ? 1 : *call->params[SLOPE],
                    gain = call->params[GAIN] ? call->params[GAIN][channel] : 1;
        *call->grads[SLOPE] += call->dy[i] * gain * fminf(x, 0);
        if (call->params[GAIN])
            call->grads[GAIN][channel] += call->dy[i] * slope * x;
        if (call->dx[0])
            call->dx[0][i] = call->dy[i] * gain * slope;
    }
}

static const op_runner leaker = {.forward = leak, .backward = leak_backward};

#define LEAKY_ROW                                                                         \
    .backward_reads.inputs = INPUT(0), .split = {.by_pixels = true, .by_channels = true}, \
    .run = {[BACKEND_CPU] = &leaker}

static const op own_rows[] = {{.name = "one_slope", .infer = infer_slope, LEAKY_ROW},
                              {.name = "with_gains", .infer = infer_gains, LEAKY_ROW}};

/* ---- One step ---- */

enum { BATCH = 4 };

typedef struct {
    tensor_shape inputs[3]; /* named a, b and c */
    const char *layers[20], *outputs[3];
} example;

typedef struct {
    const example *example;
    rank_split split;
    pleat_context *context;
    thread_group group;
    graph graph;
    float *gradient, *outputs[3]; /* the outputs are whole, but only these regions are set: */
    tensor_region held[3];
    range samples;
    int64_t bytes_sent;
} rank;

/* cmocka's own checks may not fail on another thread. */
static void require(pleat_status status, const pleat_error *error)
{
    if (status != PLEAT_OK) {
        fprintf(stderr, "%s\n", error->message);
        abort();
    }
}

static graph graph_of(const example *x)
{
    graph g = {0};
    for (int i = 0; i < COUNT_OF(x->inputs) && x->inputs[i].c; i++)
        ASSERT_OK(graph_add_input(&g, (char[]){(char)('a' + i), 0}, x->inputs[i],
                                  x->inputs[i].d > 1 ? 3 : 2, &last_error));
    for (const char *const *line = x->layers; *line; line++) {
        const op *own = own_rows;
        while (own < own_rows + COUNT_OF(own_rows) && strcmp(own->name, *line) != 0)
            own++;
        if (own == own_rows + COUNT_OF(own_rows)) {
            ASSERT_OK(description_add_layer(slice_of(*line), &g, &last_error));
            continue;
        }
        const node added = node_of(own, g.count - 1);
        ASSERT_OK(graph_add(&g, &added, &last_error));
    }
    for (int i = 0; i < COUNT_OF(x->outputs) && x->outputs[i]; i++)
        ASSERT_OK(graph_add_output(&g, graph_find(&g, x->outputs[i]), &last_error));
    ASSERT_OK(graph_finish(&g, &last_error));
    return g;
}

/* Some of the floats of a tensor that all ranks agree on. */
static void draw(int tensor, range part, float *values)
{
    rng r = rng_after(rng_stream(1, RNG_SYNTHETIC, (uint64_t)tensor), part.first);
    rng_fill_uniform(&r, 1, values, range_size(part));
}

static range floats_of(range samples, tensor_shape shape)
{
    return (range){samples.first * shape_values(shape), samples.end * shape_values(shape)};
}

static void run_step(rank *r, const net *network, const net_frame *frame, int part)
{
    const graph *g = &r->graph;
    for (int i = 0; i < g->input_count; i++)
        draw(-1 - i, floats_of(r->samples, g->nodes[i].shape), net_input(network, frame, i));
    net_forward(network, frame);
    for (int i = 0; i < graph_output_count(g); i++) {
        const tensor_shape shape = g->nodes[graph_output_place(g, i)].shape;
        const range floats = floats_of(r->samples, shape);
        const tensor_region held = r->held[i] =
            network->graph.nodes[graph_output_place(&network->graph, i)].share.held;
        free(r->outputs[i]);
        r->outputs[i] = floats_alloc(floats.end);
        const region_array whole = {r->outputs[i] + floats.first, whole_region(shape)},
                           dy = {net_output_gradient(network, frame, i), held};
        /* Of the parts that hold the same values, the first takes their loss. */
        const bool in_strips = region_values(held) < shape_values(shape);
        draw(-10 - i, floats, whole.values);
        if (in_strips ? part % r->split.filter == 0 : part == 0)
            region_move(&r->context->cpu, frame->n, held, whole, dy, REGION_COPY);
        else
            region_zero(&r->context->cpu, frame->n, held, dy);
        region_move(&r->context->cpu, frame->n, held,
                    (region_array){(float *)net_output(network, frame, i), held}, whole,
                    REGION_COPY);
    }
    net_backward(network, frame);
}

static void *run_rank(void *user)
{
    rank *r = user;
    graph *g = &r->graph;
    pleat_error e;
    fabric links;
    comm world = comm_start(&links, &among_threads, (transport_handle){&r->group});
    rank_grid grid = grid_create(&world, r->split);
    require(graph_keep_part(g, r->split, grid.parts.rank, &e), &e);
    r->samples = share_range(grid.data.rank, grid.data.size, BATCH);
    const net_setup setup = {.device.cpu = r->context->cpu,
                             .layout = LAYOUT_NHWC,
                             .batch = range_size(r->samples),
                             .training = true,
                             .workspace_limit = r->context->workspace_limit,
                             .estimates = true};
    shard own;
    net network;
    buckets sums;
    require(shard_create(
                g, &grid,
                (shard_options){.halo_overlap_ratio = HALO_OVERLAP_RATIO, .keeps_strips = true},
                &own, &e),
            &e);
    require(net_create(r->context, &own.graph, &setup, &network, &e), &e);
    require(
        buckets_create(&r->context->cpu, g, &own.partition, &grid, NULL, VALUES_FP32, &sums, &e),
        &e);
    r->gradient = memory_zeroed(g->arena_floats, sizeof(float));
    const net_frame frame = {.arena = floats_alloc(network.arena.floats),
                             .params = memory_zeroed(g->arena_floats, sizeof(float)),
                             .grads = r->gradient,
                             .n = setup.batch,
                             .on_settled = buckets_settle,
                             .user = &sums};
    for (const node *n = g->nodes; n < g->nodes + g->count; n++)
        for (const parameter *p = n->params; p < n->params + n->param_count; p++)
            draw(n->number * MAX_NODE_PARAMS + (int)(p - n->params),
                 (range){p->first, p->first + p->size}, frame.params + p->offset);
    /* Twice, in case the first step leaves something behind. */
    for (int step = 0; step < 2; step++) {
        links.traffic.bytes_sent = 0;
        buckets_begin(&sums, r->gradient);
        run_step(r, &network, &frame, grid.parts.rank);
        buckets_finish(&sums);
    }
    r->bytes_sent = links.traffic.bytes_sent;
    free(frame.arena);
    free(frame.params);
    buckets_free(&sums);
    net_free(&network);
    shard_free(&own);
    grid_free(&grid);
    comm_free(&world);
    return NULL;
}

static void run_ranks(const example *x, rank_split split, rank *ranks)
{
    const int count = split.data * split_parts(split);
    pthread_t threads[MOST_THREAD_RANKS];
    for (int i = 0; i < count; i++)
        ranks[i] = (rank){
            x, split, test_context(1, true), {HASH_START, i, count, 0}, .graph = graph_of(x)};
    for (int i = 0; i < count; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, run_rank, &ranks[i]), 0);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    assert_null(letters);
}

static void forget(rank *r)
{
    pleat_context_destroy(r->context);
    graph_free(&r->graph);
    free(r->gradient);
    for (int i = 0; i < COUNT_OF(r->outputs); i++)
        free(r->outputs[i]);
}

/* ---- The checks ---- */

/* A split changes only the order of sums, and the longest is over all the values of a batch. Each
 * term adds a rounding of at most half an epsilon of the sum, in each of the two runs; they are
 * independent, so they grow as their root. That may happen in every layer, in both directions. */
static double allowed_error(const graph *g, const float *values, int64_t count)
{
    double largest = 0, terms = 0;
    for (int64_t i = 0; i < count; i++)
        largest = fmax(largest, fabsf(values[i]));
    for (const node *n = g->nodes; n < g->nodes + g->count; n++)
        terms += 2.0 * BATCH * (double)shape_values(n->shape);
    assert_true(largest > 0);
    return largest * FLT_EPSILON * sqrt(terms);
}

static void check_outputs(const rank *r, const rank *alone)
{
    const graph *g = &alone->graph;
    for (int i = 0; i < graph_output_count(g); i++) {
        const tensor_shape shape = g->nodes[graph_output_place(g, i)].shape;
        const double allowed = allowed_error(g, alone->outputs[i], BATCH * shape_values(shape));
        const range own = floats_of(r->samples, shape);
        const range rows = r->held[i].axes[STRIP_AXIS];
        assert_int_equal(region_values(r->held[i]) / range_size(rows),
                         shape_values(shape) / shape.h);
        for (int64_t at = own.first; at < own.end; at++)
            if (at / shape.c / shape.w % shape.h >= rows.first &&
                at / shape.c / shape.w % shape.h < rows.end)
                ASSERT_NEAR(r->outputs[i][at] - alone->outputs[i][at], 0, allowed);
    }
}

/* Saving and the clipping norm take the floats that are no copies, so those must be each float
 * once. Copies must have the same bits, or they would drift apart. */
static void check_parameter(const rank *ranks, const rank *alone, int number, int index)
{
    const parameter *all = &alone->graph.nodes[number].params[index];
    const double allowed = allowed_error(&alone->graph, alone->gradient, alone->graph.arena_floats);
    for (int64_t i = 0; i < all->size; i++) {
        const float *first = NULL;
        int originals = 0;
        for (const rank *r = ranks; r < ranks + ranks->group.size; r++) {
            const parameter *p = &r->graph.nodes[number].params[index];
            assert_true(p->split != HELD_WHOLE || p->size == all->size);
            if (i < p->first || i >= p->first + p->size)
                continue;
            const float *own = r->gradient + p->offset + i - p->first;
            first = first ? first : own;
            assert_true(*own == *first);
            ASSERT_NEAR(*own - alone->gradient[all->offset + i], 0, allowed);
            originals += !p->is_copy;
        }
        assert_int_equal(originals, ranks->split.data);
    }
}

static double priced_bytes(const graph *g, rank_split split)
{
    rank_machine machine = {plain_context(), .flops = 1, .efficiency = 1};
    step_price price = {.nodes = memory_zeroed(g->count, sizeof *price.nodes)};
    ASSERT_OK(price_step(&machine, g, &(step_setup){split, BATCH / split.data, .level = DETAILED},
                         &price, &last_error));
    double bytes = 0;
    for (int i = 0; i < g->count; i++) {
        const node_traffic *t = &price.nodes[i].traffic;
        bytes += sizeof(float) * (BATCH * t->sample_values + t->gradient_values) + t->sum_bytes +
                 t->other_bytes;
    }
    free(price.nodes);
    rank_machine_free(&machine);
    return bytes;
}

static void check_splits(const example *x)
{
    static const rank_split splits[] = {{2, 1, 1, 1}, {1, 2, 1, 1}, {1, 1, 2, 1},
                                        {1, 4, 1, 1}, {1, 1, 3, 1}, {2, 2, 1, 1},
                                        {2, 1, 2, 1}, {1, 3, 2, 1}, {2, 2, 2, 1}};
    rank alone, ranks[MOST_THREAD_RANKS];
    run_ranks(x, (rank_split){1, 1, 1, 1}, &alone);
    for (const rank_split *split = splits; split < splits + COUNT_OF(splits); split++) {
        run_ranks(x, *split, ranks);
        for (int i = 0; i < alone.graph.count; i++)
            for (int j = 0; j < alone.graph.nodes[i].param_count; j++)
                check_parameter(ranks, &alone, i, j);
        double sent = 0;
        for (rank *r = ranks; r < ranks + ranks->group.size; r++) {
            check_outputs(r, &alone);
            sent += (double)r->bytes_sent;
            forget(r);
        }
        ASSERT_NEAR(priced_bytes(&alone.graph, *split), sent, 0);
    }
    forget(&alone);
}

/* On the input, which all parts have; in strips; gathered; and with fewer channels than parts. */
static void a_parameter_may_be_held_whole(void **state)
{
    check_splits(
        &(example){{image_shape(3, 50, 3)},
                   .layers = {"one_slope", "conv filters=5 kernel=3 pad=1", "one_slope",
                              "conv filters=2 kernel=3 pad=1", "with_gains", "one_slope",
                              "global_avgpool", "with_gains", "dense outputs=3", "one_slope"}});
}

#define GATED                                                                                    \
    {                                                                                            \
        "conv map filters=6 kernel=3 pad=1", "global_avgpool", "conv filters=6 kernel=1",        \
            "sigmoid gate", "conv from=map filters=1 kernel=3 pad=1", "sigmoid mask",            \
            "mul gated from=gate,map", "mul masked from=gated,mask", "mul outer from=mask,gate", \
            "add from=masked,outer", "batchnorm", "conv filters=2 kernel=3 stride=2"             \
    }

static void broadcast_inputs_come_in_the_regions_that_are_read(void **state)
{
    check_splits(&(example){{image_shape(2, 49, 4)}, .layers = GATED});
}

static void products_stay_in_strips(void **state)
{
    graph g = graph_of(&(example){{image_shape(2, 49, 4)}, .layers = GATED});
    partition cut;
    ASSERT_OK(
        partition_create(&g, (rank_split){1, 2, 2, 1}, HALO_OVERLAP_RATIO, &cut, &last_error));
    const node *product = &g.nodes[graph_find(&g, "gated")];
    const spread gate = spread_read_by(&g, product, &cut.nodes[product->number].result, 0),
                 map = spread_read_by(&g, product, &cut.nodes[product->number].result, 1);
    const tensor_region read[] = {spread_region(&gate, cut.split, 3),
                                  spread_region(&map, cut.split, 3)},
                        expected[] = {{{3, 6}, {{0, 1}, {0, 1}, {0, 1}}},
                                      {{3, 6}, {{0, 1}, {25, 49}, {0, 4}}}};
    assert_memory_equal(read, expected, sizeof read);
    free(cut.nodes);
    graph_free(&g);
}

/* The narrow reader keeps only one part busy. Each of 4 parts lacks three quarters of the map and
 * of the product, one gives the mask to the others, and as much comes back as gradients. */
static void a_narrow_and_a_wide_reader_share_an_exchange(void **state)
{
    const example x = {{image_shape(2, 48, 3)},
                       .layers = {"conv map filters=8 kernel=1", "conv narrow filters=1 kernel=1",
                                  "conv wide from=map filters=8 kernel=1", "mul from=wide,narrow"}};
    check_splits(&x);
    graph g = graph_of(&x);
    const int values = BATCH * 48 * 3 * (3 * 8 + 3 * 8 + 3);
    ASSERT_NEAR(priced_bytes(&g, (rank_split){1, 4, 1, 1}), 2 * (double)float_bytes(values), 0);
    graph_free(&g);
}

static void graphs_may_have_several_inputs_and_outputs(void **state)
{
    check_splits(
        &(example){{image_shape(2, 48, 3), image_shape(5, 48, 3), vector_shape(4)},
                   .layers = {"conv early from=a filters=5 kernel=3 pad=1", "add sum from=early,b",
                              "dense scales from=c outputs=5", "mul from=sum,scales",
                              "conv late filters=3 kernel=5x1 pad=2x0"},
                   .outputs = {"late", "early", "scales"}});
}

static void regions_of_volumes_are_exchanged(void **state)
{
    check_splits(&(example){{{5, .size = {3, 25, 2}}, {1, .size = {3, 25, 2}}},
                            .layers = {"tanh from=a", "with_gains", "tanh t", "concat from=t,b",
                                       "with_gains", "tanh u", "mul from=u,b"}});
}

/* The last convolution reads the two tensors of the concat, each with its own halo. */
static void a_unet_stays_in_strips(void **state)
{
    check_splits(
        &(example){{{1, .size = {2, 48, 2}}},
                   .layers = {"conv filters=16 kernel=1x3x1 pad=0x1x0", "instancenorm", "tanh skip",
                              "conv filters=2 kernel=2 stride=2", "instancenorm",
                              "conv_transpose up filters=32 kernel=2 stride=2",
                              "concat from=up,skip", "conv filters=3 kernel=3 pad=1"}});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_parameter_may_be_held_whole),
        cmocka_unit_test(broadcast_inputs_come_in_the_regions_that_are_read),
        cmocka_unit_test(products_stay_in_strips),
        cmocka_unit_test(a_narrow_and_a_wide_reader_share_an_exchange),
        cmocka_unit_test(graphs_may_have_several_inputs_and_outputs),
        cmocka_unit_test(regions_of_volumes_are_exchanged),
        cmocka_unit_test(a_unet_stays_in_strips),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
