#include "train/feed.h"

#include "base/memory.h"

pleat_status feed_create(const cpu_team *cpu, const sample_source *source, int64_t capacity,
                         feed *made, pleat_error *error)
{
    *made = (feed){.source = *source,
                   .capacity = capacity,
                   .indices = memory_zeroed(2 * capacity, sizeof(int64_t))};
    if (!made->indices)
        return FAIL_MEMORY(error, 16 * capacity, "a batch of this size");
    return samples_are_at_hand(source) ? PLEAT_OK
                                       : loader_create(cpu, source, capacity, &made->loader, error);
}

void feed_free(feed *f)
{
    if (f->loader)
        loader_destroy(f->loader);
    free(f->indices);
    *f = (feed){0};
}

void feed_request(feed *f, const sample_run *run)
{
    f->turn = !f->turn;
    int64_t *indices = f->indices + f->turn * f->capacity;
    for (int64_t i = 0; i < run->count; i++)
        indices[i] = sample_index(run, i);
    f->requested = (sample_run){indices, 0, run->count, run->epoch};
    if (f->loader)
        loader_request(f->loader, &f->requested);
}

pleat_status feed_take(feed *f, batch *taken, pleat_error *error)
{
    *taken = (batch){&f->source, f->requested, NULL};
    return f->loader ? loader_take(f->loader, &taken->images, error) : PLEAT_OK;
}
