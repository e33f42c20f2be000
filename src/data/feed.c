#include "data/feed.h"

#include "base/memory.h"
#include "base/system.h"
#include "data/cases/patches.h"

/* More go to a file, which the system keeps in memory if it has room. */
#define MOST_CASES_IN_MEMORY (512 * MIB)

pleat_status feed_create(const cpu_team *cpu, const comm *sharers, const sample_source *source,
                         int64_t capacity, feed *made, pleat_error *error)
{
    capacity = ceil_div(capacity, sharers->size);
    *made = (feed){.source = *source,
                   .sharers = sharers,
                   .capacity = capacity,
                   .indices = memory_zeroed(2 * capacity, sizeof(int64_t))};
    if (!made->indices)
        return FAIL_MEMORY(error, 16 * capacity, "a batch of this size");
    TRY(samples_check(source, error));
    if (source->is_unread)
        return PLEAT_OK;
    if (source->data->cases)
        TRY(patches_create(cpu->threads, source,
                           min64(MOST_CASES_IN_MEMORY, available_memory_bytes() / 8),
                           &made->source.patches.source, error));
    return samples_are_at_hand(source)
               ? PLEAT_OK
               : loader_create(cpu, &made->source, capacity, &made->loader, error);
}

void feed_free(feed *f)
{
    if (f->loader)
        loader_destroy(f->loader);
    patches_destroy(f->source.patches.source);
    free(f->indices);
    *f = (feed){0};
}

void feed_request(feed *f, const sample_run *run)
{
    f->turn = !f->turn;
    int64_t *indices = f->indices + f->turn * f->capacity;
    const range own = share_range(f->sharers->rank, f->sharers->size, run->count);
    for (int64_t i = own.first; i < own.end; i++)
        indices[i - own.first] = sample_index(run, i);
    f->requested = (batch){&f->source,
                           {indices, 0, range_size(own), run->epoch},
                           .first = own.first,
                           .whole = run->count};
    if (f->loader)
        loader_request(f->loader, &f->requested.run);
}

pleat_status feed_take(feed *f, batch *taken, pleat_error *error)
{
    *taken = f->requested;
    if (!f->loader)
        return PLEAT_OK;
    TRY(loader_take(f->loader, &taken->images, error));
    if (f->source.data->cases)
        taken->targets = taken->images + taken->run.count * shape_values(f->source.shape);
    return PLEAT_OK;
}
