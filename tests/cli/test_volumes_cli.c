/* The commands that take a PROBLEM, on volumes and transposed convolutions; and `predict` on a
 * model of volumes. */
#include "formats/npz.h"
#include "shell.h"

/* x has two channels and two planes: (1, 2) and (3, 4). */
#define VOLUME " n=1,c=2,d=2,h=1,w=1,k=1,t=2,r=1,s=1"
#define RESULT " --out result.npy --algo direct --json"

static void save(const char *path, pleat_tensor tensor)
{
    ASSERT_OK(pleat_tensor_save(path, &tensor, &last_error));
}

static int set_up(void **state)
{
    if (enter_scratch_folder(state))
        return -1;
    float counting[] = {1, 2, 3, 4}, powers[] = {1, 10, 100, 1000};
    save("x.npy", (pleat_tensor){5, {1, 2, 2, 1, 1}, counting});
    save("x-last.npy", (pleat_tensor){5, {1, 2, 1, 1, 2}, (float[]){1, 3, 2, 4}});
    save("w.npy", (pleat_tensor){5, {1, 2, 2, 1, 1}, powers});
    save("w-up.npy", (pleat_tensor){5, {2, 1, 2, 1, 1}, powers});
    save("dy-up.npy", (pleat_tensor){5, {1, 1, 4, 1, 1}, counting});
    save("bias.npy", (pleat_tensor){1, {1}, (float[]){-400}});
    return 0;
}

static void assert_file(const char *path, const char *shape, const float *values, int count)
{
    pleat_tensor tensor;
    ASSERT_OK(pleat_tensor_load(path, &tensor, &last_error));
    const sizes_text actual = format_sizes(tensor.shape, (int)tensor.rank);
    assert_string_equal(actual.chars, shape);
    for (int i = 0; i < count; i++)
        ASSERT_NEAR(tensor.values[i], values[i], 0);
    pleat_free(tensor.values);
}

static void conv_takes_volumes_in_either_layout(void **state)
{
    const float expected[] = {3010, 4321, 402};
    succeed("$P conv forward" VOLUME ",pad=1x0x0 --x x.npy --w w.npy" RESULT);
    assert_file("result.npy", "1x1x3x1x1", expected, 3);
    succeed("$P conv forward" VOLUME ",pad=1x0x0 --x x-last.npy --w w.npy --layout nhwc" RESULT);
    assert_file("result.npy", "1x3x1x1x1", expected, 3);
}

static void conv_runs_each_pass_of_a_transposed_convolution(void **state)
{
#define UP VOLUME ",stride=2x1x1,transposed=1"
    succeed("$P conv forward" UP ",output_pad=1x0x0 --x x.npy --w w-up.npy --bias bias.npy" RESULT);
    assert_file("result.npy", "1x1x5x1x1", (float[]){-99, 2610, 2, 3620, -400}, 5);
    succeed("$P conv forward" UP " --x x.npy --w w-up.npy --bias bias.npy --relu" RESULT);
    assert_file("result.npy", "1x1x4x1x1", (float[]){0, 2610, 2, 3620}, 4);
    succeed("$P conv grad-input" UP " --dy dy-up.npy --w w-up.npy" RESULT);
    assert_file("result.npy", "1x2x2x1x1", (float[]){21, 43, 2100, 4300}, 4);
    succeed("$P conv grad-weight" UP " --x x.npy --dy dy-up.npy --dbias dbias.npy" RESULT);
    assert_file("result.npy", "2x1x2x1x1", (float[]){7, 10, 15, 22}, 4);
    assert_file("dbias.npy", "1", (float[]){10}, 1);
}

static void a_signal_needs_no_height(void **state)
{
    save("signal.npy", (pleat_tensor){3, {1, 1, 3}, (float[]){1, 2, 3}});
    save("taps.npy", (pleat_tensor){3, {1, 1, 2}, (float[]){1, 10}});
    succeed("$P conv forward n=1,c=1,h=1,w=3,k=1,r=1,s=2 --x signal.npy --w taps.npy" RESULT);
    assert_file("result.npy", "1x1x2", (float[]){21, 32}, 2);
    assert_int_equal(
        shell(
            "$P conv forward n=1,c=1,h=1,w=3,k=1,r=1,s=2,pad=1 --x signal.npy --w taps.npy" RESULT),
        1);
    ASSERT_CONTAINS(err, "as in pad=0x1");
}

static void mistakes_are_named(void **state)
{
    static const char *const cases[][2] = {
        {"$P conv forward" UP " --x x.npy --w w.npy" RESULT, "needs 2x1x2x1x1 for --w (CKTRS"},
        {"$P conv forward" VOLUME " --x x-last.npy --w w.npy" RESULT, "NDHWC with --layout nhwc"},
        {"$P conv forward" VOLUME " --x x.npy --w w.npy --dbias b.npy" RESULT,
         "--dbias belongs to the grad-weight pass"},
        {"$P conv grad-weight" UP " --x x.npy --dy dy-up.npy --dbias x.npy" RESULT, "same file"},
        {"$P bench" UP " --algo direct-none", "forward pass of" UP},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_int_not_equal(shell(cases[i][0]), 0);
        ASSERT_CONTAINS(err, cases[i][1]);
    }
}

static void bench_tune_and_plan_take_them(void **state)
{
#define LAYER " n=2,c=8,d=4,h=5,w=6,k=16,t=2,r=2,s=2,stride=2,transposed=1 --json"
    const double multiplies = 2 * 120 * 8 * 16 * 8;
    succeed("$P bench" LAYER " --layout nchw --seconds 0");
    const json_t *forward = json_object_get(result, "forward");
    ASSERT_NEAR(number(forward, "gflops") * number(forward, "ms") * 1e6 / multiplies, 2, 1e-3);
    succeed("$P tune" LAYER " --tune-seconds 0.01");
    assert_true(text(json_object_get(result, "grad_weight"), "algo")[0]);
    succeed("$P plan" LAYER " --fast-memory 1M");
    ASSERT_NEAR(number(result, "multiplies"), multiplies, 0);
    ASSERT_NEAR(number(json_object_get(result, "bound_words"), "compulsory"),
                2 * 120 * 8 + 8 * 16 * 8 + 2 * 960 * 16, 0);
    assert_true(number(json_object_get(result, "tile"), "planes") >= 1);
}

#define PAIR "pair.txt --raw x.npy x-last.npy"

static void write_pair_model(void)
{
    static const char model[] =
        "pleat-model 2\ninput a 2x2x1x1\ninput b 2x2x1x1 channels_last=yes\n"
        "add sum from=a,b\nmaxpool most kernel=2x1x1\n"
        "output from=sum\noutput from=most\n";
    write_file("pair.txt", model, strlen(model));
}

static void predict_takes_an_array_for_each_input(void **state)
{
    write_pair_model();
    succeed("$P predict " PAIR " x.npy x-last.npy --logits result.npy --outputs all.npz");
    ASSERT_CONTAINS(out, "all.npz[most]: 2x2x1x1x1");
    assert_file("result.npy", "2x2x2x1x1", (float[]){2, 4, 6, 8, 2, 4, 6, 8}, 8);
    file_array most;
    ASSERT_OK(npz_load("all.npz", "most.npy", false, &most, &last_error));
    assert_memory_equal(most.floats, ((float[]){4, 8, 4, 8}), 4 * sizeof(float));
    free(most.floats);
    assert_int_not_equal(shell("$P predict pair.txt --raw x.npy --logits result.npy"), 0);
    ASSERT_CONTAINS(err, "2 inputs, 'a' to 'b'");
    succeed("$P bench pair.txt --inference --batch 2 --seconds 0.01");
}

static void ranks_share_out_the_arrays(void **state)
{
    need_mpi();
    write_pair_model();
    save("three.npy", (pleat_tensor){3, {3, 2, 2}, (float[]){1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 2}});
    succeed("$P predict pair.txt --raw three.npy three.npy --outputs alone.npz");
    succeed(MPIRUN " 2 $P predict pair.txt --raw three.npy three.npy --outputs shared.npz");
    file_array alone, shared;
    ASSERT_OK(npz_load("alone.npz", "most.npy", false, &alone, &last_error));
    ASSERT_OK(npz_load("shared.npz", "most.npy", false, &shared, &last_error));
    assert_memory_equal(shared.floats, alone.floats, 6 * sizeof(float));
    free(alone.floats);
    free(shared.floats);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(conv_takes_volumes_in_either_layout),
        cmocka_unit_test(conv_runs_each_pass_of_a_transposed_convolution),
        cmocka_unit_test(a_signal_needs_no_height),
        cmocka_unit_test(predict_takes_an_array_for_each_input),
        cmocka_unit_test(ranks_share_out_the_arrays),
        cmocka_unit_test(mistakes_are_named),
        cmocka_unit_test(bench_tune_and_plan_take_them),
    };
    return cmocka_run_group_tests(tests, set_up, leave_shell_folder);
}
