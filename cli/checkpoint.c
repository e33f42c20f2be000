/* Where a training run saves, so that no other run's model is lost. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli.h"

/* Of a regular file's size and both its ends; else 0. Times and inodes would not do: a network
 * file system reports them late, and users touch files to keep them from a purge. */
static uint64_t fingerprint_of(const char *path)
{
    enum { END_BYTES = 16384 };
    struct stat file;
    if (!launch_leads() || !is_regular_file(path))
        return 0;
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 1;
    const off_t size = fstat(fd, &file) == 0 ? file.st_size : 0,
                offsets[] = {0, size > END_BYTES ? size - END_BYTES : 0};
    uint64_t hash = (uint64_t)size;
    for (int end = 0; end < 2; end++) {
        unsigned char bytes[END_BYTES];
        const ssize_t length = pread(fd, bytes, sizeof bytes, offsets[end]);
        for (ssize_t i = 0; i < length; i++)
            hash = hash * 1000003 + bytes[i];
    }
    close(fd);
    return hash << 1 | 1;
}

pleat_status checkpoint_start(checkpoint *c, const arguments *args, pleat_error *error)
{
    *c = (checkpoint){.out = args->out};
    if (!c->out)
        return PLEAT_OK;
    snprintf(c->path.chars, sizeof c->path.chars, "%s", c->out);
    c->is_stream =
        launch_any(launch_leads() && access(c->out, F_OK) == 0 && !is_regular_file(c->out));
    c->fingerprint = fingerprint_of(c->out);
    c->holds_old_model = launch_any(c->fingerprint != 0) && !args->resume;
    if (c->holds_old_model && !args->overwrite)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT,
                       "%.800s exists; --resume goes on from it, and --overwrite replaces it",
                       c->out);
    return PLEAT_OK;
}

static printable_text free_path_beside(const checkpoint *c, const char *word)
{
    const int number = launch_largest(launch_leads() ? free_path_number(c->out, word) : 0);
    return numbered_path(c->out, word, number);
}

static void move_beside(checkpoint *c)
{
    c->path = free_path_beside(c, "new");
    c->fingerprint = 0;
    c->step = c->kept_step = 0;
}

static bool is_taken(const checkpoint *c)
{
    const uint64_t now = fingerprint_of(c->path.chars);
    return launch_any(now != 0 && now != c->fingerprint);
}

pleat_status checkpoint_save(checkpoint *c, pleat_context *context, const pleat_model *model,
                             bool cut_short, pleat_error *error)
{
    if (cut_short && c->holds_old_model)
        move_beside(c);
    pleat_save_options options;
    pleat_save_options_init(&options, sizeof options);
    pleat_status status;
    do {
        if (is_taken(c)) {
            move_beside(c);
            c->out_was_taken = true;
            notice("another program has written %s, so this run saves to %s", c->out,
                   c->path.chars);
        }
        options.keep_existing = !launch_any(launch_leads() && is_regular_file(c->path.chars));
        status = pleat_model_save(context, model, c->path.chars, &options, error);
    } while (status == PLEAT_ERROR_IO && is_taken(c));
    TRY(status);
    c->fingerprint = fingerprint_of(c->path.chars);
    c->step = pleat_model_get_info(model)->step;
    c->kept_step = pleat_model_get_info(model)->kept_step;
    c->holds_old_model = false;
    return PLEAT_OK;
}

pleat_status checkpoint_save_best(const checkpoint *c, pleat_context *context,
                                  const pleat_model *model, printable_text *path,
                                  pleat_error *error)
{
    pleat_save_options options;
    pleat_save_options_init(&options, sizeof options);
    options.keep_existing = 1;
    *path = free_path_beside(c, "best");
    return pleat_model_save(context, model, path->chars, &options, error);
}
