#include "comm/sameness.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/arith.h"
#include "base/content_hash.h"
#include "base/hash.h"

enum { FILES_AT_ONCE = 512 };

static uint64_t hash_text(const char *text)
{
    return hash_bytes(HASH_START, text, strlen(text));
}

/* `mark` stands for what is compared, and `text` describes it. */
static text_difference find_difference(const comm *group, uint64_t mark, const char *text)
{
    text_difference found = {0};
    uint64_t leaders = mark;
    comm_broadcast(group, &leaders, sizeof leaders, 0);
    int64_t from_end = mark != leaders ? group->size - group->rank : 0;
    comm_all_reduce(group, &from_end, 1, MAX_INT64);
    if (from_end == 0)
        return found;
    found.rank = group->size - (int)from_end;
    snprintf(found.leaders, sizeof found.leaders, "%s", text);
    snprintf(found.others, sizeof found.others, "%s", text);
    comm_broadcast(group, found.leaders, sizeof found.leaders, 0);
    comm_broadcast(group, found.others, sizeof found.others, found.rank);
    return found;
}

text_difference comm_find_difference(const comm *group, const char *text)
{
    return find_difference(group, hash_text(text), text);
}

pleat_status comm_check_same(const comm *group, const char *subject, const char *text,
                             pleat_error *error)
{
    const text_difference d = comm_find_difference(group, text);
    return d.rank == 0 ? PLEAT_OK
                       : FAIL(error, PLEAT_ERROR_ARGUMENT,
                              "the ranks differ in %s: %s on rank 0, but %s on rank %d", subject,
                              d.leaders, d.others, d.rank);
}

pleat_status comm_check_same_number(const comm *group, const char *subject, double value,
                                    pleat_error *error)
{
    char text[32];
    snprintf(text, sizeof text, "%.15g", value);
    return comm_check_same(group, subject, text, error);
}

comm comm_split_by_file(const comm *world, const char *path)
{
    comm host = comm_split(world, SAME_NODE);
    struct stat file;
    const uint64_t identity = host.size > 1 && path && stat(path, &file) == 0
                                  ? hash_word(hash_word(HASH_START, file.st_dev), file.st_ino)
                                  : (uint64_t)host.rank;
    const comm sharers = comm_split(&host, (int)(identity % INT32_MAX));
    comm_free(&host);
    return sharers;
}

/* Stands for something about a file. It is 0 for whatever is no regular file. */
typedef uint64_t file_mark(const char *path);

/* The same on all hosts that mount one file system, whose device numbers need not be. */
static uint64_t mark_identity(const char *path)
{
    struct stat file;
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return 0;
    const uint64_t place = hash_word(hash_word(HASH_START, file.st_ino), (uint64_t)file.st_size),
                   second = hash_word(place, (uint64_t)file.st_mtim.tv_sec);
    return hash_word(second, (uint64_t)file.st_mtim.tv_nsec) | 1;
}

static uint64_t mark_content(const char *path)
{
    FILE *file = mark_identity(path) ? fopen(path, "rbe") : NULL;
    if (!file)
        return 0;
    uint64_t hash = HASH_START;
    char piece[32 * KIB];
    for (size_t size; (size = fread(piece, 1, sizeof piece, file)) > 0;)
        hash = hash_content(hash, piece, size);
    fclose(file);
    return hash | 1;
}

/* Some files of a list, and which of them may yet differ between the ranks. */
typedef struct {
    char *const *paths;
    int64_t count;
    bool in_doubt[FILES_AT_ONCE];
    uint64_t marks[FILES_AT_ONCE];
} comparison;

/* Leaves in doubt the files whose marks differ, and returns the first of them, or -1. */
static int64_t compare_marks(const comm *world, comparison *c)
{
    int64_t most[2 * FILES_AT_ONCE], first = -1;
    for (int64_t i = 0; i < c->count; i++) {
        most[2 * i] = (int64_t)c->marks[i];
        most[2 * i + 1] = ~most[2 * i];
    }
    comm_all_reduce(world, most, 2 * c->count, MAX_INT64);
    for (int64_t i = c->count - 1; i >= 0; i--) {
        c->in_doubt[i] = most[2 * i] != ~most[2 * i + 1];
        first = c->in_doubt[i] ? i : first;
    }
    return first;
}

/* The ranks that see the same files take them in turn. */
static void take_marks(const comm *sharers, file_mark *mark, comparison *c)
{
    for (int64_t i = 0; i < c->count; i++)
        c->marks[i] = c->in_doubt[i] && i % sharers->size == sharers->rank ? mark(c->paths[i]) : 0;
    comm_all_reduce(sharers, c->marks, c->count, SUM_INT64);
}

static pleat_status check_contents(const comm *world, const comm *sharers, char *const *paths,
                                   int64_t count, pleat_error *error)
{
    comparison c = {.paths = paths, .count = count};
    memset(c.in_doubt, true, sizeof c.in_doubt);
    take_marks(sharers, mark_identity, &c);
    if (compare_marks(world, &c) < 0)
        return PLEAT_OK;
    take_marks(sharers, mark_content, &c);
    const int64_t i = compare_marks(world, &c);
    if (i < 0)
        return PLEAT_OK;
    char state[32] = "no file to read", text[sizeof((text_difference *)0)->others];
    struct stat file;
    if (c.marks[i] && stat(paths[i], &file) == 0)
        snprintf(state, sizeof state, "%" PRId64 " bytes", (int64_t)file.st_size);
    snprintf(text, sizeof text, "%.360s (%s)", paths[i], state);
    const text_difference d = find_difference(world, c.marks[i], text);
    return FAIL(error, PLEAT_ERROR_DATA,
                "the ranks' files differ: %s on rank 0 is not the same as %s on rank %d; give all "
                "the same copy",
                d.leaders, d.others, d.rank);
}

/* Of file `index`, without the root; empty past the end of the list. */
static const char *name_under(const char *root, const name_list *files, int64_t index)
{
    const char *path = index < files->count ? files->items[index] : "";
    if (strncmp(path, root, strlen(root)) == 0)
        path += strlen(root);
    return path + strspn(path, "/");
}

static pleat_status check_names(const comm *world, const char *root, const name_list *files,
                                range some, pleat_error *error)
{
    comparison c = {.count = range_size(some)};
    for (int64_t i = 0; i < c.count; i++)
        c.marks[i] =
            hash_text(name_under(root, files, some.first + i)) + (some.first + i < files->count);
    const int64_t i = compare_marks(world, &c), index = some.first + i;
    if (i < 0)
        return PLEAT_OK;
    const text_difference d = find_difference(
        world, c.marks[i], index < files->count ? files->items[index] : "no further file");
    return FAIL(error, PLEAT_ERROR_DATA,
                "the ranks' files differ: rank 0 finds %s where rank %d finds %s; give all the "
                "same copy",
                d.leaders, d.rank, d.others);
}

pleat_status comm_check_same_files(const comm *world, const char *root, const name_list *files,
                                   pleat_error *error)
{
    int64_t most = files->count;
    comm_all_reduce(world, &most, 1, MAX_INT64);
    if (world->size == 1 || most == 0)
        return PLEAT_OK;
    const int64_t blocks = ceil_div(most, FILES_AT_ONCE);
    for (int64_t i = 0; i < blocks; i++)
        TRY(check_names(world, root, files, block_range(i, FILES_AT_ONCE, most), error));
    comm sharers = comm_split_by_file(world, root);
    pleat_status status = PLEAT_OK;
    for (int64_t i = 0; i < blocks && status == PLEAT_OK; i++) {
        const range some = block_range(i, FILES_AT_ONCE, most);
        status =
            check_contents(world, &sharers, files->items + some.first, range_size(some), error);
    }
    comm_free(&sharers);
    return status;
}

pleat_status comm_check_same_file(const comm *world, const char *path, pleat_error *error)
{
    char *item = (char *)path;
    return comm_check_same_files(world, path, &(name_list){&item, 1, 1}, error);
}
