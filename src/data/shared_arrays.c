#include "data/shared_arrays.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/save.h"
#include "comm/sameness.h"
#include "data/answers.h"
#include "data/sources/array.h"

#define SHARED_FOLDER "/dev/shm"

/* The start of the file. Then come the labels, the groups, the rule, the names of the classes, the
 * answers, the companions each before its values, and the pixels, all at multiples of ALIGNMENT. */
typedef struct {
    pleat_dataset data; /* whose pointers only tell whether there is such an array */
    char format[16], split[16];
} file_head;

enum { ALIGNMENT = 64 };

typedef struct {
    int fd;
    int64_t size;
    int failure; /* an errno */
} file_writer;

/* With no file, it only counts. */
static void put(file_writer *w, const void *bytes, int64_t size)
{
    if (w->fd >= 0 && !w->failure)
        w->failure = write_all(w->fd, w->size, bytes, size);
    w->size += round_up(size, ALIGNMENT);
}

/* Gives up each piece once it is written, so that the host never holds the array twice. */
static void hand_over(file_writer *w, void *values, int64_t size)
{
    const int64_t piece = 16 * MIB, page = sysconf(_SC_PAGESIZE);
    for (int64_t done = 0; done < size; done += piece) {
        char *start = (char *)values + done;
        const int64_t bytes = min64(piece, size - done),
                      before_page = (int64_t)(-(uintptr_t)start % (uintptr_t)page);
        put(w, start, bytes);
        if (w->fd >= 0 && bytes - before_page >= page)
            madvise(start + before_page, (size_t)((bytes - before_page) / page * page),
                    MADV_DONTNEED);
    }
}

static int64_t companion_bytes(const pleat_dataset *data, const pleat_tensor *companion)
{
    return companion->values ? float_bytes(data->images.count * companion_floats(companion)) : 0;
}

/* The data set is of no more use once it has been written to a file. */
static void write_dataset(file_writer *w, const pleat_dataset *data)
{
    file_head head = {.data = *data};
    snprintf(head.format, sizeof head.format, "%s", data->format);
    snprintf(head.split, sizeof head.split, "%s", data->split ? data->split : "");
    put(w, &head, sizeof head);
    if (data->labels)
        put(w, data->labels, data->images.count * (int64_t)sizeof *data->labels);
    if (data->groups)
        put(w, data->groups, data->images.count * (int64_t)sizeof *data->groups);
    if (data->rule)
        put(w, data->rule, (int64_t)strlen(data->rule) + 1);
    for (int64_t i = 0; i < data->classes.count; i++)
        put(w, data->classes.items[i], (int64_t)strlen(data->classes.items[i]) + 1);
    int64_t sizes[3];
    answers_sizes(data, sizes);
    put(w, data->answers.starts, sizes[0]);
    put(w, data->answers.labels, sizes[1]);
    put(w, data->answers.numbers, sizes[2]);
    for (int i = 0; i < data->companion_count; i++) {
        put(w, &data->companions[i], sizeof(pleat_tensor));
        hand_over(w, data->companions[i].values, companion_bytes(data, &data->companions[i]));
    }
    hand_over(w, data->images.owned_pixels, data->images.count * array_sample_bytes(&data->images));
}

static void *take(char **at, int64_t size)
{
    void *taken = *at;
    *at += round_up(size, ALIGNMENT);
    return taken;
}

static pleat_status read_answers(pleat_task task, char **at, pleat_dataset *data,
                                 pleat_error *error)
{
    if (task == PLEAT_TASK_MULTILABEL)
        TRY(answers_alloc_lists(data, ((const int64_t *)*at)[data->images.count], error));
    if (task == PLEAT_TASK_REGRESSION)
        TRY(answers_alloc_numbers(data, error));
    void *const arrays[] = {data->answers.starts, data->answers.labels, data->answers.numbers};
    for (int i = 0; i < COUNT_OF(arrays); i++) {
        int64_t sizes[COUNT_OF(arrays)];
        answers_sizes(data, sizes); /* that of the labels is known once the starts are */
        if (arrays[i])
            memcpy(arrays[i], take(at, sizes[i]), (size_t)sizes[i]);
    }
    return PLEAT_OK;
}

/* The large arrays stay in the mapping, which the data set owns. */
static pleat_status read_dataset(pleat_dataset *data, pleat_error *error)
{
    char *at = data->mapping.start;
    const file_head *head = take(&at, sizeof *head);
    const pleat_dataset *from = &head->data;
    const int64_t count = from->images.count;
    memcpy(data->name, from->name, sizeof data->name);
    data->images = array_of(count, from->images.shape, from->images.type, NULL);
    data->stored_images = from->stored_images;
    data->is_undivided = from->is_undivided;
    data->has_training_part = from->has_training_part;
    data->format = head->format;
    data->split = from->split ? head->split : NULL;
    data->source_id = from->source_id;
    data->is_part = from->is_part;
    if (from->labels) {
        const int64_t bytes = count * (int64_t)sizeof *data->labels;
        TRY(dataset_alloc_labels(data, error));
        memcpy(data->labels, take(&at, bytes), (size_t)bytes);
    }
    if (from->groups) {
        const int64_t bytes = count * (int64_t)sizeof *data->groups;
        if (!(data->groups = memory_alloc(bytes)))
            return FAIL_MEMORY(error, bytes, data->name);
        memcpy(data->groups, take(&at, bytes), (size_t)bytes);
        memcpy(data->grouped_by, from->grouped_by, sizeof data->grouped_by);
    }
    if (from->rule && !(data->rule = strdup(take(&at, (int64_t)strlen(at) + 1))))
        return FAIL_MEMORY(error, KIB, data->name);
    for (int64_t i = 0; i < from->classes.count; i++)
        TRY(names_add(&data->classes, take(&at, (int64_t)strlen(at) + 1), error));
    TRY(read_answers(from->answers.task, &at, data, error));
    if (from->companion_count > 0 &&
        !(data->companions = memory_zeroed(from->companion_count, sizeof *data->companions)))
        return FAIL_MEMORY(error, KIB, data->name);
    for (; data->companion_count < from->companion_count; data->companion_count++) {
        pleat_tensor *companion = &data->companions[data->companion_count];
        *companion = *(const pleat_tensor *)take(&at, sizeof *companion);
        if (companion->values)
            companion->values = take(&at, companion_bytes(data, companion));
    }
    data->images.pixels = at;
    return PLEAT_OK;
}

/* The file loses its name while it is still empty, so that no kill can leave its memory taken.
 * Returns -1 on all ranks unless all have it open. */
static int open_together(const comm *sharers)
{
    char name[] = SHARED_FOLDER "/pleat-XXXXXX";
    int fd = sharers->rank == 0 ? mkstemp(name) : -1;
    const bool made = fd >= 0;
    comm_broadcast(sharers, name, sizeof name, 0);
    if (sharers->rank > 0)
        fd = open(name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    const bool failed = comm_any(sharers, fd < 0);
    if (made)
        unlink(name);
    if (failed && fd >= 0)
        close(fd);
    return failed ? -1 : fd;
}

static void unload(pleat_dataset *data)
{
    const pleat_dataset request = {
        .path = data->path, .options = data->options, .texts = data->texts};
    data->path = NULL;
    data->texts = (name_list){0};
    dataset_clear(data);
    *data = request;
}

/* What the first rank tells the others. */
typedef struct {
    pleat_error error; /* of loading */
    int64_t size;      /* of the file, or 0 if there is none */
    bool is_loaded;    /* it still holds a copy of its own */
} outcome;

static outcome publish(const pleat_context *context, int fd, pleat_dataset *data)
{
    file_writer count = {.fd = -1}, file = {.fd = fd};
    write_dataset(&count, data);
    struct statvfs room;
    if (fstatvfs(fd, &room) == 0 && room.f_blocks > 0 &&
        (double)count.size > (double)room.f_bavail * (double)room.f_frsize) {
        context_notice(context,
                       SHARED_FOLDER " has no room for the %.0f MiB of %s, so each rank holds a "
                                     "copy; enlarge it, as with 'docker run --shm-size'",
                       (double)count.size / MIB, data->name);
        return (outcome){.is_loaded = true};
    }
    write_dataset(&file, data);
    unload(data);
    return (outcome){.size = file.failure ? 0 : file.size};
}

/* The mapping is private, so that a rank that drops samples changes only its own pages. */
static pleat_status map_dataset(int fd, int64_t size, pleat_dataset *data, pleat_error *error)
{
    void *start =
        mmap(NULL, (size_t)size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, fd, 0);
    if (start == MAP_FAILED)
        return FAIL_MEMORY(error, size, "a data set");
    data->mapping.start = start;
    data->mapping.size = (size_t)size;
    return read_dataset(data, error);
}

pleat_status dataset_load_shared(const pleat_context *context, const char *path, array_loader *load,
                                 const void *user, pleat_dataset *data, pleat_error *error)
{
    comm sharers = comm_split_by_file(&context->world, path);
    const int fd = sharers.size > 1 ? open_together(&sharers) : -1;
    const bool leads = sharers.rank == 0;
    outcome told = {0};
    if (fd >= 0) {
        if (leads && (told.error.status = load(user, data, &told.error)) == PLEAT_OK)
            told = publish(context, fd, data);
        comm_broadcast(&sharers, &told, sizeof told, 0);
    }
    comm_free(&sharers);
    const pleat_status status = told.error.status != PLEAT_OK
                                    ? FAIL(error, told.error.status, "%s", told.error.message)
                                : told.size > 0           ? map_dataset(fd, told.size, data, error)
                                : leads && told.is_loaded ? PLEAT_OK
                                                          : load(user, data, error);
    if (fd >= 0)
        close(fd);
    return status;
}
