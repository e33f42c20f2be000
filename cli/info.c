#include <stdio.h>
#include <string.h>

#include "cli.h"

static json_t *json_ranks(const pleat_context *context)
{
    json_t *ranks = json_array();
    for (int rank = 0; rank < pleat_context_ranks(context); rank++)
        json_array_append_new(ranks, json_text(pleat_context_placement(context, rank)));
    return ranks;
}

static void add_device(void *devices, const char *name, const char *about)
{
    json_array_append_new(devices, json_string(name));
}

static json_t *json_devices(void)
{
    json_t *devices = json_array();
    pleat_device_list(add_device, devices);
    return devices;
}

static void print_device(void *user, const char *name, const char *about)
{
    printf("device        %-9s %s\n", name, printable(about).chars);
}

/* A GPU compiles its kernels on first use, so only a run shows that it works. */
static pleat_status try_device(pleat_context *context, pleat_error *error)
{
    pleat_conv_problem problem;
    pleat_conv_problem_init(&problem, sizeof problem);
    TRY(pleat_conv_problem_parse("n=1,c=1,h=1,w=2,k=1,r=1,s=2", &problem, error));
    pleat_conv_options options;
    pleat_conv_options_init(&options, sizeof options);
    options.algo = "direct-32x32";
    pleat_conv_plan *plan;
    TRY(pleat_conv_plan_create(context, &problem, PLEAT_FORWARD, &options, &plan, error));
    float y = 0, *workspace = NULL;
    pleat_status status =
        pleat_device_alloc(context, pleat_conv_plan_workspace(plan) / 4, &workspace, error);
    if (status == PLEAT_OK)
        status = pleat_conv_forward(plan, 1, (float[]){2, 3}, (float[]){5, 7}, NULL, &y, workspace,
                                    error);
    pleat_device_free(context, workspace);
    pleat_conv_plan_destroy(plan);
    return status != PLEAT_OK || y == 2 * 5 + 3 * 7
               ? status
               : FAILURE(error, PLEAT_ERROR_DEVICE, "device %s computes 2*5 + 3*7 as %g",
                         pleat_context_device(context), y);
}

static pleat_status run(const arguments *args, pleat_context *context, pleat_error *error)
{
    const bool on_gpu = strcmp(pleat_context_device(context), "cpu") != 0;
    if (on_gpu)
        TRY(try_device(context, error));
    const double peak =
        pleat_context_measure_peak(context, real_given_or(args->seconds, 0.05)) / 1e9;
    const char *cache = pleat_context_cache_dir(context);
    const char *mpi = launch_library();
    if (args->json)
        return print_json(json_pack("{s:s, s:s, s:i, s:b, s:o, s:o, s:o, s:o}", "version",
                                    pleat_version(), "isa", pleat_context_isa(context), "threads",
                                    (int)pleat_context_threads(context), "mpi", mpi != NULL,
                                    "ranks", json_ranks(context), "devices", json_devices(),
                                    "peak_gflops", json_number(peak), "cache", json_text(cache)),
                          error);
    printf("version       %s\n", pleat_version());
    printf("isa           %s\n", pleat_context_isa(context));
    printf("threads       %d\n", (int)pleat_context_threads(context));
    printf("fma peak      %.0f GFLOP/s, measured\n", peak);
    printf("mpi           %s\n", mpi ? mpi : "no");
    for (int rank = 0; rank < pleat_context_ranks(context); rank++)
        printf("rank %-8d %s\n", rank, printable(pleat_context_placement(context, rank)).chars);
    pleat_device_list(print_device, NULL);
    if (on_gpu)
        printf("checked       %s compiles and runs a convolution\n", pleat_context_device(context));
    printf("tuning cache  %s\n", cache[0] ? printable(cache).chars : "none");
    return PLEAT_OK;
}

const command info_command = {
    .name = "info",
    .operands = "",
    .summary = "Show what this build has, and what it would use on this machine",
    .details = "PLEAT_ISA=portable|avx2|avx512|neon caps the instruction set of every command.\n",
    .example = "pleat info --json",
    .flags = " seconds all-ranks ",
    .run = run,
};
