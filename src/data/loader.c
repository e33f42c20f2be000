/* Helper threads work at the lowest priority, so they get the cores' idle moments and no more. One
 * may thus be kept waiting for long in the middle of an image, and the team must not wait with it.
 * So a helper renders into memory of its own, and hands the image in only if the run is still open.
 * loader_take closes the run, and the team renders whatever is missing, bad files included. */
#include "data/loader.h"

#include <sched.h>
#include <signal.h>
#ifdef __linux__
#include <linux/sched.h>
#include <sys/resource.h>
#endif

#include "base/memory.h"
#include "data/render.h"

enum { MAX_HELPERS = 16 };

typedef struct {
    loader *owner;
    pthread_t thread;
    float *image;
} helper;

struct loader {
    cpu_team cpu;
    sample_source source;
    int64_t target_floats; /* of each sample */
    helper helpers[MAX_HELPERS];
    int helper_count;
    float *taken; /* the images of the run before */

    pthread_mutex_t lock; /* guards what follows, while a run is open */
    pthread_cond_t wake;
    sample_run run;
    int64_t *indices;
    float *images;
    bool *done;
    int64_t next_to_read, next_to_render; /* places in the run; its count when there are no more */
    int64_t runs_closed;
    bool quit;
};

static void lower_priority(void)
{
#ifdef __linux__
    /* Linux keeps a nice value for each thread. */
    if (pthread_setschedparam(pthread_self(), SCHED_IDLE, &(struct sched_param){0}) != 0)
        setpriority(PRIO_PROCESS, 0, 19);
#endif
}

/* These two are called with the lock held, and release it while they work. */
static void read_next(loader *l)
{
    const data_source *images = &l->source.data->images;
    const int64_t index = l->indices[l->next_to_read++];
    pthread_mutex_unlock(&l->lock);
    images->kind->read_ahead(images, index);
    pthread_mutex_lock(&l->lock);
}

static void render_next(loader *l, float *image)
{
    const int64_t place = l->next_to_render++, runs_closed = l->runs_closed;
    const int64_t size = shape_values(l->source.shape);
    const sample_run one = {.first = l->indices[place], .count = 1, .epoch = l->run.epoch};
    const cpu_team alone = {.kernels = l->cpu.kernels, .threads = 1, .workers = 1};
    pthread_mutex_unlock(&l->lock);
    const pleat_status status = samples_render(&alone, &l->source, &one, NULL, image, NULL);
    pthread_mutex_lock(&l->lock);
    if (status == PLEAT_OK && l->runs_closed == runs_closed) {
        floats_copy(l->images + place * size, image, size);
        floats_copy(l->images + l->run.count * size + place * l->target_floats, image + size,
                    l->target_floats);
        l->done[place] = true;
    }
}

static void *help(void *argument)
{
    const helper *self = argument;
    loader *l = self->owner;
    lower_priority();
    pthread_mutex_lock(&l->lock);
    while (!l->quit) {
        if (l->next_to_read < l->run.count)
            read_next(l);
        else if (l->next_to_render < l->run.count)
            render_next(l, self->image);
        else
            pthread_cond_wait(&l->wake, &l->lock);
    }
    pthread_mutex_unlock(&l->lock);
    return NULL;
}

/* Starts as many as it can. They inherit a full signal mask, so signals go to the caller's threads.
 */
static void start_helpers(loader *l, int wanted)
{
    sigset_t all, callers;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    for (; l->helper_count < wanted; l->helper_count++) {
        helper *h = &l->helpers[l->helper_count];
        *h = (helper){.owner = l,
                      .image = floats_alloc(shape_values(l->source.shape) + l->target_floats)};
        if (!h->image || pthread_create(&h->thread, NULL, help, h) != 0) {
            free(h->image);
            break;
        }
    }
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
}

pleat_status loader_create(const cpu_team *cpu, const sample_source *source, int64_t capacity,
                           loader **made, pleat_error *error)
{
    *made = NULL;
    TRY(samples_check(source, error));
    const int64_t target_floats = sample_target_floats(source);
    int64_t floats;
    if (!checked_product((const int64_t[]){capacity, shape_values(source->shape) + target_floats},
                         2, &floats))
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "the batch is too large");
    loader *l = malloc(sizeof *l);
    if (!l)
        return FAIL_MEMORY(error, sizeof *l, "a loader");
    *l = (loader){.cpu = *cpu,
                  .source = *source,
                  .target_floats = target_floats,
                  .taken = floats_alloc(floats),
                  .lock = PTHREAD_MUTEX_INITIALIZER,
                  .wake = PTHREAD_COND_INITIALIZER,
                  .indices = memory_zeroed(capacity, sizeof(int64_t)),
                  .images = floats_alloc(floats),
                  .done = memory_zeroed(capacity, sizeof(bool))};
    if (!l->taken || !l->indices || !l->images || !l->done) {
        loader_destroy(l);
        return FAIL_MEMORY(error, 2 * float_bytes(floats), "two batches of images");
    }
    /* Copying is too quick to be worth handing over. */
    if (!samples_are_at_hand(source))
        start_helpers(l, (int)min64(cpu->threads, MAX_HELPERS));
    *made = l;
    return PLEAT_OK;
}

void loader_destroy(loader *l)
{
    if (!l)
        return;
    pthread_mutex_lock(&l->lock);
    l->quit = true;
    pthread_mutex_unlock(&l->lock);
    pthread_cond_broadcast(&l->wake);
    for (int i = 0; i < l->helper_count; i++) {
        pthread_join(l->helpers[i].thread, NULL);
        free(l->helpers[i].image);
    }
    pthread_cond_destroy(&l->wake);
    pthread_mutex_destroy(&l->lock);
    free(l->taken);
    free(l->indices);
    free(l->images);
    free(l->done);
    free(l);
}

void loader_request(loader *l, const sample_run *run)
{
    pthread_mutex_lock(&l->lock);
    for (int64_t i = 0; i < run->count; i++) {
        l->indices[i] = sample_index(run, i);
        l->done[i] = false;
    }
    l->run = (sample_run){l->indices, 0, run->count, run->epoch};
    const pleat_dataset *data = l->source.data;
    l->next_to_read = data->cases || source_is_in_memory(&data->images) ? run->count : 0;
    l->next_to_render = 0;
    pthread_mutex_unlock(&l->lock);
    pthread_cond_broadcast(&l->wake);
}

pleat_status loader_take(loader *l, const float **images, pleat_error *error)
{
    pthread_mutex_lock(&l->lock);
    l->next_to_read = l->next_to_render = l->run.count;
    l->runs_closed++;
    float *filled = l->images;
    l->images = l->taken;
    l->taken = filled;
    pthread_mutex_unlock(&l->lock);
    *images = filled;
    return samples_render(&l->cpu, &l->source, &l->run, l->done, filled, error);
}
