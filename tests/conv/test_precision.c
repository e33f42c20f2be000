/* The precision bf16: how far convolutions err, what stays fp32, what repeats, and what users are
 * told. test_layers and check_ranks hold each layer and each split to the reference. */
#include <math.h>

#include "base/bf16.h"
#include "conv/tune_cache.h"
#include "model/model.h"
#include "shell.h"

#define NET                                                                               \
    "pleat-model 1\nconv stem filters=19 kernel=4 stride=2\nbatchnorm norm\nrelu a\n"     \
    "conv filters=19 kernel=3 pad=1\nbatchnorm b\nadd from=a,b\nrelu\nmaxpool kernel=2\n" \
    "conv filters=19 kernel=3 groups=19\nsilu\ndropout rate=0.2\ndense outputs=classes"
/* It has no kink, at which a small error in a value would make a large one in a gradient. */
#define SMOOTH_NET                                                                        \
    "pleat-model 1\nconv stem filters=19 kernel=4 stride=2\nbatchnorm norm\nsilu\ndense " \
    "outputs=classes"
#define DENSE_NET "pleat-model 1\ndense outputs=9\nbatchnorm\ndense outputs=classes"

/* The batches are 16, 16, 16 and 1. */
#define RECIPE " --data toys --batch 16 --schedule constant --warmup 0 --tune-seconds 0 "
#define TRAIN "$P train net.txt" RECIPE
#define BF16 " --precision bf16 "

static int set_up(void **state)
{
    if (enter_scratch_folder(state))
        return -1;
    write_toy_folder("toys", 49, 12);
    write_file("net.txt", NET, strlen(NET));
    write_file("smooth.txt", SMOOTH_NET, strlen(SMOOTH_NET));
    write_file("dense.txt", DENSE_NET, strlen(DENSE_NET));
    return 0;
}

/* Variants of a kind round alike, so the first of each stands for all. Returns how many ran. */
static int check_kinds_of_bf16(const conv_case *c, const cpu_team *cpu)
{
    variant_list list;
    list_all_variants(&c->task, cpu, &list);
    int kinds = 0;
    for (const conv_variant *v = list.items; v < list.items + list.count; v++) {
        if (v->operands != VALUES_BF16 || (v > list.items && variants_of_a_kind(v, v - 1)))
            continue;
        const conv_plan plan = conv_plan_of(cpu, &c->task, &c->task, v);
        const double error = case_error(c, &plan);
        if (!(error < MAX_BF16_ERROR))
            fail_msg("%s on %s, %s of %s: error %g", v->name, cpu->kernels->name,
                     conv_pass_name(c->task.pass), geometry_format(&c->task.geometry).chars, error);
        kinds++;
    }
    return kinds;
}

static void check_rectified(const char *problem, pleat_pass pass, int least_kinds)
{
    for (value_type type = VALUES_FP32; type <= VALUES_BF16; type++) {
        const conv_task task = {.geometry = geometry_of(problem),
                                .pass = pass,
                                .layout = LAYOUT_NHWC,
                                .arithmetic = VALUES_BF16,
                                .type = type};
        conv_case c = case_create_rectified(&task, &(rng){9});
        /* Software rounds alike on every instruction set, so the fastest stands for all. */
        const kernel_table *best = plain_context()->cpu.kernels,
                           *software = without_bf16_instructions(best);
        assert_true(
            check_kinds_of_bf16(&c, &(cpu_team){.kernels = best, .threads = 2, .workers = 2}) >=
            least_kinds);
        if (software != best && type == VALUES_BF16)
            check_kinds_of_bf16(&c, &(cpu_team){.kernels = software, .threads = 2, .workers = 2});
        case_free(&c);
    }
}

static void long_sums_of_rectified_values_keep_the_bound(void **state)
{
    check_rectified("n=1,c=513,h=14,w=14,k=4,r=3,s=3,pad=1", PLEAT_FORWARD, 3);
    check_rectified("n=1,c=132,h=15,w=15,k=4,r=6,s=6", PLEAT_FORWARD, 3);
    /* With a stride, only the plain sum multiplies bf16. */
    check_rectified("n=1,c=33,h=30,w=30,k=4,r=11,s=11,stride=2", PLEAT_FORWARD, 1);
    check_rectified("n=1,c=4,h=14,w=14,k=513,r=3,s=3,pad=1", PLEAT_GRAD_INPUT, 3);
    check_rectified("n=33,c=5,h=56,w=56,k=4,r=3,s=3,pad=1", PLEAT_GRAD_WEIGHT, 3);
}

/* The values of a tensor that bf16 could hold. */
static int64_t count_within_bf16(const pleat_model *model, const parameter *p)
{
    int64_t count = 0;
    for (const float *w = model->weights + p->offset; w < model->weights + p->offset + p->size; w++)
        count += bf16_to_float(bf16_from_float(*w)) == *w;
    return count;
}

static pleat_model *saved_model(const char *path)
{
    pleat_model *model;
    ASSERT_OK(pleat_model_open(plain_context(), path, NULL, &model, &last_error));
    return model;
}

static double distance(const pleat_model *a, const pleat_model *b, const parameter *p)
{
    double squares = 0;
    for (int64_t at = p->offset; at < p->offset + p->size; at++)
        squares += pow(a->weights[at] - b->weights[at], 2);
    return sqrt(squares);
}

/* The sum, over the channels of a batch norm's input, of their mean squares. `share` of each
 * running statistic has come from batches, and the rest is its start of 0 or 1. */
static double mean_squares(const pleat_model *model, const node *norm, double share)
{
    const float *mean = model->weights + norm->params[2].offset,
                *variance = model->weights + norm->params[3].offset;
    double sum = 0;
    for (int64_t c = 0; c < norm->params[2].size; c++)
        sum += pow(mean[c] / share, 2) + (variance[c] - (1 - share)) / share;
    return sum;
}

/* At this rate, a step is far less than the spacing of bf16. */
static void weights_and_statistics_stay_fp32(void **state)
{
    succeed("t() { $P train smooth.txt" RECIPE "--lr 1e-5 \"$@\"; }; t --steps 1 --out start && "
            "t --steps 3 --out in_fp32 && t --steps 3 --out in_bf16" BF16);
    pleat_model *start = saved_model("start"), *in_fp32 = saved_model("in_fp32"),
                *in_bf16 = saved_model("in_bf16");
    const graph *g = &in_bf16->graph;
    const node *stem = &g->nodes[graph_find(g, "stem")], *norm = &g->nodes[graph_find(g, "norm")];
    const parameter *const tensors[] = {&stem->params[0], &norm->params[2], &norm->params[3]};
    /* A step has the errors of the stem's forward pass and of its weight gradient. In a statistic
     * only those of the two factors last, each under 2^-9 in the root mean square, and a variance
     * has them twice. The momentum is 0.1. */
    const double factors = 0x1p-8, share = 1 - pow(0.9, 3),
                 squares = mean_squares(in_fp32, norm, share),
                 bounds[] = {2 * MAX_BF16_ERROR * distance(in_fp32, start, tensors[0]),
                             factors * share * sqrt(squares), 2 * factors * share * squares};
    for (int i = 0; i < COUNT_OF(tensors); i++) {
        const double apart = distance(in_fp32, in_bf16, tensors[i]);
        assert_true(apart > 0 && apart < bounds[i]);
        /* One float in 2^16 is a value of bf16 by chance. */
        assert_true(count_within_bf16(in_bf16, tensors[i]) <= 1);
    }
    pleat_model_destroy(start);
    pleat_model_destroy(in_fp32);
    pleat_model_destroy(in_bf16);
}

static void a_network_learns_and_scores_as_in_fp32(void **state)
{
    succeed(TRAIN BF16 "--steps 30 --out learnt --json");
    assert_true(number(result, "accuracy") == 1);
    const double loss = number(result, "held_out_loss");
    succeed("$P eval learnt --data toys --tune-seconds 0 --json");
    assert_true(number(result, "loss") != loss);
    ASSERT_NEAR(number(result, "loss"), loss, MAX_BF16_ERROR);
}

static void threads_and_resuming_change_no_bit(void **state)
{
    succeed("t() { " TRAIN BF16 "--deterministic --resume \"$@\"; }; "
            "t --steps 6 --threads 1 --out one && t --steps 3 --threads 2 --out parts && "
            "t --steps 6 --threads 5 --out parts && cmp one parts");
    succeed("t() { " TRAIN BF16 "--tune-seconds 0.002 --threads 2 --resume \"$@\"; }; "
            "t --steps 2 --out tuned && cp tuned twin && t --steps 6 --out tuned && "
            "t --steps 4 --out twin && t --steps 6 --out twin && cmp tuned twin");
    assert_null(strstr(err, "rounding will differ"));
}

static void a_run_may_change_its_precision_and_says_so(void **state)
{
    succeed(TRAIN "--steps 2 --out mixed && " TRAIN BF16
                  "--steps 3 --out mixed --resume --verbose");
    ASSERT_CONTAINS(err, "in fp32, ");
    ASSERT_CONTAINS(err, "rounding will differ");
    ASSERT_CONTAINS(err, "grad-weight pass of");
    succeed(TRAIN "--steps 4 --out mixed --resume");
    ASSERT_CONTAINS(err, "rounding will differ");
}

static void assert_told_once(const char *line, const char *words)
{
    succeed(line);
    ASSERT_CONTAINS(err, words);
    assert_null(strstr(strstr(err, words) + 1, words));
}

static void users_are_told_where_bf16_does_not_apply(void **state)
{
    assert_told_once("$P train lenet5" RECIPE BF16 "--epochs 2 --out lenet", "fits in the cache");
    assert_told_once("$P eval lenet --data toys --tune-seconds 0" BF16, "fits in the cache");
    assert_told_once("$P train dense.txt" RECIPE BF16 "--epochs 2", "no convolution");
    assert_told_once("PLEAT_ISA=portable " TRAIN BF16 "--epochs 2", "converted in software");
    assert_told_once("$P export lenet --out lenet.safetensors" BF16, "give --dtype");
    succeed("$P train lenet5" RECIPE "--steps 1");
    assert_null(strstr(err, "fp32"));
    need_mpi();
    assert_told_once(MPIRUN " 2 $P bench resnet20 --size 1x128x8 --batch 2 --parallel spatial=2 "
                            "--seconds 0.001 --tune-seconds 0 --threads 1" BF16,
                     "halos");
}

/* A network's tensors are bf16 and a lone convolution's are not, so their best plans differ. */
static void tuning_tells_the_types_of_tensors_apart(void **state)
{
    const conv_task floats = {.geometry = geometry_of("n=1,c=2,h=3,w=3,k=2,r=1,s=1"),
                              .device = context_device(plain_context()),
                              .arithmetic = VALUES_BF16};
    conv_task of_bf16 = floats;
    of_bf16.type = VALUES_BF16;
    const tune_key keys[] = {tune_key_of(&floats, NULL, MIB), tune_key_of(&of_bf16, NULL, MIB)};
    assert_string_not_equal(keys[0].chars, keys[1].chars);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(long_sums_of_rectified_values_keep_the_bound),
        cmocka_unit_test(weights_and_statistics_stay_fp32),
        cmocka_unit_test(a_network_learns_and_scores_as_in_fp32),
        cmocka_unit_test(threads_and_resuming_change_no_bit),
        cmocka_unit_test(a_run_may_change_its_precision_and_says_so),
        cmocka_unit_test(users_are_told_where_bf16_does_not_apply),
        cmocka_unit_test(tuning_tells_the_types_of_tensors_apart),
    };
    return cmocka_run_group_tests(tests, set_up, leave_shell_folder);
}
