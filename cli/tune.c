#include <inttypes.h>
#include <stdio.h>

#include "cli.h"

static pleat_status tune_problem(const arguments *args, pleat_context *context, json_t *results,
                                 pleat_error *error)
{
    pleat_conv_problem problem;
    TRY(read_problem(args->operands[0], &problem, NULL, error));
    for (pleat_pass pass = PLEAT_FORWARD; pass <= PLEAT_GRAD_WEIGHT; pass++) {
        pleat_conv_plan *plan;
        TRY(plan_pass(args, context, &problem, pass, PLEAT_NHWC, &plan, error));
        json_object_set_new(results, pass_keys[pass],
                            json_pack("{s:s}", "algo", pleat_conv_plan_algo(plan)));
        if (!args->json)
            printf("%-12s %s\n", pass_keys[pass], pleat_conv_plan_algo(plan));
        pleat_conv_plan_destroy(plan);
    }
    return PLEAT_OK;
}

static int stop_at_once(void *user, const pleat_progress *progress)
{
    return 1;
}

/* Setting up the first step, and then an evaluation, plans every layer. */
static pleat_status tune_model(const arguments *args, pleat_context *context, json_t *results,
                               pleat_error *error)
{
    noise_run used;
    TRY(run_on_noise(args, context, stop_at_once, NULL, true, &used, error));
    const int64_t batch = used.batch;
    json_object_set_new(results, "batch", json_integer(batch));
    if (!args->json)
        printf("tuned for %s at batch %" PRId64 " on %d threads\n",
               args->inference ? "inference" : "training", batch,
               (int)pleat_context_threads(context));
    return PLEAT_OK;
}

static pleat_status run(const arguments *args, pleat_context *context, pleat_error *error)
{
    const char *folder = pleat_context_cache_dir(context);
    if (args->deterministic || args->tune_seconds == 0)
        print_notice(NULL, "the cost model chooses here, so nothing is measured or stored");
    json_t *results = json_pack("{s:o}", "cache", json_text(folder));
    pleat_status status =
        (is_problem(args->operands[0]) ? tune_problem : tune_model)(args, context, results, error);
    if (status == PLEAT_OK && args->json)
        status = print_json(json_incref(results), error);
    else if (status == PLEAT_OK)
        printf("tuning cache: %s\n", folder[0] ? printable(folder).chars : "none");
    json_decref(results);
    return status;
}

const command tune_command = {
    .name = "tune",
    .operands = "MODEL|PROBLEM",
    .summary = "Time the algorithms on this machine, and keep the fastest for later runs",
    .details =
        "On a CPU, other commands measure nothing: they take what was tuned, and else the cost\n"
        "model's choice. Results are kept in PLEAT_CACHE_DIR, or else under ~/.cache/pleat,\n"
        "for this device, thread count and workspace limit.\n",
    .example = "pleat tune n=32,c=64,h=56,w=56,k=64,r=3,s=3,pad=1 --verbose",
    .min_operands = 1,
    .max_operands = 1,
    .flags = " batch size inference freeze algo layout parallel ",
    .run = run,
};
