/* guard.c's checks for the results of `predict --out`, whose names come from the scans. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "windows.h"

/* A file that exists is known by its inode, and one that does not by its path. */
typedef struct {
    dev_t device;
    ino_t inode;
    const char *path;
    const scan_job *job;
    bool is_written;
} claim;

typedef struct {
    claim *items;
    int64_t count;
} claim_list;

static void add_claim(claim_list *claims, const char *path, const scan_job *job, bool is_written)
{
    struct stat file;
    if (!path)
        return;
    const bool exists = stat(path, &file) == 0;
    claims->items[claims->count++] =
        (claim){exists ? file.st_dev : 0, exists ? file.st_ino : 0, path, job, is_written};
}

static int compare_files(const claim *a, const claim *b)
{
    return a->device != b->device ? (a->device > b->device) - (a->device < b->device)
           : a->inode != b->inode ? (a->inode > b->inode) - (a->inode < b->inode)
           : a->inode             ? 0
                                  : strcmp(a->path, b->path);
}

static int by_file_with_readers_first(const void *left, const void *right)
{
    const claim *a = left, *b = right;
    const int order = compare_files(a, b);
    return order                            ? order
           : a->is_written != b->is_written ? a->is_written - b->is_written
                                            : (a->job > b->job) - (a->job < b->job);
}

static pleat_status refuse_clash(const claim *first, const claim *second, pleat_error *error)
{
    if (!first->is_written)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT,
                       "a result would replace the input %.800s; give --out another name",
                       first->path);
    return FAILURE(error, PLEAT_ERROR_ARGUMENT,
                   "the results of %.300s and %.300s would both be %.300s; predict them into "
                   "different folders",
                   first->job->input.files[0], second->job->input.files[0], first->path);
}

static pleat_status check_apart(const scan_jobs *jobs, pleat_error *error)
{
    int64_t files = 1;
    for (int64_t i = 0; i < jobs->count; i++)
        files += jobs->items[i].input.file_count + 2;
    claim_list claims = {calloc((size_t)files, sizeof(claim)), 0};
    if (!claims.items)
        return OUT_OF_MEMORY(error, "the list of scans");
    for (const scan_job *job = jobs->items; job < jobs->items + jobs->count; job++) {
        for (int64_t i = 0; i < job->input.file_count; i++)
            add_claim(&claims, job->input.files[i], job, false);
        add_claim(&claims, job->result, job, true);
        add_claim(&claims, job->overlay, job, true);
    }
    qsort(claims.items, (size_t)claims.count, sizeof(claim), by_file_with_readers_first);
    pleat_status status = PLEAT_OK;
    for (const claim *c = claims.items + 1; c < claims.items + claims.count && !status; c++)
        if (c->is_written && compare_files(c - 1, c) == 0)
            status = refuse_clash(c - 1, c, error);
    free(claims.items);
    return status;
}

/* True masks have their scans' names too, so somebody's work may lie under a result's. */
static pleat_status check_replacement(const arguments *args, const char *flag, const char *path,
                                      pleat_error *error)
{
    struct stat file;
    if (!path || stat(path, &file) != 0 || !S_ISREG(file.st_mode) || file.st_size == 0)
        return PLEAT_OK;
    if (saved_model_at(path) != NO_MODEL)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT,
                       "%s would replace the model %.800s; give it another name", flag, path);
    return args->overwrite || pleat_file_is_result(path)
               ? PLEAT_OK
               : FAILURE(error, PLEAT_ERROR_ARGUMENT,
                         "%s would replace %.800s, which is no earlier result; give it another "
                         "name, or pass --overwrite",
                         flag, path);
}

/* Makes the folders from `given` on down. */
static pleat_status make_room(const char *given, char *path, pleat_error *error)
{
    for (char *slash = names_a_folder(given) ? strchr(path + 1, '/') : NULL; slash;
         slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        const pleat_status status =
            is_folder(path) || mkdir(path, 0777) == 0 || errno == EEXIST
                ? PLEAT_OK
                : FAILURE(error, PLEAT_ERROR_IO, "%s: cannot create: %s", path, strerror(errno));
        *slash = '/';
        TRY(status);
    }
    return pleat_file_check_writable(path, error);
}

pleat_status check_scan_jobs(const arguments *args, const scan_jobs *jobs, pleat_error *error)
{
    const scan_job *end = jobs->items + jobs->count;
    TRY(check_apart(jobs, error));
    for (const scan_job *job = jobs->items; job < end; job++) {
        TRY(check_replacement(args, "--out", job->result, error));
        TRY(check_replacement(args, "--overlay", job->overlay, error));
        if (job->overlay && is_same_file(job->overlay, job->result))
            return FAILURE(
                error, PLEAT_ERROR_ARGUMENT,
                "--out and --overlay are the same file, %.800s; give --overlay another name",
                job->result);
    }
    for (const scan_job *job = jobs->items; job < end; job++) {
        if (job->result)
            TRY(make_room(args->out, job->result, error));
        if (job->overlay)
            TRY(make_room(args->overlay, job->overlay, error));
    }
    return PLEAT_OK;
}
