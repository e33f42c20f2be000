/* Layers that are merged for inference, against their definitions. */
#include <math.h>
#include <stdio.h>

#include "backend/cpu/arrays.h"
#include "model/description.h"
#include "reference_net.h"
#include "runtime/net_run.h"
#include "support.h"

static graph graph_of(const char *layers)
{
    text_buffer text = {0};
    text_append(&text, "pleat-model 2\ninput %s\n", layers);
    graph g;
    ASSERT_OK(description_parse(slice_of(text.chars), &(data_outline){0}, &g, &last_error));
    free(text.chars);
    return g;
}

/* Filters keep the signal's size, and variances are positive. */
static float *random_weights(const graph *g, rng *r)
{
    float *weights = memory_zeroed(g->arena_floats, sizeof(float));
    for (const node *n = g->nodes; n < g->nodes + g->count; n++) {
        for (const parameter *p = n->params; p < n->params + n->param_count; p++) {
            rng_fill_uniform(r, p->fan_in ? 3 / sqrtf((float)p->fan_in) : 0.5F, weights + p->offset,
                             p->size);
            for (int64_t i = 0; i < p->size; i++)
                weights[p->offset + i] += p->start;
        }
    }
    return weights;
}

/* The kinds of its layers, with the stages of each block. */
static void check_layers(const net *network, const char *expected)
{
    text_buffer found = {0};
    for (const layer *l = network->layers + 1; l < network->layers + network->graph.count; l++)
        text_append(&found, "%s%s", found.length ? " " : "",
                    strcmp(l->node->op->name, "block") == 0 ? l->algos[PLEAT_FORWARD]
                                                            : l->node->op->name);
    assert_string_equal(found.chars, expected);
    free(found.chars);
}

typedef struct {
    const char *layers, *compiled;
    graph graph;
    int64_t n;
    float *weights, *images;
    reference_pass expected;
    int front_end; /* that it must have, if not 0 */
} block_trial;

static void check_on(const block_trial *t, cpu_team cpu, int64_t batch)
{
    const net_setup setup = {
        .device = host_device(cpu), .batch = batch, .workspace_limit = 64 * MIB, .estimates = true};
    net network;
    ASSERT_OK(net_create(plain_context(), &t->graph, &setup, &network, &last_error));
    if (t->compiled)
        check_layers(&network, t->compiled);
    if (t->front_end)
        assert_int_equal(network.front_end, t->front_end);
    const net_frame frame = {
        .arena = nan_floats(network.arena.floats), .params = t->weights, .n = t->n};
    net_load(&network, &frame);
    array_from_nchw(&cpu, LAYOUT_NHWC, t->n, t->graph.nodes[0].shape, t->images,
                    net_input(&network, &frame, 0));
    net_forward(&network, &frame);
    const fp64_tensor expected = t->expected.results[t->graph.count - 1];
    float *y = floats_alloc(tensor_count(expected));
    array_to_nchw(&cpu, LAYOUT_NHWC, t->n, expected.shape, net_output(&network, &frame, 0), y);
    double size = 0;
    for (int64_t i = 0; i < tensor_count(expected); i++)
        size = isfinite(expected.values[i]) ? fmax(size, fabs(expected.values[i])) : size;
    for (int64_t i = 0; i < tensor_count(expected); i++)
        if (isfinite(expected.values[i]) ? !(fabs(y[i] - expected.values[i]) <= 2e-5 * size)
                                         : isfinite(y[i]))
            fail_msg("value %d is %g, not %g, on %s with %d threads:\n%s", (int)i, y[i],
                     expected.values[i], cpu.kernels->name, cpu.threads, t->layers);
    free(y);
    free(frame.arena);
    net_free(&network);
}

/* With `spoil`, the first weight is infinite. */
static block_trial trial_of(const char *layers, int64_t n, bool spoil, rng *r)
{
    block_trial t = {layers, .graph = graph_of(layers), .n = n};
    t.weights = random_weights(&t.graph, r);
    if (spoil && t.graph.arena_floats > 0)
        t.weights[0] = INFINITY;
    t.images = random_floats(t.n * shape_values(t.graph.nodes[0].shape), r);
    double *weights = memory_zeroed(t.graph.arena_floats, sizeof(double));
    for (int64_t i = 0; i < t.graph.arena_floats; i++)
        weights[i] = t.weights[i];
    t.expected = reference_forward(&(reference_setup){
        .graph = &t.graph, .n = t.n, .inputs = (const float *[]){t.images}, .weights = weights});
    free(weights);
    return t;
}

static void free_trial(block_trial *t)
{
    reference_free(&t->expected);
    free(t->weights);
    free(t->images);
    graph_free(&t->graph);
}

/* A small L2 makes small images count as large. */
static cpu_team team_of(int isa, int threads, int workers, int64_t l2)
{
    return (cpu_team){.kernels = test_kernels_at(isa),
                      .threads = threads,
                      .workers = workers,
                      .caches.bytes[1] = l2};
}

static void check_network(const char *layers, const char *compiled, int64_t l2, bool spoil, rng *r)
{
    block_trial t = trial_of(layers, between(r, 1, 2), spoil, r);
    t.compiled = compiled;
    for (int isa = 0; test_kernels_at(isa); isa++) {
        const int threads = (int)between(r, 1, 3);
        check_on(&t, team_of(isa, threads, rng_below(r, 4) ? threads : 16, l2),
                 t.n + rng_below(r, 3));
    }
    free_trial(&t);
}

#define GATE(of, channels, function)                                         \
    "global_avgpool\nconv filters=6 kernel=1\nsilu\nconv filters=" #channels \
    " kernel=1\n" #function " gate\nmul from=gate," #of "\n"

static void each_kind_of_block_is_found_and_right(void **state)
{
    static const char *const cases[][2] = {
        {"8x19x20\nconv filters=70 kernel=1\nbatchnorm\nrelu6\n"
         "conv filters=70 kernel=3 pad=1 groups=70 bias=no\nbatchnorm\nrelu6\n"
         "conv last filters=8 kernel=1\nbatchnorm norm\nadd from=input,norm",
         "expand+depthwise+project"},
        {"9x7x7\nconv filters=100 kernel=1\nhard_swish\nconv filters=100 kernel=5 pad=2 "
         "groups=100\n"
         "silu x\n" GATE(x, 100,
                         hard_sigmoid) "conv last filters=9 kernel=1\nadd from=last,input\nmish",
         "expand+depthwise+gate+project"},
        {"20x30x21\nconv filters=20 kernel=3 pad=1 groups=20\nrelu x\n" GATE(
             x, 20, sigmoid) "conv filters=33 kernel=1 stride=2",
         "depthwise+gate+project"},
        {"4x18x17\nconv filters=24 kernel=3\nrelu x\n" GATE(x, 24,
                                                            sigmoid) "conv filters=5 kernel=1",
         "conv gate+project"},
        {"10x20x23\nconv filters=40 kernel=1\ngelu\nconv last filters=10 kernel=1\n"
         "add from=last,input",
         "expand+project"},
        {"600x3x5\nbatchnorm\nrelu\nconv filters=21 kernel=1\nbatchnorm\nleaky_relu slope=0.2",
         "norm+project"},
        {"17x9x40\nconv filters=17 kernel=7 pad=3 groups=17\ntanh", "depthwise"},
        /* What another layer reads too must exist. */
        {"6x8x8\nconv wide filters=18 kernel=1\nconv deep filters=18 kernel=3 pad=1 groups=18\n"
         "concat from=wide,deep",
         "conv depthwise concat"},
        {"6x8x8\nconv x filters=6 kernel=3 pad=1 groups=6\n" GATE(
             x, 6, sigmoid) "conv last filters=6 kernel=1\nadd from=x,last",
         "depthwise gate+project"},
        {"6x8x8\nconv deep filters=6 kernel=3 pad=1 groups=6\nadd from=deep,input\nelu\n"
         "dense outputs=7\ngelu",
         "conv dense"}};
    rng r = {1};
    for (int i = 0; i < COUNT_OF(cases); i++)
        check_network(cases[i][0], cases[i][1], 16 * KIB, false, &r);
}

static void windows_may_have_any_stride_dilation_and_padding(void **state)
{
    rng r = {2};
    for (int i = 0; i < 40; i++) {
        const int taps = 3 + 2 * (int)rng_below(&r, 3), stride = (int)between(&r, 1, 2),
                  dilation = stride == 1 && rng_below(&r, 3) == 0 ? (int)between(&r, 2, 3) : 1,
                  reach = dilation * (taps - 1) + 1, expands = i % 3 > 0,
                  channels = (int)between(&r, 2, i % 2 ? 110 : 20);
        int pads[4];
        for (int j = 0; j < COUNT_OF(pads); j++)
            pads[j] = (int)rng_below(&r, reach);
        const int least = (int)max64(reach - pads[1] - pads[3], 1),
                  cols = least + (int)rng_below(&r, channels > 20 ? 12 : 50);
        text_buffer text = {0};
        text_append(&text, "%dx%dx%d\n", expands ? 3 : channels,
                    reach + 3 + (int)rng_below(&r, channels > 20 ? 8 : 40), cols);
        if (expands)
            text_append(&text, "conv filters=%d kernel=1\nrelu\n", channels);
        text_append(&text, "conv filters=%d groups=%d kernel=%dx%d stride=%dx%d dilation=%d ",
                    channels, channels, (int)between(&r, 1, taps), taps, (int)between(&r, 1, 3),
                    stride, dilation);
        text_append(&text, "pad=%dx%dx%dx%d\n%s", pads[0], pads[1], pads[2], pads[3],
                    i % 4 ? "clip min=-1 max=2\nconv filters=5 kernel=1" : "");
        check_network(text.chars, NULL, i % 5 ? 16 * KIB : MIB, false, &r);
        free(text.chars);
    }
}

#define NORM_AND_PROJECT "batchnorm\nrelu\nconv filters=9 kernel=1\n"

static void dense_blocks_join_and_pool_on_the_way_in(void **state)
{
    static const char *const cases[][2] = {
        {"19x9x11\nsigmoid a\nconcat ab from=input,a\n" NORM_AND_PROJECT
         "tanh c\nconcat from=ab,c\n" NORM_AND_PROJECT "avgpool kernel=2",
         "sigmoid norm+project norm+project"},
        {"9x4x5\ntanh a\nconcat from=a,input\nbatchnorm\nconv last filters=9 kernel=1\n"
         "add from=last,a",
         "tanh norm+project"},
        {"5x5x7x9\n" NORM_AND_PROJECT "avgpool kernel=2x1x3", "norm+project"},
        /* These pools cannot come first. */
        {"5x7x7\n" NORM_AND_PROJECT "avgpool kernel=2 ceil=yes", "norm+project avgpool"},
        {"5x7x7\n" NORM_AND_PROJECT "avgpool kernel=3 stride=2", "norm+project avgpool"},
        {"5x6x6\n" NORM_AND_PROJECT "tanh\navgpool kernel=2", "norm+project avgpool"},
        {"5x6x6\ntanh a\nconcat axis=w from=a,input\n" NORM_AND_PROJECT,
         "tanh concat norm+project"}};
    rng r = {4};
    for (int i = 0; i < COUNT_OF(cases); i++)
        check_network(cases[i][0], cases[i][1], 16 * KIB, false, &r);
}

static void moves_of_channels_become_one_pick(void **state)
{
    static const char *const cases[][2] = {
        /* Two units of ShuffleNet. */
        {"58x5x5\nslice kept count=29\nslice start=29 from=input\ntanh a\nconcat from=kept,a\n"
         "shuffle mixed groups=2\nslice left count=29\nslice start=29 from=mixed\nsigmoid b\n"
         "concat from=left,b\nshuffle groups=2",
         "pick tanh pick sigmoid pick"},
        {"3x3x7\ntanh a\nconcat from=a,input,a\nslice step=2 reverse=yes", "tanh pick"},
        {"70x20x20\nshuffle groups=7", "pick"},
        {"6x3x3\ntanh a\nconcat ab from=a,input\nelu c from=a\nconcat from=ab,c",
         "tanh elu concat"},
        {"6x4x3\nslice axis=h count=2\nslice start=1", "slice pick"}};
    rng r = {5};
    for (int i = 0; i < COUNT_OF(cases); i++)
        check_network(cases[i][0], cases[i][1], MIB, false, &r);
}

static void padding_adds_no_terms(void **state)
{
    check_network("5x6x6\nconv filters=5 kernel=3 pad=1 groups=5", "depthwise", MIB, true,
                  &(rng){3});
}

/* The later layers read the input, and two results of the front, of sizes that are no whole lines.
 */
static void threads_take_single_samples_through_the_front(void **state)
{
    block_trial t = trial_of("3x15x17\nconv early filters=5 kernel=3 pad=1\n"
                             "conv filters=9 kernel=3 pad=1\nmaxpool late kernel=3 stride=2 pad=1\n"
                             "dense wide outputs=9\ndense a from=early outputs=9\n"
                             "dense b from=input outputs=9\nadd from=wide,a,b",
                             5, false, &(rng){4});
    t.front_end = 4;
    for (int threads = 1; threads <= 3; threads++)
        check_on(&t, team_of(0, threads, threads, 16 * KIB), 6);
    free_trial(&t);
}

/* The heavy layer would end the front between the second convolution and its norm. */
static void moments_stay_inside_the_front(void **state)
{
    block_trial t =
        trial_of("3x12x12\nconv filters=16 kernel=3 pad=1\ninstancenorm\nrelu\n"
                 "conv x filters=16 kernel=1\ndense heavy outputs=16\n"
                 "instancenorm from=x\nconv last filters=16 kernel=3\nmul from=last,heavy",
                 3, false, &(rng){5});
    t.front_end = 3;
    check_on(&t, team_of(0, 2, 2, 16 * KIB), 4);
    free_trial(&t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_of_block_is_found_and_right),
        cmocka_unit_test(windows_may_have_any_stride_dilation_and_padding),
        cmocka_unit_test(dense_blocks_join_and_pool_on_the_way_in),
        cmocka_unit_test(moves_of_channels_become_one_pick),
        cmocka_unit_test(padding_adds_no_terms),
        cmocka_unit_test(moments_stay_inside_the_front),
        cmocka_unit_test(threads_take_single_samples_through_the_front),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
