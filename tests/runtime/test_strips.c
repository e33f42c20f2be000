/* A volume that is cut into strips, down to its output and its loss, trains as in one process, and
 * in about half the memory. The ranks are threads. */
#include "../train/rounding.h"
#include "base/memory.h"
#include "base/random.h"
#include "model/model.h"
#include "model/unet.h"
#include "runtime/step.h"
#include "task/dice_loss.h"
#include "task/misses.h"
#include "thread_ranks.h"

enum { CLASSES = 3, BATCH = 3 };

/* Tall enough to fetch its top level's halos during the work. The level below copies its own, and
 * the last is too short for strips. SiLU has no kink for rounding to cross. */
#define UNET                                                                                  \
    "pleat-model 2\ninput 1x2x56x3\nconv filters=16 kernel=3 pad=1\ninstancenorm\nsilu top\n" \
    "conv filters=6 kernel=3 stride=2x2x1 pad=1\ninstancenorm\nsilu middle\n"                 \
    "conv filters=5 kernel=1x4x1 stride=1x4x1\ninstancenorm\nsilu\n"                          \
    "conv_transpose rise filters=6 kernel=1x4x1 stride=1x4x1\nconcat from=rise,middle\n"      \
    "conv filters=6 kernel=3 pad=1\ninstancenorm\nsilu\n"                                     \
    "conv_transpose up filters=16 kernel=2x2x1 stride=2x2x1\nconcat from=up,top\n"            \
    "conv filters=4 kernel=3 pad=1\ninstancenorm\nsilu\nconv filters=3 kernel=1\n"

typedef struct {
    graph whole;
    pleat_loss loss;
    int64_t batch, micro_batches;
    bool only_plans;
} trial;

typedef struct {
    const trial *trial;
    rank_split split;
    thread_group group;
    pleat_context *context;
    graph part;
    int64_t samples[BATCH]; /* its own, by their places in the batch */
    float *weights, *gradient;
    double loss;
    int64_t output_rows, activation_bytes;
    pleat_status status;
} rank;

static int64_t target_floats(const trial *t)
{
    return (t->loss == PLEAT_LOSS_L1 ? CLASSES : 1) * shape_pixels(graph_output(&t->whole));
}

static void read_input(const void *user, int input, int64_t sample, float *to)
{
    const rank *r = user;
    rng noise = rng_stream(1, RNG_SYNTHETIC, (uint64_t)r->samples[sample]);
    rng_fill_uniform(&noise, 1, to, shape_values(r->part.nodes[0].shape));
}

/* The last class lies only in the first rows, and some voxels are ignored. */
static void read_target(const void *user, int64_t sample, float *to)
{
    const rank *r = user;
    const tensor_shape shape = graph_output(&r->part);
    rng noise = rng_stream(2, RNG_SYNTHETIC, (uint64_t)r->samples[sample]);
    for (int64_t i = 0; i < target_floats(r->trial); i++)
        to[i] = (float)between(&noise, -1, i / shape.w % shape.h < 9 ? CLASSES - 1 : 1);
}

static double take_loss(const void *user, const loss_call *call)
{
    const trial *t = user;
    return t->loss == PLEAT_LOSS_L1
               ? miss_loss_on_cpu(ABSOLUTE_MISSES, graph_output(&t->whole), call)
               : dice_loss_on_cpu(&(dice_loss){.kind = t->loss, .outputs = CLASSES}, call);
}

static void take_step(rank *r, engine *e)
{
    const trial *t = r->trial;
    const batch_cut cut = engine_cut(e, t->batch);
    pick_own_samples(&cut, (int64_t[BATCH]){0, 1, 2}, r->samples);
    const step_work work = {.samples = {t->batch, NULL, read_input, read_target, r},
                            .loss = {take_loss, t}};
    r->loss = engine_step(e, schedule_training, &work);
    floats_copy(r->gradient, e->gradient, r->part.arena_floats);
}

static void *run_rank(void *user)
{
    rank *r = user;
    const trial *t = r->trial;
    r->context->world =
        comm_start(&r->context->fabric, &among_threads, (transport_handle){&r->group});
    const engine_setup setup = {.batch = t->batch,
                                .micro_batches = t->micro_batches,
                                .split = r->split,
                                .training = true,
                                .loss = {.target_floats = target_floats(t),
                                         .scratch_floats = dice_scratch_floats(CLASSES),
                                         .sums_over_batch = true,
                                         .takes_strips = true}};
    engine e;
    r->status = engine_create(r->context, &r->part, r->weights, &setup, &e, NULL);
    if (r->status == PLEAT_OK) {
        r->output_rows = engine_output(&e, 0).h;
        r->activation_bytes = engine_activation_bytes(&e);
        if (!t->only_plans)
            take_step(r, &e);
    }
    engine_free(&e);
    return NULL;
}

/* Returns how many ranks there were. */
static int run_split(const trial *t, rank_split split, rank *ranks)
{
    const int count = split.data * split_holders(split);
    pthread_t threads[MOST_THREAD_RANKS];
    for (rank *r = ranks; r < ranks + count; r++) {
        *r = (rank){
            t, split, {HASH_START, (int)(r - ranks), count, 0}, .context = test_context(1, false)};
        ASSERT_OK(graph_refit(&t->whole, t->whole.nodes[0].shape, 0, 0, &r->part, &last_error));
        ASSERT_OK(
            graph_keep_part(&r->part, split, split_holder_at(split, r->group.rank), &last_error));
        r->weights = memory_zeroed(2 * r->part.arena_floats, sizeof(float));
        r->gradient = r->weights + r->part.arena_floats;
        model_randomize(&(pleat_model){.graph = r->part, .weights = r->weights}, 4);
        assert_int_equal(pthread_create(&threads[r - ranks], NULL, run_rank, r), 0);
    }
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < count; i++)
        assert_int_equal(ranks[i].status, PLEAT_OK);
    return count;
}

static void forget(rank *r)
{
    pleat_context_destroy(r->context);
    graph_free(&r->part);
    free(r->weights);
}

static void check_split(const rank *alone, rank_split split)
{
    const trial *t = alone->trial;
    const graph *g = &t->whole;
    const double allowed = gradient_rounding(g, t->batch);
    rank ranks[MOST_THREAD_RANKS];
    const int count = run_split(t, split, ranks);
    double loss = 0;
    float *found = floats_alloc(g->arena_floats);
    for (rank *r = ranks; r < ranks + count; r++) {
        floats_copy(found, alone->gradient, g->arena_floats);
        for (const node *n = r->part.nodes; n < r->part.nodes + g->count; n++)
            for (int i = 0; i < n->param_count; i++)
                floats_copy(found + g->nodes[n->number].params[i].offset + n->params[i].first,
                            r->gradient + n->params[i].offset, n->params[i].size);
        ASSERT_NEAR(relative_distance(found, alone->gradient, g->arena_floats), 0, allowed);
        assert_true(r->output_rows <= ceil_div(alone->output_rows, split.spatial));
        loss += r->loss;
        forget(r);
    }
    free(found);
    ASSERT_NEAR(loss / alone->loss, 1, 1e-5);
}

static void a_step_matches_one_process(void **state)
{
    static const pleat_loss losses[] = {PLEAT_LOSS_DICE, PLEAT_LOSS_BATCH_DICE, PLEAT_LOSS_L1};
    static const rank_split splits[] = {{1, 1, 2, 1}, {1, 1, 3, 1}, {2, 1, 2, 1}, {1, 2, 2, 1}};
    trial t = {.batch = BATCH};
    ASSERT_OK(description_parse(slice_of(UNET), &(data_outline){0}, &t.whole, &last_error));
    for (int i = 0; i < COUNT_OF(losses); i++) {
        t.loss = losses[i];
        t.micro_batches = 1 + i % 2;
        rank alone;
        run_split(&t, (rank_split){1, 1, 1, 1}, &alone);
        for (int j = 0; j < COUNT_OF(splits); j++)
            check_split(&alone, splits[j]);
        forget(&alone);
    }
    graph_free(&t.whole);
}

static void heavy_filters_are_shared_out_in_place_of_rows(void **state)
{
    trial t = {.loss = PLEAT_LOSS_DICE, .batch = 2};
    ASSERT_OK(description_parse(
        slice_of("pleat-model 2\ninput 1x2x16x2\nconv light filters=48 kernel=3 pad=1\n"
                 "conv heavy filters=51 kernel=3 pad=1\ninstancenorm norm\nsilu\nconv head "
                 "filters=3 kernel=1\n"),
        &(data_outline){0}, &t.whole, &last_error));
    const rank_split split = {1, 1, 2, 1};
    partition cut;
    ASSERT_OK(partition_create(&t.whole, split, HALO_OVERLAP_RATIO, &cut, &last_error));
    static const char *const names[] = {"light", "head", "heavy", "norm"};
    for (int i = 0; i < COUNT_OF(names); i++)
        assert_int_equal(cut.nodes[graph_find(&t.whole, names[i])].result.in_strips, i < 2);
    free(cut.nodes);
    rank alone;
    run_split(&t, (rank_split){1, 1, 1, 1}, &alone);
    check_split(&alone, split);
    forget(&alone);
    graph_free(&t.whole);
}

static void two_strips_halve_the_activations(void **state)
{
    const unet_plan plan = unet_plan_for(&(unet_request){
        .typical = {1, .size = {24, 120, 40}}, .outputs = CLASSES, .upscale = {1, 1, 1}});
    text_buffer text = {0};
    text_append(&text, "pleat-model 2\n");
    describe_unet(&plan, &text);
    trial t = {.loss = PLEAT_LOSS_DICE, .batch = 2, .only_plans = true};
    ASSERT_OK(description_parse(slice_of(text.chars), &(data_outline){0}, &t.whole, &last_error));
    rank alone, ranks[2];
    run_split(&t, (rank_split){1, 1, 1, 1}, &alone);
    run_split(&t, (rank_split){1, 1, 2, 1}, ranks);
    for (rank *r = ranks; r < ranks + 2; r++) {
        ASSERT_NEAR((double)r->activation_bytes / (double)alone.activation_bytes, 0.5, 0.06);
        forget(r);
    }
    forget(&alone);
    graph_free(&t.whole);
    free(text.chars);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_step_matches_one_process),
        cmocka_unit_test(heavy_filters_are_shared_out_in_place_of_rows),
        cmocka_unit_test(two_strips_halve_the_activations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
