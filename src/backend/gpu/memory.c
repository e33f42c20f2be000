/* Device memory, and copies to and from it. */
#include "base/memory.h"

#include <sys/mman.h>

#include "backend/gpu/internal.h"

typedef struct gpu_block {
    float *start;
    int64_t floats;
    void *buffer;
    bool pinned;
} gpu_block;

/* Reserved for a block: one float more, so that a pointer to its end is no other block's. */
static size_t reserved_bytes(const gpu_block *b)
{
    return (size_t)float_bytes(b->floats + 1);
}

static gpu_block *block_at(gpu *g, const void *address)
{
    for (gpu_block *b = g->blocks; b < g->blocks + g->block_count; b++)
        if ((uintptr_t)address - (uintptr_t)b->start <=
            (uintptr_t)float_bytes(b->pinned ? 0 : b->floats))
            return b;
    return NULL;
}

static pleat_status no_room(const gpu *g, int64_t bytes, const char *what, pleat_error *error)
{
    return FAIL(error, PLEAT_ERROR_MEMORY,
                "out of memory on device %s: no room for %s, of %.1f MiB; it has %.0f MiB, up to "
                "%.0f in one buffer, and pleat holds %.0f",
                g->name, what, (double)bytes / MIB, (double)g->facts.memory / MIB,
                (double)g->facts.largest_buffer / MIB, (double)g->allocated / MIB);
}

static pleat_status add_block(gpu *g, gpu_block *b, const char *what, pleat_error *error)
{
    const int64_t bytes = float_bytes(b->floats);
    gpu_block *grown = realloc(g->blocks, (size_t)(g->block_count + 1) * sizeof *grown);
    if (!grown)
        return FAIL_MEMORY(error, sizeof *grown, what);
    g->blocks = grown;
    if (!b->pinned && bytes > min64(g->facts.largest_buffer, g->facts.memory - g->allocated))
        return no_room(g, bytes, what, error);
    void *start = NULL;
    const pleat_status status =
        g->driver->allocate(g->session, bytes, &b->buffer, b->pinned ? &start : NULL, error);
    if (status == PLEAT_ERROR_MEMORY)
        return b->pinned ? FAIL_MEMORY(error, bytes, what) : no_room(g, bytes, what, error);
    TRY(status);
    if (!b->pinned)
        start = mmap(NULL, reserved_bytes(b), PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) { /* NOLINT(performance-no-int-to-ptr) */
        g->driver->release(g->session, b->buffer, NULL);
        return FAIL_MEMORY(error, bytes, what);
    }
    b->start = start;
    g->allocated += b->pinned ? 0 : bytes;
    g->blocks[g->block_count++] = *b;
    return PLEAT_OK;
}

static pleat_status allocate(gpu *g, int64_t floats, bool pinned, const char *what, float **made,
                             pleat_error *error)
{
    gpu_block b = {.floats = max64(floats, 1), .pinned = pinned};
    const pleat_status status = gpu_enter(g) ? add_block(g, &b, what, error) : PLEAT_ERROR_DEVICE;
    *made = b.start;
    gpu_leave(g, error);
    return status;
}

pleat_status gpu_alloc(gpu *g, int64_t floats, const char *what, float **made, pleat_error *error)
{
    return allocate(g, floats, false, what, made, error);
}

pleat_status gpu_alloc_pinned(gpu *g, int64_t floats, const char *what, float **made,
                              pleat_error *error)
{
    return allocate(g, floats, true, what, made, error);
}

static void remove_block(gpu *g, gpu_block *b)
{
    g->driver->release(g->session, b->buffer, b->pinned ? b->start : NULL);
    if (!b->pinned) {
        munmap(b->start, reserved_bytes(b));
        g->allocated -= float_bytes(b->floats);
    }
    *b = g->blocks[--g->block_count];
}

void gpu_free(gpu *g, void *memory)
{
    if (!memory)
        return;
    gpu_enter(g);
    gpu_drain(g);
    gpu_block *b = block_at(g, memory);
    if (b)
        remove_block(g, b);
    gpu_leave(g, NULL);
}

void gpu_free_blocks(gpu *g)
{
    while (g->block_count > 0)
        remove_block(g, g->blocks);
    free(g->blocks);
}

static int64_t room_in(const gpu_block *b, const float *address)
{
    return b && !b->pinned ? b->floats - (address - b->start) : -1;
}

int64_t gpu_room(gpu *g, const void *address)
{
    pthread_mutex_lock(&g->lock);
    const int64_t room = room_in(block_at(g, address), address);
    pthread_mutex_unlock(&g->lock);
    return room;
}

bool gpu_locate(gpu *g, const float *address, int64_t floats, gpu_place *place)
{
    const gpu_block *b = address ? block_at(g, address) : NULL;
    *place = (gpu_place){b ? b->buffer : NULL, b ? address - b->start : 0};
    return !address || room_in(b, address) >= floats ||
           gpu_check(g, FAIL(&g->failure, PLEAT_ERROR_DEVICE, "an array is not in its memory"));
}

static bool mark(gpu *g, gpu_queue queue, void **event)
{
    return gpu_check(g, g->driver->mark(g->session, queue, event, &g->failure));
}

static bool wait_for(gpu *g, void *event)
{
    g->counts.waits++;
    return gpu_check(g, g->driver->wait(g->session, event, NULL, &g->failure));
}

/* Later work of `queue` waits for all that the other one has been given. */
static bool follow_other(gpu *g, gpu_queue queue)
{
    return mark(g, queue == QUEUE_COPIES ? QUEUE_KERNELS : QUEUE_COPIES, &g->event) &&
           gpu_check(g, g->driver->hold(g->session, queue, g->event, &g->failure));
}

/* It waits after a failure too, since what was queued before may still be using memory. */
void gpu_drain(gpu *g)
{
    pleat_error cause;
    g->counts.waits++;
    for (gpu_queue queue = 0; queue < QUEUE_COUNT; queue++) {
        if ((g->driver->mark(g->session, queue, &g->event, &cause) != PLEAT_OK ||
             g->driver->wait(g->session, g->event, NULL, &cause) != PLEAT_OK) &&
            g->failure.status == PLEAT_OK) {
            g->failure = cause;
            gpu_check(g, cause.status);
        }
    }
}

static bool copy(gpu *g, gpu_queue queue, bool up, const float *device, const void *host,
                 int64_t floats)
{
    gpu_place place;
    const int64_t bytes = float_bytes(floats);
    *(up ? &g->counts.uploads : &g->counts.downloads) += 1;
    *(up ? &g->counts.uploaded_bytes : &g->counts.downloaded_bytes) += bytes;
    return floats == 0 || (gpu_locate(g, device, floats, &place) &&
                           gpu_check(g, g->driver->copy(g->session, queue, up, place, (void *)host,
                                                        bytes, &g->failure)));
}

pleat_status gpu_upload(gpu *g, float *to, const void *from, int64_t floats, pleat_error *error)
{
    if (gpu_enter(g) && copy(g, QUEUE_KERNELS, true, to, from, floats))
        gpu_drain(g);
    return gpu_leave(g, error);
}

pleat_status gpu_download(gpu *g, void *to, const float *from, int64_t floats, pleat_error *error)
{
    if (gpu_enter(g) && copy(g, QUEUE_KERNELS, false, from, to, floats))
        gpu_drain(g);
    return gpu_leave(g, error);
}

pleat_status gpu_finish(gpu *g, pleat_error *error)
{
    gpu_enter(g);
    gpu_drain(g);
    return gpu_leave(g, error);
}

void gpu_send(gpu *g, float *to, const float *pinned, int64_t floats, send_order order)
{
    const bool early = order == SEND_EARLY;
    if (gpu_enter(g) && copy(g, early ? QUEUE_COPIES : QUEUE_KERNELS, true, to, pinned, floats) &&
        early)
        follow_other(g, QUEUE_KERNELS);
    gpu_leave(g, NULL);
}

void gpu_fetch(gpu *g, float *pinned, const float *from, int64_t floats, device_event *arrival)
{
    const gpu_queue queue = g->driver->queues_share_buffers ? QUEUE_COPIES : QUEUE_KERNELS;
    if (gpu_enter(g) && (queue == QUEUE_KERNELS || follow_other(g, queue)) &&
        copy(g, queue, false, from, pinned, floats))
        mark(g, queue, &arrival->handle);
    gpu_leave(g, NULL);
}

pleat_status gpu_wait(gpu *g, const device_event *event, pleat_error *error)
{
    if (gpu_enter(g) && event->handle)
        wait_for(g, event->handle);
    return gpu_leave(g, error);
}

bool gpu_has_reached(gpu *g, const device_event *event)
{
    bool done = true;
    if (gpu_enter(g) && event->handle)
        gpu_check(g, g->driver->wait(g->session, event->handle, &done, &g->failure));
    return gpu_leave(g, NULL) != PLEAT_OK || done;
}

void gpu_event_free(gpu *g, device_event *event)
{
    if (!event->handle)
        return;
    gpu_enter(g);
    g->driver->forget(g->session, event->handle);
    event->handle = NULL;
    gpu_leave(g, NULL);
}
