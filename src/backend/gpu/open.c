/* Finding, opening and closing devices. */
#include <inttypes.h>
#include <stdio.h>

#include "backend/gpu/internal.h"
#include "base/memory.h"

static const gpu_driver *const drivers[] = {&cuda_driver, &opencl_driver};

static const gpu_driver *driver_named(slice name)
{
    for (int64_t i = 0; i < COUNT_OF(drivers); i++)
        if (slice_equals(name, drivers[i]->name))
            return drivers[i];
    return NULL;
}

bool gpu_is_named(const char *device)
{
    slice rest = slice_of(device);
    return driver_named(slice_cut(&rest, ":"));
}

static pleat_status check_facts(const gpu_facts *facts, pleat_error *error)
{
    return facts->group_threads >= GROUP_THREADS && facts->shared_memory >= 32 * KIB
               ? PLEAT_OK
               : FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                      "%s has groups of %" PRId64 " threads and %" PRId64
                      " KiB of shared memory, but the kernels need %d and 32",
                      facts->name, facts->group_threads, facts->shared_memory / KIB, GROUP_THREADS);
}

static pleat_status start(gpu *g, slice number, int local_rank, pleat_error *error)
{
    int64_t index = 0;
    if (number.start && slice_to_sizes(number, &index, 1) != 1)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "a device's number comes as in %s:0",
                    g->driver->name);
    int count, preferred;
    TRY(g->driver->load(&g->session, &count, &preferred, error));
    if (index >= count)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "no such device: the driver has %d%s; 'pleat info' lists them", count,
                    count ? ", numbered from 0" : "");
    index = number.start ? index : local_rank % preferred;
    snprintf(g->name, sizeof g->name, "%s:%d", g->driver->name, (int)index);
    TRY(g->driver->describe(g->session, (int)index, &g->facts, error));
    TRY(check_facts(&g->facts, error));
    return g->driver->open(g->session, (int)index, &g->facts, error);
}

static void destroy(gpu *g)
{
    g->driver->close(g->session);
    pthread_mutex_destroy(&g->lock);
    free(g->modules);
    free(g->cache_dir);
    free(g);
}

pleat_status gpu_open(const char *device, int local_rank, const char *cache_dir, gpu **made,
                      pleat_error *error)
{
    slice number = slice_of(device);
    const gpu_driver *driver = driver_named(slice_cut(&number, ":"));
    gpu *g = malloc(sizeof *g);
    if (!g)
        return FAIL_MEMORY(error, sizeof *g, "a device");
    /* CUDA's limits, except that the threads along x are counted in 32 bits too. */
    *g = (gpu){.driver = driver,
               .max_groups = {INT32_MAX / GROUP_THREADS, 65535, 65535},
               .max_floats = GPU_MAX_FLOATS,
               .cache_dir = strdup(cache_dir),
               .users = 1,
               .modules = memory_zeroed(program_count(), sizeof *g->modules)};
    pthread_mutex_init(&g->lock, NULL);
    const pleat_status status = g->cache_dir && g->modules
                                    ? start(g, number, local_rank, error)
                                    : FAIL_MEMORY(error, sizeof *g, "a device");
    if (status == PLEAT_OK) {
        *made = g;
        return PLEAT_OK;
    }
    error_prefix(error, "device %.40s", device);
    destroy(g);
    return status;
}

gpu *gpu_retain(gpu *g)
{
    if (g) {
        pthread_mutex_lock(&g->lock);
        g->users++;
        pthread_mutex_unlock(&g->lock);
    }
    return g;
}

void gpu_release(gpu *g)
{
    if (!g)
        return;
    gpu_enter(g);
    const bool last = --g->users == 0;
    if (last) {
        gpu_drain(g);
        gpu_free_blocks(g);
        gpu_free_modules(g);
        if (g->event)
            g->driver->forget(g->session, g->event);
    }
    gpu_leave(g, NULL);
    if (last)
        destroy(g);
}

void gpu_list(void (*found)(void *user, const char *name, const char *description), void *user)
{
    for (int64_t d = 0; d < COUNT_OF(drivers); d++) {
        gpu_session *session = NULL;
        int count, preferred;
        gpu_facts facts;
        const bool loaded = drivers[d]->load(&session, &count, &preferred, NULL) == PLEAT_OK;
        for (int i = 0; loaded && i < count; i++) {
            if (drivers[d]->describe(session, i, &facts, NULL) != PLEAT_OK)
                continue;
            char name[24], description[256];
            snprintf(name, sizeof name, "%s:%d", drivers[d]->name, i);
            snprintf(description, sizeof description, "%s, %s, %d units, %" PRId64 " MiB%s",
                     facts.name, facts.is_cpu ? "a CPU" : "a GPU", (int)facts.units,
                     facts.memory / MIB, facts.has_fp64 ? "" : ", no fp64");
            found(user, name, description);
        }
        drivers[d]->close(session);
    }
}

pleat_status gpu_require_fp64(const gpu *g, const char *what, pleat_error *error)
{
    return g->facts.has_fp64 ? PLEAT_OK
                             : FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                                    "%s needs fp64, which device %s (%s) lacks; use another device",
                                    what, g->name, g->facts.name);
}
