/* Ranks that were given different commands, flags or files stop before any work. */
#include <string.h>
#include <unistd.h>

#include "flags.h"

/* These suit a rank to its host, and change nothing that the ranks must agree on. */
static bool is_each_ranks_own(const flag *f)
{
    static const char *const names[] = {"threads", "device", "workspace", "verbose"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strcmp(f->name, names[i]) == 0)
            return true;
    return false;
}

/* Each host may keep its copy of an input under another name. */
static pleat_status check_flag(pleat_context *context, const flag *f, const char *typed,
                               pleat_error *error)
{
    char subject[32];
    snprintf(subject, sizeof subject, "--%s", f->name);
    const bool has_value = f->kind != SWITCH && f->kind != INPUT;
    return pleat_ranks_check_same(context, subject,
                                  !typed      ? "not given"
                                  : has_value ? typed
                                              : "given",
                                  error);
}

static bool exists_as_input(const arguments *args, const char *operand)
{
    for (const named_file *file = args->files; file < args->files + args->file_count; file++)
        if (file->path == operand)
            return access(operand, F_OK) == 0;
    return false;
}

static pleat_status check_operands(pleat_context *context, const command *cmd,
                                   const arguments *args, pleat_error *error)
{
    char count[16];
    snprintf(count, sizeof count, "%d", args->operand_count);
    TRY(pleat_ranks_check_same(context, "the number of operands", count, error));
    for (int i = 0; i < args->operand_count; i++)
        if (launch_any(!exists_as_input(args, args->operands[i])))
            TRY(pleat_ranks_check_same(context, cmd->operands, args->operands[i], error));
    return PLEAT_OK;
}

pleat_status check_same_job(pleat_context *context, const command *cmd, const arguments *args,
                            pleat_error *error)
{
    if (pleat_context_ranks(context) == 1)
        return PLEAT_OK;
    TRY(pleat_ranks_check_same(context, "the command", cmd->name, error));
    for (const flag *f = flags; f->name; f++)
        if (takes_flag(cmd, f) && !is_each_ranks_own(f))
            TRY(check_flag(context, f, args->typed[f - flags], error));
    return check_operands(context, cmd, args, error);
}

pleat_status check_same_inputs(pleat_context *context, const arguments *args, pleat_error *error)
{
    for (const named_file *file = args->files; file < args->files + args->file_count; file++)
        if (file->use == FILE_READ)
            TRY(pleat_ranks_check_file(context, file->path, error));
    return PLEAT_OK;
}
