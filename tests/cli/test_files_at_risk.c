/* No command loses a model, a log or one of its inputs. */
#include <stdio.h>

#include "data_files.h"
#include "shell.h"

#define TRAIN "$P train net.txt --data toys --batch 16 --threads 1 "
#define ENDLESS TRAIN "--steps 1000000 --lr 0.001 --log rows.csv "
/* Waits until the run that was last put in the background has logged so many steps. */
#define AFTER_STEPS(count)                                                                         \
    "until [ $(cat rows.csv 2>/dev/null | wc -l) -gt " #count " ] || ! kill -0 $!; do sleep 0.01;" \
    " done; "
#define IN_BACKGROUND(line) "rm -f rows.csv; " line " & " AFTER_STEPS(3)

static int set_up(void **state)
{
    if (enter_scratch_folder(state))
        return -1;
    write_toy_folder("toys", 64, 12);
    write_text("net.txt",
               "pleat-model 1\nconv filters=4 kernel=4 stride=4\nrelu\ndense outputs=classes");
    for (int i = 0; i < 20; i++) {
        char path[64];
        snprintf(path, sizeof path, "photos/%c/%d.png", 'a' + i % 2, i);
        write_flat_png(path, 28, 28, (uint8_t)(i % 2 * 200 + i));
    }
    succeed(TRAIN "--steps 8 --out finished --log finished.csv");
    return 0;
}

static void a_finished_model_is_not_replaced_unasked(void **state)
{
    succeed("cp finished m && cp finished.csv m.csv");
    assert_int_equal(shell(TRAIN "--steps 1 --out m --log m.csv --data absent"), 2);
    assert_string_equal(err,
                        "pleat: m exists; --resume goes on from it, and --overwrite replaces it\n");
    assert_int_equal(shell(TRAIN "--steps 1 --out m --resume --overwrite"), 2);
    succeed("cmp finished m && cmp finished.csv m.csv");
    succeed(TRAIN "--steps 1 --out m --log m.csv --overwrite && ! cmp finished m");
    succeed("ls m m.* && wc -l <m.csv");
    assert_string_equal(out, "m\nm.csv\n2\n");
    succeed(TRAIN "--steps 1 --out /dev/null");
}

static void overwrite_waits_for_a_checkpoint(void **state)
{
    succeed("cp finished o.safetensors");
    assert_int_equal(
        shell(IN_BACKGROUND(ENDLESS "--out o.safetensors --overwrite") "kill -INT $!; wait $!"), 1);
    ASSERT_CONTAINS(err, "is saved in o.new-1.safetensors");
    succeed("cmp finished o.safetensors && " TRAIN
            "--steps 1 --out o.new-1.safetensors --resume --json");
    assert_true(number(result, "resumed_from_step") >= 3);

    /* The log outgrows the limit on files after the model has fitted it. */
    assert_int_equal(shell("rm rows.csv; ulimit -f 40; " ENDLESS "--out o.safetensors --overwrite"),
                     1);
    ASSERT_CONTAINS(err, "rows.csv: cannot write");
    ASSERT_CONTAINS(err, "is saved in o.new-2.safetensors");
    succeed("cmp finished o.safetensors");

    assert_int_equal(
        shell(IN_BACKGROUND(
            ENDLESS "--out o.safetensors --overwrite --checkpoint-every 2") "kill $!; wait $!"),
        1);
    ASSERT_CONTAINS(err, "is saved in o.safetensors");
    succeed("! cmp finished o.safetensors");
}

static void a_file_that_appears_during_the_run_is_kept(void **state)
{
    const char *const lines[] = {
        IN_BACKGROUND(ENDLESS "--out taken") "cp finished taken; kill $!; wait $!",
        /* The run waits for a reader of its log, before its only save. */
        "rm taken*; mkfifo gate; " TRAIN "--steps 4000 --lr 0.001 --out taken --log gate & "
        "exec 3<gate; cp finished taken; cat <&3 >/dev/null; wait $!"};
    for (int i = 0; i < COUNT_OF(lines); i++) {
        assert_int_equal(shell(lines[i]), 1);
        ASSERT_CONTAINS(err, "another program has written taken, so this run saves to taken.new-1");
        succeed("cmp finished taken && $P eval taken.new-1 --data toys");
    }
}

static void an_earlier_log_is_kept(void **state)
{
    succeed("cp finished.csv log.csv && " TRAIN "--steps 2 --log log.csv");
    ASSERT_CONTAINS(err, "the earlier file at log.csv is now log.old-1.csv");
    succeed("cmp finished.csv log.old-1.csv && wc -l <log.csv");
    assert_string_equal(out, "3\n");
    assert_int_equal(shell("cp finished.csv log.csv; " TRAIN "--log log.csv --momentum 1"), 2);
    assert_int_equal(shell("cp net.txt other; " TRAIN "--log other"), 1);
    ASSERT_CONTAINS(err, "other is not a log");
    succeed("cmp finished.csv log.csv && cmp net.txt other");
    succeed(TRAIN "--steps 1 --log other --overwrite && cmp net.txt other.old-1");
}

static void a_resumed_run_goes_on_only_with_its_own_log(void **state)
{
    /* The checkpoints are inside an epoch, and after its short last batch. */
    succeed(
        "for steps in 6 8; do rm -f r own*.csv their*.csv; " TRAIN
        "--batch 20 --steps $steps --out r --log own.csv && cp r r2 && " TRAIN
        "--batch 20 --steps 12 --seed 1 --log their.csv && cp their.csv before && " TRAIN
        "--steps 9 --batch 20 --out r --resume --log their.csv && cmp before their.old-1.csv "
        "&& " TRAIN
        "--steps 9 --batch 20 --out r2 --resume --log own.csv && test ! -e own.old-1.csv && "
        "test $(wc -l <own.csv) = 10 && test $(wc -l <their.csv) = $((10 - steps)) || exit; done");
}

static void export_replaces_only_its_own_kind_unasked(void **state)
{
    succeed("cp finished run.safetensors && for f in e.onnx e.safetensors e.onnx e.safetensors; do "
            "$P export finished --out $f || exit; done; sed s/pleat/other/ e.onnx >foreign.onnx && "
            "sed s/pleat.format/other.format/ e.safetensors >foreign.safetensors");
    static const char *const cases[][3] = {
        {"finished", "run.safetensors", "a training run"},
        {"finished", "foreign.onnx", "did not export"},
        {"finished", "foreign.safetensors", "did not export"},
        {"lenet5", "e.onnx", "the new weights are random;"},
        {"lenet5", "e.safetensors", "the new weights are random;"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char line[256];
        snprintf(line, sizeof line,
                 "m=%s f=%s; cp $f before; $P export $m --out $f; test $? = 2 && cmp $f before && "
                 "$P export $m --out $f --overwrite && ! cmp $f before",
                 cases[i][0], cases[i][1]);
        succeed(line);
        ASSERT_CONTAINS(err, cases[i][2]);
    }
}

static void no_other_result_replaces_a_model(void **state)
{
    succeed("$P export finished --out saved.onnx");
    const char *const lines[] = {"$P predict finished photos/a/0.png --logits",
                                 "$P conv forward n=1,c=1,h=2,w=2,k=1,r=2,s=2 --x x --w w --out",
                                 "$P filter photos/a/0.png sobel --out",
                                 "$P plan lenet5 --report",
                                 TRAIN "--overwrite --report",
                                 TRAIN "--overwrite --log"};
    for (int i = 0; i < COUNT_OF(lines); i++) {
        char line[256];
        snprintf(line, sizeof line,
                 "for f in finished saved.onnx; do cp $f m.npy; %s m.npy; "
                 "test $? = 2 && cmp $f m.npy || exit; done",
                 lines[i]);
        succeed(line);
        ASSERT_CONTAINS(err, "would replace the model m.npy");
    }
}

static void no_output_replaces_an_input(void **state)
{
    const float values[] = {1, 2, 3, 4};
    ASSERT_OK(
        pleat_tensor_save("x.npy", &(pleat_tensor){4, {1, 1, 2, 2}, (float *)values}, &last_error));
    succeed(
        "cp x.npy w.npy && cp photos/a/0.png one.png && echo 1 2 1 >kernel.txt && seq 4 >names && "
        "cp finished model && $P data toys --dump arrays && mkdir linked && "
        "cp -r toys blobs && ln -s \"$PWD\"/blobs/* linked");
#define CONV "$P conv forward n=1,c=1,h=2,w=2,k=1,r=2,s=2 --x x.npy --w w.npy --out"
    static const char *const cases[][2] = {
        {"net.txt", TRAIN "--overwrite --out"},
        {"net.txt", TRAIN "--overwrite --log"},
        {"model", TRAIN "--overwrite --init model --out"},
        {"model", "$P train model --data toys --overwrite --out"},
        {"model", TRAIN "--resume --out model --report"},
        {"toys/train-labels-idx1-ubyte", TRAIN "--overwrite --out"},
        {"blobs/train-labels-idx1-ubyte", TRAIN "--data linked --report"},
        {"photos/b/7.png", TRAIN "--data photos --overwrite --log"},
        {"model", "$P predict model one.png --logits"},
        {"x.npy", "$P predict model one.png x.npy --logits"},
        {"photos/a/2.png", "$P predict model photos --logits"},
        {"names", "$P predict model one.png --classes names --logits"},
        {"model", "$P export model --out"},
        {"model", "$P export net.txt --init model --out"},
        {"x.npy", CONV},
        {"w.npy", CONV},
        {"x.npy", "$P filter x.npy sobel --out"},
        {"kernel.txt", "$P filter x.npy kernel.txt --out"},
        {"model", "$P plan model --report"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char line[512];
        snprintf(line, sizeof line,
                 "f=%s; cp $f before && ln -f $f hard.npy && ln -sf $f soft.npy && for name in "
                 "./$f hard.npy soft.npy; do %s $name; echo $?; done; cmp $f before",
                 cases[i][0], cases[i][1]);
        succeed(line);
        assert_string_equal(out, "2\n2\n2\n");
        ASSERT_CONTAINS(err, " another name");
    }
    assert_int_equal(shell("$P data arrays --dump arrays"), 2);
    ASSERT_CONTAINS(err, "--dump would replace arrays/train-images.npy");
}

static void the_files_that_come_with_a_model_are_inputs(void **state)
{
    succeed("mkdir hub && cp '" FIXTURES "/../../fuzz/inputs/onnx/side-file' hub/net.onnx && "
            "head -c 4096 /dev/zero >hub/side && $P export finished --out hub/bare.safetensors && "
            "sed -i s/pleat.format/other.format/ hub/bare.safetensors");
    write_text("hub/config.json", "{\"pretrained_cfg\": {\"mean\": [0.5], \"std\": [0.5]}}");
    succeed("cp -r hub copy");
    const char *const lines[] = {"$P export hub/net.onnx --out hub/side",
                                 "$P plan hub/net.onnx --report hub/side",
                                 TRAIN "--init hub/bare.safetensors --report hub/config.json"};
    for (int i = 0; i < COUNT_OF(lines); i++) {
        assert_int_equal(shell(lines[i]), 2);
        ASSERT_CONTAINS(err, "are the same file");
    }
    succeed("diff -r hub copy");
}

static void no_output_replaces_another(void **state)
{
    succeed("ln -s new dangling");
    const char *const clashes[] = {TRAIN "--out new --report ./new",
                                   TRAIN "--log new --report toys/../new",
                                   TRAIN "--out new --log dangling"};
    for (int i = 0; i < COUNT_OF(clashes); i++) {
        assert_int_equal(shell(clashes[i]), 2);
        ASSERT_CONTAINS(err, "are the same file");
    }
}

static void outputs_may_lie_beside_the_data(void **state)
{
    succeed(
        "cp -r photos mine && ln -s .. mine/up && for flag in '' --resume --overwrite; do " TRAIN
        "--data mine --steps 2 --out mine/m --log mine/log --report mine/page.html $flag && "
        "$P predict mine/m mine --logits mine/logits.npy && "
        "$P export mine/m --out mine/m.onnx || exit; done");
    succeed("cp finished own && $P train own --data toys --steps 9 --out own --resume");
}

static void a_hangup_saves_unless_under_nohup(void **state)
{
    assert_int_equal(shell(IN_BACKGROUND("env --default-signal=HUP " ENDLESS
                                         "--out hung") "kill -HUP $!; wait $!"),
                     1);
    ASSERT_CONTAINS(err, "stopped by SIGHUP; step ");
    succeed("$P eval hung --data toys");
    assert_int_equal(
        shell(IN_BACKGROUND("nohup " ENDLESS) "kill -HUP $!; rows=$(wc -l <rows.csv); " AFTER_STEPS(
            $((rows + 5))) "kill $!; wait $!"),
        1);
    ASSERT_CONTAINS(err, "stopped by SIGTERM");
}

static void a_run_goes_on_without_its_output(void **state)
{
    /* The reader has gone before the run starts. */
    succeed("{ while (echo); do sleep 0.01; done; " TRAIN
            "--steps 8 --out piped --log /dev/stdout 2>&1; echo $? >status; } | true; "
            "grep 0 status && cmp finished piped");
    succeed(TRAIN
            "--steps 8 --out mute --log mute.csv 2>&- && cmp finished mute && wc -l <mute.csv");
    ASSERT_CONTAINS(out, "\n9\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_finished_model_is_not_replaced_unasked),
        cmocka_unit_test(overwrite_waits_for_a_checkpoint),
        cmocka_unit_test(a_file_that_appears_during_the_run_is_kept),
        cmocka_unit_test(an_earlier_log_is_kept),
        cmocka_unit_test(a_resumed_run_goes_on_only_with_its_own_log),
        cmocka_unit_test(export_replaces_only_its_own_kind_unasked),
        cmocka_unit_test(no_other_result_replaces_a_model),
        cmocka_unit_test(no_output_replaces_an_input),
        cmocka_unit_test(the_files_that_come_with_a_model_are_inputs),
        cmocka_unit_test(no_output_replaces_another),
        cmocka_unit_test(outputs_may_lie_beside_the_data),
        cmocka_unit_test(a_hangup_saves_unless_under_nohup),
        cmocka_unit_test(a_run_goes_on_without_its_output),
    };
    return cmocka_run_group_tests(tests, set_up, leave_shell_folder);
}
