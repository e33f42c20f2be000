/* Every layer, in both layouts, both precisions and on every instruction set: outputs against the
 * fp64 reference, and gradients against finite differences of the reference's loss. With "device",
 * on a GPU. */
#include <math.h>
#include <stdio.h>

#include "backend/cpu/arrays.h"
#include "gpu_support.h"
#include "model/model.h"
#include "ops/list.h"
#include "reference_net.h"
#include "runtime/net_run.h"
#include "task/loss.h"

enum { IMAGES = 5, PLANNED_IMAGES = 7, PROBES = 8 };

static gpu *device; /* or NULL */

typedef struct {
    pleat_model *model;
    float *images;
    int32_t labels[IMAGES];
    int first_learning;          /* the nodes before it are frozen */
    double *weights, *logits[2]; /* in inference and in training */
    int64_t probes[256];         /* weights whose gradients are checked */
    double slopes[256];
    int probe_count;
    bool has_kinks; /* rectifiers or maxima */
} layer_case;

/* The names of the ops that have run backward on bf16 tensors, each as "<name>". */
static char ran_in_bf16[512];

static pleat_model *model_of(const char *layers)
{
    char text[1024];
    snprintf(text, sizeof text, "pleat-model 1\n%s", layers);
    pleat_model *model;
    ASSERT_OK(model_parse(slice_of(text), &(data_outline){image_shape(3, 9, 10), 4}, &model,
                          &last_error));
    return model;
}

static double slope_at(layer_case *c, int64_t index)
{
    const double step = 1e-7, weight = c->weights[index];
    double losses[2];
    for (int side = 0; side < 2; side++) {
        c->weights[index] = weight + (side ? step : -step);
        losses[side] = reference_loss(&c->model->graph, c->weights, c->images, c->labels, IMAGES,
                                      c->first_learning);
    }
    c->weights[index] = weight;
    return (losses[1] - losses[0]) / (2 * step);
}

static layer_case case_of(const char *layers)
{
    layer_case c = {.model = model_of(layers),
                    .has_kinks = strstr(layers, "relu") || strstr(layers, "maxpool")};
    const graph *g = &c.model->graph;
    c.first_learning = graph_find(g, "thawed");
    rng r = {5};
    model_randomize(c.model, 1);
    c.weights = calloc((size_t)g->arena_floats, sizeof(double));
    for (int64_t i = 0; i < g->arena_floats; i++)
        c.weights[i] = c.model->weights[i] += 0.02F * (float)(rng_below(&r, 5) - 2);
    c.images = random_floats(IMAGES * shape_values(g->nodes[0].shape), &r);
    for (int i = 0; i < IMAGES; i++)
        c.labels[i] = (int32_t)rng_below(&r, shape_values(graph_output(g)));
    c.logits[0] = reference_forward(g, c.weights, c.images, IMAGES, g->count);
    c.logits[1] = reference_forward(g, c.weights, c.images, IMAGES, c.first_learning);
    for (const node *n = g->nodes; n < g->nodes + g->count; n++) {
        for (int i = 0; n->number >= c.first_learning && i < min64(n->param_count, 2) * PROBES;
             i++, c.probe_count++) {
            const parameter *p = &n->params[i / PROBES];
            c.probes[c.probe_count] = p->offset + rng_below(&r, p->size);
            c.slopes[c.probe_count] = slope_at(&c, c.probes[c.probe_count]);
        }
    }
    return c;
}

static pleat_context *open_context(void)
{
    return device ? device_context() : test_context(2, false);
}

static void close_context(pleat_context *context)
{
    pleat_context_destroy(device ? NULL : context);
}

/* These work on the memory of whichever device is tested. */
static void copy_floats(float *to, const float *from, int64_t count)
{
    ASSERT_OK(pleat_device_copy(device ? device_context() : plain_context(), to, from, count,
                                &last_error));
}

static float *nan_filled(int64_t count)
{
    float *values, *nans = nan_floats(count);
    ASSERT_OK(device_alloc(device, count, "a test", &values, &last_error));
    copy_floats(values, nans, count);
    free(nans);
    return values;
}

static void put_images(const net_setup *setup, tensor_shape shape, const float *nchw, float *to)
{
    const int64_t count = batch_size(setup->layout, IMAGES, shape);
    float *turned = floats_alloc(count);
    array_from_nchw(&setup->device.cpu, setup->layout, IMAGES, shape, nchw, turned);
    copy_floats(to, turned, count);
    free(turned);
}

static void get_images(const net_setup *setup, tensor_shape shape, const float *from, float *nchw)
{
    const int64_t count = batch_size(setup->layout, IMAGES, shape);
    float *turned = floats_alloc(count);
    copy_floats(turned, from, count);
    array_to_nchw(&setup->device.cpu, setup->layout, IMAGES, shape, turned, nchw);
    free(turned);
}

static void free_frame(const net_frame *frame)
{
    device_free(device, frame->arena);
    device_free(device, frame->params);
    device_free(device, frame->grads);
}

static double relative_error(const float *actual, const double *expected, int64_t count)
{
    double difference = 0, norm = 0;
    for (int64_t i = 0; i < count; i++) {
        difference += pow(actual[i] - expected[i], 2);
        norm += pow(expected[i], 2);
    }
    return sqrt(difference / norm);
}

static void check_slopes(const layer_case *c, const net_setup *setup, const float *grads)
{
    float slopes[COUNT_OF(c->slopes)];
    double largest = 0;
    for (int i = 0; i < c->probe_count; i++) {
        copy_floats(&slopes[i], grads + c->probes[i], 1);
        if (setup->arithmetic == VALUES_FP32)
            ASSERT_NEAR(slopes[i], c->slopes[i], 2e-6 + 1e-4 * fabs(c->slopes[i]));
        largest = fmax(largest, fabs(c->slopes[i]));
    }
    assert_true(largest > 1e-3);
    /* Rounding takes a few values across a kink, which changes their whole share of a gradient. */
    if (setup->arithmetic == VALUES_BF16)
        ASSERT_NEAR(relative_error(slopes, c->slopes, c->probe_count), 0,
                    c->has_kinks ? 0.15 : 0.02);
}

static bool has_run_in_bf16(const op *kind)
{
    char word[64];
    snprintf(word, sizeof word, "<%s>", kind->name);
    return strstr(ran_in_bf16, word);
}

static void note_bf16_steps(const net *network)
{
    for (int i = 1; i < network->graph.count; i++) {
        const layer *l = &network->layers[i];
        const size_t used = strlen(ran_in_bf16);
        if (l->type == VALUES_BF16 && layer_needs_gradient(l) && !has_run_in_bf16(l->node->op))
            snprintf(ran_in_bf16 + used, sizeof ran_in_bf16 - used, "<%s>", l->node->op->name);
    }
}

static void check_net(const layer_case *c, const net_setup *setup)
{
    const graph *g = &c->model->graph;
    const int64_t outputs = shape_values(graph_output(g));
    pleat_context *context = open_context();
    net network;
    ASSERT_OK(net_create(context, g, setup, &network, &last_error));
    const net_frame frame = {.arena = nan_filled(network.arena.floats),
                             .params = nan_filled(g->arena_floats),
                             .grads = nan_filled(g->arena_floats),
                             .n = IMAGES};
    copy_floats(frame.params, c->model->weights, g->arena_floats);
    float *logits = floats_alloc(IMAGES * outputs);
    net_load(&network, &frame);
    put_images(setup, g->nodes[0].shape, c->images, net_input(&network, &frame, 0));
    net_forward(&network, &frame);
    get_images(setup, graph_output(g), net_output(&network, &frame, 0), logits);
    const double *expected = c->logits[setup->training];
    for (int64_t i = 0; i < IMAGES * outputs && setup->arithmetic == VALUES_FP32; i++)
        ASSERT_NEAR(logits[i], expected[i], 3e-5);
    if (setup->arithmetic == VALUES_BF16)
        ASSERT_NEAR(relative_error(logits, expected, IMAGES * outputs), 0, 0.02);

    if (setup->training) {
        for (int i = 0; i < IMAGES; i++)
            cross_entropy(logits + i * outputs, outputs, c->labels[i], 0, 1.0F / IMAGES,
                          logits + i * outputs);
        put_images(setup, graph_output(g), logits, net_output_gradient(&network, &frame, 0));
        net_backward(&network, &frame);
        check_slopes(c, setup, frame.grads);
        note_bf16_steps(&network);
    }
    free(logits);
    free_frame(&frame);
    net_free(&network);
    close_context(context);
}

static void a_dense_gradient_large_enough_to_be_streamed(void **state)
{
    enum { FEATURES = 4112, UNITS = 2051 };
    pleat_model *model = model_of("input 4112x1x1\ndense outputs=2051 bias=no");
    const graph *g = &model->graph;
    pleat_context *context = open_context();
    const net_setup setup = {.device.cpu = context->cpu,
                             .layout = LAYOUT_NHWC,
                             .batch = IMAGES,
                             .training = true,
                             .workspace_limit = 64 * MIB,
                             .device.gpu = device,
                             .device.kind = device ? BACKEND_GPU : BACKEND_CPU};
    net network;
    ASSERT_OK(net_create(context, g, &setup, &network, &last_error));
    const net_frame frame = {.arena = nan_filled(network.arena.floats),
                             .params = nan_filled(g->arena_floats),
                             .grads = nan_filled(g->arena_floats),
                             .n = IMAGES};
    rng r = {6};
    float *x = random_floats((int64_t)IMAGES * FEATURES, &r),
          *dy = random_floats((int64_t)IMAGES * UNITS, &r), *dw = floats_alloc(g->arena_floats);
    copy_floats(net_input(&network, &frame, 0), x, (int64_t)IMAGES * FEATURES);
    copy_floats(net_output_gradient(&network, &frame, 0), dy, (int64_t)IMAGES * UNITS);
    net_backward(&network, &frame);
    copy_floats(dw, frame.grads, g->arena_floats);
    int64_t wrong = 0;
    for (int64_t unit = 0; unit < UNITS; unit++) {
        for (int64_t feature = 0; feature < FEATURES; feature++) {
            double sum = 0;
            for (int64_t i = 0; i < IMAGES; i++)
                sum += (double)dy[i * UNITS + unit] * x[i * FEATURES + feature];
            wrong += !(fabs(dw[unit * FEATURES + feature] - sum) < 1e-5);
        }
    }
    assert_int_equal(wrong, 0);
    free(x);
    free(dy);
    free(dw);
    free_frame(&frame);
    net_free(&network);
    close_context(context);
    model_destroy(model);
}

static void check_layers(const char *layers, bool in_lanes_too)
{
    layer_case c = case_of(layers);
    bool frozen[64];
    for (int i = 0; i < COUNT_OF(frozen); i++)
        frozen[i] = i < c.first_learning;
    for (int isa = 0; test_kernels_at(isa) && !(device && isa > 0); isa++) {
        for (int training = 0; training < 2; training++) {
            const net_setup plain = {.device.cpu = {test_kernels_at(isa), 2, 2},
                                     .layout = LAYOUT_NHWC,
                                     .batch = PLANNED_IMAGES,
                                     .training = training,
                                     .workspace_limit = 64 * MIB,
                                     .frozen = frozen,
                                     .device.gpu = device,
                                     .device.kind = device ? BACKEND_GPU : BACKEND_CPU};
            net_setup lanes = plain, reduced = plain;
            lanes.layout = LAYOUT_LANES;
            reduced.arithmetic = VALUES_BF16;
            check_net(&c, &plain);
            if (device)
                continue;
            if (in_lanes_too)
                check_net(&c, &lanes);
            check_net(&c, &reduced);
            reduced.device.cpu.kernels = without_bf16_instructions(plain.device.cpu.kernels);
            if (reduced.device.cpu.kernels != plain.device.cpu.kernels)
                check_net(&c, &reduced);
        }
    }
    free(c.images);
    free(c.weights);
    free(c.logits[0]);
    free(c.logits[1]);
    model_destroy(c.model);
}

/* A layer without weights shows its input gradient in those of the layer before it. */
#define FIRST "conv first filters=5 kernel=3 pad=1\n"
#define LAST "\ndense outputs=4"

static void convolution(void **state)
{
    check_layers(FIRST "conv filters=20 kernel=5x3 pad=2x0x1x1 bias=no" LAST, true);
    check_layers(
        FIRST
        "conv filters=6 kernel=2x3 stride=2 dilation=2x1\nconv filters=4 kernel=1 groups=2" LAST,
        false);
    check_layers(FIRST "conv filters=5 kernel=3 groups=5", true);
}

static void dense(void **state)
{
    check_layers("dense outputs=70\nrelu\ndense outputs=33 bias=no" LAST, true);
    check_layers("conv filters=13 kernel=1\nconv filters=21 kernel=9x10\nrelu" LAST, true);
}

static void max_pooling(void **state)
{
    check_layers(FIRST "maxpool kernel=2" LAST, true);
    check_layers(FIRST "maxpool kernel=3 stride=2 pad=1" LAST, true);
    check_layers(FIRST "maxpool kernel=2x3 stride=3x2 pad=1 ceil=yes" LAST, true);
    check_layers(FIRST "maxpool kernel=2x3 stride=2 dilation=3x2 pad=1" LAST, true);
}

static void average_pooling(void **state)
{
    check_layers(FIRST "avgpool kernel=2" LAST, true);
    check_layers(FIRST "avgpool kernel=7 stride=3 pad=3 ceil=yes" LAST, true);
    check_layers(FIRST "avgpool kernel=3 stride=1 pad=1 count_pad=no" LAST, true);
    check_layers(FIRST "global_avgpool" LAST, false);
    check_layers(
        FIRST
        "adaptive_avgpool size=4x5\nadaptive_avgpool size=4x5\nadaptive_avgpool size=6x1" LAST,
        false);
}

static void activations_alone_and_fused(void **state)
{
    check_layers(FIRST "tanh" LAST, true);
    check_layers(FIRST "silu\nconv filters=3 kernel=1\nsigmoid" LAST, true);
    check_layers(FIRST "add a from=first,first,first,first,first,first,first,first\nrelu6" LAST,
                 true);
    check_layers(FIRST "relu" LAST "\nrelu", true);
    check_layers(FIRST "dropout rate=0\nconv filters=4 kernel=9x9\nmaxpool kernel=1x2\ntanh",
                 false);
    check_layers("relu\n" FIRST "relu\nmaxpool kernel=2\nrelu" LAST, true);
    check_layers(FIRST "avgpool kernel=2\nrelu\nrelu" LAST, true);
}

static void branches_add_their_gradients(void **state)
{
    check_layers(
        FIRST
        "relu a\nconv b filters=5 kernel=3 pad=1\nadd from=a,b,first\nrelu c\nadd from=c,c" LAST,
        true);
    check_layers("conv b filters=3 kernel=1\nadd from=input,b" LAST, true);
}

static void batch_norm_alone_and_fused(void **state)
{
    check_layers(FIRST "batchnorm\ndense outputs=37\nbatchnorm eps=0.1\nsilu" LAST, false);
    check_layers("batchnorm\n" FIRST "batchnorm\nrelu\nmaxpool kernel=2\nconv filters=16 kernel=1 "
                 "bias=no\nbatchnorm\nrelu6" LAST,
                 false);
}

static void residual_blocks(void **state)
{
    check_layers(
        FIRST
        "batchnorm\nrelu a\nconv filters=5 kernel=3 pad=1\nbatchnorm b\nadd from=b,a\nrelu c\n"
        "conv filters=18 kernel=3 stride=2 pad=1\nbatchnorm d\nconv filters=18 kernel=1 stride=2 "
        "from=c\nbatchnorm e\nadd from=d,e\nrelu6" LAST,
        false);
    check_layers(
        FIRST
        "batchnorm a\nadd b from=a,first\nsilu c\nbatchnorm d\nadd e from=d,c\nadd from=e,e,e" LAST,
        false);
}

static void frozen_layers_use_their_running_statistics(void **state)
{
    check_layers(
        FIRST "batchnorm\nrelu a\nconv thawed filters=5 kernel=1\nbatchnorm b\nadd from=a,b" LAST,
        false);
    check_layers(
        FIRST
        "batchnorm\nrelu\nmaxpool kernel=2\ndense outputs=9\nbatchnorm\ndense thawed outputs=4",
        false);
}

static void concat_and_flatten(void **state)
{
    check_layers(FIRST "conv b filters=17 kernel=1\nconcat from=b,input,first,b" LAST, false);
    check_layers(FIRST "flatten a\nglobal_avgpool from=first\nflatten b\nconcat from=a,b" LAST,
                 false);
}

/* Depthwise layers take bf16 only if their channels fill a vector. */
static void layers_wider_than_a_vector(void **state)
{
    check_layers("conv filters=37 kernel=1\nconv filters=37 kernel=3 stride=2 pad=1 groups=37\n"
                 "batchnorm\nsilu\navgpool kernel=3 stride=2\nconv filters=33 kernel=1" LAST,
                 false);
    check_layers("conv filters=35 kernel=1\nmaxpool kernel=3 stride=2 pad=1" LAST, false);
    check_layers("conv a filters=19 kernel=1\nglobal_avgpool\nsigmoid gate\nmul from=a,gate" LAST,
                 false);
}

static void every_layer_that_takes_bf16_has_run_in_it(void **state)
{
    for (int i = 0; op_at(i) && !device; i++)
        if (op_at(i)->run[BACKEND_CPU] && op_at(i)->run[BACKEND_CPU]->choose_type &&
            !has_run_in_bf16(op_at(i)))
            fail_msg("%s is not among %s", op_at(i)->name, ran_in_bf16);
}

/* Runs a training step of one layer after a 1x1 convolution that passes its input on. */
static void train_once(pleat_model *model, float *values, int64_t n, uint64_t noise)
{
    pleat_context *context = open_context();
    const graph *g = &model->graph;
    const net_setup setup = {.device.cpu = context->cpu,
                             .batch = n,
                             .training = true,
                             .workspace_limit = MIB,
                             .device.gpu = device,
                             .device.kind = device ? BACKEND_GPU : BACKEND_CPU};
    net network;
    ASSERT_OK(net_create(context, g, &setup, &network, &last_error));
    const net_frame frame = {.arena = nan_filled(network.arena.floats),
                             .params = nan_filled(g->arena_floats),
                             .grads = nan_filled(g->arena_floats),
                             .n = n,
                             .noise = noise};
    const int64_t count = n * shape_values(graph_output(g)), bias = g->nodes[1].params[1].offset;
    float *ones = floats_alloc(count);
    for (int64_t i = 0; i < count; i++)
        ones[i] = 1;
    model->weights[0] = 1;
    copy_floats(frame.params, model->weights, g->arena_floats);
    copy_floats(net_input(&network, &frame, 0), values, count);
    net_forward(&network, &frame);
    copy_floats(values, net_output(&network, &frame, 0), count);
    copy_floats(net_output_gradient(&network, &frame, 0), ones, count);
    net_backward(&network, &frame);
    copy_floats(model->weights, frame.params, g->arena_floats);
    /* The loss is the sum of the outputs, whose slope in the bias is kept for the caller. */
    copy_floats(model->weights + bias, frame.grads + bias, 1);
    free(ones);
    free_frame(&frame);
    net_free(&network);
    close_context(context);
}

static void batch_norm_of_a_large_mean_and_of_one_value(void **state)
{
    enum { COUNT = 40000 };
    pleat_model *model = model_of("input 1x1x1\nconv filters=1 kernel=1\nbatchnorm");
    model_randomize(model, 0);
    const parameter *params = model->graph.nodes[2].params;
    float *values = floats_alloc(COUNT), *mean = model->weights + params[2].offset,
          *variance = model->weights + params[3].offset;
    for (int i = 0; i < COUNT; i++)
        values[i] = 1e4F + (i % 2 ? 0.125F : -0.125F);
    train_once(model, values, COUNT, 0);
    for (int i = 0; i < COUNT; i++)
        ASSERT_NEAR(values[i], (i % 2 ? 0.125 : -0.125) / sqrt(1.0 / 64 + 1e-5), 1e-5);
    ASSERT_NEAR(*mean, 1e3, 1e-4);

    /* The biased variance normalises, and the unbiased one is stored. */
    float pair[] = {1, 3};
    model_randomize(model, 0);
    train_once(model, pair, 2, 0);
    ASSERT_NEAR(pair[1], 1, 1e-5);
    ASSERT_NEAR(*variance, 0.9 + 0.1 * 2, 1e-7);
    train_once(model, pair, 1, 0);
    ASSERT_NEAR(pair[0], 0, 0);
    ASSERT_NEAR(*variance, 0.9 + 0.1 * 2, 1e-7);
    free(values);
    model_destroy(model);
}

static void dropout_masks_both_passes_alike(void **state)
{
    enum { COUNT = 20000 };
    static float values[2][COUNT];
    pleat_model *model = model_of("input 1x10x10\nconv filters=1 kernel=1\ndropout rate=0.75");
    float *bias = model->weights + model->graph.nodes[1].params[1].offset;
    double agreed = 0;
    for (int step = 0; step < 2; step++) {
        double sum = 0;
        for (int i = 0; i < COUNT; i++)
            values[step][i] = 1;
        *bias = 0;
        train_once(model, values[step], COUNT / 100, (uint64_t)step);
        for (int i = 0; i < COUNT; i++) {
            assert_true(values[step][i] == 0 || values[step][i] == 4);
            sum += values[step][i];
            agreed += step == 1 && values[0][i] == values[1][i];
        }
        ASSERT_NEAR(sum / COUNT, 1, 0.05);
        ASSERT_NEAR(*bias, sum, 0);
    }
    ASSERT_NEAR(agreed / COUNT, 0.625, 0.02);
    assert_memory_not_equal(values[0], values[0] + 100, 400);
    model_destroy(model);
}

static void lenet(void **state)
{
    check_layers("input 1x28x28\nconv filters=6 kernel=5 pad=2\nrelu\nmaxpool kernel=2\nconv "
                 "filters=16 kernel=5\nrelu\nmaxpool kernel=2\n"
                 "conv filters=120 kernel=5\nrelu\ndense outputs=10",
                 true);
}

static void ceil_mode_starts_no_window_in_the_padding(void **state)
{
    pleat_model *model = model_of("input 1x5x5\nmaxpool kernel=2 stride=2 pad=1 ceil=yes");
    assert_int_equal(graph_output(&model->graph).w, 3);
    model_destroy(model);

    /* The last window holds 3 pixels and 3 of padding, and its seventh place is past both. */
    model = model_of("input 1x1x9\navgpool kernel=1x7 stride=3 pad=0x3 ceil=yes");
    float ones[9] = {1, 1, 1, 1, 1, 1, 1, 1, 1}, means[4];
    pleat_context *context = test_context(1, false);
    pleat_predictor *predictor;
    assert_int_equal(graph_output(&model->graph).w, 4);
    ASSERT_OK(pleat_predictor_create(context, model, 1, &predictor, &last_error));
    ASSERT_OK(
        pleat_predict_raw(predictor, &(pleat_tensor){4, {1, 1, 1, 9}, ones}, means, &last_error));
    ASSERT_NEAR(means[3], 3.0 / 6, 1e-7);
    pleat_predictor_destroy(predictor);
    pleat_context_destroy(context);
    model_destroy(model);
}

static void the_loss_survives_huge_logits(void **state)
{
    float logits[] = {1000, -1000, 999};
    ASSERT_NEAR(cross_entropy(logits, 3, 1, 0, 1, logits), 2000 + log(1 + exp(-1)), 1e-4);
    ASSERT_NEAR(logits[1], -1, 0);
}

static void live_buffers_never_overlap(void **state)
{
    enum { BUFFERS = 200 };
    arena_buffer buffers[BUFFERS];
    rng r = {6};
    int64_t separate = 0;
    for (int i = 0; i < BUFFERS; i++) {
        const int first = (int)rng_below(&r, 100);
        buffers[i] =
            (arena_buffer){1 + rng_below(&r, 5000), first, first + (int)rng_below(&r, 10), 0};
        separate += buffers[i].floats;
    }
    const int64_t total = arena_place(buffers, BUFFERS);
    assert_true(total < separate / 4);
    for (const arena_buffer *a = buffers; a < buffers + BUFFERS; a++) {
        assert_true(a->offset % LINE == 0 && a->offset + a->floats <= total);
        for (const arena_buffer *b = buffers; b < a; b++)
            assert_true(a->last < b->first || b->last < a->first ||
                        a->offset + a->floats <= b->offset || b->offset + b->floats <= a->offset);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(convolution),
        cmocka_unit_test(dense),
        cmocka_unit_test(a_dense_gradient_large_enough_to_be_streamed),
        cmocka_unit_test(max_pooling),
        cmocka_unit_test(average_pooling),
        cmocka_unit_test(activations_alone_and_fused),
        cmocka_unit_test(branches_add_their_gradients),
        cmocka_unit_test(batch_norm_alone_and_fused),
        cmocka_unit_test(residual_blocks),
        cmocka_unit_test(frozen_layers_use_their_running_statistics),
        cmocka_unit_test(concat_and_flatten),
        cmocka_unit_test(layers_wider_than_a_vector),
        cmocka_unit_test(every_layer_that_takes_bf16_has_run_in_it),
        cmocka_unit_test(batch_norm_of_a_large_mean_and_of_one_value),
        cmocka_unit_test(dropout_masks_both_passes_alike),
        cmocka_unit_test(lenet),

        cmocka_unit_test(ceil_mode_starts_no_window_in_the_padding),
        cmocka_unit_test(the_loss_survives_huge_logits),
        cmocka_unit_test(live_buffers_never_overlap),
    };
    if (argc > 1 && device_is_missing())
        return SKIPPED;
    device = argc > 1 ? device_context()->gpu : NULL;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
