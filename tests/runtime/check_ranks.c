/* Run under mpirun: every split of the ranks gives one process's gradients, statistics and outputs.
 * Each rank works out the one-process result for itself. With "data" only that split is checked,
 * and with "device" that split on a GPU. check_op_splits has each op alone, against fp64. */
#include <math.h>
#include <pleat/mpi.h>
#include <stdio.h>

#include "base/hash.h"
#include "base/memory.h"
#include "base/random.h"
#include "conv_check.h"
#include "infer/model_engine.h"
#include "model/architectures.h"
#include "task/list.h"

/* Many kinds of layer, at sizes that divide by nothing. It has fewer classes than some have ranks.
 */
#define ZOO                                                                                      \
    "pleat-model 1\ninput 3x61x9\n"                                                              \
    "conv stem filters=10 kernel=3 pad=1\nbatchnorm\nsilu a\n"                                   \
    "conv grouped filters=6 kernel=5x3 pad=2x1 groups=2\ntanh b\n"                               \
    "conv depthwise from=a filters=10 kernel=3 pad=2 dilation=2 groups=10\ndropout c rate=0.2\n" \
    "conv tall from=a filters=4 kernel=41x1 pad=20x0\n"                                          \
    "concat from=b,c,tall\nmaxpool kernel=3 stride=1 pad=1\n"                                    \
    "avgpool d kernel=3 stride=1 pad=1 count_pad=no\n"                                           \
    "conv filters=20 kernel=3 pad=1 bias=no\nbatchnorm norm\nadd from=norm,d\nsigmoid\n"         \
    "conv down filters=9 kernel=4 stride=2 pad=0x0x3x3\n"                                        \
    "conv padded filters=7 kernel=1 pad=2\navgpool kernel=4x2 stride=3x1 pad=1 ceil=yes\n"       \
    "conv filters=7 kernel=3 stride=2\nbatchnorm\nadaptive_avgpool size=3x2\nflatten\n"          \
    "dropout\ndense hidden outputs=11\ntanh\ndense outputs=2\n"

#define UNEVEN                                                             \
    "pleat-model 1\ninput 3x32x32\nconv filters=32 kernel=3 pad=1\ntanh\n" \
    "conv filters=48 kernel=3 pad=1\ntanh\ndense outputs=3"

typedef struct {
    const char *name, *description; /* with no description, the name is a built-in's */
    int64_t batch;
    double tolerance;      /* of the relative L2 error in fp32; see tolerance_of */
    const char *frozen_to; /* the layers up to this one do not learn */
    int64_t halo_overlap_ratio, chunk_bytes;
    float pixel_mean;
    value_type gradient_messages;
    value_type arithmetic;    /* of the ranks; the one process computes in fp32 */
    int64_t fewest_rectified; /* values in a layer, if so many in all that rounding flips some */
} example;

typedef struct {
    pleat_model *model;
    float *gradient, *outputs;
    double loss;
    range images;
} outcome;

static pleat_error error;

static void check(pleat_status status)
{
    if (status != PLEAT_OK) {
        fprintf(stderr, "%s\n", error.message);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static void run_engine(pleat_context *context, const example *x, const pleat_dataset *data,
                       bool training, outcome *result)
{
    const graph *g = &result->model->graph;
    bool frozen[MAX_NODES] = {false};
    for (int i = 0; x->frozen_to && i <= graph_find(g, x->frozen_to); i++)
        frozen[i] = true;
    pleat_dataset labelled = *data;
    labelled.classes = result->model->classes;
    result->model->recipe.label_smoothing = 0.1;
    bound_task t = {task_of(result->model, &labelled), result->model, .data = &labelled};
    check(t.row->bind(&t, &error));
    const compute_device device = context_device(context);
    engine e;
    feed f;
    batch samples;
    const engine_setup setup = {.batch = x->batch + 1,
                                .training = training,
                                .frozen = frozen,
                                .loss = task_loss_needs(&t, &device),
                                .gradient_messages = x->gradient_messages,
                                .halo_overlap_ratio = x->halo_overlap_ratio};
    check(engine_create_for(context, result->model, &setup, &e, &error));
    check(feed_create(&context->cpu, &e.grid.data,
                      &(sample_source){.data = data, .shape = data->images.shape}, x->batch, &f,
                      &error));
    feed_request(&f, &(sample_run){.count = x->batch});
    check(feed_take(&f, &samples, &error));
    result->images = (range){samples.first, samples.first + samples.run.count};
    const fed_batch fed = {&e, &samples, training ? &t : NULL};
    float *outputs = result->outputs + samples.first * shape_values(graph_output(g));
    step_work work = work_on(&fed);
    work.noise = 5;
    work.outputs = training ? NULL : &outputs;
    if (training) {
        /* Twice, in case the first step leaves something behind. */
        for (int step = 0; step < 2; step++)
            result->loss = engine_step(&e, schedule_training, &work);
        check(device_download(&e.device, result->gradient, e.gradient, g->arena_floats, &error));
        check(
            device_download(&e.device, result->model->weights, e.weights, g->arena_floats, &error));
    } else {
        engine_step(&e, schedule_forward, &work);
    }
    task_release(&t);
    feed_free(&f);
    engine_free(&e);
}

static outcome run_example(pleat_context *context, const example *x, const char *split)
{
    outcome result = {0};
    const pleat_model_options options = {.size = sizeof options, .seed = 3, .parallel = split};
    check(x->description
              ? pleat_model_parse(context, x->description, &options, &result.model, &error)
              : pleat_model_open(context, x->name, &options, &result.model, &error));
    const graph *g = &result.model->graph;
    const int64_t floats = x->batch * shape_values(g->nodes[0].shape);
    float *pixels = floats_alloc(floats);
    int32_t *labels = memory_zeroed(x->batch, sizeof *labels);
    rng_fill_uniform(&(rng){1}, x->pixel_mean != 0 ? 0.17F : 1, pixels, floats);
    for (int64_t i = 0; i < floats; i++)
        pixels[i] += x->pixel_mean;
    for (int64_t i = 0; i < x->batch; i++)
        labels[i] = (int32_t)(i % 2);
    const pleat_dataset data = {
        .images = array_of(x->batch, g->nodes[0].shape, PLEAT_PIXEL_F32, pixels), .labels = labels};

    result.gradient = memory_zeroed(g->arena_floats, sizeof(float));
    result.outputs = memory_zeroed(x->batch * shape_values(graph_output(g)), sizeof(float));
    context->fabric.chunk_bytes = x->chunk_bytes ? x->chunk_bytes : 1024 * MIB;
    run_engine(context, x, &data, true, &result);
    run_engine(context, x, &data, false, &result);
    comm_all_reduce(&context->world, &result.loss, 1, SUM_DOUBLES);
    free(pixels);
    free(labels);
    return result;
}

static void forget(outcome *result)
{
    pleat_model_destroy(result->model);
    free(result->gradient);
    free(result->outputs);
}

static double norm(const float *a, const float *b, int64_t count)
{
    double squares = 0;
    for (int64_t i = 0; i < count; i++)
        squares += pow((double)a[i] - (b ? b[i] : 0), 2);
    return sqrt(squares);
}

static double worse(double a, double b)
{
    return isnan(a) || isnan(b) ? INFINITY : fmax(a, b);
}

/* In bf16, each layer rounds by up to 2^-8 in each direction, and the errors add up as a random
 * walk. */
static double tolerance_of(const example *x, const graph *g)
{
    const int layers = g->count - g->input_count;
    return x->tolerance + (x->arithmetic == VALUES_BF16 ? 0x1p-8 * sqrt(2 * layers) : 0);
}

/* A rectifier that rounding flips adds or drops one of a gradient's terms, of which half a layer's
 * values give one each. Errors of 1e-6 flip about one in a million, and this allows for eight. */
static double room_for_flips(const example *x)
{
    return x->fewest_rectified ? sqrt(8 / ((double)x->fewest_rectified / 2)) : 0;
}

/* The largest relative error of a tensor, less the room for flips in a gradient. A bias before a
 * batch norm has a gradient of zero, so errors are also weighed against a share of the whole
 * gradient. */
static double largest_error(const outcome *part, const outcome *whole, const example *x)
{
    const double share = x->arithmetic == VALUES_BF16 ? 0.1 : 0.01;
    const graph *g = &whole->model->graph;
    const double floor = share * norm(whole->gradient, NULL, g->arena_floats);
    double worst = fabs(part->loss / whole->loss - 1);
    for (int i = 0; i < g->count; i++) {
        for (int j = 0; j < g->nodes[i].param_count; j++) {
            const parameter *all = &g->nodes[i].params[j],
                            *own = &part->model->graph.nodes[i].params[j];
            const float *expected = (all->is_statistic ? whole->model->weights : whole->gradient) +
                                    all->offset,
                        *actual = (all->is_statistic ? part->model->weights : part->gradient) +
                                  own->offset;
            worst = worse(worst, norm(actual, expected + own->first, own->size) /
                                         fmax(norm(expected, NULL, all->size), floor) -
                                     (all->is_statistic ? 0 : room_for_flips(x)));
        }
    }
    const int64_t size = shape_values(graph_output(g)), first = part->images.first * size;
    return worse(worst, norm(part->outputs + first, whole->outputs + first,
                             range_size(part->images) * size) /
                            norm(whole->outputs, NULL, range_size(whole->images) * size));
}

/* Ranks that hold the same parameters must have the same gradient of them, or they would drift. */
static bool copies_differ(const outcome *part, const comm *world)
{
    const graph *g = &part->model->graph;
    bool differ = false;
    for (const node *n = g->nodes; n < g->nodes + g->count; n++) {
        for (const parameter *p = n->params; p < n->params + n->param_count; p++) {
            const bool holds = p->size > 0 && !p->is_statistic;
            comm holders = comm_split(world, holds ? (int)p->first + 1 : 0);
            const uint64_t hash =
                hash_bytes(HASH_START, part->gradient + p->offset, (size_t)float_bytes(p->size));
            differ |= !comm_all_same(&holders, (int64_t)hash) && holds;
            comm_free(&holders);
        }
    }
    return differ;
}

static int check_example(pleat_context *alone, pleat_context *together, const example *x,
                         bool data_only)
{
    const int ranks = together->world.size;
    int failures = 0;
    if (x->arithmetic == VALUES_BF16 && together->gpu)
        return 0;
    together->arithmetic = x->arithmetic;
    outcome whole = run_example(alone, x, NULL);
    const double tolerance = tolerance_of(x, &whole.model->graph);
    for (rank_split split = {.filter = 1}; split.filter <= ranks; split.filter++) {
        for (split.spatial = 1; split_parts(split) <= (data_only ? 1 : ranks); split.spatial++) {
            if (ranks % split_parts(split) != 0)
                continue;
            split.data = ranks / split_parts(split);
            outcome part = run_example(together, x, split_format(split).chars);
            double worst = largest_error(&part, &whole, x);
            if ((x->gradient_messages == VALUES_BF16 || x->arithmetic == VALUES_BF16) &&
                copies_differ(&part, &together->world))
                worst = INFINITY;
            MPI_Allreduce(MPI_IN_PLACE, &worst, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
            failures += worst > tolerance;
            if (together->world.rank == 0)
                printf("%-24s %-22s %.1e %s\n", x->name, split_format(split).chars, worst,
                       worst > tolerance ? "WRONG" : "");
            forget(&part);
        }
    }
    forget(&whole);
    return failures;
}

/* Rounding flips a few of ResNet-20's million rectifiers, and each flip moves the gradient by far
 * more than rounding does. With SiLU in their place, the same network is held to a tight bound. */
static char *smooth_resnet20(void)
{
    text_buffer text = {0};
    text_append(&text, "pleat-model 1\ninput 3x32x32\n");
    describe_resnet20(image_shape(3, 32, 32), &text);
    for (char *line = text.chars; (line = strstr(line, "\nrelu")); line++)
        memcpy(line + 1, (char[]){'s', 'i', 'l', 'u'}, 4);
    memcpy(strstr(text.chars, "=classes"), (char[]){'=', '1', '0', ' ', ' ', ' ', ' ', ' '}, 8);
    return text.chars;
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    pleat_context_options options;
    pleat_context_options_init(&options, sizeof options);
    options.tune_seconds = 0;
    options.cache_dir = "";
    options.threads = 1;
    pleat_context *alone, *together;
    check(pleat_context_create(&options, &alone, &error));
    options.threads = 2;
    options.device = argc > 1 && strcmp(argv[1], "device") == 0 ? test_device() : NULL;
    const pleat_status made = pleat_mpi_context_create(MPI_COMM_WORLD, &options, &together, &error);
    if (made == PLEAT_ERROR_UNSUPPORTED && options.device) {
        printf("skipped: %s\n", error.message);
        MPI_Finalize();
        return SKIPPED;
    }
    check(made);

    char *smooth = smooth_resnet20();
    /* bf16 would turn near maxima into ties. */
    char smooth_zoo[] = ZOO;
    memcpy(strstr(smooth_zoo, "maxpool"), (char[]){'a', 'v', 'g'}, 3);
    const example examples[] = {
        {"lenet5", .batch = 3, .tolerance = 2e-5},
        {"lenet5-tanh", .batch = 70, .tolerance = 2e-5},
        {"resnet20", .batch = 3, .tolerance = 4e-4, .fewest_rectified = (int64_t)3 * 64 * 8 * 8},
        {"resnet20 with SiLU", smooth, 5, 4e-4, .halo_overlap_ratio = 2},
        {"halos copied", ZOO, 5, 1e-4, .halo_overlap_ratio = 1000},
        {"halos overlapped", ZOO, 5, 1e-4, .halo_overlap_ratio = 2},
        {"in small chunks", ZOO, 2, 1e-4, .halo_overlap_ratio = 2, .chunk_bytes = 1000},
        {"partly frozen", ZOO, 3, 1e-4, .frozen_to = "grouped", .halo_overlap_ratio = 2},
        {"uneven buckets", UNEVEN, 4, .tolerance = 1e-4},
        {"bf16 round the ring", UNEVEN, 4, 6e-3, .gradient_messages = VALUES_BF16},
        {"bf16 summed by MPI",
         "pleat-model 1\ninput 2x24x5\nconv filters=6 kernel=3 pad=1\ntanh\ndense outputs=6", 7,
         6e-3, .chunk_bytes = 1000, .gradient_messages = VALUES_BF16},
        {"bf16, halos copied", smooth_zoo, 5, 1e-4, .halo_overlap_ratio = 1000,
         .arithmetic = VALUES_BF16},
        {"bf16, halos overlapped", smooth_zoo, 5, 1e-4, .halo_overlap_ratio = 2,
         .arithmetic = VALUES_BF16},
        {"all in bf16", UNEVEN, 4, 1e-4, .gradient_messages = VALUES_BF16,
         .arithmetic = VALUES_BF16},
        {"pixels near 1e4", "pleat-model 1\ninput 2x24x5\nbatchnorm\ntanh\ndense outputs=2", 9,
         1e-4, .pixel_mean = 1e4F},
    };
    const bool data_only = argc > 1;
    int failures = 0;
    for (int i = 0; i < COUNT_OF(examples); i++)
        failures += check_example(alone, together, &examples[i], data_only);
    free(smooth);
    pleat_context_destroy(alone);
    pleat_context_destroy(together);
    MPI_Finalize();
    return failures > 0;
}
