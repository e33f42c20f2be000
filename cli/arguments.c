/* A command's words become its `arguments`, through getopt_long. */
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "flags.h"

/* What getopt_long returns. FIRST_FLAG + i is row i of `flags`. */
enum { OPERAND = 1, VALUE_MISSING = ':', FIRST_FLAG = 256 };

/* A switch may be given a value here, so that set_flag can say that it takes none. */
static void list_options(const command *cmd, struct option *options)
{
    for (int i = 0; flags[i].name; i++)
        if (takes_flag(cmd, &flags[i]))
            *options++ = (struct option){
                flags[i].name, flags[i].kind == SWITCH ? optional_argument : required_argument,
                NULL, FIRST_FLAG + i};
}

/* The flag is the first `length` bytes of `word`. */
static pleat_status refuse_flag(const command *cmd, const char *word, int length,
                                pleat_error *error)
{
    char typed[64];
    snprintf(typed, sizeof typed, "%.*s", length, word);
    suggestion nearest = {0};
    for (const flag *f = flags; f->name; f++)
        if (takes_flag(cmd, f))
            suggestion_consider(&nearest, typed + strspn(typed, "-"), f->name);
    if (nearest.name)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT, "%s has no flag %.*s; did you mean --%s?",
                       cmd->name, length, word, nearest.name);
    return FAILURE(error, PLEAT_ERROR_ARGUMENT, "%s has no flag %.*s; see 'pleat %s --help'",
                   cmd->name, length, word, cmd->name);
}

/* `found` is getopt_long's result for `word`. */
static pleat_status take_flag(const command *cmd, const char *word, int found, arguments *args,
                              pleat_error *error)
{
    const int row = (found == VALUE_MISSING ? optopt : found) - FIRST_FLAG;
    const int length = (int)strcspn(word, "=");
    if (row < 0)
        return refuse_flag(cmd, word, length, error);
    const flag *f = &flags[row];
    /* A script that abbreviated a flag could come to mean one of a later release. */
    if (length != 2 + (int)strlen(f->name))
        return FAILURE(error, PLEAT_ERROR_ARGUMENT, "%s has no flag %.*s; write --%s in full",
                       cmd->name, length, word, f->name);
    /* getopt_long would take the next flag for the value that was left out. */
    if (found == VALUE_MISSING || (optarg && !word[length] && strncmp(optarg, "--", 2) == 0))
        return FAILURE(error, PLEAT_ERROR_ARGUMENT, "%s needs a value: %s", word, f->value);
    args->typed[row] = optarg ? optarg : "";
    const char *wanted = set_flag(f, optarg, args);
    return wanted ? FAILURE(error, PLEAT_ERROR_ARGUMENT, "--%s takes %s, not '%s'", f->name, wanted,
                            optarg)
                  : PLEAT_OK;
}

static pleat_status take_words(const command *cmd, const struct option *options, int argc,
                               char **argv, arguments *args, pleat_error *error)
{
    /* '-' keeps the words in order, even under POSIXLY_CORRECT; ':' keeps getopt_long quiet. */
    for (int at = optind, found; (found = getopt_long(argc, argv, "-:", options, NULL)) != -1;
         at = optind) {
        if (found == OPERAND)
            args->operands[args->operand_count++] = optarg;
        else
            TRY(take_flag(cmd, argv[at], found, args, error));
    }
    for (int at = optind; at < argc; at++) /* those after -- */
        args->operands[args->operand_count++] = argv[at];
    return PLEAT_OK;
}

static const char *text_of(const flag *f, const arguments *args)
{
    return *(const char *const *)((const char *)args + f->offset);
}

static pleat_status check_complete(const command *cmd, const arguments *args, pleat_error *error)
{
    if (args->operand_count < cmd->min_operands)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT, "%s needs %s; see 'pleat %s --help'", cmd->name,
                       cmd->operands, cmd->name);
    if (args->operand_count > cmd->max_operands)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT, "unexpected '%s'; see 'pleat %s --help'",
                       args->operands[cmd->max_operands], cmd->name);
    for (const flag *f = flags; f->name; f++)
        if (needs_flag(cmd, f) && !text_of(f, args))
            return FAILURE(error, PLEAT_ERROR_ARGUMENT, "%s needs --%s %s", cmd->name, f->name,
                           f->value);
    return PLEAT_OK;
}

static bool names_a_file(const flag *f)
{
    return f->kind == INPUT || f->kind == OUTPUT || f->kind == DUMP;
}

static bool is_builtin_model(const char *name)
{
    for (int i = 0; pleat_model_builtin_name(i); i++)
        if (strcmp(name, pleat_model_builtin_name(i)) == 0)
            return true;
    return false;
}

/* Every operand may be read, but for a PASS, a PROBLEM and a built-in MODEL. */
static void list_files(const command *cmd, arguments *args)
{
    for (const flag *f = flags; f->name; f++) {
        const char *path = names_a_file(f) ? text_of(f, args) : NULL;
        if (!path)
            continue;
        named_file *file = &args->files[args->file_count++];
        snprintf(file->role, sizeof file->role, "--%s", f->name);
        file->path = path;
        file->use = f->kind == INPUT    ? FILE_READ
                    : f->kind == OUTPUT ? FILE_WRITTEN
                                        : FILE_DUMP_FOLDER;
    }
    const char *name = cmd->operands;
    for (int i = 0; i < args->operand_count; i++) {
        named_file file = {.path = args->operands[i], .use = FILE_READ};
        snprintf(file.role, sizeof file.role, "%.*s", (int)strcspn(name, " |."), name);
        if (strcmp(file.role, "PASS") != 0 && strcmp(file.role, "PROBLEM") != 0 &&
            !(strcmp(file.role, "MODEL") == 0 && is_builtin_model(file.path)))
            args->files[args->file_count++] = file;
        name = strchr(name, ' ') ? strchr(name, ' ') + 1 : name;
    }
}

void free_arguments(arguments *args)
{
    free(args->operands);
    free(args->files);
    free(args->typed);
}

pleat_status parse_arguments(const command *cmd, int argc, char **argv, arguments *args,
                             pleat_error *error)
{
    *args = (arguments){.operands = calloc((size_t)argc, sizeof(char *)),
                        .files = calloc((size_t)argc, sizeof(named_file)),
                        .typed = calloc(flag_rows, sizeof(char *))};
    for (const flag *f = flags; f->name; f++)
        clear_flag(f, args);
    struct option *options = calloc(flag_rows, sizeof *options);
    if (!args->operands || !args->files || !args->typed || !options) {
        free(options);
        return OUT_OF_MEMORY(error, "the arguments");
    }
    list_options(cmd, options);
    const pleat_status status = take_words(cmd, options, argc, argv, args, error);
    free(options);
    TRY(status);
    TRY(check_complete(cmd, args, error));
    list_files(cmd, args);
    return PLEAT_OK;
}
