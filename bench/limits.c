/* Trains a built-in model on noise, and prints as CSV each layer's best time in a step, with the
 * least work that it must do.
 *
 *     limits MODEL BATCH SECONDS [PRECISION]
 *
 * Work is the multiply-adds in the products of the chosen algorithms, and the bytes of the tensors
 * that must cross the memory bus. Each row also has the measured rate of both. A BF16 instruction
 * counts as one multiply-add. */
#include <math.h>
#include <pleat/pleat.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/random.h"
#include "infer/model_engine.h"
#include "machine.h"
#include "ops/conv.h"

enum { MAX_ROWS = 512, UPDATE_MOVES = 5 };

typedef struct {
    double budget, best[MAX_ROWS][2], total[MAX_ROWS][2];
} step_times;

static pleat_error error;

static void check(pleat_status status)
{
    if (status != PLEAT_OK && status != PLEAT_ERROR_STOPPED) {
        fprintf(stderr, "limits: %s\n", error.message);
        exit(1);
    }
}

static int record_step(void *user, const pleat_progress *progress)
{
    step_times *times = user;
    int row = 0;
    for (const pleat_layer_time *l = progress->layers; l && row < MAX_ROWS; l = l->next, row++) {
        const double totals[2] = {l->forward_seconds, l->backward_seconds};
        for (int way = 0; way < 2; way++) {
            const double taken = totals[way] - times->total[row][way];
            times->best[row][way] =
                progress->step == 1 ? taken : fmin(times->best[row][way], taken);
            times->total[row][way] = totals[way];
        }
    }
    return progress->step > 3 && progress->seconds > times->budget;
}

static void train_on_noise(pleat_context *context, pleat_model *model, int64_t n, step_times *times)
{
    const pleat_model_info *info = &model->info;
    const int64_t floats = n * shape_values(model->graph.nodes[0].shape);
    float *pixels = floats_alloc(floats);
    int32_t *labels = memory_zeroed(n, sizeof *labels);
    rng_fill_uniform(&(rng){1}, 1, pixels, floats);
    const pleat_images images = {sizeof images,
                                 n,
                                 info->input[0],
                                 info->input[1],
                                 info->input[2],
                                 .type = PLEAT_PIXEL_F32,
                                 .pixels = pixels,
                                 .labels = labels,
                                 .class_names = info->class_names,
                                 .classes = info->classes};
    pleat_dataset *data;
    check(pleat_dataset_from_memory(&images, &data, &error));
    pleat_train_options options;
    pleat_train_options_init(&options, sizeof options, model);
    options.batch = n;
    options.steps = MAX_DIMENSION;
    options.learning_rate = 1e-5;
    options.augment = 0;
    options.progress = record_step;
    options.user = times;
    check(pleat_train(context, model, data, &options, &error));
    pleat_dataset_destroy(data);
    free(pixels);
    free(labels);
}

typedef struct {
    double multiplies, floats;
} work;

/* Forward, then backward. Batch norm must read its inputs again once it has their sums. */
static void count_work(const layer *l, double n, work ways[2])
{
    const double held = l->type == VALUES_BF16 ? n / 2 : n;
    const double x = held * (double)shape_values(l->inputs[0]),
                 y = held * (double)shape_values(l->node->shape),
                 w = (double)l->node->params[0].size, passes = 1 + l->needs_dx[0];
    const bool product = l->node->params[WEIGHT].fan_in > 0;
    ways[0].floats = l->input_count * x + y + w;
    ways[1].floats = product ? passes * (x + y + w)
                             : x + y * (1 + l->backward_reads.output + (l->saved_floats > 0));
    if (has_statistics(l->node)) {
        ways[0].floats += x;
        ways[1].floats = x * (5 + l->backward_reads.output + (l->input_count > 1));
    }
    if (product && !l->node->op->convolution) {
        ways[0].multiplies = n * w;
        ways[1].multiplies = passes * n * w;
    }
    for (pleat_pass pass = PLEAT_FORWARD; pass <= PLEAT_GRAD_WEIGHT; pass++) {
        const conv_plan *plan = conv_layer_plan(l, pass);
        if (plan)
            ways[pass != PLEAT_FORWARD].multiplies +=
                plan->needs.multiplies * n / (double)l->batch /
                (plan->variant.operands == VALUES_BF16 && l->device.cpu.kernels->bf16->native ? 2
                                                                                              : 1);
    }
    /* A chunk in lanes never leaves the cache. */
    if (l->layout == LAYOUT_LANES)
        ways[0].floats = ways[1].floats = 0;
}

static void print_op(const layer *l)
{
    const conv_plan *plan = conv_layer_plan(l, PLEAT_FORWARD);
    const conv_geometry *g = plan ? &plan->whole.geometry : NULL;
    printf("%s", l->node->op->name);
    if (g)
        printf(" %dx%d%s%s", (int)g->rows.taps, (int)g->cols.taps, g->groups > 1 ? " grouped" : "",
               g->rows.stride > 1 && g->groups == 1 ? " strided" : "");
}

int main(int argc, char **argv)
{
    if (argc != 4 && argc != 5) {
        fputs("usage: limits MODEL BATCH SECONDS [PRECISION]\n", stderr);
        return 2;
    }
    const int64_t n = strtoll(argv[2], NULL, 10);
    static step_times times;
    times.budget = strtod(argv[3], NULL);
    pleat_context_options options;
    pleat_context_options_init(&options, sizeof options);
    options.precision = argc > 4 ? argv[4] : "fp32";
    pleat_context *context, *in_fp32;
    pleat_model *model;
    check(pleat_context_create(&options, &context, &error));
    check(pleat_context_create(NULL, &in_fp32, &error));
    check(pleat_model_open(context, argv[1], NULL, &model, &error));
    const double earlier_peak = best_peak(in_fp32);
    train_on_noise(context, model, n, &times);
    const double peak = fmax(earlier_peak, best_peak(in_fp32));
    const double bandwidth = memory_bandwidth(&context->cpu);

    /* The same context makes the same choices, so this engine is like the timed one. */
    engine e;
    check(engine_create_for(context, model, &(engine_setup){.batch = n, .training = true}, &e,
                            &error));
    const pleat_layer_time *row = profile_list(&e.profile);
    puts("op,layer,way,seconds,flops,bytes,peak_flops,bandwidth");
    for (int i = 0; row && i < MAX_ROWS; row = row->next, i++) {
        const layer *l = i > 0 && i < e.net.graph.count ? &e.net.layers[i] : NULL;
        work ways[2] = {{0}};
        if (l)
            count_work(l, (double)n, ways);
        else if (i == 0)
            ways[0].floats = 2 * (double)(n * shape_values(engine_input(&e, 0)));
        else if (!row->next)
            ways[1].floats = UPDATE_MOVES * (double)model->info.parameters;
        for (int way = 0; way < 2; way++) {
            if (l)
                print_op(l);
            printf("%s,%s,%s,%g,%g,%g,%g,%g\n", l ? "" : row->kind, row->name,
                   way ? "backward" : "forward", times.best[i][way], 2 * ways[way].multiplies,
                   4 * ways[way].floats, peak, bandwidth);
        }
    }
    engine_free(&e);
    pleat_model_destroy(model);
    pleat_context_destroy(context);
    pleat_context_destroy(in_fp32);
    return 0;
}
