#include "plan.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

const char *const way_names[] = {"data", "filter", "spatial", "pipeline", "best"};

typedef struct {
    char chars[48];
} split_text;

static split_text spell(int way, int64_t ranks)
{
    split_text text = {"auto"};
    if (way != WAY_CHOSEN)
        snprintf(text.chars, sizeof text.chars, "%s=%" PRId64, way_names[way], ranks);
    return text;
}

static pleat_status take_hardware(const arguments *args, pleat_context *context, pleat_hardware *h,
                                  pleat_error *error)
{
    const char *zero = args->fast_memory == 0        ? "fast-memory"
                       : args->memory == 0           ? "memory"
                       : args->memory_bandwidth == 0 ? "memory-bandwidth"
                                                     : NULL;
    if (zero)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT, "--%s takes a size above 0", zero);
    if (args->node_ranks == NOT_GIVEN &&
        (args->node_gbps != NOT_GIVEN || args->node_latency_us != NOT_GIVEN))
        return FAILURE(error, PLEAT_ERROR_ARGUMENT, "a link within a node needs --node-ranks");
    pleat_hardware_init(h, sizeof *h);
    h->flops = real_given_or(args->flops, 0);
    h->efficiency = real_given_or(args->efficiency, 0);
    h->memory_bandwidth = (double)given_or(args->memory_bandwidth, 0);
    h->memory = given_or(args->memory, 0);
    h->link_gbps = real_given_or(args->link_gbps, 0);
    h->latency_us = real_given_or(args->latency_us, 0);
    h->node_ranks = given_or(args->node_ranks, 0);
    h->node_gbps = real_given_or(args->node_gbps, 0);
    h->node_latency_us = real_given_or(args->node_latency_us, 0);
    return args->calibrate ? pleat_hardware_measure(context, 1, h, error) : PLEAT_OK;
}

/* A planner does not tell which files its model has. */
static pleat_status check_report(const arguments *args, pleat_error *error)
{
    if (!args->report || !is_regular_file(args->report) || args->params != NOT_GIVEN)
        return PLEAT_OK;
    pleat_context *quiet;
    TRY(pleat_context_create(NULL, &quiet, error));
    pleat_model_options options;
    pleat_model_options_init(&options, sizeof options);
    memcpy(options.input, args->size, sizeof options.input);
    options.input_depth = args->size[3];
    pleat_model *model = NULL;
    const pleat_status status =
        is_regular_file(args->operands[0]) &&
                pleat_model_open(quiet, args->operands[0], &options, &model, NULL) == PLEAT_OK
            ? check_model_files(args, model, error)
            : PLEAT_OK;
    pleat_model_destroy(model);
    pleat_context_destroy(quiet);
    return status;
}

static pleat_status create_planner(const arguments *args, const pleat_hardware *hardware,
                                   model_plan *plan, pleat_error *error)
{
    if ((args->params == NOT_GIVEN) != (args->flops_per_sample == NOT_GIVEN) ||
        (args->params == NOT_GIVEN && args->operand_count == 0))
        return FAILURE(error, PLEAT_ERROR_ARGUMENT,
                       "plan needs a MODEL, a PROBLEM, or both --params and --flops-per-sample");
    if (args->gradients != NOT_GIVEN && args->gradient_bytes != NOT_GIVEN)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT,
                       "--gradients and --gradient-bytes set the same thing; give one");
    TRY(launch_agree(launch_leads() ? check_report(args, error) : PLEAT_OK, error));
    pleat_planner_options o;
    pleat_planner_options_init(&o, sizeof o);
    o.hardware = hardware;
    o.batch = given_or(args->batch, 0);
    o.parameters = real_given_or(args->params, 0);
    o.flops_per_sample = real_given_or(args->flops_per_sample, 0);
    o.activation_bytes = given_or(args->activation_bytes, 0);
    o.gradient_bytes =
        dtype_or(args->gradients, 0) == PLEAT_DTYPE_BF16 ? 2 : given_or(args->gradient_bytes, 4);
    o.local_batchnorm = given_or(args->batchnorm, 0);
    o.no_overlap = !given_or(args->overlap, 1);
    o.micro_batches = given_or(args->micro_batches, 0);
    o.exchange_share = real_given_or(args->exchange_share, 0);
    pleat_dataset *data = NULL;
    if (args->data)
        TRY(open_split(args, plan->context, PLEAT_SPLIT_TRAIN, &data, error));
    const pleat_model_options opening = model_options(args, data);
    o.opening = &opening;
    const pleat_status status = pleat_planner_create(
        plan->context, o.parameters > 0 ? NULL : plan->name, &o, &plan->planner, error);
    pleat_dataset_destroy(data);
    TRY(status);
    plan->info = pleat_planner_get_info(plan->planner);
    return PLEAT_OK;
}

/* Times the split that was asked for, or else each plain one. */
static void rehearse(const char *asked, model_plan *plan)
{
    const int ways = asked || plan->ranks == 1 ? 1 : WAY_CHOSEN;
    for (int way = 0; way < ways; way++) {
        const split_text plain = spell(way, plan->ranks);
        const char *split = asked ? asked : plain.chars;
        pleat_error cause;
        const pleat_status status =
            pleat_planner_rehearse(plan->planner, plan->ranks, split, &cause);
        plan->rehearsed = plan->rehearsed || status == PLEAT_OK;
        if (status == PLEAT_OK || status == PLEAT_ERROR_ARGUMENT)
            continue;
        char notice[sizeof cause.message + 96];
        snprintf(notice, sizeof notice, "%.47s is estimated, not timed: %s", split, cause.message);
        print_notice(NULL, notice);
    }
}

/* The first step maps the memory. */
static int has_warmed_up(void *unused, const pleat_progress *progress)
{
    return progress->step >= 2 && (progress->seconds > 0.2 || progress->step >= 20);
}

/* Runs the chosen split on the real ranks, for the report. */
static void measure_step(const arguments *args, model_plan *plan)
{
    arguments as_chosen = *args;
    as_chosen.parallel = plan->ways[WAY_CHOSEN]->parallel;
    as_chosen.micro_batches = plan->ways[WAY_CHOSEN]->micro_batches;
    as_chosen.batch = plan->info->batch;
    noise_run used;
    pleat_error cause;
    if (args->data)
        notice("'pleat train --report' shows the measured time line for this data");
    else if (run_on_noise(&as_chosen, plan->context, has_warmed_up, NULL, false, &used, &cause) ==
             PLEAT_OK)
        plan->measured = measured_timeline(plan->context);
    else
        notice("the report has no measured time line: %s", cause.message);
}

static void estimate_scaling(model_plan *plan)
{
    for (int i = 0; i < DOUBLINGS; i++) {
        const int64_t ranks = (int64_t)1 << i;
        pleat_planner_required_gbps(plan->planner, ranks, 1, &plan->scaling[i].ring_gbps, NULL,
                                    NULL);
        plan->scaling[i].best_seconds = NAN;
        for (int way = 0; way < WAYS; way++) {
            pleat_step_estimate *e;
            pleat_planner_estimate(plan->planner, ranks, spell(way, ranks).chars, &e, NULL);
            plan->scaling[i].efficiency[way] = e && e->fits ? e->efficiency : NAN;
            if (e && way == WAY_CHOSEN) {
                plan->scaling[i].best_seconds = e->seconds;
                memcpy(plan->scaling[i].best, e->parallel, sizeof e->parallel);
            }
            pleat_free(e);
        }
    }
}

static pleat_status estimate_and_show(const arguments *args, model_plan *plan, pleat_error *error)
{
    const bool asks = args->parallel && strcmp(args->parallel, "auto") != 0;
    TRY(pleat_planner_required_gbps(plan->planner, plan->ranks, 1, NULL, NULL, error));
    if (args->calibrate && plan->info->layer_count > 0 && plan->info->hardware->runs_pleat &&
        args->efficiency == NOT_GIVEN)
        rehearse(asks ? args->parallel : NULL, plan);
    const bool measures = args->report && plan->rehearsed && plan->ranks > 1 &&
                          plan->ranks == pleat_context_ranks(plan->context);
    if (!launch_leads() && !measures)
        return PLEAT_OK;
    const pleat_status status = pleat_planner_estimate(plan->planner, plan->ranks, args->parallel,
                                                       &plan->ways[WAY_CHOSEN], error);
    if (measures && !launch_any(status != PLEAT_OK))
        measure_step(args, plan);
    if (status != PLEAT_OK || !launch_leads())
        return status;
    const char *chosen = plan->ways[WAY_CHOSEN]->parallel;
    TRY(pleat_planner_advise(plan->planner, plan->ranks, chosen, &plan->advice, error));
    for (int way = args->report ? 0 : WAY_CHOSEN; way < WAYS && plan->ranks > 1; way++)
        pleat_planner_timeline(plan->planner, plan->ranks,
                               way == WAY_CHOSEN ? chosen : spell(way, plan->ranks).chars,
                               &plan->timelines[way], NULL);
    for (int way = 0; way < WAY_CHOSEN; way++)
        pleat_planner_estimate(plan->planner, plan->ranks, spell(way, plan->ranks).chars,
                               &plan->ways[way], &plan->refusals[way]);
    TRY(pleat_planner_required_gbps(plan->planner, plan->ranks, 1, &plan->ring_gbps,
                                    &plan->in_network_gbps, error));
    TRY(pleat_planner_link_limit(plan->planner, &plan->link_limit, error));
    estimate_scaling(plan);
    if (args->report)
        TRY(write_plan_report(plan, args->report, error));
    if (args->json)
        return print_json(model_plan_json(plan), error);
    print_model_plan(plan);
    return PLEAT_OK;
}

static pleat_status run(const arguments *args, pleat_context *context, pleat_error *error)
{
    pleat_hardware hardware;
    TRY(take_hardware(args, context, &hardware, error));
    model_plan plan = {.name = args->operand_count ? args->operands[0] : "model",
                       .context = context,
                       .ranks = given_or(args->ranks, pleat_context_ranks(context)),
                       .fast_memory = given_or(args->fast_memory, 0)};
    if (is_problem(plan.name))
        return plan_problem(args, context, &hardware, plan.ranks, error);
    pleat_status status = create_planner(args, &hardware, &plan, error);
    if (status == PLEAT_OK)
        status = estimate_and_show(args, &plan, error);
    for (int way = 0; way < WAYS; way++) {
        pleat_free(plan.ways[way]);
        pleat_free(plan.timelines[way]);
    }
    pleat_free(plan.measured);
    pleat_free(plan.advice);
    pleat_planner_destroy(plan.planner);
    return status;
}

const command plan_command = {
    .name = "plan",
    .operands = "MODEL|PROBLEM",
    .summary = "Bound a convolution's memory traffic, or price a model's splits and links",
    .details =
        "A PROBLEM, written as for 'pleat conv', gets its lower bounds and pleat's tiling. A\n"
        "MODEL gets the time, bytes and memory of a training step under each split, and the\n"
        "bandwidth that it needs. With --params and --flops-per-sample, MODEL is only a name.\n"
        "--calibrate also times a few steps of one rank's share. The advice lists the flags that\n"
        "would pay, with their gain. With --data, the model is fitted to it as in training.\n",
    .example = "pleat plan resnet50 --ranks 64 --batch 2048 --link-gbps 10 --report plan.html",
    .max_operands = 1,
    .flags =
        " batch size parallel batchnorm overlap gradients report ranks fast-memory calibrate flops "
        "efficiency memory-bandwidth memory link-gbps latency-us node-ranks node-gbps "
        "node-latency-us params flops-per-sample activation-bytes gradient-bytes "
        "micro-batches exchange-share data task alpha patch width loss ",
    .run = run,
};
