/* The commands as scripts see them: exit statuses, standard output and standard error. */
#include <math.h>
#include <stdio.h>

#include "shell.h"

static int set_up(void **state)
{
    if (enter_scratch_folder(state))
        return -1;
    write_toy_folder("toys", 200, 40);
    float x[] = {1, 2, 3, 4, 5, 6}, w[] = {1, 10};
    ASSERT_OK(pleat_tensor_save("x.npy", &(pleat_tensor){4, {1, 1, 2, 3}, x}, &last_error));
    ASSERT_OK(pleat_tensor_save("w.npy", &(pleat_tensor){4, {1, 1, 1, 2}, w}, &last_error));
    ASSERT_OK(pleat_tensor_save("dy.npy", &(pleat_tensor){4, {1, 1, 2, 2}, x}, &last_error));
    return 0;
}

#define TRAIN "$P train lenet5 --data toys --epochs 3 --batch 40 --tune-seconds 0"
#define PROBLEM " n=1,c=1,h=2,w=3,k=1,r=1,s=2 "

static void train_then_eval_and_predict(void **state)
{
    succeed(TRAIN " --out toy.safetensors --json");
    assert_true(number(result, "accuracy") == 1 && number(result, "steps") == 15 &&
                number(result, "loss") < 0.5);
    assert_true(number(result, "resumed_from_step") == 0 && number(result, "bytes_sent") == 0);
    ASSERT_NEAR(number(result, "images_per_second") * number(result, "seconds"), 600, 1e-3);
    assert_string_equal(text(result, "device"), "cpu");
    assert_string_equal(text(result, "split"), "test");
    assert_string_equal(text(result, "parallel"), "data=1");
    ASSERT_CONTAINS(err, "\nepoch 3/3: loss ");
    assert_null(strchr(err, '\r'));
    const double held_out_loss = number(result, "held_out_loss");

    succeed("$P eval toy.safetensors --data toys --json --tune-seconds 0");
    assert_true(number(result, "accuracy") == 1 && number(result, "samples") == 40 &&
                number(result, "loss") == held_out_loss);
    assert_int_equal(json_array_size(json_object_get(result, "classes")), 4);
    assert_int_equal(json_integer_value(json_array_get(
                         json_array_get(json_object_get(result, "confusion"), 2), 2)),
                     10);

    succeed("$P predict toy.safetensors toys/t10k-images-idx3-ubyte.gz --top 9 --json --logits "
            "logits.npy");
    const json_t *sixth = json_array_get(json_object_get(result, "predictions"), 6);
    assert_string_equal(text(sixth, "class"), "2");
    assert_int_equal(json_array_size(json_object_get(sixth, "top")), 4);
    pleat_tensor logits;
    ASSERT_OK(pleat_tensor_load("logits.npy", &logits, &last_error));
    assert_true(logits.rank == 2 && logits.shape[0] == 40 && logits.shape[1] == 4);
    pleat_free(logits.values);
}

static void eval_lists_the_worst_mistakes(void **state)
{
    succeed("$P eval lenet5 --data toys --json --tune-seconds 0 --mistakes 3");
    const json_t *mistakes = json_object_get(result, "mistakes"),
                 *worst = json_array_get(mistakes, 0);
    assert_int_equal(json_array_size(mistakes), 3);
    assert_int_equal(text(worst, "class")[0] - '0', (int)number(worst, "index") % TOY_CLASSES);
    assert_string_not_equal(text(worst, "class"), text(worst, "predicted"));
    double mean = 0;
    for (size_t i = 0; i < TOY_CLASSES; i++)
        mean += json_number_value(json_array_get(json_object_get(result, "class_accuracy"), i)) /
                TOY_CLASSES;
    ASSERT_NEAR(mean, number(result, "accuracy"), 1e-9);
}

static void top_five_counts_labels_among_the_five_largest_logits(void **state)
{
    enum { IMAGES = 60, CLASSES = 10 };
    static uint8_t pixels[IMAGES * TOY_PIXELS];
    uint8_t labels[IMAGES];
    draw_toy_images(IMAGES, 1, pixels, labels);
    for (int i = 0; i < IMAGES; i++)
        labels[i] = (uint8_t)(i % 4 ? i % CLASSES : i % 3); /* uneven, so that ranks are too */
    succeed("mkdir ten");
    write_idx("ten/train-images", 3, (int64_t[]){IMAGES, TOY_SIZE, TOY_SIZE}, pixels);
    write_idx("ten/train-labels", 1, (int64_t[]){IMAGES}, labels);
    succeed("$P train lenet5 --data ten --steps 1 --lr 0 --out ten.safetensors && "
            "$P predict ten.safetensors ten/train-images --logits logits.npy");
    pleat_tensor logits;
    ASSERT_OK(pleat_tensor_load("logits.npy", &logits, &last_error));
    assert_int_equal(logits.shape[1], CLASSES);
    int at_rank[CLASSES] = {0}, among_five = 0;
    for (int64_t i = 0; i < IMAGES; i++) {
        const float *row = logits.values + i * CLASSES;
        int larger = 0;
        for (int j = 0; j < CLASSES; j++)
            larger += row[j] > row[labels[i]];
        at_rank[larger]++;
        among_five += larger < 5;
    }
    pleat_free(logits.values);
    /* Else a count of four or of six classes would give the same. */
    assert_true(at_rank[4] > 0 && at_rank[5] > 0);
    succeed("$P eval ten.safetensors --data ten --all-images --json");
    assert_int_equal(lround(number(result, "top5_accuracy") * IMAGES), among_five);
    assert_int_equal(lround(number(result, "accuracy") * IMAGES), at_rank[0]);
}

static void data_with_no_splits_are_scored_whole_unless_trained_on(void **state)
{
    write_toy_folder("mine", 60, 0);
    write_toy_folder("others", 30, 0);
    succeed("$P train lenet5 --data mine --steps 1 --out m --tune-seconds 0 >/dev/null && $P eval "
            "m --data mine --json --tune-seconds 0");
    assert_true(number(result, "samples") == 6);
    succeed("$P eval m --data others --json --tune-seconds 0");
    assert_true(number(result, "samples") == 30);
}

static void train_says_which_images_it_scored(void **state)
{
    write_toy_folder("undivided", 60, 0);
    succeed("$P train lenet5 --steps 1 --data undivided");
    ASSERT_CONTAINS(out, " on 6 held-out images");
    succeed("for f in toys/t10k-*; do cp $f undivided/val-${f#*-}; done; "
            "$P train lenet5 --steps 1 --data undivided");
    ASSERT_CONTAINS(out, " on 40 val images");
}

static void the_log_and_the_report_cover_the_run(void **state)
{
    succeed("cp -r toys '<b>&' && " TRAIN
            " --data '<b>&' --log log.csv --report page.html >/dev/null && sed -n '1p;16p' log.csv "
            "| cut -d, -f1,2,7");
    assert_string_equal(out, "step,epoch,held_out_accuracy\n15,3,1\n");
    succeed("cat page.html");
    ASSERT_CONTAINS(out, "<h1>lenet5 on &#60;b&#62;&#38;</h1>");
    ASSERT_CONTAINS(out, "<polyline");
    ASSERT_CONTAINS(out, "Confusion matrix");
    assert_null(strstr(out, "http"));
}

static void a_terminal_gets_a_progress_bar(void **state)
{
    if (shell("script --version") != 0) {
        print_message(
            "skipped: util-linux's script, which provides the terminal, is not installed\n");
        skip();
    }
    succeed("TERM=xterm script -qec '" TRAIN "' /dev/null </dev/null");
    ASSERT_CONTAINS(out, "\repoch 1/3 [=");
    ASSERT_CONTAINS(out, " images/s  0:");
}

static void a_nan_output_is_no_prediction(void **state)
{
    static float pixels[2][TOY_PIXELS] = {[1] = {[400] = NAN}};
    ASSERT_OK(pleat_tensor_save(
        "nan.npy", &(pleat_tensor){4, {2, 1, TOY_SIZE, TOY_SIZE}, pixels[0]}, &last_error));
    assert_int_equal(shell("$P predict '" FIXTURES "/model-v1.safetensors' nan.npy --raw"), 1);
    ASSERT_CONTAINS(err, "nan.npy: the network's output for image 1 is NaN");
}

static void a_tiny_workspace_still_trains(void **state)
{
    succeed(TRAIN " --workspace 60K --threads 1 --json");
    assert_true(number(result, "accuracy") == 1);
}

static void check_conv(const char *line, const float *expected, int count)
{
    succeed(line);
    assert_memory_equal(text(result, "algo"), "direct", 6);
    pleat_tensor tensor;
    ASSERT_OK(pleat_tensor_load("result.npy", &tensor, &last_error));
    assert_int_equal(tensor.shape[2] * tensor.shape[3], count);
    assert_memory_equal(tensor.values, expected, (size_t)float_bytes(count));
    pleat_free(tensor.values);
}

static void conv_runs_each_pass(void **state)
{
#define REST " --out result.npy --algo=direct --json"
    check_conv("$P conv forward" PROBLEM "--x x.npy --w w.npy" REST, (float[]){21, 32, 54, 65}, 4);
    check_conv("$P conv grad-input" PROBLEM "--dy dy.npy --w w.npy" REST,
               (float[]){1, 12, 20, 3, 34, 40}, 6);
    check_conv("$P conv grad-weight" PROBLEM "--dy dy.npy --x x.npy" REST, (float[]){37, 47}, 2);
}

static void bench_tune_and_info(void **state)
{
    succeed("$P bench" PROBLEM "--seconds 0 --json --algo fft");
    assert_true(number(json_object_get(result, "grad_weight"), "ms") > 0);
    assert_memory_equal(text(json_object_get(result, "grad_input"), "algo"), "fft", 3);
    succeed("$P bench lenet5 --batch 20 --seconds 0 --json");
    assert_true(number(result, "images_per_second") > 0);
    succeed("$P bench resnet20 --batch 2 --size 8 --inference --seconds 0 --tune-seconds 0 --json");
    const json_t *stem = json_array_get(json_object_get(result, "layers"), 1);
    assert_string_equal(text(stem, "kind"), "conv+batchnorm+relu");
    assert_true(number(stem, "forward_ms") > 0);
    succeed("export PLEAT_CACHE_DIR=cache; $P tune lenet5 --tune-seconds 0.02 && "
            "$P train lenet5 --data toys --steps 1 --tune-seconds 0.02 --verbose");
    ASSERT_CONTAINS(err, "won an earlier tuning");
    assert_null(strstr(err, "times the winner"));
    succeed("PLEAT_ISA=portable $P info --threads 3 --json");
    assert_string_equal(text(result, "isa"), "portable");
    assert_string_equal(text(result, "version"), PLEAT_VERSION);
    assert_true(number(result, "threads") == 3 && json_is_boolean(json_object_get(result, "mpi")) &&
                json_is_array(json_object_get(result, "devices")));
}

static void every_command_shows_an_example(void **state)
{
    succeed("for c in $($P --help | sed -n '/^Commands/,/^$/s/^  \\([a-z]*\\).*/\\1/p'); do "
            "$P $c --help | grep -A1 Example | grep -q \"pleat $c\" && echo $c || exit 1; done");
    ASSERT_CONTAINS(out, "train\neval\npredict\n");
}

static void flags_and_operands_come_in_any_order_and_form(void **state)
{
    static const char *const lines[] = {
        "$P filter --out=y.npy --json x.npy --layout nchw box:1",
        "POSIXLY_CORRECT=1 $P filter x.npy box:1 --layout=nchw --json --out y.npy",
        "$P filter x.npy box:1 --out lost.npy --layout nchw --json --out y.npy",
        "cp x.npy ./--help && $P filter --json --out y.npy --layout nchw -- --help box:1",
        "$P filter x.npy box:1 --layout nchw --json --out -1.npy && mv ./-1.npy y.npy",
        "$P filter x.npy box:1 --layout nchw --json --out=--a=b.npy && mv ./--a=b.npy y.npy"};
    for (int i = 0; i < COUNT_OF(lines); i++) {
        succeed(lines[i]);
        assert_non_null(result);
        succeed("cmp x.npy y.npy && rm y.npy && test ! -e lost.npy");
    }
    /* One flag's name starts the other's. */
    succeed("$P plan --params 1M --flops-per-sample 1G --flops 3T --batch 8 --ranks 2 --json");
    assert_true(number(json_object_get(result, "hardware"), "flops") == 3e12);
}

static void bad_input_gets_one_line_and_its_status(void **state)
{
    static const struct {
        const char *line, *words;
        int status;
    } cases[] = {
        {"$P", "no command", 2},
        {"$P fit", "unknown command 'fit'", 2},
        {TRAIN " --epoch 2", "no flag --epoch; write --epochs in full", 2},
        {TRAIN " --epoch", "no flag --epoch;", 2},
        {TRAIN " --e=2", "no flag --e; see 'pleat train --help'", 2},
        {TRAIN " -epochs 2", "no flag -epochs;", 2},
        {TRAIN " -5", "no flag -5;", 2},
        {"$P trian", "did you mean train?", 2},
        {"$P --json train", "flags follow it", 2},
        {TRAIN " --bacth 4", "did you mean --batch?", 2},
        {TRAIN " --batch-size=4", "no flag --batch-size; did you mean --batch?", 2},
        {TRAIN " --micro_batches 2", "did you mean --micro-batches?", 2},
        {TRAIN " --zebra", "see 'pleat train --help'", 2},
        {TRAIN " --batch 99999999999999999999", "takes a smaller number", 2},
        {TRAIN " --micro-batches 0", "--micro-batches takes a whole number above 0", 2},
        {"$P bench lenet5 --inference --micro-batches 2", "and --inference has none", 2},
        {TRAIN " --json=no", "--json takes no value, not 'no'", 2},
        {TRAIN " --lr -1", "--lr takes a finite number, 0 or more, not '-1'", 2},
        {TRAIN " --out --json", "--out needs a value: FILE", 2},
        {TRAIN " --out=", "--out takes a value that is not empty", 2},
        {TRAIN " -- --json", "unexpected '--json'", 2},
        {TRAIN " --top 2", "no flag --top", 2},
        {TRAIN " --batch 0", "--batch takes a whole number above 0", 2},
        {TRAIN " --lr nan", "--lr takes a finite number", 2},
        {TRAIN " --momentum 1", "momentum must be", 2},
        {TRAIN " --workspace 12Q", "a size such as", 2},
        {TRAIN " --foreground-share 0.5", "--foreground-share is for scans with masks", 2},
        {TRAIN " --ignore-label '#12345'", "--ignore-label takes a number", 2},
        {TRAIN " --augment flip,spin", "--augment takes none, or", 2},
        {TRAIN " --size 0", "--size takes a size", 2},
        {TRAIN " --freeze conv9", "matches no tensor", 2},
        {"$P bench alexnet --size 16", "alexnet cannot take images of 3x16x16", 2},
        {TRAIN " --out", "needs a value", 2},
        {TRAIN " extra", "unexpected 'extra'", 2},
        {TRAIN " --threads 5000", "threads is 5000", 2},
        {TRAIN " --device cuda:99", "device cuda:99: no ", 1},
        {TRAIN " --out nowhere/model.safetensors", "nowhere/model.safetensors: cannot write", 1},
        {TRAIN " --out model.onnx", "--out is a safetensors file", 2},
        {TRAIN " --data absent", "absent: cannot open", 1},
        {"printf 'pleat-model 1\\nrelu' >map.txt; $P train map.txt --data toys",
         "ends in a feature map of 1x28x28", 1},
        {"$P train lenet5", "needs --data", 2},
        {"$P train lenet7 --data toys", "neither a file nor a built-in model", 2},
        {"$P eval absent.safetensors --data toys", "absent.safetensors: cannot open", 1},
        {"$P eval x.npy --data toys", "looks like a .npy array", 1},
        {"$P predict '" FIXTURES "/model-v1.safetensors' x.npy --raw",
         "x.npy: the tensor is 1x1x2x3, but the model takes Nx1x28x28", 1},
        {"$P conv forward" PROBLEM "--x w.npy --w w.npy --out y.npy",
         "w.npy is 1x1x1x2, but the problem needs 1x1x2x3", 1},
        {"$P conv forward" PROBLEM "--x x.npy --out y.npy", "needs --w", 2},
        {"$P conv forward n=1,c=1,h=2,w=3,k=1,r=1,s=2,stride=2 --x x.npy --w w.npy --out y.npy "
         "--algo winograd",
         "larger than the stride", 1},
        {"$P bench n=1,c=1,h=2,w=2,k=1,r=3,s=3,stride=2", "spans 3 rows", 2},
        {"PLEAT_ISA=mmx $P info", "PLEAT_ISA 'mmx'", 2},
        {"$P info >/dev/full", "standard output", 1},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        if (shell(cases[i].line) != cases[i].status)
            fail_msg("%s did not end with status %d: %s", cases[i].line, cases[i].status, err);
        ASSERT_CONTAINS(err, cases[i].words);
        assert_ptr_equal(strchr(err, '\n'), err + strlen(err) - 1);
        assert_string_equal(out, "");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(train_then_eval_and_predict),
        cmocka_unit_test(eval_lists_the_worst_mistakes),
        cmocka_unit_test(top_five_counts_labels_among_the_five_largest_logits),
        cmocka_unit_test(data_with_no_splits_are_scored_whole_unless_trained_on),
        cmocka_unit_test(train_says_which_images_it_scored),
        cmocka_unit_test(the_log_and_the_report_cover_the_run),
        cmocka_unit_test(a_terminal_gets_a_progress_bar),
        cmocka_unit_test(a_nan_output_is_no_prediction),
        cmocka_unit_test(a_tiny_workspace_still_trains),
        cmocka_unit_test(conv_runs_each_pass),
        cmocka_unit_test(bench_tune_and_info),
        cmocka_unit_test(every_command_shows_an_example),
        cmocka_unit_test(flags_and_operands_come_in_any_order_and_form),
        cmocka_unit_test(bad_input_gets_one_line_and_its_status),
    };
    return cmocka_run_group_tests(tests, set_up, leave_shell_folder);
}
