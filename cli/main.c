#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

static const command *const commands[] = {&train_command,  &eval_command,  &predict_command,
                                          &export_command, &data_command,  &conv_command,
                                          &filter_command, &bench_command, &tune_command,
                                          &plan_command,   &info_command,  NULL};

static void print_help(void)
{
    printf("Usage: pleat COMMAND [OPTIONS]\n\nFast convolution, and networks that "
           "classify, segment and restore images and volumes.\n\nCommands:\n");
    for (int i = 0; commands[i]; i++)
        printf("  %-9s%s\n", commands[i]->name, commands[i]->summary);
    printf("\nBuilt-in models:");
    for (int i = 0; pleat_model_builtin_name(i); i++)
        printf(" %s", pleat_model_builtin_name(i));
    printf("\n\nExample:\n  %s\n\n'pleat COMMAND --help' describes a command.\n",
           train_command.example);
}

static bool is_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static double rank_timeout(const arguments *args)
{
    return real_given_or(args->rank_timeout, 60);
}

static pleat_status run_together(const command *cmd, const arguments *args, pleat_context *context,
                                 pleat_error *error)
{
    TRY(check_same_job(context, cmd, args, error));
    if (rank_timeout(args) > 0)
        TRY(launch_watch(rank_timeout(args), error));
    TRY(check_same_inputs(context, args, error));
    return cmd->run(args, context, error);
}

static pleat_status run_in_context(const command *cmd, const arguments *args, pleat_error *error)
{
    pleat_context_options options;
    pleat_context_options_init(&options, sizeof options);
    options.threads = given_or(args->threads, 0);
    options.deterministic = args->deterministic;
    options.device = args->device;
    options.precision = args->precision;
    options.workspace_limit = given_or(args->workspace, options.workspace_limit);
    options.tune_seconds =
        real_given_or(args->tune_seconds, cmd == &tune_command ? 1 : options.tune_seconds);
    options.notice = print_notice;
    options.verbose = args->verbose;
    pleat_context *context;
    TRY(launch_context(&options, &context, error));
    const pleat_status status = run_together(cmd, args, context, error);
    pleat_context_destroy(context);
    return status;
}

/* Ranks start even on wrong usage, so that it is told once. */
static pleat_status start(const command *cmd, const arguments *args, pleat_status parsed,
                          pleat_error *error)
{
    if (cmd != &info_command || args->all_ranks)
        TRY(launch_start(writes_files(args), rank_timeout(args) > 0, error));
    else if (launch_alone())
        notice(
            "this is the first rank as it would run alone; --all-ranks starts MPI and lists all");
    TRY(parsed);
    return launch_agree(launch_leads() ? check_files(cmd, args, error) : PLEAT_OK, error);
}

static pleat_status refuse_command(const char *name, pleat_error *error)
{
    if (name[0] == '-')
        return FAILURE(error, PLEAT_ERROR_ARGUMENT,
                       "unknown flag '%s' before the command; flags follow it, as in 'pleat "
                       "COMMAND [OPTIONS]'",
                       name);
    suggestion nearest = {0};
    for (int i = 0; commands[i]; i++)
        suggestion_consider(&nearest, name, commands[i]->name);
    if (nearest.name)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT, "unknown command '%s'; did you mean %s?", name,
                       nearest.name);
    return FAILURE(error, PLEAT_ERROR_ARGUMENT, "unknown command '%s'; see 'pleat --help'", name);
}

/* argv[0] is the command's name. */
static pleat_status run_command(int argc, char **argv, bool help, pleat_error *error)
{
    const char *name = argv[0];
    const command *const *found = commands;
    while (*found && strcmp((*found)->name, name) != 0)
        found++;
    if (!*found)
        return refuse_command(name, error);
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
        help = help || is_help(argv[i]);
    if (help) {
        print_command_help(*found);
        return PLEAT_OK;
    }
    arguments args;
    const pleat_status parsed = parse_arguments(*found, argc, argv, &args, error);
    if (args.events)
        enable_events();
    pleat_status status = start(*found, &args, parsed, error);
    if (status == PLEAT_OK)
        status = run_in_context(*found, &args, error);
    free_arguments(&args);
    return status;
}

static pleat_status run(int argc, char **argv, pleat_error *error)
{
    if (argc < 2)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT, "no command given; see 'pleat --help'");
    const bool help = is_help(argv[1]) || strcmp(argv[1], "help") == 0;
    if (help && argc > 2)
        return run_command(1, argv + 2, true, error);
    if (help)
        print_help();
    else if (strcmp(argv[1], "--version") == 0)
        printf("pleat %s\n", pleat_version());
    else
        return run_command(argc - 1, argv + 1, false, error);
    return PLEAT_OK;
}

int main(int argc, char **argv)
{
    /* Past a file size limit, a write should fail and be cleaned up like any other. */
    signal(SIGXFSZ, SIG_IGN);
    prepare_streams();
    pleat_error error;
    pleat_status status = run(argc, argv, &error);
    if (status == PLEAT_OK)
        status = flush_output(&error);
    return launch_end(status, &error);
}
