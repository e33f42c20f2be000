/* No command writes over one of its inputs, one output over another, or a result over a model. */
#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli.h"

static bool has_role(const named_file *file, const char *role)
{
    return strcmp(file->role, role) == 0;
}

/* Whether the output is what this same flag wrote before. No data set reads such a file, so it may
 * lie in an input's folder. */
static bool is_earlier_output(const named_file *output)
{
    static const struct {
        const char *role;
        long offset;
        const char *mark;
    } kinds[] = {{"--report", 0, "<!doctype html>"},
                 {"--logits", 0, "\x93NUMPY"},
                 {"--embeddings", 0, "\x93NUMPY"},
                 {"--csv", 0, "input,index,"},
                 {"--out", 8, "{\""}};
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        if (has_role(output, kinds[i].role))
            return file_has_at(output->path, kinds[i].offset, kinds[i].mark);
    return has_role(output, "--log") && is_training_log(output->path);
}

/* The folders through which a search came, by their real paths. */
typedef struct trail {
    const struct trail *back;
    const char *folder;
} trail;

/* A link may lead to a folder that the search is in already. */
static bool leads_back(const char *folder, const trail *t)
{
    const size_t length = strlen(folder);
    for (; t; t = t->back)
        if (strncmp(t->folder, folder, length) == 0 &&
            (length == 1 || t->folder[length] == '/' || t->folder[length] == '\0'))
            return true;
    return false;
}

/* Searches the folder in `path` as data sets do: through links, and past hidden names. On success
 * `path` is that of the file. */
static bool find_under(char path[static PATH_MAX], const struct stat *wanted, const trail *back)
{
    char *real = realpath(path, NULL);
    DIR *folder = real && !leads_back(real, back) ? opendir(path) : NULL;
    const size_t length = strlen(path);
    bool found = false;
    for (const struct dirent *entry; folder && !found && (entry = readdir(folder));) {
        struct stat file;
        if (entry->d_name[0] == '.' || fstatat(dirfd(folder), entry->d_name, &file, 0) != 0 ||
            snprintf(path + length, PATH_MAX - length, "%s%s", path[length - 1] == '/' ? "" : "/",
                     entry->d_name) >= (int)(PATH_MAX - length))
            continue;
        found = S_ISDIR(file.st_mode)
                    ? find_under(path, wanted, &(trail){back, real})
                    : file.st_dev == wanted->st_dev && file.st_ino == wanted->st_ino;
    }
    if (folder)
        closedir(folder);
    free(real);
    return found;
}

static pleat_status check_not_inside(const named_file *output, const named_file *input,
                                     pleat_error *error)
{
    struct stat folder, file;
    if (stat(input->path, &folder) != 0 || !S_ISDIR(folder.st_mode) ||
        stat(output->path, &file) != 0 || !S_ISREG(file.st_mode) || is_earlier_output(output))
        return PLEAT_OK;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", input->path);
    return find_under(path, &file, NULL)
               ? FAILURE(
                     error, PLEAT_ERROR_ARGUMENT,
                     "%s would replace %.800s, which is in the folder of %s; give it another name",
                     output->role, path, input->role)
               : PLEAT_OK;
}

/* A checkpoint may also be named as the model that its run goes on from. */
static bool is_resumed(const arguments *args, const named_file *output, const named_file *input)
{
    return args->resume && has_role(output, "--out") &&
           (has_role(input, "MODEL") || has_role(input, "--init"));
}

static pleat_status check_apart(const arguments *args, const named_file *output,
                                const named_file *other, pleat_error *error)
{
    if (is_same_file(output->path, other->path) && !is_resumed(args, output, other))
        return FAILURE(error, PLEAT_ERROR_ARGUMENT,
                       "%s and %s are the same file, %.800s; give %s another name", output->role,
                       other->role, other->path, output->role);
    return other->use == FILE_READ ? check_not_inside(output, other, error) : PLEAT_OK;
}

/* `named` is the output as it is in `args`. */
static pleat_status check_output(const arguments *args, const named_file *named, const char *path,
                                 pleat_error *error)
{
    named_file output = *named;
    output.path = path;
    for (const named_file *other = args->files; other < args->files + args->file_count; other++)
        if (other != named)
            TRY(check_apart(args, &output, other, error));
    return PLEAT_OK;
}

static pleat_status check_dump(const arguments *args, const named_file *folder, pleat_error *error)
{
    static const char *const splits[] = {"train", "val", "test"};
    for (int i = 0; i < 6; i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%s-%s.npy", folder->path, splits[i / 2],
                 i % 2 ? "labels" : "images");
        TRY(check_output(args, folder, path, error));
    }
    return PLEAT_OK;
}

static pleat_status check_no_model(const named_file *output, pleat_error *error)
{
    return saved_model_at(output->path) == NO_MODEL
               ? PLEAT_OK
               : FAILURE(error, PLEAT_ERROR_ARGUMENT,
                         "%s would replace the model %.800s; give it another name", output->role,
                         output->path);
}

/* A table of labels has the same ending as one of predictions. */
static pleat_status check_nothing_lost(const arguments *args, const named_file *output,
                                       pleat_error *error)
{
    struct stat file;
    if (args->overwrite || !(has_role(output, "--csv") || has_role(output, "--embeddings")) ||
        stat(output->path, &file) != 0 || !S_ISREG(file.st_mode) || file.st_size == 0 ||
        is_earlier_output(output))
        return PLEAT_OK;
    return FAILURE(error, PLEAT_ERROR_ARGUMENT,
                   "%s would replace %.800s, which is no earlier result of it; give it another "
                   "name, or pass --overwrite",
                   output->role, output->path);
}

static bool is_result(const command *cmd, const named_file *file)
{
    return cmd->names_results && (has_role(file, "--out") || has_role(file, "--overlay"));
}

/* It may be a folder, and scan_guard.c knows which files in a folder of inputs are read. */
static pleat_status check_results(const arguments *args, const named_file *output,
                                  pleat_error *error)
{
    for (const named_file *other = args->files; other < args->files + args->file_count; other++)
        if (other != output && is_regular_file(other->path))
            TRY(check_apart(args, output, other, error));
    return check_no_model(output, error);
}

pleat_status check_files(const command *cmd, const arguments *args, pleat_error *error)
{
    for (const named_file *file = args->files; file < args->files + args->file_count; file++) {
        if (file->use == FILE_DUMP_FOLDER)
            TRY(check_dump(args, file, error));
        if (file->use == FILE_WRITTEN && is_result(cmd, file)) {
            TRY(check_results(args, file, error));
        } else if (file->use == FILE_WRITTEN) {
            TRY(check_output(args, file, file->path, error));
            if (!cmd->saves_model || !has_role(file, "--out"))
                TRY(check_no_model(file, error));
            TRY(check_nothing_lost(args, file, error));
            TRY(pleat_file_check_writable(file->path, error));
        }
    }
    return PLEAT_OK;
}

pleat_status check_model_files(const arguments *args, const pleat_model *model, pleat_error *error)
{
    const pleat_model_info *info = pleat_model_get_info(model);
    for (const named_file *file = args->files; file < args->files + args->file_count; file++)
        for (int64_t i = 0; file->use == FILE_WRITTEN && i < info->files; i++)
            TRY(check_apart(args, file, &(named_file){"MODEL", info->file_paths[i], FILE_READ},
                            error));
    return PLEAT_OK;
}

bool writes_files(const arguments *args)
{
    for (int i = 0; i < args->file_count; i++)
        if (args->files[i].use != FILE_READ)
            return true;
    return false;
}
