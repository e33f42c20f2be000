/* Opening the models and data sets that flags name. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli.h"

pleat_status open_split(const arguments *args, pleat_context *context, pleat_split split,
                        pleat_dataset **data, pleat_error *error)
{
    pleat_dataset_options options;
    pleat_dataset_options_init(&options, sizeof options);
    options.split = split;
    options.skip_bad_files = args->skip_bad_files;
    options.folders_are_classes = args->folders_are_classes;
    return pleat_dataset_open(context, args->data, &options, data, error);
}

pleat_model_options model_options(const arguments *args, const pleat_dataset *data)
{
    pleat_model_options options;
    pleat_model_options_init(&options, sizeof options);
    options.data = data;
    options.seed = (uint64_t)given_or(args->seed, 0);
    options.standardize = args->standardize == NOT_GIVEN
                              ? PLEAT_STANDARDIZE_DEFAULT
                              : PLEAT_STANDARDIZE_CHANNEL + args->standardize;
    options.weights = args->init;
    options.parallel = args->parallel;
    options.batch = given_or(args->batch, 0);
    options.gradient_dtype = dtype_or(args->gradients, PLEAT_DTYPE_DEFAULT);
    memcpy(options.input, args->size, sizeof options.input);
    return options;
}

void take_rank_flags(const arguments *args, pleat_train_options *options)
{
    options->local_batchnorm = given_or(args->batchnorm, options->local_batchnorm);
    options->no_overlap = !given_or(args->overlap, 1);
    options->gradient_dtype = dtype_or(args->gradients, options->gradient_dtype);
}

pleat_status open_for_inference(const arguments *args, pleat_context *context,
                                const pleat_model_options *options, pleat_model **model,
                                pleat_error *error)
{
    TRY(pleat_model_open(context, args->operands[0], options, model, error));
    if (!pleat_model_get_info(*model)->trained)
        print_notice(NULL, "this model is untrained, and its weights are random; give the file "
                           "that 'pleat train --out' saved, or --init WEIGHTS");
    return args->classes ? pleat_model_load_class_names(*model, args->classes, error) : PLEAT_OK;
}

/* Returns the path's last name, or NULL if its folder does not exist. */
static const char *locate_folder(const char *path, struct stat *folder)
{
    const char *slash = strrchr(path, '/');
    char name[4096];
    snprintf(name, sizeof name, "%.*s.", slash ? (int)(slash + 1 - path) : 0, path);
    return stat(name, folder) != 0 ? NULL : slash ? slash + 1 : path;
}

bool is_same_file(const char *left, const char *right)
{
    struct stat a, b;
    if (stat(left, &a) == 0 && stat(right, &b) == 0)
        return S_ISREG(a.st_mode) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
    left = locate_folder(left, &a);
    right = locate_folder(right, &b);
    return left && right && strcmp(left, right) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

pleat_status read_whole_file(const char *path, char **text, size_t *size, pleat_error *error)
{
    *text = NULL;
    FILE *file = fopen(path, "rbe"), *copy = file ? open_memstream(text, size) : NULL;
    char chunk[65536];
    bool failed = !copy;
    while (!failed && !feof(file)) {
        const size_t got = fread(chunk, 1, sizeof chunk, file);
        failed = ferror(file) || fwrite(chunk, 1, got, copy) < got;
    }
    const int code = errno;
    if (file)
        fclose(file);
    if (copy && fclose(copy) == 0 && !failed)
        return PLEAT_OK;
    free(*text);
    *text = NULL;
    return FAILURE(error, PLEAT_ERROR_IO, "%s: cannot read: %s", path, strerror(code));
}
