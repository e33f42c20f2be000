/* Wherever a network is cut, its stages give one process's outputs, gradients and statistics. The
 * ranks are threads. test_pipelines.c runs whole commands under MPI. */
#include <stdio.h>

#include "../train/rounding.h"
#include "bare_graph.h"
#include "base/memory.h"
#include "base/random.h"
#include "compile/stage_cuts.h"
#include "model/model.h"
#include "thread_ranks.h"

/* A skip past several layers, a residual, a tensor with three readers, and the input read late. */
#define UNET                                                                                    \
    "pleat-model 2\ninput 2x16x6\nconv filters=4 kernel=3 pad=1\ninstancenorm\nsilu top\n"      \
    "conv filters=6 kernel=3 stride=2 pad=1\ntanh low\nconv filters=6 kernel=3 pad=1 bias=no\n" \
    "batchnorm norm\nadd from=norm,low\nsilu\ndropout rate=0.25\n"                              \
    "conv_transpose up filters=4 kernel=2 stride=2\nconcat from=up,top\n"                       \
    "conv filters=4 kernel=3 pad=1\ntanh mixed\nmul from=mixed,top\n"                           \
    "conv last filters=2 kernel=1\nadd from=last,input\n"

typedef struct {
    graph graph; /* whole, with its stages */
    engine_setup setup;
    int64_t samples;
    value_type arithmetic;
    int64_t chunk_bytes; /* 0 for the usual */
} trial;

typedef struct {
    const trial *trial;
    pleat_context *context;
    thread_group group;
    graph graph;
    float *weights, *gradient, *outputs[MAX_OUTPUTS];
    pleat_error error;
    pleat_status status;
} rank;

static graph graph_of(const char *description)
{
    graph g;
    ASSERT_OK(
        description_parse(slice_of(description), &(data_outline){.classes = 10}, &g, &last_error));
    return g;
}

static float *drawn(int tensor, int64_t count)
{
    float *values = floats_alloc(count);
    rng r = rng_stream(2, RNG_SYNTHETIC, (uint64_t)tensor);
    rng_fill_uniform(&r, 1, values, count);
    return values;
}

static int64_t output_floats(const trial *t, int index)
{
    return t->samples * shape_values(t->graph.nodes[graph_output_place(&t->graph, index)].shape);
}

static void *run_rank(void *user)
{
    rank *r = user;
    const trial *t = r->trial;
    const graph *g = &r->graph;
    pleat_context *context = r->context;
    context->world = comm_start(&context->fabric, &among_threads, (transport_handle){&r->group});
    context->fabric.chunk_bytes = t->chunk_bytes ? t->chunk_bytes : context->fabric.chunk_bytes;
    context->arithmetic = t->arithmetic;
    float *inputs[MAX_INPUTS] = {NULL}, *slopes[MAX_OUTPUTS] = {NULL};
    for (int i = 0; i < g->input_count; i++)
        inputs[i] = drawn(i, t->samples * shape_values(g->nodes[i].shape));
    for (int i = 0; i < graph_output_count(g); i++) {
        slopes[i] = drawn(MAX_INPUTS + i, output_floats(t, i));
        r->outputs[i] = floats_alloc(output_floats(t, i));
    }
    const bare_step step = {
        t->samples, 5, (const float *const *)inputs, r->outputs, (const float *const *)slopes,
        r->gradient};
    engine_setup setup = t->setup;
    setup.loss.sums_over_batch = true; /* which keeps one process out of the lanes too */
    r->status = run_bare_graph(context, g, r->weights, setup, &step, &r->error);
    for (int i = 0; i < MAX_INPUTS; i++)
        free(inputs[i]);
    for (int i = 0; i < MAX_OUTPUTS; i++)
        free(slopes[i]);
    return NULL;
}

static void prepare_rank(const trial *t, int index, int count, rank *r)
{
    *r = (rank){t, test_context(1, false), {HASH_START, index, count, 0}, .status = PLEAT_OK};
    graph *g = &r->graph;
    ASSERT_OK(graph_refit(&t->graph, t->graph.nodes[0].shape, 0, 0, g, &last_error));
    ASSERT_OK(
        graph_keep_part(g, t->setup.split, split_holder_at(t->setup.split, index), &last_error));
    r->weights = memory_zeroed(g->arena_floats, sizeof(float));
    r->gradient = memory_zeroed(g->arena_floats, sizeof(float));
    model_randomize(&(pleat_model){.graph = *g, .weights = r->weights}, 3);
}

static void run_ranks(const trial *t, rank *ranks)
{
    const int count = t->setup.split.data * split_holders(t->setup.split);
    pthread_t threads[MOST_THREAD_RANKS];
    for (int i = 0; i < count; i++)
        prepare_rank(t, i, count, &ranks[i]);
    for (int i = 0; i < count; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, run_rank, &ranks[i]), 0);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < count; i++) {
        last_error = ranks[i].error;
        ASSERT_OK(ranks[i].status);
    }
    assert_null(letters);
}

static void forget(rank *ranks)
{
    for (rank *r = ranks; r < ranks + ranks->group.size; r++) {
        pleat_context_destroy(r->context);
        graph_free(&r->graph);
        free(r->weights);
        free(r->gradient);
        for (int i = 0; i < MAX_OUTPUTS; i++)
            free(r->outputs[i]);
    }
}

/* Puts the ranks' pieces of an arena together. Each float must be on one rank of each data share.
 */
static float *gathered(const rank *ranks, const graph *whole, bool of_gradient)
{
    const rank_split split = ranks->trial->setup.split;
    float *all = memory_zeroed(whole->arena_floats, sizeof(float));
    for (const node *n = whole->nodes; n < whole->nodes + whole->count; n++) {
        for (int i = 0; i < n->param_count; i++) {
            int64_t held = 0;
            for (const rank *r = ranks; r < ranks + ranks->group.size; r++) {
                const parameter *p = &r->graph.nodes[n->number].params[i];
                const int stage = split_holder_at(split, r->group.rank) / split_parts(split);
                assert_true(p->size == 0 || stage == n->stage || split_stages(split) == 1);
                held += p->is_copy ? 0 : p->size;
                floats_copy(all + n->params[i].offset + p->first,
                            (of_gradient ? r->gradient : r->weights) + p->offset, p->size);
            }
            assert_int_equal(held, n->params[i].size * split.data);
        }
    }
    return all;
}

static void compare(const rank *ranks, const rank *alone)
{
    const trial *t = ranks->trial;
    const graph *g = &alone->graph;
    const double allowed = t->arithmetic == VALUES_BF16 ? gradient_rounding_in_bf16(g, t->samples)
                                                        : gradient_rounding(g, t->samples);
    for (const rank *r = ranks; r < ranks + ranks->group.size; r++)
        for (int i = 0; i < graph_output_count(g); i++)
            ASSERT_NEAR(relative_distance(r->outputs[i], alone->outputs[i], output_floats(t, i)), 0,
                        allowed);
    for (int of_gradient = 0; of_gradient <= t->setup.training; of_gradient++) {
        float *all = gathered(ranks, &t->graph, of_gradient);
        ASSERT_NEAR(
            relative_distance(all, of_gradient ? alone->gradient : alone->weights, g->arena_floats),
            0, allowed);
        free(all);
    }
}

/* One process, or with local statistics the same ranks but for the pipeline. */
static void run_reference(const trial *t, trial *plain, rank *ranks)
{
    *plain = *t;
    plain->setup.split = (rank_split){t->setup.local_statistics ? t->setup.split.data : 1, 1, 1, 1};
    run_ranks(plain, ranks);
}

/* Tries random sets of cuts; or for two stages every cut, if so many are allowed. */
static void check_cuts(trial *t, int most_sets)
{
    graph *g = &t->graph;
    const int stages = split_stages(t->setup.split), places = g->count - g->input_count - 1;
    trial plain;
    rank alone[MOST_THREAD_RANKS], ranks[MOST_THREAD_RANKS];
    run_reference(t, &plain, alone);
    rng r = rng_stream(7, RNG_SYNTHETIC, (uint64_t)stages);
    for (int set = 0; set < (stages == 2 ? min64(most_sets, places) : most_sets); set++) {
        int64_t order[64];
        assert_true(places <= COUNT_OF(order));
        rng_permutation(&r, order, places);
        order[0] = stages == 2 && most_sets >= places ? set : order[0];
        for (int place = 0; place < g->count; place++) {
            g->nodes[place].stage = 0;
            for (int cut = 0; cut < stages - 1; cut++)
                g->nodes[place].stage += place > g->input_count + order[cut];
        }
        run_ranks(t, ranks);
        compare(ranks, alone);
        forget(ranks);
    }
    forget(alone);
}

static trial training(const char *description, rank_split split, int64_t samples,
                      int64_t micro_batches)
{
    return (trial){graph_of(description),
                   {.micro_batches = micro_batches, .split = split, .training = true},
                   .samples = samples};
}

static void check_and_free(trial t, int most_sets)
{
    check_cuts(&t, most_sets);
    graph_free(&t.graph);
}

static void two_stages_may_meet_at_any_layer(void **state)
{
    check_and_free(training(UNET, (rank_split){1, 1, 1, 2}, 11, 5), INT32_MAX);
}

/* With more micro-batches than slots, as many, fewer, and one. */
static void skips_pass_over_stages(void **state)
{
    check_and_free(training(UNET, (rank_split){1, 1, 1, 3}, 13, 7), 8);
    check_and_free(training(UNET, (rank_split){1, 1, 1, 4}, 10, 5), 6);
    check_and_free(training(UNET, (rank_split){1, 1, 1, 7}, 6, 3), 3);
    check_and_free(training(UNET, (rank_split){1, 1, 1, 3}, 3, 1), 2);
}

static void every_other_split_goes_with_it(void **state)
{
    static const rank_split splits[] = {{2, 1, 1, 2}, {1, 2, 1, 2}, {1, 1, 2, 2}, {1, 1, 2, 3},
                                        {1, 3, 1, 2}, {2, 1, 2, 2}, {1, 2, 2, 2}};
    for (int i = 0; i < COUNT_OF(splits); i++) {
        trial t = training(UNET, splits[i], 9, 4);
        t.setup.halo_overlap_ratio = i % 2 ? 2 : 0;
        check_and_free(t, 3);
    }
}

static void ranks_may_lack_samples_and_batches_be_short(void **state)
{
    check_and_free(training(UNET, (rank_split){3, 1, 1, 2}, 5, 5), 3);
    trial t = training(UNET, (rank_split){2, 1, 1, 2}, 5, 6);
    t.setup.batch = 12;
    check_and_free(t, 3);
}

static void statistics_may_be_local(void **state)
{
    trial t = training(UNET, (rank_split){2, 1, 1, 2}, 12, 3);
    t.setup.local_statistics = true;
    check_and_free(t, 5);
}

static void long_messages_go_in_pieces(void **state)
{
    trial t = training(UNET, (rank_split){1, 1, 1, 3}, 12, 6);
    t.chunk_bytes = 1000;
    check_and_free(t, 3);
}

static void stages_may_be_frozen(void **state)
{
    for (int early = 0; early < 2; early++) {
        trial t = training(UNET, (rank_split){1, 1, 1, 3}, 10, 5);
        bool frozen[MAX_NODES];
        for (int i = 0; i < t.graph.count; i++)
            frozen[i] = (i < graph_find(&t.graph, "up")) == early;
        t.setup.frozen = frozen;
        check_and_free(t, 6);
    }
}

static void stages_may_work_in_bf16(void **state)
{
    trial t = training("pleat-model 1\ninput 16x6x6\nconv filters=32 kernel=3 pad=1\nsilu a\n"
                       "conv filters=32 kernel=3 pad=1\nbatchnorm b\nadd from=a,b\ntanh\n"
                       "conv filters=16 kernel=1\ndense outputs=3",
                       (rank_split){1, 1, 1, 2}, 8, 4);
    t.arithmetic = VALUES_BF16;
    check_cuts(&t, INT32_MAX);
    t.setup.split = (rank_split){1, 2, 1, 3};
    check_and_free(t, 4);
}

/* A tensor of 32x6x6 goes forward and its gradient back, and nothing else is sent in a step. */
static void only_the_cut_tensor_travels_and_in_its_own_type(void **state)
{
    trial t = training("pleat-model 1\ninput 16x6x6\nconv filters=32 kernel=3 pad=1\nconv b "
                       "filters=16 kernel=1\nglobal_avgpool",
                       (rank_split){1, 1, 1, 2}, 8, 4);
    t.graph.nodes[2].stage = t.graph.nodes[3].stage = 1;
    for (t.arithmetic = VALUES_FP32; t.arithmetic <= VALUES_BF16; t.arithmetic++) {
        rank ranks[2];
        int64_t sent[2];
        for (int i = 0; i < 2; i++) {
            t.setup.batch = 16;
            t.samples = 8 << i;
            run_ranks(&t, ranks);
            sent[i] = ranks[0].context->fabric.traffic.bytes_sent +
                      ranks[1].context->fabric.traffic.bytes_sent;
            forget(ranks);
        }
        /* Setting up takes the same bytes whatever the samples. The outputs go to the first stage
         * too. */
        assert_int_equal(
            sent[1] - sent[0],
            8 * (value_bytes(t.arithmetic, INT64_C(2) * 32 * 6 * 6) + float_bytes(16)));
    }
    graph_free(&t.graph);
}

static void inference_gives_every_stage_the_outputs(void **state)
{
    static const rank_split splits[] = {{1, 1, 1, 2}, {1, 1, 1, 4}, {2, 1, 2, 2}};
    for (int i = 0; i < COUNT_OF(splits); i++)
        check_and_free((trial){graph_of(UNET), {.split = splits[i]}, .samples = 9},
                       i ? 3 : INT32_MAX);
}

/* With 16 channels, convolutions gather the norms' sums, and read the concat's inputs in place. */
static void cuts_may_part_layers_that_work_together(void **state)
{
    trial t = training("pleat-model 2\ninput 16x2x6x6\nconv filters=16 kernel=3 "
                       "pad=1\ninstancenorm\nleaky_relu a\n"
                       "conv b filters=16 kernel=3 pad=1\nconcat from=a,b\nconv filters=16 "
                       "kernel=3 pad=1\ninstancenorm\nconv filters=2 kernel=1",
                       (rank_split){1, 1, 1, 2}, 4, 4);
    check_cuts(&t, INT32_MAX);
    t.setup.training = false;
    check_and_free(t, INT32_MAX);
}

/* ReLU goes into a convolution, a batch norm with and without a residual, a pooling and a dense
 * layer, whose two halves of backward must both see it. So few units lie at no kink. */
static void cuts_may_part_rectifiers_from_their_layers(void **state)
{
    trial t = training("pleat-model 2\ninput 3x6x6\nconv filters=16 kernel=3 pad=1\nrelu a\n"
                       "conv filters=16 kernel=3 pad=1 bias=no\nbatchnorm\nrelu\n"
                       "conv filters=16 kernel=3 pad=1 bias=no\nbatchnorm b\nadd from=a,b\nrelu\n"
                       "conv filters=8 kernel=1\nrelu\nmaxpool kernel=2\ndense outputs=9\nrelu\n"
                       "dense outputs=3",
                       (rank_split){1, 1, 1, 2}, 8, 4);
    check_cuts(&t, INT32_MAX);
    t.setup.split = (rank_split){2, 1, 1, 3};
    check_and_free(t, 4);
}

static void outputs_and_inputs_may_lie_in_any_stage(void **state)
{
    static const char *const lines[] = {"conv early from=a filters=3 kernel=3 pad=1",
                                        "tanh t",
                                        "conv filters=3 kernel=1",
                                        "sigmoid s",
                                        "mul from=s,b",
                                        "dense late outputs=2"};
    trial t = {.setup = {.micro_batches = 4, .split = {1, 1, 1, 3}, .training = true},
               .samples = 7};
    ASSERT_OK(graph_add_input(&t.graph, "a", image_shape(2, 5, 4), 2, &last_error));
    ASSERT_OK(graph_add_input(&t.graph, "b", image_shape(3, 5, 4), 2, &last_error));
    for (int i = 0; i < COUNT_OF(lines); i++)
        ASSERT_OK(description_add_layer(slice_of(lines[i]), &t.graph, &last_error));
    static const char *const outputs[] = {"late", "early", "t"};
    for (int i = 0; i < COUNT_OF(outputs); i++)
        ASSERT_OK(graph_add_output(&t.graph, graph_find(&t.graph, outputs[i]), &last_error));
    check_and_free(t, 8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_stages_may_meet_at_any_layer),
        cmocka_unit_test(skips_pass_over_stages),
        cmocka_unit_test(every_other_split_goes_with_it),
        cmocka_unit_test(ranks_may_lack_samples_and_batches_be_short),
        cmocka_unit_test(statistics_may_be_local),
        cmocka_unit_test(long_messages_go_in_pieces),
        cmocka_unit_test(stages_may_be_frozen),
        cmocka_unit_test(stages_may_work_in_bf16),
        cmocka_unit_test(only_the_cut_tensor_travels_and_in_its_own_type),
        cmocka_unit_test(inference_gives_every_stage_the_outputs),
        cmocka_unit_test(cuts_may_part_layers_that_work_together),
        cmocka_unit_test(cuts_may_part_rectifiers_from_their_layers),
        cmocka_unit_test(outputs_and_inputs_may_lie_in_any_stage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
