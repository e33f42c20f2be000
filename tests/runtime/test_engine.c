/* The engine on bare graphs, and the cutting of batches. */
#include "bare_graph.h"
#include "gpu_support.h"
#include "ops/list.h"

enum { MOST_SAMPLES = 40 };

/* Every sample is run once, in the micro-batch and at the place that one process gives it. */
static void check_cut(int64_t samples, int64_t capacity, int64_t micro_batches, int ranks)
{
    const batch_cut alone = cut_batch(samples, capacity, micro_batches, 0, 1);
    if (samples == capacity)
        assert_int_equal(alone.micro_batches, min64(micro_batches, samples));
    int64_t next = 0, own[8] = {0};
    for (int64_t index = 0; index < alone.micro_batches; index++) {
        for (int rank = 0; rank < ranks; rank++) {
            const batch_cut cut = cut_batch(samples, capacity, micro_batches, rank, ranks),
                            full = cut_batch(capacity, capacity, micro_batches, rank, ranks);
            const micro_batch m = micro_batch_of(&cut, index);
            assert_in_range(m.count, 0, largest_micro_batch(&full));
            assert_int_equal(m.first, next);
            assert_int_equal(m.own_first, own[rank]);
            next += m.count;
            own[rank] += m.count;
        }
        const micro_batch whole = micro_batch_of(&alone, index);
        assert_true(whole.count > 0 && next == whole.first + whole.count);
    }
    for (int rank = 0; rank < ranks; rank++)
        assert_int_equal(own[rank], range_size(share_range(rank, ranks, samples)));
}

static void a_batch_is_cut_alike_on_any_ranks(void **state)
{
    for (int64_t capacity = 1; capacity <= 20; capacity++)
        for (int64_t samples = 1; samples <= capacity; samples++)
            for (int64_t micro_batches = 1; micro_batches <= capacity + 1; micro_batches++)
                for (int ranks = 1; ranks <= 7; ranks++)
                    check_cut(samples, capacity, micro_batches, ranks);
    assert_int_equal(cut_batch(8, 256, 8, 0, 1).micro_batches, 1);
}

enum { CHANNELS = 3, PIXELS = 4, VALUES = CHANNELS * PIXELS, UNITS = 2 };

/* The outputs are a + b, and a dense layer of b. */
static graph two_in_and_two_out(void)
{
    graph g = {0};
    ASSERT_OK(graph_add_input(&g, "a", image_shape(CHANNELS, 2, 2), 2, &last_error));
    ASSERT_OK(graph_add_input(&g, "b", image_shape(CHANNELS, 2, 2), 2, &last_error));
    node sum = node_of(op_named(slice_of("add")), 0),
         dense = node_of(op_named(slice_of("dense")), 1);
    sum.inputs[sum.input_count++] = 1;
    memcpy(dense.settings, (int64_t[]){UNITS, 0}, 2 * sizeof(int64_t)); /* outputs, and no bias */
    ASSERT_OK(graph_add(&g, &sum, &last_error));
    ASSERT_OK(graph_add(&g, &dense, &last_error));
    ASSERT_OK(graph_add_output(&g, 2, &last_error));
    ASSERT_OK(graph_add_output(&g, 3, &last_error));
    return g;
}

static void fill_with_small_integers(rng *r, float *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)rng_below(r, 9) - 4;
}

/* Small integers add up exactly, in any order. */
static void check_ends(pleat_context *context, int64_t n, engine_setup setup)
{
    enum { ROOM = MOST_SAMPLES * VALUES };
    float a[ROOM], b[ROOM], sum[ROOM], units[ROOM], d_sum[ROOM], d_units[ROOM], w[ROOM], dw[ROOM];
    float *const given[] = {a, b, d_sum, d_units, w};
    rng r = {7};
    for (int i = 0; i < COUNT_OF(given); i++)
        fill_with_small_integers(&r, given[i], ROOM);
    graph g = two_in_and_two_out();
    const bare_step step = {.samples = n,
                            .inputs = (const float *[]){a, b},
                            .outputs = (float *[]){sum, units},
                            .output_gradients = (const float *[]){d_sum, d_units},
                            .gradient = dw};
    ASSERT_OK(run_bare_graph(context, &g, w, setup, &step, &last_error));
    float products[ROOM] = {0}, slopes[ROOM] = {0};
    for (int64_t i = 0; i < n * VALUES; i++) {
        ASSERT_NEAR(sum[i], a[i] + b[i], 0);
        for (int64_t unit = 0; unit < UNITS; unit++) {
            products[i / VALUES * UNITS + unit] += w[unit * VALUES + i % VALUES] * b[i];
            slopes[unit * VALUES + i % VALUES] += d_units[i / VALUES * UNITS + unit] * b[i];
        }
    }
    for (int64_t i = 0; i < n * UNITS; i++)
        ASSERT_NEAR(units[i], products[i], 0);
    for (int i = 0; setup.training && i < UNITS * VALUES; i++)
        ASSERT_NEAR(dw[i], slopes[i], 0);
    graph_free(&g);
}

static void check_ends_in_every_way(pleat_context *context)
{
    for (int way = 0; way < 16; way++)
        check_ends(context, way & 1 ? MOST_SAMPLES : 5,
                   (engine_setup){.training = way & 2,
                                  .micro_batches = way & 4 ? 2 : 1,
                                  .loss.sums_over_batch = way & 8});
}

static void several_inputs_and_outputs_are_ordinary(void **state)
{
    pleat_context *context = test_context(2, false);
    check_ends_in_every_way(context);
    pleat_context_destroy(context);
}

static void so_they_are_on_a_gpu(void **state)
{
    if (device_is_missing())
        skip();
    check_ends_in_every_way(device_context());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_batch_is_cut_alike_on_any_ranks),
        cmocka_unit_test(several_inputs_and_outputs_are_ordinary),
        cmocka_unit_test(so_they_are_on_a_gpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
