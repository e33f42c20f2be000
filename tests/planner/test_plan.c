/* The planner: its formulas, its choices, its command, and its bytes against real ranks'. */
#include <math.h>
#include <stdio.h>

#include "planning.h"

/* Uneven channels, groups, branches that share an exchange, halos of both kinds, and a layer with
 * fewer filters than there are ranks. */
#define NET                                                                                       \
    "pleat-model 1\ninput 3x101x6\nbatchnorm\nconv filters=7 kernel=3 pad=1\nbatchnorm\nrelu a\n" \
    "conv b filters=7 kernel=3 pad=1\nconv c filters=2 kernel=3 pad=1 from=a\nadd d from=a,b\n"   \
    "conv e filters=3 kernel=1 from=a\nconcat from=c,d,e\nconv filters=18 kernel=5 stride=2 "     \
    "pad=2 "                                                                                      \
    "groups=3\nmaxpool kernel=3 stride=2 pad=1\nconv filters=20 kernel=5x1 "                      \
    "stride=4x1\nbatchnorm\n"                                                                     \
    "global_avgpool\ndropout\ndense outputs=5"
#define TRANSFORMER "$P plan --params 1G --flops-per-sample 2T --json "

static int set_up(void **state)
{
    if (enter_scratch_folder(state))
        return -1;
    write_text("net.txt", NET);
    return 0;
}

static void bandwidth_follows_the_formula(void **state)
{
    succeed(TRANSFORMER "--batch 4096 --ranks 512 --flops 100T --efficiency 0.5 --link-gbps 1000");
    const double backward = 4e12 * 4096 / (512 * 100e12 * 0.5), raw = 8 * 4e9 / backward / 1e9;
    const double before = number(result, "required_gbps");
    ASSERT_NEAR(before, 2 * 511.0 / 512 * raw, 1e-6);
    ASSERT_NEAR(number(result, "in_network_gbps"), raw, 1e-6);
    ASSERT_NEAR(number(result, "compute_seconds"), 1.5 * backward, 1e-6);
    /* The need is 2 (p - 1) raw / 512. */
    ASSERT_NEAR(number(result, "link_limit_ranks"), floor(1000 * 256 / raw) + 2, 0);

    succeed(TRANSFORMER "--batch 4096 --ranks 1024 --flops 500T --efficiency 0.5");
    ASSERT_NEAR(number(result, "required_gbps") / before, 5 * 1023.0 / 511, 1e-6);
    succeed(TRANSFORMER
            "--batch 4096 --ranks 512 --flops 100T --efficiency 0.5 --gradient-bytes 2");
    ASSERT_NEAR(number(result, "required_gbps"), before / 2, 1e-6);
    succeed(TRANSFORMER "--batch 4096 --ranks 512 --flops 100T --efficiency 0.5 --gradients bf16");
    ASSERT_NEAR(number(result, "required_gbps"), before / 2, 1e-6);
}

static void twice_the_ranks_at_five_times_the_speed_need_ten_times_the_link(void **state)
{
    double before, after;
    pleat_planner *p =
        planner_of("resnet50", 8192, (pleat_hardware){.flops = 1e14, .efficiency = 0.4});
    ASSERT_NEAR(pleat_planner_get_info(p)->parameters, 25557032, 0);
    ASSERT_NEAR(pleat_planner_get_info(p)->forward_flops, 2 * 4089184256.0, 0);
    ASSERT_OK(pleat_planner_required_gbps(p, 512, 1, &before, NULL, &last_error));
    ASSERT_OK(pleat_planner_required_gbps(p, 1024, 5, &after, NULL, &last_error));
    ASSERT_NEAR(after / before, 5 * 1023.0 / 511, 1e-12);
    pleat_planner_destroy(p);
}

/* Forward takes 0.5 s and backward 1 s, as does the sum at 32 Gbit/s. The sum starts once the last
 * of 64 layers has run backward. */
static void overlap_hides_the_sum_at_the_required_bandwidth(void **state)
{
#define AT_A_LIMIT TRANSFORMER "--batch 64 --ranks 2 --flops 128T --efficiency 1 --latency-us 1e-3 "
    succeed(AT_A_LIMIT "--link-gbps 32");
    ASSERT_NEAR(number(result, "required_gbps"), 32, 1e-6);
    ASSERT_NEAR(number(result, "step_seconds"), 1.5 + 1.0 / 64, 1e-6);
    succeed(AT_A_LIMIT "--link-gbps 16");
    ASSERT_NEAR(number(result, "step_seconds"), 2.5 + 1.0 / 64, 1e-6);
    succeed(AT_A_LIMIT "--link-gbps 32 --overlap no");
    ASSERT_NEAR(number(result, "step_seconds"), 2.5, 1e-6);
    succeed(AT_A_LIMIT "--link-gbps 1 --overlap no --node-ranks 2 --node-gbps 32");
    ASSERT_NEAR(number(result, "step_seconds"), 2.5, 1e-4);
}

static void choices_follow_the_hardware(void **state)
{
    pleat_planner *p =
        planner_of("resnet50", 256, (pleat_hardware){.flops = 1e12, .link_gbps = 1e6});
    assert_string_equal(estimate(p, 4, NULL).parallel, "data=4");
    assert_true(estimate(p, 256, "data=256").efficiency <
                0.97 * estimate(p, 16, "data=16").efficiency);
    ASSERT_NEAR(estimate(p, 1, "auto").efficiency, 1, 0);
    pleat_planner_destroy(p);

    /* VGG's dense layers outweigh its activations. */
    p = planner_of("vgg16", 4, (pleat_hardware){.link_gbps = 1});
    assert_string_equal(estimate(p, 2, NULL).parallel, "spatial=2");
    const pleat_step_estimate sliced = estimate(p, 2, "filter=2");
    pleat_planner_destroy(p);
    p = planner_of("vgg16", 4, (pleat_hardware){.link_gbps = sliced.exchange_gbps});
    const pleat_step_estimate enough = estimate(p, 2, "filter=2");
    ASSERT_NEAR(enough.exchange_seconds / enough.seconds, 0.1, 1e-12);
    pleat_planner_destroy(p);

    p = planner_of("vgg16", 64, (pleat_hardware){.link_gbps = 1e6, .memory = 1 << 30});
    assert_false(estimate(p, 16, "data=16").fits);
    assert_true(estimate(p, 16, NULL).memory <= 1 << 30);
    pleat_step_estimate *e;
    ASSERT_FAILS(pleat_planner_estimate(p, 2, NULL, &e, &last_error), PLEAT_ERROR_MEMORY,
                 "MiB on a rank, which has 1024.0 MiB");
    pleat_planner_destroy(p);
}

static double layer_memory(int index)
{
    const json_t *layer = json_array_get(json_object_get(result, "layers"), (size_t)index);
    return number(json_object_get(layer, "memory_bytes"), "data");
}

/* Backward reads the inputs of batch norms and of products, and a fused ReLU's result counts for
 * the layer that has taken it in. The adaptive pool changes nothing and is left out. From the wide
 * pool on, all is fp32. */
static void layers_count_what_the_compiled_graph_keeps(void **state)
{
    write_text("mixed.txt", "pleat-model 1\ninput 3x32x32\nconv filters=8 kernel=1\nbatchnorm\n"
                            "relu\nadaptive_avgpool size=32x32\navgpool kernel=3 stride=1 pad=1\n"
                            "maxpool kernel=5 stride=1 pad=2\nbatchnorm\ndense outputs=500");
    enum { MAP = 4 * 8 * 32 * 32, PARAMETER_BYTES = 3 * 4, NORM = 4 * 8 * PARAMETER_BYTES };
    for (int bytes = 4; bytes >= 2; bytes -= 2) {
        succeed(bytes == 4 ? "$P plan mixed.txt --batch 4 --ranks 1 --json"
                           : "$P plan mixed.txt --batch 4 --ranks 1 --json --precision bf16");
        const int expected[] = {(3 + 1) * 8 * PARAMETER_BYTES + bytes * MAP,
                                NORM + bytes * MAP,
                                0,
                                0,
                                0,
                                4 * MAP,
                                NORM + 4 * MAP};
        for (int i = 0; i < COUNT_OF(expected); i++)
            ASSERT_NEAR(layer_memory(i), expected[i], 0);
    }
}

/* Twice the ranks at most double the time, so one more adds at most its share. The steps are fine
 * enough to meet the place where a ring's pieces get too small, at 12,207 and at 97,656 ranks. */
static void curves_have_no_jumps(void **state)
{
    const pleat_hardware hardware = {sizeof hardware, .flops = 1e14};
    for (int size = 0; size < 3; size++) {
        const pleat_planner_options options = {sizeof options, &hardware, .batch = 1,
                                               .parameters = (double[]){6e4, 25e6, 2e8}[size],
                                               .flops_per_sample = 1e9};
        pleat_planner *p;
        ASSERT_OK(pleat_planner_create(plain_context(), NULL, &options, &p, &last_error));
        double before = estimate(p, 16, "data").seconds;
        for (int64_t ranks = 16, next; (next = ranks + 1 + ranks / 50) <= PLEAT_PLAN_MAX_RANKS;
             ranks = next) {
            const double seconds = estimate(p, next, "data").seconds;
            assert_true(seconds >= before);
            assert_true(seconds <= before * (double)(next - 1) / (double)(ranks - 1));
            before = seconds;
        }
        pleat_planner_destroy(p);
    }
}

static void an_open_model_is_planned_like_its_source(void **state)
{
    pleat_planner_options options = {.size = sizeof options};
    pleat_model *model;
    pleat_planner *opened, *named = planner_of("net.txt", 0, (pleat_hardware){0});
    ASSERT_OK(pleat_model_open(plain_context(), "net.txt", NULL, &model, &last_error));
    ASSERT_FAILS(pleat_planner_create(plain_context(), NULL, &options, &opened, &last_error),
                 PLEAT_ERROR_ARGUMENT, "give either a model");
    options.model = model;
    ASSERT_OK(pleat_planner_create(plain_context(), NULL, &options, &opened, &last_error));
    pleat_model_destroy(model);
    ASSERT_NEAR(estimate(opened, 6, NULL).seconds, estimate(named, 6, NULL).seconds, 0);
    pleat_planner_destroy(opened);
    pleat_planner_destroy(named);
}

static void bad_figures_are_refused_by_name(void **state)
{
    static const char *const cases[][2] = {
        {"lenet5 --flops 0", "--flops takes"},
        {"lenet5 --flops 1e300", "flops is 1e+300"},
        {"lenet5 --link-gbps -1", "--link-gbps takes"},
        {"lenet5 --latency-us nan", "--latency-us takes"},
        {"lenet5 --efficiency 1.5", "efficiency is 1.5"},
        {"lenet5 --exchange-share 1", "share is 1,"},
        {"lenet5 --ranks 0", "--ranks takes"},
        {"lenet5 --ranks 4294967297", "ranks is 4294967297"},
        {"lenet5 --batch 9999999999", "the batch is"},
        {"lenet5 --memory 0", "--memory takes"},
        {"lenet5 --gradients bf16 --gradient-bytes 4", "give one"},
        {"lenet5 --node-gbps 5", "needs --node-ranks"},
        {"lenet5 --ranks 4 --parallel data=3", "takes 3 ranks"},
        {"--params 1G", "--flops-per-sample"},
        {"--params 1e999 --flops-per-sample 1", "--params takes"},
        {"--params 1 --flops-per-sample 1 --ranks 2 --parallel filter=2", "only a data split"},
        {"n=1,c=1,h=9,w=9,k=1,r=3,s=3 --fast-memory 0", "--fast-memory takes"},
        {"n=1,c=1,h=9,w=9,k=1,r=3,s=3 --fast-memory 2", "fast memory"},
        {"n=1,c=1,h=9,w=9,k=1,r=3,s=3 --batch 2", "go with a MODEL"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char line[256];
        snprintf(line, sizeof line, "$P plan %s", cases[i][0]);
        assert_int_equal(shell(line), 2);
        ASSERT_CONTAINS(err, cases[i][1]);
    }
    pleat_hardware hardware = {sizeof hardware, .flops = NAN};
    ASSERT_FAILS(pleat_hardware_measure(plain_context(), 0, &hardware, &last_error),
                 PLEAT_ERROR_ARGUMENT, "flops is nan");
    succeed("$P plan net.txt --ranks 1048576 --batch 2147483647 --json");
    assert_true(number(result, "step_seconds") > 0);
}

static void the_command_explains_a_problem(void **state)
{
    succeed(
        "$P plan n=16,c=256,h=56,w=56,k=256,r=3,s=3,pad=1 --ranks 16 --fast-memory 48KiB --json");
    ASSERT_NEAR(number(json_object_get(result, "bound_words"), "best"), 10836285, 0.5);
    ASSERT_NEAR(number(json_object_get(result, "sequential_words"), "best"), 173749196, 0.5);
    assert_string_equal(text(result, "limited_by"), "compute");
    succeed("$P plan n=8,c=64,h=56,w=56,k=64,r=3,s=3,groups=64 --fast-memory 1M");
    ASSERT_CONTAINS(out, "vacuous");
    ASSERT_CONTAINS(out, "limited by memory");
    ASSERT_CONTAINS(out, "Only compulsory applies");
    succeed("$P plan n=1,c=1,h=9,w=9,k=1,r=3,s=3 --fast-memory 16");
    ASSERT_CONTAINS(out, "no tile fits");
}

static void the_report_keeps_names_as_text(void **state)
{
    succeed("cp net.txt '<script>.txt' && $P plan '<script>.txt' --ranks 4 --report plan.html");
    ASSERT_CONTAINS(out, "pipeline=4");
    char *page = read_file("plan.html", NULL);
    ASSERT_CONTAINS(page, "&#60;script&#62;.txt");
    ASSERT_CONTAINS(page, "Time line of pipeline=4, as planned");
    ASSERT_CONTAINS(page, ">rank 3<");
    ASSERT_CONTAINS(page, "Traffic against the bound");
    assert_true(!strstr(page, "<script") && !strstr(page, "nan") && !strstr(page, "http"));
    free(page);
}

static void calibration_rehearses_a_split_without_its_ranks(void **state)
{
    succeed("$P plan net.txt --calibrate --ranks 12 --parallel filter=2,spatial=3 --batch 4" QUICK);
    assert_true(json_is_true(json_object_get(result, "rehearsed")));
    const json_t *hardware = json_object_get(result, "hardware");
    assert_true(number(hardware, "memory") > 0 && number(hardware, "link_gbps") == 25);
}

static void predicted_bytes_are_those_that_ranks_send(void **state)
{
    need_mpi();
    static const struct {
        int ranks;
        const char *flags;
    } runs[] = {
        {3, "data=3 --batch 2"},
        {3, "filter=3 --batch 2"},
        {3, "spatial=3 --batch 2"},
        {4, "data=2,spatial=2 --batch 5 --batchnorm local"},
        {3, "data=3 --batch 2 --gradients bf16"},
        {4, "data=2,spatial=2 --batch 2 --gradients bf16"},
        {6, "filter=3,spatial=2 --batch 1"},
        {3, "pipeline=3 --batch 5 --micro-batches 3 --precision bf16"},
        {8, "data=2,spatial=2,pipeline=2 --batch 4 --micro-batches 2"},
        {8, "data=2,filter=2,spatial=2 --batch 3"},
    };
    for (int i = 0; i < COUNT_OF(runs); i++) {
        char line[1024];
        snprintf(line, sizeof line, "$P plan net.txt --ranks %d --parallel %s" QUICK, runs[i].ranks,
                 runs[i].flags);
        succeed(line);
        const double predicted = number(result, "bytes_sent");
        snprintf(line, sizeof line, MPIRUN " %d $P bench net.txt --seconds 0 --parallel %s" QUICK,
                 runs[i].ranks, runs[i].flags);
        succeed(line);
        ASSERT_NEAR(number(result, "bytes_sent") / (number(result, "steps") + 1), predicted, 0);
    }
}

static void auto_asks_the_planner_and_says_why(void **state)
{
    need_mpi();
#define ON_TWO MPIRUN " 2 $P bench heavy.txt --seconds 0" QUICK
    write_text("heavy.txt", "pleat-model 1\ninput 1x40x40\ndense outputs=2000\ndense outputs=4");
    succeed("$P plan heavy.txt --ranks 2 --batch 2" QUICK);
    assert_string_equal(text(result, "parallel"), "filter=2");
    /* Any split can win on a link that is measured while other tests run. */
    succeed(ON_TWO "--batch 2 --parallel auto");
    char chosen[64];
    snprintf(chosen, sizeof chosen, "chose %s: about ", text(result, "parallel"));
    const char *rival = "=2 would take ";
    ASSERT_CONTAINS(err, "a measured link");
    ASSERT_CONTAINS(err, chosen);
    ASSERT_CONTAINS(err, rival);
    assert_true(strtod(strstr(err, chosen) + strlen(chosen), NULL) <=
                strtod(strstr(err, rival) + strlen(rival), NULL));
    succeed(ON_TWO "--batch 2");
    assert_string_equal(text(result, "parallel"), "data=2");
    succeed(ON_TWO "--batch 1");
    ASSERT_CONTAINS(err, "an assumed link");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bandwidth_follows_the_formula),
        cmocka_unit_test(twice_the_ranks_at_five_times_the_speed_need_ten_times_the_link),
        cmocka_unit_test(overlap_hides_the_sum_at_the_required_bandwidth),
        cmocka_unit_test(choices_follow_the_hardware),
        cmocka_unit_test(layers_count_what_the_compiled_graph_keeps),
        cmocka_unit_test(curves_have_no_jumps),
        cmocka_unit_test(an_open_model_is_planned_like_its_source),
        cmocka_unit_test(bad_figures_are_refused_by_name),
        cmocka_unit_test(the_command_explains_a_problem),
        cmocka_unit_test(the_report_keeps_names_as_text),
        cmocka_unit_test(calibration_rehearses_a_split_without_its_ranks),
        cmocka_unit_test(predicted_bytes_are_those_that_ranks_send),
        cmocka_unit_test(auto_asks_the_planner_and_says_why),
    };
    return cmocka_run_group_tests(tests, set_up, leave_shell_folder);
}
