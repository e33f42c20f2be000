#include "planner/rehearse.h"

#include <math.h>

#include "base/memory.h"
#include "base/random.h"
#include "base/system.h"
#include "data/dataset.h"
#include "train/train.h"

enum { LEAST_STEPS = 3, MOST_STEPS = 255 };
#define LEAST_SECONDS 0.4
#define LONG_SECONDS 2.0 /* steps that have taken this long are enough, however few */

typedef struct {
    const comm *world;
    rank_split split; /* with no data axis */
    int stage;
    int64_t micro_batches;  /* as many as the real step has, or fewer of the same size */
    pleat_context *context; /* whose other ranks do not exist */
    pleat_model *model;
    pleat_dataset data;
    float *pixels, *targets;
    int32_t *labels;

    bool ended; /* the other ranks have been told */
    int count;
    double began, last, steps[MOST_STEPS];
    double first[PHASES], phases[PHASES]; /* of the first step, and of the others */
} rehearsal;

/* The first step maps the memory, and is not counted. Ranks that run the same stage would wait for
 * the slowest, so that wait counts. */
static int record_step(void *user, const pleat_progress *progress)
{
    rehearsal *r = user;
    const bool warm = progress->step > 1;
    const int count = r->count + warm;
    const double done = clock_seconds(), taken = warm ? done - r->began : 0;
    r->ended = comm_any(r->world, count == MOST_STEPS || taken > LONG_SECONDS ||
                                      (count >= LEAST_STEPS && taken > LEAST_SECONDS));
    const double now = clock_seconds();
    if (warm)
        r->steps[r->count++] = (split_stages(r->split) > 1 ? done : now) - r->last;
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
static pleat_status create_context(const pleat_context *real, rehearsal *r, pleat_error *error)
{
    pleat_context_options options = context_default_options();
    options.threads = real->cpu.threads;
    options.deterministic = real->deterministic;
    options.isa = real->cpu.kernels->name;
    options.workspace_limit = real->workspace_limit;
    options.precision = real->arithmetic == VALUES_BF16 ? "bf16" : "fp32";
    options.tune_seconds = 0;
    options.cache_dir = real->cache_dir;
    TRY(context_create(NULL, (transport_handle){0}, &options, &r->context, error));
    r->context->world.size = split_holders(r->split);
    r->context->world.rank = r->stage * split_parts(r->split);
    return PLEAT_OK;
}

static pleat_status create_part(const graph *whole, rehearsal *r, pleat_error *error)
{
    const int holder = r->context->world.rank;
    graph g;
    TRY(graph_refit(whole, whole->nodes[0].shape, 0, 0, &g, error));
    for (int i = 0; i < g.count; i++)
        g.nodes[i].stage = split_stages(r->split) > 1 ? whole->nodes[i].stage : 0;
    pleat_status status = graph_keep_part(&g, r->split, holder, error);
    if (status == PLEAT_OK)
        status = model_create(&g, &r->model, error);
    graph_free(&g);
    TRY(status);
    model_set_split(r->model, r->split, holder);
    model_randomize(r->model, 0);
    return model_set_classes(r->model, &(name_list){0}, error);
}

/* A network that gives no classes is fitted to zeros. */
static pleat_status create_images(int64_t n, rehearsal *r, pleat_error *error)
{
    const pleat_model_info *info = &r->model->info;
    const pleat_model_end *output = info->outputs;
    int64_t floats, target_floats;
    if (checked_product((int64_t[]){n, info->inputs->values}, 2, &floats) &&
        checked_product((int64_t[]){n, info->classes ? 0 : output->values}, 2, &target_floats)) {
        r->pixels = floats_alloc(floats);
        r->targets = memory_zeroed(target_floats, sizeof *r->targets);
        r->labels = memory_zeroed(n, sizeof *r->labels);
    }
    if (!r->pixels || !r->targets || !r->labels)
        return FAIL_MEMORY(error, 4.0 * (double)n * (double)info->inputs->values,
                           "a batch of this size");
    pleat_tensor targets = {.rank = output->rank, .values = r->targets};
    memcpy(targets.shape, output->shape, sizeof targets.shape);
    targets.shape[0] = n;
    rng noise = rng_stream(0, RNG_SYNTHETIC, 0);
    rng_fill_uniform(&noise, 1, r->pixels, floats);
    const pleat_images images = {sizeof images,
                                 n,
                                 info->input[0],
                                 info->input[1],
                                 info->input[2],
                                 .type = PLEAT_PIXEL_F32,
                                 .pixels = r->pixels,
                                 .labels = info->classes ? r->labels : NULL,
                                 .class_names = info->class_names,
                                 .classes = info->classes,
                                 .pixel_divisor = 1,
                                 .d = info->input_depth,
                                 .targets = info->classes ? NULL : &targets};
    return dataset_from_memory(&images, &r->data, error);
}

static pleat_status run(const pleat_planner *p, rehearsal *r, pleat_error *error)
{
    const int64_t images = p->samples * r->micro_batches;
    TRY(create_context(p->context, r, error));
    TRY(create_part(&p->graph, r, error));
    TRY(create_images(images, r, error));
    pleat_train_options options = r->model->recipe;
    options.batch = images;
    options.micro_batches = r->micro_batches;
    options.steps = MAX_DIMENSION;
    options.learning_rate = 1e-5;
    options.no_overlap = 1;
    options.progress = record_step;
    options.user = r;
    const pleat_status status = train(r->context, r->model, &r->data, &options, error);
    /* Nothing is learnt from messages of zeros, so the verdict on the run means nothing. */
    return r->ended ? PLEAT_OK : status;
}

static int compare_times(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Adds the stage's times to `seconds`: those of one micro-batch, and of the update. */
static pleat_status time_stage(const pleat_planner *p, rehearsal r, double seconds[PHASES],
                               pleat_error *error)
{
    const pleat_status status = run(p, &r, error);
    if (!r.ended)
        comm_any(r.world, true);
    dataset_clear(&r.data);
    free(r.pixels);
    free(r.targets);
    free(r.labels);
    model_destroy(r.model);
    context_destroy(r.context);
    TRY(comm_agree(r.world, status, error));

    qsort(r.steps, (size_t)r.count, sizeof *r.steps, compare_times);
    const double total = r.phases[FORWARD] + r.phases[BACKWARD] + r.phases[UPDATE];
    for (int phase = 0; phase < PHASES; phase++)
        seconds[phase] += r.steps[(r.count - 1) / 2] * r.phases[phase] / total /
                          (phase == UPDATE ? 1 : (double)r.micro_batches);
    return PLEAT_OK;
}

/* Few, if they are long; but the later ones add to the gradient, so at least two. */
static int64_t rehearsed_micro_batches(const pleat_planner *p, const pleat_step_estimate *e)
{
    const double each = e->compute_seconds / (double)p->plan.micro_batches;
    return (int64_t)fmin(fmax(LEAST_SECONDS / each, 2), (double)p->plan.micro_batches);
}

/* The kernel would rather kill the process than refuse it memory. */
static pleat_status check_room(const comm *world, double bytes, pleat_error *error)
{
    comm neighbours = comm_split(world, SAME_NODE);
    const double room = 0.7 * (double)machine_memory_bytes() / neighbours.size;
    comm_free(&neighbours);
    return comm_any(world, bytes > room) ? FAIL_MEMORY(error, bytes, "a rehearsal") : PLEAT_OK;
}

pleat_status rehearse(pleat_planner *p, rank_split split, pleat_error *error)
{
    const comm *world = &p->context->world;
    const int stages = split_stages(split);
    pleat_step_estimate e;
    TRY(comm_agree(world, estimate_step(p, step_plan_for(p, split), DETAILED, &e, error), error));
    TRY(check_room(world, e.memory, error));
    rehearsal r = {.world = world, .split = split, .micro_batches = rehearsed_micro_batches(p, &e)};
    r.split.data = 1;

    double seconds[MAX_STAGES][PHASES] = {0};
    const int64_t turns = round_up(stages, world->size);
    for (int64_t turn = world->rank; turn < turns; turn += world->size) {
        r.stage = (int)(turn % stages);
        TRY(time_stage(p, r, seconds[r.stage], error));
    }
    comm_all_reduce(world, seconds, (int64_t)stages * PHASES, SUM_DOUBLES);
    for (int stage = 0; stage < stages; stage++)
        for (int phase = 0; phase < PHASES; phase++)
            seconds[stage][phase] /= (double)range_size(share_range(stage, stages, turns));
    return planner_correct(p, split, (const double(*)[PHASES])seconds, error);
}
