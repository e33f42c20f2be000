#include "planner/rehearse.h"

#include "base/memory.h"
#include "base/random.h"
#include "data/dataset.h"
#include "train/train.h"

enum { LEAST_STEPS = 3, MOST_STEPS = 255 };
#define LEAST_SECONDS 0.4

typedef struct {
    const comm *world;
    pleat_context *stage; /* a context whose other ranks do not exist */
    pleat_model *model;
    pleat_dataset data;
    float *pixels;
    int32_t *labels;

    bool ended; /* the other ranks have been told */
    int count;
    double began, last, steps[MOST_STEPS];
    double first[PHASES], phases[PHASES]; /* of the first step, and of the others */
} rehearsal;

/* The first step maps the memory, and is not counted. */
static int record_step(void *user, const pleat_progress *progress)
{
    rehearsal *r = user;
    const bool warm = progress->step > 1;
    const int count = r->count + warm;
    r->ended = comm_any(r->world, count == MOST_STEPS ||
                                      (count >= LEAST_STEPS && r->last - r->began > LEAST_SECONDS));
    const double now = clock_seconds();
    if (warm)
        r->steps[r->count++] = now - r->last;
    r->began = warm ? r->began : now;
    r->last = now;
    double sums[PHASES] = {0};
    for (const pleat_layer_time *t = progress->layers; t; t = t->next) {
        sums[FORWARD] += t->forward_seconds;
        sums[t->next ? BACKWARD : UPDATE] += t->backward_seconds;
    }
    for (int phase = 0; phase < PHASES; phase++)
        *(warm ? &r->phases[phase] : &r->first[phase]) = sums[phase] - r->first[phase];
    return r->ended;
}

/* It takes the results of earlier tuning, and does none of its own. */
static pleat_status create_stage(const pleat_context *real, int parts, rehearsal *r,
                                 pleat_error *error)
{
    pleat_context_options options = context_default_options();
    options.threads = real->cpu.threads;
    options.deterministic = real->deterministic;
    options.isa = real->cpu.kernels->name;
    options.workspace_limit = real->workspace_limit;
    options.precision = real->arithmetic == VALUES_BF16 ? "bf16" : "fp32";
    options.tune_seconds = 0;
    options.cache_dir = real->cache_dir;
    TRY(context_create(NULL, (transport_handle){0}, &options, &r->stage, error));
    r->stage->world.size = parts;
    return PLEAT_OK;
}

static pleat_status create_part(const graph *whole, rank_split split, rehearsal *r,
                                pleat_error *error)
{
    graph g;
    TRY(graph_refit(whole, whole->nodes[0].shape, 0, 0, &g, error));
    pleat_status status = graph_keep_part(&g, split, 0, error);
    if (status == PLEAT_OK)
        status = model_create(&g, &r->model, error);
    graph_free(&g);
    TRY(status);
    model_set_split(r->model, split, 0);
    model_randomize(r->model, 0);
    return model_set_classes(r->model, &(name_list){0}, error);
}

static pleat_status create_images(int64_t n, rehearsal *r, pleat_error *error)
{
    const pleat_model_info *info = &r->model->info;
    const int64_t floats = n * shape_values(r->model->graph.nodes[0].shape);
    if (info->classes == 0)
        return FAIL(
            error, PLEAT_ERROR_UNSUPPORTED,
            "this network's output is a feature map, and only a classifier's step is rehearsed");
    r->pixels = floats <= MAX_ELEMENTS ? floats_alloc(floats) : NULL;
    r->labels = r->pixels ? memory_zeroed(n, sizeof *r->labels) : NULL;
    if (!r->labels)
        return FAIL_MEMORY(error, 4.0 * (double)floats, "a batch of this size");
    rng noise = rng_stream(0, RNG_SYNTHETIC, 0);
    rng_fill_uniform(&noise, 1, r->pixels, floats);
    const pleat_images images = {sizeof images,
                                 n,
                                 info->input[0],
                                 info->input[1],
                                 info->input[2],
                                 .type = PLEAT_PIXEL_F32,
                                 .pixels = r->pixels,
                                 .labels = r->labels,
                                 .class_names = info->class_names,
                                 .classes = info->classes,
                                 .pixel_divisor = 1,
                                 .d = info->input_depth};
    return dataset_from_memory(&images, &r->data, error);
}

static pleat_status run(const pleat_planner *p, rank_split split, rehearsal *r, pleat_error *error)
{
    const int64_t images = ceil_div(p->options.batch, split.data);
    split.data = 1;
    TRY(create_stage(p->context, split_parts(split), r, error));
    TRY(create_part(&p->graph, split, r, error));
    TRY(create_images(images, r, error));
    pleat_train_options options = r->model->recipe;
    options.batch = images;
    options.steps = MAX_DIMENSION;
    options.learning_rate = 1e-5;
    options.no_overlap = 1;
    options.progress = record_step;
    options.user = r;
    const pleat_status status = train(r->stage, r->model, &r->data, &options, error);
    return status == PLEAT_ERROR_STOPPED ? PLEAT_OK : status;
}

static int compare_times(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

pleat_status rehearse(const pleat_planner *p, rank_split split, double seconds[PHASES],
                      pleat_error *error)
{
    rehearsal r = {.world = &p->context->world};
    const pleat_status status = run(p, split, &r, error);
    if (!r.ended)
        comm_any(r.world, true);
    dataset_clear(&r.data);
    free(r.pixels);
    free(r.labels);
    model_destroy(r.model);
    context_destroy(r.stage);
    TRY(comm_agree(r.world, status, error));

    qsort(r.steps, (size_t)r.count, sizeof *r.steps, compare_times);
    for (int phase = 0; phase < PHASES; phase++)
        seconds[phase] = r.steps[r.count / 2] * r.phases[phase] /
                         (r.phases[FORWARD] + r.phases[BACKWARD] + r.phases[UPDATE]);
    comm_broadcast(r.world, seconds, PHASES * sizeof *seconds, 0);
    return PLEAT_OK;
}
