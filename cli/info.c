#include <stdio.h>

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

static pleat_status run(const arguments *args, pleat_context *context, pleat_error *error)
{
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
