#include <inttypes.h>
#include <limits.h>
#include <math.h>

#include "api/api.h"
#include "base/memory.h"
#include "base/system.h"
#include "model/builtin.h"
#include "open/open.h"
#include "planner/problem.h"
#include "planner/rehearse.h"
#include "tensor/problem.h"

void pleat_hardware_init(pleat_hardware *hardware, size_t size)
{
    sized_struct_give(hardware, size, &(pleat_hardware){0}, sizeof *hardware);
}

static pleat_status take_hardware(const pleat_hardware *given, pleat_hardware *taken,
                                  pleat_error *error)
{
    *taken = (pleat_hardware){0};
    TRY(sized_struct_take(given, taken, sizeof *taken, "pleat_hardware", error));
    return hardware_check(taken, error);
}

static pleat_status check_ranks(int64_t ranks, pleat_error *error)
{
    if (ranks >= 1 && ranks <= PLEAT_PLAN_MAX_RANKS)
        return PLEAT_OK;
    return FAIL(error, PLEAT_ERROR_ARGUMENT, "ranks is %" PRId64 ", but must be from 1 to %d",
                ranks, PLEAT_PLAN_MAX_RANKS);
}

pleat_status pleat_hardware_measure(pleat_context *context, double seconds,
                                    pleat_hardware *hardware, pleat_error *error)
{
    REQUIRE(context);
    REQUIRE(hardware);
    pleat_hardware taken;
    TRY(take_hardware(hardware, &taken, error));
    TRY(check_figure("the seconds to measure for", seconds, 0, 3600, error));
    TRY(hardware_measure(context, seconds, &taken, error));
    sized_struct_give(hardware, hardware->size, &taken, sizeof taken);
    return PLEAT_OK;
}

int64_t pleat_hardware_cache_bytes(int64_t level)
{
    return level >= 1 && level <= CACHE_LEVELS ? machine_caches().bytes[level - 1] : 0;
}

pleat_status pleat_conv_count_traffic(pleat_context *context, const pleat_conv_problem *problem,
                                      int64_t fast_memory, int64_t ranks,
                                      const pleat_hardware *hardware, pleat_conv_traffic **traffic,
                                      pleat_error *error)
{
    REQUIRE(traffic);
    *traffic = NULL;
    REQUIRE(context);
    REQUIRE(problem);
    pleat_conv_problem sizes = problem_defaults();
    conv_geometry geometry;
    pleat_hardware taken;
    pleat_conv_traffic counted;
    TRY(sized_struct_take(problem, &sizes, sizeof sizes, "pleat_conv_problem", error));
    TRY(geometry_from_problem(&sizes, &geometry, error));
    TRY(take_hardware(hardware, &taken, error));
    TRY(check_ranks(ranks, error));
    TRY(count_traffic(&context->cpu, &geometry, fast_memory, ranks, &taken, &counted, error));
    *traffic = malloc(sizeof counted);
    if (!*traffic)
        return FAIL_MEMORY(error, sizeof counted, "the result");
    **traffic = counted;
    return PLEAT_OK;
}

void pleat_planner_options_init(pleat_planner_options *options, size_t size)
{
    sized_struct_give(options, size, &(pleat_planner_options){0}, sizeof *options);
}

static pleat_status plan_source(pleat_context *context, const char *source,
                                pleat_planner_options *options, pleat_planner **planner,
                                pleat_error *error)
{
    pleat_model_options opening = {0};
    TRY(sized_struct_take(options->opening, &opening, sizeof opening, "pleat_model_options",
                          error));
    opening.batch = options->batch ? options->batch : opening.batch;
    opening.input_depth = options->input_depth ? options->input_depth : opening.input_depth;
    for (int i = 0; i < 3; i++)
        opening.input[i] = options->input[i] ? options->input[i] : opening.input[i];
    TRY(check_figure("the depth of the input", (double)opening.input_depth, 1,
                     (double)MAX_DIMENSION, error));
    for (int i = 0; i < 3; i++)
        TRY(check_figure("a size of the input", (double)opening.input[i], 1, (double)MAX_DIMENSION,
                         error));
    training_outline outline;
    TRY(model_outline(context, source, &opening, &outline, error));
    options->batch = options->batch ? options->batch : outline.batch;
    const pleat_status status = planner_create(context, &outline.graph, options, planner, error);
    if (status == PLEAT_OK)
        (*planner)->loss = outline.loss;
    graph_free(&outline.graph);
    return status;
}

pleat_status pleat_planner_create(pleat_context *context, const char *source,
                                  const pleat_planner_options *options, pleat_planner **planner,
                                  pleat_error *error)
{
    REQUIRE(planner);
    *planner = NULL;
    REQUIRE(context);
    pleat_planner_options o = {0};
    pleat_hardware hardware;
    TRY(sized_struct_take(options, &o, sizeof o, "pleat_planner_options", error));
    TRY(take_hardware(o.hardware, &hardware, error));
    o.hardware = &hardware;
    const bool has_figures = o.parameters != 0;
    if (has_figures != (o.flops_per_sample != 0) || !!source + !!o.model + has_figures != 1)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "give either a model, or both its parameters and its flops per sample");
    if (source)
        return plan_source(context, source, &o, planner, error);
    o.batch = o.batch == 0 && o.model ? o.model->recipe.batch : o.batch;
    if (o.gradient_bytes == 0 && o.model && o.model->recipe.gradient_dtype == PLEAT_DTYPE_BF16)
        o.gradient_bytes = 2;
    TRY(planner_create(context, o.model ? &o.model->graph : NULL, &o, planner, error));
    if (o.model && o.model->task == PLEAT_TASK_SEGMENT)
        (*planner)->loss = (pleat_loss)o.model->recipe.loss;
    return PLEAT_OK;
}

void pleat_planner_destroy(pleat_planner *planner)
{
    planner_destroy(planner);
}

const pleat_planner_info *pleat_planner_get_info(const pleat_planner *planner)
{
    return &planner->info;
}

static pleat_status find_split(pleat_planner *p, int64_t ranks, const char *parallel,
                               rank_split *split, pleat_error *error)
{
    TRY(check_ranks(ranks, error));
    if (parallel && strcmp(parallel, "auto") != 0)
        return split_parse(parallel, (int)ranks, split, error);
    split_choice choice;
    TRY(choose_fastest(p, (int)ranks, &choice, error));
    *split = choice.best.plan.split;
    return PLEAT_OK;
}

/* A copy of the estimate in hand, in one block with the figures of its layers. */
static pleat_status hand_over(const pleat_planner *p, const pleat_step_estimate *e,
                              pleat_step_estimate **estimate, pleat_error *error)
{
    const int64_t layers = p->info.layer_count;
    const size_t bytes = sizeof *e + (size_t)layers * (2 * sizeof(double) + sizeof(int64_t));
    pleat_step_estimate *copy = *estimate = malloc(bytes);
    if (!copy)
        return FAIL_MEMORY(error, bytes, "the result");
    double *sent = (double *)(copy + 1), *memory = sent + layers;
    int64_t *stages = (int64_t *)(memory + layers);
    for (int64_t i = 0; i < layers; i++) {
        const int64_t number = p->graph.input_count + i;
        stages[i] = e->stages > 1 ? p->graph.nodes[number].stage : 0;
        sent[i] = p->links[number].bytes_sent;
        memory[i] =
            p->price.nodes[number].parameter_bytes + p->price.nodes[number].activation_bytes;
    }
    *copy = *e;
    copy->layer_bytes_sent = sent;
    copy->layer_memory = memory;
    copy->layer_stages = stages;
    return PLEAT_OK;
}

pleat_status pleat_planner_estimate(pleat_planner *planner, int64_t ranks, const char *parallel,
                                    pleat_step_estimate **estimate, pleat_error *error)
{
    REQUIRE(estimate);
    *estimate = NULL;
    REQUIRE(planner);
    pleat_step_estimate e;
    rank_split split;
    double alone;
    TRY(find_split(planner, ranks, parallel, &split, error));
    TRY(estimate_alone(planner, &alone, error));
    TRY(estimate_step(planner, step_plan_for(planner, split), DETAILED, &e, error));
    e.efficiency = e.seconds > 0 ? alone / e.seconds / (double)ranks : 1;
    return hand_over(planner, &e, estimate, error);
}

pleat_status pleat_planner_timeline(pleat_planner *planner, int64_t ranks, const char *parallel,
                                    pleat_timeline **timeline, pleat_error *error)
{
    REQUIRE(timeline);
    *timeline = NULL;
    REQUIRE(planner);
    rank_split split;
    TRY(find_split(planner, ranks, parallel, &split, error));
    return estimate_timeline(planner, step_plan_for(planner, split), timeline, error);
}

pleat_status pleat_planner_advise(pleat_planner *planner, int64_t ranks, const char *parallel,
                                  pleat_advice **advice, pleat_error *error)
{
    REQUIRE(advice);
    *advice = NULL;
    REQUIRE(planner);
    rank_split split;
    TRY(find_split(planner, ranks, parallel, &split, error));
    return advise(planner, split, advice, error);
}

pleat_status pleat_planner_rehearse(pleat_planner *planner, int64_t ranks, const char *parallel,
                                    pleat_error *error)
{
    REQUIRE(planner);
    if (!planner->machine.runs_our_kernels)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "only a model that pleat can run, on this processor, can be rehearsed");
    const comm *world = &planner->context->world;
    rank_split split;
    TRY(comm_agree(world, find_split(planner, ranks, parallel, &split, error), error));
    comm_broadcast(world, &split, sizeof split, 0);
    return rehearse(planner, split, error);
}

pleat_status pleat_planner_required_gbps(pleat_planner *planner, int64_t ranks, double speed,
                                         double *ring, double *in_network, pleat_error *error)
{
    REQUIRE(planner);
    TRY(check_ranks(ranks, error));
    if (!(speed >= 1e-9 && speed <= 1e9))
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "speed is %g, but must be from 1e-9 to 1e9",
                    speed);
    double gbps;
    TRY(required_gbps(planner, ranks, &gbps, error));
    gbps *= speed;
    if (ring)
        *ring = ring_factor(ranks) * gbps;
    if (in_network)
        *in_network = gbps;
    return PLEAT_OK;
}

pleat_status pleat_planner_link_limit(pleat_planner *planner, int64_t *ranks, pleat_error *error)
{
    REQUIRE(planner);
    REQUIRE(ranks);
    return link_limit(planner, ranks, error);
}
