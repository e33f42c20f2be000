/* Training in micro-batches: against the whole batch, a plain reference, and one process. */
#include <stdio.h>

#include "gpu_support.h"
#include "model/model.h"
#include "reference_net.h"
#include "rounding.h"
#include "shell.h"

/* The activations are smooth, so that rounding flips nothing. */
#define IN_LANES "pleat-model 1\ninput 2x6x5\nconv first filters=3 kernel=3\ntanh\ndense outputs=3"
#define WITH_DROPOUT                                                                          \
    "pleat-model 1\ninput 2x6x5\nconv first filters=18 kernel=3 pad=1\ntanh a\n"              \
    "dropout rate=0.3\nconv b filters=18 kernel=1\nadd from=a,b\navgpool kernel=3 stride=2\n" \
    "dense outputs=7\ntanh\ndense outputs=3"
#define TIED                                                                             \
    "pleat-model 2\ninput 2x6x5\ndense first outputs=6\ntanh\ndense a outputs=6\ntanh\n" \
    "dense outputs=6 weight_of=a bias_of=a\ntanh\ndense outputs=3"
#define NORMED                                                                          \
    "pleat-model 1\ninput 2x3x2\nbatchnorm\nconv filters=3 kernel=2\nbatchnorm\ntanh\n" \
    "dense outputs=3"

enum { MOST_IMAGES = 150, MOST_PIXELS = 60 };
static int32_t labels[MOST_IMAGES];
static float pixels[MOST_IMAGES * MOST_PIXELS];

#define CLI_NET(norm)                                                 \
    "pleat-model 1\nconv filters=6 kernel=4 stride=2\n" norm "silu\n" \
    "conv filters=18 kernel=3 stride=2\nsilu\ndropout rate=0.3\ndense outputs=classes"

static int set_up(void **state)
{
    if (enter_scratch_folder(state))
        return -1;
    rng r = {1};
    rng_fill_uniform(&r, 1, pixels, COUNT_OF(pixels));
    for (int i = 0; i < MOST_IMAGES; i++)
        labels[i] = (int32_t)rng_below(&r, 3);
    write_toy_folder("toys", 9, 4);
    write_file("normed.txt", CLI_NET("batchnorm\n"), strlen(CLI_NET("batchnorm\n")));
    write_file("plain.txt", CLI_NET(""), strlen(CLI_NET("")));
    return 0;
}

static pleat_model *model_of(const char *text)
{
    pleat_model *model;
    const pleat_model_options options = {sizeof options, .seed = 3,
                                         .standardize = PLEAT_STANDARDIZE_NONE};
    ASSERT_OK(pleat_model_parse(plain_context(), text, &options, &model, &last_error));
    return model;
}

typedef struct {
    const char *network;
    int64_t images, batch;
    const char *freeze;
} example;

static int note_progress(void *last, const pleat_progress *progress)
{
    *(pleat_progress *)last = *progress;
    return 0;
}

static pleat_progress last_progress;

/* One epoch. The velocity of SGD ends as a sum of the steps' gradients. */
static pleat_model *trained(pleat_context *context, const example *x, int64_t micro_batches)
{
    pleat_model *model = model_of(x->network);
    const int64_t *input = model->info.input;
    const pleat_images images = {sizeof images, x->images,       input[0], input[1],
                                 input[2],      PLEAT_PIXEL_F32, pixels,   .labels = labels};
    pleat_dataset *data;
    ASSERT_OK(pleat_dataset_from_memory(&images, &data, &last_error));
    const pleat_train_options options = {sizeof options,
                                         .epochs = 1,
                                         .batch = x->batch,
                                         .learning_rate = 0.02,
                                         .momentum = 0.9,
                                         .freeze = x->freeze,
                                         .progress = note_progress,
                                         .user = &last_progress,
                                         .micro_batches = micro_batches};
    ASSERT_OK(pleat_train(context, model, data, &options, &last_error));
    pleat_dataset_destroy(data);
    return model;
}

static double l2_norm(const float *values, int64_t count)
{
    double squares = 0;
    for (int64_t i = 0; i < count; i++)
        squares += (double)values[i] * values[i];
    return sqrt(squares);
}

/* Each update also rounds the weights themselves, and the running statistics. */
static void assert_same_run(const pleat_model *actual, const pleat_model *expected,
                            double step_rounding)
{
    const int64_t floats = expected->graph.arena_floats;
    const double bound = (double)expected->run.step * step_rounding;
    assert_int_equal(actual->run.step, expected->run.step);
    ASSERT_NEAR(actual->info.loss / expected->info.loss, 1, bound);
    ASSERT_NEAR(relative_distance(actual->run.moments[0], expected->run.moments[0], floats), 0,
                bound);
    const double update =
                     expected->recipe.learning_rate * l2_norm(expected->run.moments[0], floats),
                 size = l2_norm(expected->weights, floats);
    ASSERT_NEAR(relative_distance(actual->weights, expected->weights, floats) * size, 0,
                bound * update + 2 * (double)expected->run.step * FP32_ROUNDOFF * size);
}

/* Even and uneven cuts, one sample each, and more micro-batches than samples. */
static void check_against_the_whole(pleat_context *context, const example *x)
{
    const int64_t counts[] = {4, 3, x->batch + 5};
    pleat_model *whole = trained(context, x, 1);
    const double bound =
        (context->arithmetic == VALUES_BF16 ? gradient_rounding_in_bf16
                                            : gradient_rounding)(&whole->graph, x->batch);
    for (int i = 0; i < COUNT_OF(counts); i++) {
        pleat_model *cut = trained(context, x, counts[i]);
        assert_same_run(cut, whole, bound);
        pleat_model_destroy(cut);
    }
    pleat_model_destroy(whole);
}

/* The first has several chunks in a micro-batch, and the second one. The fourth ends in a batch of
 * 5, and the fifth in a batch of 1. */
static const example without_norms[] = {
    {IN_LANES, 150, 150, NULL},   {IN_LANES, 40, 40, NULL},        {WITH_DROPOUT, 8, 8, NULL},
    {WITH_DROPOUT, 21, 16, NULL}, {WITH_DROPOUT, 11, 10, "first"}, {IN_LANES, 150, 100, "first"},
    {TIED, 12, 7, NULL}};

static void they_give_the_whole_batchs_update(void **state)
{
    for (int threads = 1; threads <= 3; threads += 2) {
        pleat_context *context = test_context(threads, false);
        for (int i = 0; i < COUNT_OF(without_norms); i++)
            check_against_the_whole(context, &without_norms[i]);
        pleat_context_destroy(context);
    }
}

static void so_they_do_in_bf16(void **state)
{
    pleat_context *context = test_context(2, false);
    context->arithmetic = VALUES_BF16;
    check_against_the_whole(context, &without_norms[2]);
    pleat_context_destroy(context);
}

static void the_bits_do_not_depend_on_threads(void **state)
{
    pleat_context *one = test_context(1, true), *five = test_context(5, true);
    for (int i = 0; i < COUNT_OF(without_norms); i++) {
        pleat_model *a = trained(one, &without_norms[i], 3),
                    *b = trained(five, &without_norms[i], 3);
        assert_memory_equal(a->weights, b->weights, (size_t)float_bytes(a->graph.arena_floats));
        pleat_model_destroy(a);
        pleat_model_destroy(b);
    }
    pleat_context_destroy(one);
    pleat_context_destroy(five);
}

static void memory_follows_the_micro_batch(void **state)
{
    pleat_model_destroy(trained(plain_context(), &(example){WITH_DROPOUT, 128, 128, NULL}, 1));
    const int64_t whole = last_progress.activation_bytes;
    /* Backward reads the first activation, and the result of dropout. */
    assert_true(whole >= float_bytes((int64_t)2 * 128 * 18 * 6 * 5));
    pleat_model_destroy(trained(plain_context(), &(example){WITH_DROPOUT, 128, 128, NULL}, 4));
    assert_true(2 * last_progress.activation_bytes < whole);
}

/* ---- Batch norm: 11 images in micro-batches of 3, 3, 3 and 2. ---- */

enum { NORMED_IMAGES = 11, NORMED_PIXELS = 12, PLANE = 6, PARTS = 4, MOST_WEIGHTS = 256 };
static const int part_starts[PARTS + 1] = {0, 3, 6, 9, 11};

typedef struct {
    float pixels[NORMED_IMAGES * NORMED_PIXELS];
    int32_t labels[NORMED_IMAGES];
} shuffled_batch;

static shuffled_batch first_batch(void)
{
    int64_t order[NORMED_IMAGES];
    rng shuffler = rng_stream(0, RNG_SHUFFLE, 0);
    rng_permutation(&shuffler, order, NORMED_IMAGES);
    shuffled_batch b;
    for (int64_t i = 0; i < NORMED_IMAGES; i++) {
        floats_copy(b.pixels + i * NORMED_PIXELS, pixels + order[i] * NORMED_PIXELS, NORMED_PIXELS);
        b.labels[i] = labels[order[i]];
    }
    return b;
}

static double loss_in_parts(const graph *g, const double *weights, const shuffled_batch *b)
{
    double sum = 0;
    for (int part = 0; part < PARTS; part++) {
        const int64_t first = part_starts[part], n = part_starts[part + 1] - first;
        sum += (double)n * reference_loss(g, weights, b->pixels + first * NORMED_PIXELS,
                                          b->labels + first, n, 0);
    }
    return sum / NORMED_IMAGES;
}

/* Of the batch norm that reads the input: each micro-batch moves them by a tenth. */
static void check_running_statistics(const pleat_model *model, const shuffled_batch *b)
{
    const parameter *p = model->graph.nodes[1].params;
    for (int c = 0; c < 2; c++) {
        double running_mean = 0, running_variance = 1;
        for (int part = 0; part < PARTS; part++) {
            double sum = 0, squares = 0, count = 0;
            for (int i = part_starts[part] * PLANE; i < part_starts[part + 1] * PLANE; i++) {
                const double x = b->pixels[i / PLANE * NORMED_PIXELS + c * PLANE + i % PLANE];
                sum += x;
                squares += x * x;
                count++;
            }
            running_mean += 0.1 * (sum / count - running_mean);
            running_variance +=
                0.1 * ((squares - sum * sum / count) / (count - 1) - running_variance);
        }
        /* No value is over 1, and a micro-batch's sum has at most 3 planes of them. */
        const double bound = PARTS * 3 * PLANE * FP32_ROUNDOFF;
        ASSERT_NEAR(model->weights[p[2].offset + c], running_mean, bound);
        ASSERT_NEAR(model->weights[p[3].offset + c], running_variance, bound);
    }
}

static void check_against_the_reference(pleat_context *context)
{
    const example x = {NORMED, NORMED_IMAGES, NORMED_IMAGES, NULL};
    pleat_model *start = model_of(NORMED), *end = trained(context, &x, PARTS);
    const graph *g = &start->graph;
    const shuffled_batch b = first_batch();
    double weights[MOST_WEIGHTS];
    float slopes[MOST_WEIGHTS];
    assert_true(g->arena_floats <= MOST_WEIGHTS);
    for (int64_t i = 0; i < g->arena_floats; i++)
        weights[i] = start->weights[i];
    for (int64_t i = 0; i < g->arena_floats; i++) {
        weights[i] = start->weights[i] + 1e-6;
        const double above = loss_in_parts(g, weights, &b);
        weights[i] = start->weights[i] - 1e-6;
        slopes[i] = (float)((above - loss_in_parts(g, weights, &b)) / 2e-6);
        weights[i] = start->weights[i];
    }
    const double bound = gradient_rounding(g, NORMED_IMAGES);
    ASSERT_NEAR(end->info.loss / loss_in_parts(g, weights, &b), 1, bound);
    ASSERT_NEAR(relative_distance(end->run.moments[0], slopes, g->arena_floats), 0, bound);
    check_running_statistics(end, &b);
    pleat_model_destroy(start);
    pleat_model_destroy(end);
}

static void batch_norm_sees_each_alone(void **state)
{
    check_against_the_reference(plain_context());
}

static void a_gpu_does_the_same(void **state)
{
    if (device_is_missing())
        skip();
    for (int i = 3; i < COUNT_OF(without_norms); i++)
        check_against_the_whole(device_context(), &without_norms[i]);
    check_against_the_reference(device_context());
}

/* ---- The commands. Batches have 7 images and then 2, so some ranks go without. ---- */

#define TRAIN(net)                                                                      \
    " $P train " net                                                                    \
    " --data toys --batch 7 --lr 0.01 --schedule constant --warmup 0 --tune-seconds 0 " \
    "--threads 1 --json "
#define IN_THREE TRAIN("normed.txt") "--micro-batches 3 "

static pleat_model *checkpoint(const char *path)
{
    pleat_model *model;
    const pleat_model_options options = {sizeof options, .checkpoint = path};
    ASSERT_OK(pleat_model_open(plain_context(), path, &options, &model, &last_error));
    return model;
}

static void a_checkpoint_keeps_their_number(void **state)
{
    succeed(IN_THREE "--steps 4 --out straight >&2 &&" IN_THREE "--steps 1 --out halves");
    succeed(TRAIN("normed.txt") "--steps 4 --out halves --resume && cmp straight halves");
    succeed(TRAIN("normed.txt") "--steps 4 --out whole && ! cmp -s straight whole");
    /* Release 1.0 reads only version 1, and would go on with whole batches. */
    succeed("$P export straight --out bare.safetensors >&2 && "
            "grep -aho 'pleat.format[^0-9]*.' straight whole bare.safetensors | tr -cd 0-9");
    assert_string_equal(out, "211");
    succeed("LC_ALL=C sed 's/\\(micro_batches[^0-9]*\\)3/\\10/' straight >damaged");
    assert_int_equal(shell("$P eval damaged --data toys"), 1);
    ASSERT_CONTAINS(err, "impossible 'micro_batches'");
}

static void a_negative_number_is_refused(void **state)
{
    pleat_dataset *data;
    pleat_model *model;
    ASSERT_OK(pleat_dataset_open(plain_context(), "toys", NULL, &data, &last_error));
    const pleat_model_options from_data = {sizeof from_data, .data = data};
    ASSERT_OK(pleat_model_open(plain_context(), "plain.txt", &from_data, &model, &last_error));
    const pleat_train_options options = {sizeof options, .steps = 1, .batch = 4,
                                         .micro_batches = -1};
    ASSERT_FAILS(pleat_train(plain_context(), model, data, &options, &last_error),
                 PLEAT_ERROR_ARGUMENT, "micro-batches must not be negative");
    pleat_model_destroy(model);
    pleat_dataset_destroy(data);
}

static void every_split_gives_one_processs_run(void **state)
{
    need_mpi();
    succeed(IN_THREE "--steps 2 --out one");
    pleat_model *one = checkpoint("one");
    char on_device[64];
    snprintf(on_device, sizeof on_device, "data=3 --device %s", test_device());
    const struct {
        int ranks;
        const char *flags;
    } splits[] = {{4, "data=4"},
                  {2, "data=2 --overlap no"},
                  {4, "data=2,spatial=2"},
                  {4, "filter=2,spatial=2"},
                  {3, on_device}};
    const int64_t count = COUNT_OF(splits) - (!device_context() && device_is_missing());
    for (int i = 0; i < count; i++) {
        char line[512];
        snprintf(line, sizeof line,
                 MPIRUN " %d" IN_THREE "--steps 2 --out many --overwrite --parallel %s",
                 splits[i].ranks, splits[i].flags);
        succeed(line);
        pleat_model *many = checkpoint("many");
        assert_same_run(many, one, gradient_rounding(&one->graph, 7));
        pleat_model_destroy(many);
    }
    pleat_model_destroy(one);
}

static void gradients_travel_once_a_step(void **state)
{
    need_mpi();
    succeed(MPIRUN " 2" TRAIN("plain.txt") "--steps 2");
    const double bytes = number(result, "bytes_sent");
    succeed(MPIRUN " 2" TRAIN("plain.txt") "--steps 2 --micro-batches 3");
    assert_true(bytes > 0 && number(result, "bytes_sent") == bytes);
}

static void ranks_that_differ_in_them_are_refused(void **state)
{
    need_mpi();
    assert_int_equal(shell(MPIRUN " 1" IN_THREE ": -n 1" TRAIN("normed.txt") "--micro-batches 2"),
                     2);
    ASSERT_CONTAINS(err, "differ in --micro-batches: 3 on rank 0, but 2 on rank 1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(they_give_the_whole_batchs_update),
        cmocka_unit_test(so_they_do_in_bf16),
        cmocka_unit_test(the_bits_do_not_depend_on_threads),
        cmocka_unit_test(memory_follows_the_micro_batch),
        cmocka_unit_test(batch_norm_sees_each_alone),
        cmocka_unit_test(a_gpu_does_the_same),
        cmocka_unit_test(a_checkpoint_keeps_their_number),
        cmocka_unit_test(a_negative_number_is_refused),
        cmocka_unit_test(every_split_gives_one_processs_run),
        cmocka_unit_test(gradients_travel_once_a_step),
        cmocka_unit_test(ranks_that_differ_in_them_are_refused),
    };
    return cmocka_run_group_tests(tests, set_up, leave_shell_folder);
}
