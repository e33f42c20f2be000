/* Training on a GPU. With "small", only what a simulator can bear. */
#include <math.h>
#include <stdio.h>

#include "gpu_support.h"
#include "model/architectures.h"
#include "model/model.h"
#include "reference_net.h"
#include "rounding.h"
#include "shell.h"

/* Every kernel of the layers, at a size for the simulator. */
#define ZOO                                                                                      \
    "pleat-model 1\ninput 2x5x4\nconv first filters=3 kernel=1\nbatchnorm a\nadd from=a,first\n" \
    "relu\nmaxpool b kernel=2 stride=1\ntanh c\nconcat from=b,c\navgpool kernel=2 stride=1\n"    \
    "dropout rate=0.25\ndense outputs=8\ndense outputs=3"
#define UNET                                                                                       \
    "pleat-model 2\ninput 2x4x8x8\nconv filters=8 kernel=3 pad=1 bias=no\ninstancenorm\n"          \
    "leaky_relu skip\nconv filters=16 kernel=3 stride=2 pad=1 bias=no\ninstancenorm\nleaky_relu\n" \
    "conv_transpose up filters=8 kernel=2 stride=2\nconcat from=up,skip\n"                         \
    "conv filters=8 kernel=3 pad=1 bias=no\ninstancenorm\nleaky_relu\nconv filters=2 kernel=1"
#define SMOOTH "pleat-model 1\ninput 2x3x2\nconv filters=4 kernel=3x2\ntanh"

enum { MOST_IMAGES = 12 };

static pleat_model *model_of(const char *text)
{
    pleat_model *model;
    const pleat_model_options options = {
        .size = sizeof options, .seed = 3, .standardize = PLEAT_STANDARDIZE_NONE};
    ASSERT_OK((strchr(text, '\n') ? pleat_model_parse : pleat_model_open)(
        plain_context(), text, &options, &model, &last_error));
    return model;
}

static int32_t labels[MOST_IMAGES] = {0, 2, 1, 1, 0, 2, 2, 1, 0, 0, 1, 2};
static float pixels[MOST_IMAGES * 3 * 32 * 32];

static pleat_dataset *images_for(const pleat_model *model, int64_t n)
{
    const pleat_model_info *info = &model->info;
    rng_fill_uniform(&(rng){1}, 1, pixels, COUNT_OF(pixels));
    pleat_images images = {
        sizeof images,   n, info->input[0], info->input[1], info->input[2], .type = PLEAT_PIXEL_F32,
        .pixels = pixels};
    /* A network of volumes learns to give them back. */
    const tensor_shape s = model->graph.nodes[0].shape;
    const pleat_tensor targets = {5, {n, s.c, s.d, s.h, s.w}, pixels};
    if (s.d > 1) {
        images.d = s.d;
        images.targets = &targets;
    } else if (info->classes == 1) {
        static const int32_t yes_or_no[MOST_IMAGES] = {0, 1, 1, 0, 1};
        images.labels = yes_or_no;
    } else {
        images.labels = labels;
        images.class_names = info->class_names;
        images.classes = info->classes;
    }
    pleat_dataset *data;
    ASSERT_OK(pleat_dataset_from_memory(&images, &data, &last_error));
    return data;
}

static pleat_train_options recipe(int64_t steps, int64_t batch)
{
    pleat_train_options o;
    pleat_train_options_init(&o, sizeof o, NULL);
    o.steps = steps;
    o.batch = batch;
    o.augment = 0;
    o.warmup = 0;
    o.schedule = PLEAT_SCHEDULE_CONSTANT;
    return o;
}

static pleat_model *trained(pleat_context *context, const char *text, int64_t n,
                            const pleat_train_options *options)
{
    pleat_model *model = model_of(text);
    pleat_dataset *data = images_for(model, n);
    ASSERT_OK(pleat_train(context, model, data, options, &last_error));
    pleat_dataset_destroy(data);
    return model;
}

/* The weights, the statistics and the first moment, which after one step is the gradient. It
 * returns how far apart the weights are. */
static double assert_trains_alike(const char *text, int64_t n, const pleat_train_options *options,
                                  double tolerance)
{
    pleat_model *here = trained(plain_context(), text, n, options),
                *there = trained(device_context(), text, n, options);
    const int64_t floats = here->graph.arena_floats;
    ASSERT_NEAR(there->info.loss, here->info.loss, 1e-5);
    ASSERT_NEAR(relative_distance(there->run.moments[0], here->run.moments[0], floats), 0,
                tolerance);
    const double apart = relative_distance(there->weights, here->weights, floats);
    ASSERT_NEAR(apart, 0, tolerance);
    pleat_model_destroy(here);
    pleat_model_destroy(there);
    assert_int_equal(device_context()->gpu->allocated, 0);
    return apart;
}

static void steps_match_the_cpus(void **state)
{
    pleat_train_options options = recipe(2, 3);
    options.label_smoothing = 0.1;
    assert_trains_alike(ZOO, 5, &options, 1e-5);
    options.freeze = "first.*,a.*";
    assert_trains_alike(ZOO, 5, &options, 1e-5);
}

static void five_steps_of_a_unet_match_the_cpus(void **state)
{
    const pleat_train_options options = recipe(5, 2);
    print_message("after five steps, a U-Net's weights are %.1e of their norm from the CPU's\n",
                  assert_trains_alike(UNET, 4, &options, 1e-5));
}

static void sigmoids_train_as_on_the_cpu(void **state)
{
    const struct {
        const char *text;
        pleat_output_kind kind;
    } networks[] = {{SMOOTH "\ndense outputs=37\nsigmoid", PLEAT_OUTPUT_SIGMOID},
                    {SMOOTH "\ndense outputs=1", PLEAT_OUTPUT_SIGMOID},
                    {"pleat-model 1\ninput 2x3x2\nconv filters=3 kernel=1\nsigmoid\nglobal_avgpool",
                     PLEAT_OUTPUT_PROBABILITIES}};
    pleat_train_options options = recipe(2, 11);
    options.label_smoothing = 0.1;
    options.class_weights = PLEAT_WEIGHTS_BALANCED;
    for (int i = 0; i < COUNT_OF(networks); i++) {
        pleat_model *model = model_of(networks[i].text);
        assert_int_equal(model->info.output_kind, networks[i].kind);
        pleat_model_destroy(model);
        assert_trains_alike(networks[i].text, 11, &options, 1e-5);
    }
}

/* Three whole-batch steps in fp64, with gradients by finite differences of the reference. */
static void reference_steps(const pleat_model *start, const pleat_train_options *o, double *w)
{
    enum { MOST = 64 };
    const graph *g = &start->graph;
    double first[MOST] = {0}, second[MOST] = {0}, slopes[MOST];
    assert_true(g->arena_floats <= MOST);
    for (int64_t i = 0; i < g->arena_floats; i++)
        w[i] = start->weights[i];
    for (int step = 1; step <= o->steps; step++) {
        double squares = 0;
        for (int64_t i = 0; i < g->arena_floats; i++) {
            const double kept = w[i];
            w[i] = kept + 1e-6;
            slopes[i] = reference_loss(g, w, pixels, labels, o->batch, 0);
            w[i] = kept - 1e-6;
            slopes[i] = (slopes[i] - reference_loss(g, w, pixels, labels, o->batch, 0)) / 2e-6;
            w[i] = kept;
            squares += slopes[i] * slopes[i];
        }
        assert_true(sqrt(squares) > o->clip_norm);
        for (int64_t i = 0; i < g->arena_floats; i++) {
            const double slope = slopes[i] * o->clip_norm / (sqrt(squares) + 1e-6);
            const double pull = slope + o->weight_decay * w[i];
            if (o->optimizer == PLEAT_SGD) {
                first[i] = o->momentum * first[i] + pull;
                w[i] -= o->learning_rate * (o->nesterov ? pull + o->momentum * first[i] : first[i]);
                continue;
            }
            first[i] = o->momentum * first[i] + (1 - o->momentum) * slope;
            second[i] = o->beta2 * second[i] + (1 - o->beta2) * slope * slope;
            w[i] -=
                o->learning_rate * (o->weight_decay * w[i] +
                                    first[i] / (1 - pow(o->momentum, step)) /
                                        (sqrt(second[i] / (1 - pow(o->beta2, step))) + o->epsilon));
        }
    }
}

static void the_loss_and_optimizers_match_the_reference(void **state)
{
    for (int kind = 0; kind < 3; kind++) {
        pleat_train_options options = recipe(3, 11);
        options.optimizer = kind == 2 ? PLEAT_ADAMW : PLEAT_SGD;
        options.nesterov = kind == 1;
        options.learning_rate = 0.05;
        options.weight_decay = 0.02;
        options.clip_norm = 0.1;
        pleat_model *start = model_of(SMOOTH),
                    *end = trained(device_context(), SMOOTH, 11, &options);
        double expected[64];
        reference_steps(start, &options, expected);
        for (int64_t i = 0; i < start->graph.arena_floats; i++)
            ASSERT_NEAR(end->weights[i], expected[i], 2e-6);
        pleat_model_destroy(start);
        pleat_model_destroy(end);
    }
}

/* With SiLU for its rectifiers, since one that rounding flips moves the gradient by far more than
 * rounding does. */
static void resnet20_has_the_cpus_gradient(void **state)
{
    text_buffer text = {0};
    text_append(&text, "pleat-model 1\ninput 3x32x32\n");
    describe_resnet20(image_shape(3, 32, 32), &text);
    for (char *line = text.chars; (line = strstr(line, "\nrelu")); line++)
        memcpy(line + 1, (char[]){'s', 'i', 'l', 'u'}, 4);
    memcpy(strstr(text.chars, "classes"), (char[]){'3', ' ', ' ', ' ', ' ', ' ', ' '}, 7);
    pleat_train_options options = recipe(1, 3);
    options.weight_decay = 0;
    pleat_model *model = model_of(text.chars);
    assert_trains_alike(text.chars, 3, &options, gradient_rounding(&model->graph, 3));
    pleat_model_destroy(model);
    free(text.chars);
}

static int record_counts(void *user, const pleat_progress *progress)
{
    ((gpu_counts *)user)[progress->step] = device_context()->gpu->counts;
    return 0;
}

static void a_step_moves_the_batch_in_and_the_loss_out(void **state)
{
    enum { STEPS = 4, BATCH = 4, TARGET = 2 /* a label and its weight */ };
    const char *const networks[] = {"lenet5", ZOO, ZOO};
    for (int i = 0; i < COUNT_OF(networks); i++) {
        gpu_counts counts[STEPS + 1];
        pleat_train_options options = recipe(STEPS, BATCH);
        options.clip_norm = 1;
        options.micro_batches = i < 2 ? 1 : 3;
        options.progress = record_counts;
        options.user = counts;
        pleat_model *model = trained(device_context(), networks[i], MOST_IMAGES, &options);
        for (const gpu_counts *c = counts + 2; c < counts + STEPS; c++) {
            assert_int_equal(c->uploads - c[-1].uploads, 1);
            assert_int_equal(
                c->uploaded_bytes - c[-1].uploaded_bytes,
                float_bytes(BATCH * (shape_values(model->graph.nodes[0].shape) + TARGET)));
            assert_int_equal(c->downloads - c[-1].downloads, 1);
            assert_int_equal(c->downloaded_bytes - c[-1].downloaded_bytes,
                             4 * options.micro_batches);
            assert_int_equal(c->waits - c[-1].waits, 1);
        }
        pleat_model_destroy(model);
    }
}

static int break_the_device(void *context, const pleat_progress *progress)
{
    gpu *g = ((pleat_context *)context)->gpu;
    if (progress->step == 2)
        error_set(&g->failure, PLEAT_ERROR_DEVICE, "it fell off the bus");
    return 0;
}

static void faults_of_the_device_are_told(void **state)
{
    gpu *g = device_context()->gpu;
    const gpu_facts facts = g->facts;
    pleat_model *model = model_of(ZOO);
    pleat_dataset *data = images_for(model, 5);
    pleat_train_options options = recipe(4, 3);
    g->facts.has_fp64 = false;
    ASSERT_FAILS(pleat_train(device_context(), model, data, &options, &last_error),
                 PLEAT_ERROR_UNSUPPORTED, "batch norm needs fp64");
    g->facts = facts;
    /* Each allocation in turn is the one that fails. */
    for (g->facts.memory = 0;
         pleat_train(device_context(), model, data, &options, &last_error) != PLEAT_OK;
         g->facts.memory += 400) {
        assert_int_equal(last_error.status, PLEAT_ERROR_MEMORY);
        assert_int_equal(g->allocated, 0);
    }
    g->facts = facts;
    options.progress = break_the_device;
    options.user = device_context();
    ASSERT_FAILS(pleat_train(device_context(), model, data, &options, &last_error),
                 PLEAT_ERROR_DEVICE, "fell off the bus");
    assert_int_equal(model->info.step, 0);
    g->failure.status = PLEAT_OK;
    pleat_dataset_destroy(data);
    pleat_model_destroy(model);
}

#define NET                                                                                       \
    "pleat-model 1\nconv filters=6 kernel=4 stride=2\nbatchnorm\nsilu\nconv filters=18 kernel=3 " \
    "stride=2\nsilu\ndropout rate=0.3\ndense outputs=classes"
#define TRAIN \
    " $P train net.txt --data toys --batch 32 --tune-seconds 0 --threads 1 --steps 6 --json "

static int set_up(void **state)
{
    if (enter_scratch_folder(state))
        return -1;
    write_toy_folder("toys", 97, 20);
    write_file("net.txt", NET, strlen(NET));
    return setenv("DEVICE", test_device(), true);
}

static double distance(const char *left, const char *right)
{
    pleat_model *a, *b;
    ASSERT_OK(pleat_model_open(plain_context(), left, NULL, &a, &last_error));
    ASSERT_OK(pleat_model_open(plain_context(), right, NULL, &b, &last_error));
    const double apart = relative_distance(a->weights, b->weights, a->graph.arena_floats);
    pleat_model_destroy(a);
    pleat_model_destroy(b);
    return apart;
}

typedef struct {
    pleat_context *context;
    pleat_model *model;
} leg;

static int save_and_stop(void *user, const pleat_progress *progress)
{
    const leg *l = user;
    if (progress->step % 2 == 0)
        ASSERT_OK(pleat_model_save(l->context, l->model, "relay", NULL, &last_error));
    return progress->step % 2 == 0;
}

/* Two steps in each context, with only the file between them. */
static void run_relay(pleat_context *const contexts[3], const char *path)
{
    for (int i = 0; i < 3; i++) {
        leg l = {contexts[i], i == 0 ? model_of(ZOO) : NULL};
        const pleat_model_options from_file = {.size = sizeof from_file, .checkpoint = "relay"};
        if (i > 0)
            ASSERT_OK(pleat_model_parse(l.context, ZOO, &from_file, &l.model, &last_error));
        pleat_dataset *data = images_for(l.model, 7);
        pleat_train_options options = recipe(6, 3);
        options.resume = 1;
        options.progress = save_and_stop;
        options.user = &l;
        assert_int_equal(pleat_train(l.context, l.model, data, &options, &last_error),
                         PLEAT_ERROR_STOPPED);
        assert_int_equal(l.model->info.step, 2 * i + 2);
        pleat_dataset_destroy(data);
        pleat_model_destroy(l.model);
    }
    assert_int_equal(rename("relay", path), 0);
}

static void a_checkpoint_moves_both_ways(void **state)
{
    pleat_context *cpu = plain_context(), *device = device_context();
    run_relay((pleat_context *[]){cpu, cpu, cpu}, "stayed");
    run_relay((pleat_context *[]){cpu, device, cpu}, "moved");
    ASSERT_NEAR(distance("moved", "stayed"), 0, 1e-5);

    run_relay((pleat_context *[]){device, device, device}, "resumed");
    const pleat_train_options options = recipe(6, 3);
    pleat_model *model = trained(device, ZOO, 7, &options);
    ASSERT_OK(pleat_model_save(device, model, "whole", NULL, &last_error));
    pleat_model_destroy(model);
    ASSERT_NEAR(distance("resumed", "whole"), 0, 0);
}

static void the_commands_give_the_cpus_results(void **state)
{
    succeed(TRAIN "--out cpu");
    const double loss = number(result, "held_out_loss");
    succeed(TRAIN "--out one --device $DEVICE --checkpoint-every 2");
    assert_string_equal(text(result, "device"), test_device());
    ASSERT_NEAR(number(result, "held_out_loss"), loss, 1e-4);
    ASSERT_NEAR(distance("one", "cpu"), 0, 1e-5);
    succeed("$P eval cpu --data toys --device $DEVICE --tune-seconds 0 --json");
    ASSERT_NEAR(number(result, "loss"), loss, 1e-4);
}

static void a_network_in_bf16_is_refused(void **state)
{
    assert_int_equal(shell(TRAIN "--device $DEVICE --precision bf16"), 1);
    ASSERT_CONTAINS(err, "in fp32 only; use that precision, or the device cpu");
    assert_int_equal(shell("$P eval cpu --data toys --device $DEVICE --precision bf16"), 1);
    ASSERT_CONTAINS(err, "in fp32 only");
}

/* The last batch of an epoch has one image, so one rank has none. */
static void two_ranks_match_one(void **state)
{
    need_mpi();
    succeed(MPIRUN " 2" TRAIN "--out two --device $DEVICE");
    assert_string_equal(text(result, "parallel"), "data=2");
    ASSERT_NEAR(distance("two", "one"), 0, 1e-5);
    succeed(MPIRUN " 2" TRAIN "--out local --batchnorm local");
    succeed(MPIRUN " 2" TRAIN
                   "--out two --overwrite --batchnorm local --overlap no --device $DEVICE");
    ASSERT_NEAR(distance("two", "local"), 0, 1e-5);
    assert_int_equal(shell(MPIRUN " 2" TRAIN "--parallel filter=2 --device $DEVICE"), 1);
    ASSERT_CONTAINS(err, "takes only a data split");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest small[] = {
        cmocka_unit_test(steps_match_the_cpus),
        cmocka_unit_test(the_loss_and_optimizers_match_the_reference),
    };
    const struct CMUnitTest large[] = {
        cmocka_unit_test(resnet20_has_the_cpus_gradient),
        cmocka_unit_test(five_steps_of_a_unet_match_the_cpus),
        cmocka_unit_test(sigmoids_train_as_on_the_cpu),
        cmocka_unit_test(a_step_moves_the_batch_in_and_the_loss_out),
        cmocka_unit_test(faults_of_the_device_are_told),
        cmocka_unit_test(a_checkpoint_moves_both_ways),
        cmocka_unit_test(the_commands_give_the_cpus_results),
        cmocka_unit_test(a_network_in_bf16_is_refused),
        cmocka_unit_test(two_ranks_match_one),
    };
    if (device_is_missing())
        return SKIPPED;
    return cmocka_run_group_tests(small, NULL, NULL) +
           (argc > 1 ? 0 : cmocka_run_group_tests(large, set_up, leave_shell_folder));
}
