/* Seeded random networks in bf16, each step held to the same step in fp32.
 *
 * Whole gradients cannot be compared closely: rounding takes values across a rectifier's kink, ties
 * them in a max pool, and outlasts sums that cancel. So the fp32 net compares each output and each
 * gradient with that of the bf16 net, and then goes on from the latter. What is left is the error
 * of one step, which is small however the network magnifies it.
 *
 *     test_bf16_nets [NETWORKS [SEED]]
 */
#include <math.h>
#include <stdio.h>

#include "model/model.h"
#include "ops/cast.h"
#include "runtime/net_run.h"
#include "support.h"

enum { MOST_LAYERS = 14, MOST_NODES = MOST_LAYERS + 2, MOST_STEPS = MOST_NODES * 2 };

static int networks = 40;
static uint64_t seed = 1;

/* The network on trial. Tensors are those of the bf16 net, by the node that heads a step. */
static struct {
    char text[2048];
    float *y[MOST_NODES], *dy[MOST_NODES];
    double x_rms[MOST_NODES], dy_norm[MOST_NODES];
    op_runner spies[MOST_STEPS];
    const op_runner *real[MOST_STEPS];
} trial;

static int bf16_steps;
static double worst_error;

/* A line for a layer after node `last`, which may not fit it. Layers are named n1, n2... */
static void draw_layer(rng *r, const node *last, char *line, size_t size)
{
    static const char *const plain[] = {"batchnorm", "batchnorm", "batchnorm", "relu",   "relu",
                                        "relu6",     "silu",      "tanh",      "sigmoid"};
    const int kind = last->number == 0 ? 0 : (int)between(r, 0, 13), name = last->number + 1;
    const int channels = (int)last->shape.c, kernel = (int)between(r, 1, 5),
              stride = (int)between(r, 1, 2);
    const int pad = (int)between(r, 0, kernel / 2), other = (int)between(r, 1, name);
    if (kind < 2)
        snprintf(line, size, "conv n%d filters=%d kernel=%d stride=%d pad=%d", name,
                 (int)between(r, 3, 40), kernel, stride, pad);
    else if (kind < 5)
        snprintf(line, size, "conv n%d filters=%d kernel=%d pad=%d groups=%d", name, channels,
                 kernel | 1, kernel / 2, kind == 2 ? channels : 1);
    else if (kind < 7)
        snprintf(line, size, "%s n%d kernel=%d stride=%d pad=%d", kind == 5 ? "maxpool" : "avgpool",
                 name, kernel, stride, pad);
    else if (kind < 10)
        snprintf(line, size, "%s n%d from=n%d,n%d", kind == 7 ? "concat" : "add", name, name - 1,
                 other);
    else
        snprintf(line, size, "%s n%d", plain[rng_below(r, COUNT_OF(plain))], name);
}

/* Adds the line to the trial's text and replaces the model, unless the line does not fit. */
static bool try_line(const char *line, pleat_model **model)
{
    const size_t used = strlen(trial.text);
    snprintf(trial.text + used, sizeof trial.text - used, "%s\n", line);
    pleat_model *longer;
    if (model_parse(slice_of(trial.text), &(data_outline){image_shape(3, 1, 1), 4}, &longer,
                    NULL) != PLEAT_OK) {
        trial.text[used] = '\0';
        return false;
    }
    model_destroy(*model);
    *model = longer;
    return true;
}

static pleat_model *random_model(rng *r)
{
    const int channels = (int)between(r, 1, 5), rows = (int)between(r, 8, 24),
              cols = (int)between(r, 8, 24);
    snprintf(trial.text, sizeof trial.text, "pleat-model 1\ninput %dx%dx%d\n", channels, rows,
             cols);
    pleat_model *model = NULL;
    const node input = {.shape = image_shape(channels, rows, cols)};
    for (int layers = (int)between(r, 3, MOST_LAYERS); layers > 0;) {
        char line[128];
        draw_layer(r, model ? &model->graph.nodes[model->graph.count - 1] : &input, line,
                   sizeof line);
        layers -= try_line(line, &model);
    }
    assert_true(try_line("dense outputs=4", &model));
    model_randomize(model, 1);
    return model;
}

/* The sum of two of the layer's tensors, as floats; the second may be NULL. Free it. */
static float *widened(const layer *l, int64_t count, const float *a, const float *b)
{
    float *sum = floats_alloc(count);
    for (int64_t i = 0; i < count; i++)
        sum[i] = value_of(l->type, a, i) + (b ? value_of(l->type, b, i) : 0);
    return sum;
}

static double norm_of(const float *values, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += (double)values[i] * values[i];
    return sqrt(sum);
}

/* The error is relative to the expected norm, or to `least_norm` if that is larger. */
static void compare(const node *n, const char *what, const float *actual, const float *expected,
                    int64_t count, double least_norm)
{
    double squares = 0;
    for (int64_t i = 0; i < count; i++)
        squares += pow(actual[i] - expected[i], 2);
    const double error = sqrt(squares) / fmax(norm_of(expected, count), least_norm);
    if (squares != 0 && !(error < MAX_BF16_ERROR))
        fail_msg("%s of %s: error %g in\n%s", what, n->name, error, trial.text);
    worst_error = fmax(worst_error, error);
}

static layer without_spy(const layer *l)
{
    layer real = *l;
    real.run = trial.real[l->run - trial.spies];
    return real;
}

static void spy_on_forward(const layer *l, const layer_call *call)
{
    const layer real = without_spy(l);
    const int64_t count = layer_values(l, call->n);
    float **recorded = &trial.y[l->node->number];
    real.run->forward(&real, call);
    bf16_steps += l->type == VALUES_BF16;
    if (l->arithmetic == VALUES_BF16) {
        *recorded = widened(l, count, call->y, NULL);
        return;
    }
    const int64_t inputs = call->n * shape_values(l->inputs[0]);
    trial.x_rms[l->node->number] = norm_of(call->x[0], inputs) / sqrt((double)inputs);
    compare(l->node, "the output", *recorded, call->y, count, 0);
    floats_copy(call->y, *recorded, count);
}

static void spy_on_backward(const layer *l, const layer_call *call)
{
    const layer real = without_spy(l);
    const int64_t count = layer_values(l, call->n);
    float **recorded = &trial.dy[l->node->number], *dy = widened(l, count, call->dy, call->more_dy);
    layer_call next = *call;
    if (l->arithmetic == VALUES_BF16) {
        *recorded = dy;
    } else {
        compare(l->node, "the output's gradient", *recorded, dy, count, 0);
        trial.dy_norm[l->node->number] = norm_of(dy, count);
        free(dy);
        floats_copy(call->dy, *recorded, count);
        next.more_dy = NULL;
    }
    real.run->backward(&real, &next);
}

static void plant_spies(net *network)
{
    for (int i = 1; i < network->graph.count; i++) {
        layer *l = &network->layers[i];
        if (is_conversion(l->node))
            continue;
        trial.real[i] = l->run;
        trial.spies[i] = *l->run;
        trial.spies[i].forward = spy_on_forward;
        trial.spies[i].backward = spy_on_backward;
        l->run = &trial.spies[i];
    }
}

/* Returns the gradients of one training step; free them. */
static float *run_step(const pleat_model *model, const net_setup *setup, rng r)
{
    const graph *g = &model->graph;
    net network;
    ASSERT_OK(net_create(plain_context(), g, setup, &network, &last_error));
    plant_spies(&network);
    const net_frame frame = {.arena = nan_floats(network.arena.floats),
                             .params = nan_floats(g->arena_floats),
                             .grads = nan_floats(g->arena_floats),
                             .n = setup->batch - rng_below(&r, 2)};
    const int64_t inputs = frame.n * shape_values(g->nodes[0].shape),
                  outputs = frame.n * shape_values(graph_output(g));
    float *x = random_floats(inputs, &r), *dy = random_floats(outputs, &r);
    floats_copy(frame.params, model->weights, g->arena_floats);
    net_load(&network, &frame);
    floats_copy(net_input(&network, &frame, 0), x, inputs);
    net_forward(&network, &frame);
    floats_copy(net_output_gradient(&network, &frame, 0), dy, outputs);
    net_backward(&network, &frame);
    free(x);
    free(dy);
    free(frame.arena);
    free(frame.params);
    net_free(&network);
    return frame.grads;
}

/* The norm of a parameter's gradient if its terms had random signs. They can cancel to far less: a
 * filter before a batch norm gains nothing by its scale, so one of a single tap has no gradient. */
static double norm_of_terms(const node *n, const parameter *p)
{
    return trial.dy_norm[n->number] *
           (p->fan_in ? trial.x_rms[n->number] * sqrt((double)p->fan_in) : 1);
}

static void check_network(rng *r, const kernel_table *kernels)
{
    pleat_model *model = random_model(r);
    const graph *g = &model->graph;
    net_setup setup = {.device.cpu = {kernels, 2, 2},
                       .layout = LAYOUT_NHWC,
                       .batch = between(r, 5, 12),
                       .training = true,
                       .workspace_limit = 64 * MIB,
                       .estimates = true,
                       .arithmetic = VALUES_BF16};
    float *actual = run_step(model, &setup, *r);
    setup.arithmetic = VALUES_FP32;
    float *expected = run_step(model, &setup, *r);
    for (const node *n = g->nodes; n < g->nodes + g->count; n++) {
        for (const parameter *p = n->params; p < n->params + n->param_count; p++)
            if (!p->is_statistic)
                compare(n, p->suffix, actual + p->offset, expected + p->offset, p->size,
                        norm_of_terms(n, p));
        free(trial.y[n->number]);
        free(trial.dy[n->number]);
        trial.y[n->number] = trial.dy[n->number] = NULL;
    }
    free(actual);
    free(expected);
    model_destroy(model);
}

static void each_step_keeps_the_bound(void **state)
{
    rng r = {seed};
    for (int i = 0; i < networks; i++) {
        const kernel_table *kernels;
        do
            kernels = test_kernels_at((int)between(&r, 0, 3));
        while (!kernels);
        check_network(&r, i % 2 ? kernels : without_bf16_instructions(kernels));
    }
    printf("%d steps ran in bf16; the largest error was %.2g\n", bf16_steps, worst_error);
    assert_true(bf16_steps > 2 * networks);
}

int main(int argc, char **argv)
{
    networks = argc > 1 ? (int)strtol(argv[1], NULL, 10) : networks;
    seed = argc > 2 ? strtoull(argv[2], NULL, 10) : seed;
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_step_keeps_the_bound)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
