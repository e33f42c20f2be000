/* Where stages begin, what passes between them, and what each holds. */
#include "compile/stage.h"
#include "compile/stage_cuts.h"
#include "model/description.h"
#include "support.h"

#define LAYER(name) "conv " name " filters=64 kernel=3 pad=1\nrelu\n"
#define EVEN                                                                                 \
    "pleat-model 1\ninput 64x16x16\n" LAYER("a") LAYER("b") LAYER("c") LAYER("d") LAYER("e") \
        LAYER("f")

static graph graph_of(const char *description)
{
    graph g;
    ASSERT_OK(description_parse(slice_of(description), &(data_outline){0}, &g, &last_error));
    return g;
}

static pleat_status cut(graph *g, int stages, const bool *frozen)
{
    rank_machine machine = nominal_machine(plain_context());
    const pleat_status status =
        cut_stages(&machine, &(pipeline_work){{1, 1, 1, stages}, 64, 8, frozen}, g, &last_error);
    rank_machine_free(&machine);
    return status;
}

/* `expected` has the first layer of each stage but the first, with a blank after each. */
static void assert_starts(const graph *g, const char *expected)
{
    text_buffer names = {0};
    for (const node *n = g->nodes + 1; n < g->nodes + g->count; n++) {
        assert_true(n->stage == n[-1].stage || n->stage == n[-1].stage + 1);
        if (n->stage != n[-1].stage)
            text_append(&names, "%s ", n->name);
    }
    assert_string_equal(names.chars, expected);
    free(names.chars);
}

static void like_layers_are_shared_evenly_and_keep_their_relu(void **state)
{
    graph g = graph_of(EVEN);
    ASSERT_OK(cut(&g, 2, NULL));
    assert_starts(&g, "d ");
    ASSERT_OK(cut(&g, 3, NULL));
    assert_starts(&g, "c e ");
    ASSERT_OK(cut(&g, 6, NULL));
    assert_starts(&g, "b c d e f ");
    ASSERT_FAILS(cut(&g, 7, NULL), PLEAT_ERROR_ARGUMENT, "6 stages at most, not 7");
    graph_free(&g);
}

static void frozen_layers_count_for_less(void **state)
{
    graph g = graph_of(EVEN);
    bool frozen[MAX_NODES];
    for (int i = 0; i < g.count; i++)
        frozen[i] = i < graph_find(&g, "e");
    ASSERT_OK(cut(&g, 2, frozen));
    assert_starts(&g, "e ");
    graph_free(&g);
}

/* The pool takes next to no time, so only the bytes tell the cuts on its two sides apart. */
static void a_cut_prefers_the_smaller_tensor(void **state)
{
    graph g = graph_of("pleat-model 1\ninput 64x32x32\n" LAYER("a")
                           LAYER("b") "maxpool kernel=2\nconv c filters=128 kernel=3 pad=1\nrelu\n"
                                      "conv d filters=128 kernel=3 pad=1\n");
    ASSERT_OK(cut(&g, 2, NULL));
    assert_starts(&g, "c ");
    graph_free(&g);
}

static void cuts_are_repeated_from_a_runs_choices(void **state)
{
    graph g = graph_of(EVEN), again = graph_of(EVEN);
    name_list choices = {0};
    ASSERT_OK(names_add(&choices, "a stage begins at nothing", &last_error));
    ASSERT_OK(cut(&g, 3, NULL));
    ASSERT_OK(note_stage_cuts(&g, &choices, &last_error));
    assert_false(repeat_stage_cuts(&choices, 2, &again) || repeat_stage_cuts(&choices, 4, &again));
    assert_true(repeat_stage_cuts(&choices, 3, &again));
    assert_starts(&again, "c e ");
    names_free(&choices);
    graph_free(&g);
    graph_free(&again);
}

static void a_skip_does_not_touch_the_stage_between(void **state)
{
    graph g =
        graph_of("pleat-model 1\ninput 2x8x8\nconv a filters=5 kernel=1\n"
                 "conv b filters=3 kernel=1\nconv c filters=4 kernel=1\nconcat from=a,c,input");
    g.nodes[3].stage = 1;
    g.nodes[4].stage = 2;
    const bool frozen[MAX_NODES] = {[1] = true};
    pipeline_stage s[3];
    for (int i = 0; i < 3; i++)
        ASSERT_OK(stage_create(&g, &(stage_options){&g, i, 3, true, frozen}, &s[i], &last_error));
    assert_true(s[0].out_count == 2 && s[1].in_count == 1 && s[1].out_count == 1 &&
                s[2].in_count == 2);
    const stage_port *skip = &s[0].outs[1];
    assert_true(skip->peer == 2 && skip->values == INT64_C(5) * 64 && !skip->has_gradient);
    assert_true(s[2].ins[0].peer == 0 && s[2].ins[0].source == skip->source);
    assert_true(s[1].ins[0].values == INT64_C(3) * 64 && s[1].ins[0].has_gradient);
    assert_true(shape_values(s[1].graph.nodes[0].shape) == 0 && s[2].graph.nodes[0].shape.c == 2);
    for (int i = 0; i < 3; i++)
        stage_free(&s[i]);
    graph_keep_stage(&g, 1);
    assert_int_equal(g.arena_floats, 2 * LINE);
    graph_free(&g);
}

static void a_stage_sends_a_limited_number_of_tensors(void **state)
{
    enum { BRANCHES = MAX_STAGE_OUTPUTS + 1 };
    text_buffer text = {0};
    text_append(&text, "pleat-model 1\ninput 1x2x2\n");
    for (int i = 0; i < BRANCHES; i++)
        text_append(&text, "tanh b%d from=input\n", i);
    text_append(&text, "add s1 from=b0,b1\n");
    for (int i = 2; i < BRANCHES; i++)
        text_append(&text, "add s%d from=s%d,b%d\n", i, i - 1, i);
    graph g = graph_of(text.chars);
    for (int place = graph_find(&g, "s1"); place < g.count; place++)
        g.nodes[place].stage = 1;
    pipeline_stage s;
    ASSERT_FAILS(stage_create(&g, &(stage_options){&g, .stages = 2}, &s, &last_error),
                 PLEAT_ERROR_UNSUPPORTED, "more than 128 tensors");
    stage_free(&s);
    graph_free(&g);
    free(text.chars);
}

static void batch_norm_gets_fewer_micro_batches(void **state)
{
    graph plain = graph_of(EVEN), normed = graph_of(EVEN "batchnorm");
    assert_int_equal(usual_micro_batches(&plain, (rank_split){1, 1, 1, 2}, 32), 8);
    assert_int_equal(usual_micro_batches(&plain, (rank_split){8, 1, 1, 2}, 32), 4);
    assert_int_equal(usual_micro_batches(&plain, (rank_split){2, 1, 1, 1}, 32), 1);
    assert_int_equal(usual_micro_batches(&normed, (rank_split){1, 1, 1, 2}, 32), 4);
    assert_int_equal(usual_micro_batches(&normed, (rank_split){1, 1, 1, 2}, 7), 1);
    graph_free(&plain);
    graph_free(&normed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(like_layers_are_shared_evenly_and_keep_their_relu),
        cmocka_unit_test(frozen_layers_count_for_less),
        cmocka_unit_test(a_cut_prefers_the_smaller_tensor),
        cmocka_unit_test(cuts_are_repeated_from_a_runs_choices),
        cmocka_unit_test(a_skip_does_not_touch_the_stage_between),
        cmocka_unit_test(a_stage_sends_a_limited_number_of_tensors),
        cmocka_unit_test(batch_norm_gets_fewer_micro_batches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
