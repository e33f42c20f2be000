#include <pleat/stop.h>

#include "api/api.h"
#include "backend/context.h"
#include "backend/gpu/arrays.h"
#include "base/memory.h"
#include "base/stop.h"

void sized_struct_give(void *theirs, size_t size, const void *ours, size_t our_size)
{
    if (!theirs || size < sizeof size)
        return;
    if (size == our_size)
        memcpy(theirs, ours, size);
    memcpy(theirs, &size, sizeof size);
}

pleat_status sized_struct_take(const void *theirs, void *ours, size_t our_size, const char *type,
                               pleat_error *error)
{
    if (!theirs)
        return PLEAT_OK;
    const size_t size = *(const size_t *)theirs;
    if (size != our_size)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "a %s has the size %zu, but that of pleat " PLEAT_VERSION " is %zu; set it up "
                    "with %s_init and its sizeof, and rebuild with this release's headers",
                    type, size, our_size, type);
    memcpy(ours, theirs, size);
    return PLEAT_OK;
}

const char *pleat_version(void)
{
    return PLEAT_VERSION;
}

void *pleat_alloc(int64_t bytes)
{
    return memory_alloc(bytes);
}

void pleat_free(void *memory)
{
    free(memory);
}

void pleat_watch_stop_flag(const int64_t *flag)
{
    stop_watch(flag);
}

void pleat_context_options_init(pleat_context_options *options, size_t size)
{
    const pleat_context_options defaults = context_default_options();
    sized_struct_give(options, size, &defaults, sizeof defaults);
}

pleat_status pleat_private_context_create(const transport *via, transport_handle group,
                                          const pleat_context_options *options,
                                          pleat_context **context, pleat_error *error)
{
    if (!context)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "pleat_context_create: context is NULL");
    *context = NULL;
    if (via && strcmp(via->version, PLEAT_VERSION) != 0)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "libpleat is version " PLEAT_VERSION ", but libpleat-mpi is %s", via->version);
    pleat_context_options taken = context_default_options();
    TRY(sized_struct_take(options, &taken, sizeof taken, "pleat_context_options", error));
    return context_create(via, group, &taken, context, error);
}

pleat_status pleat_context_create(const pleat_context_options *options, pleat_context **context,
                                  pleat_error *error)
{
    return pleat_private_context_create(NULL, (transport_handle){0}, options, context, error);
}

void pleat_context_destroy(pleat_context *context)
{
    context_destroy(context);
}

int64_t pleat_context_threads(const pleat_context *context)
{
    return context->cpu.threads;
}

const char *pleat_context_isa(const pleat_context *context)
{
    return context->cpu.kernels->name;
}

const char *pleat_context_device(const pleat_context *context)
{
    return context->device;
}

void pleat_device_list(void (*found)(void *user, const char *name, const char *about), void *user)
{
    found(user, "cpu", cpu_model_name().chars);
    gpu_list(found, user);
}

pleat_status pleat_device_alloc(pleat_context *context, int64_t floats, float **memory,
                                pleat_error *error)
{
    REQUIRE(memory);
    *memory = NULL;
    REQUIRE(context);
    if (floats < 0 || floats > MAX_ELEMENTS)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "an array must have from 0 to 2^42 floats");
    const compute_device device = context_device(context);
    return device_alloc(&device, floats, "an array", memory, error);
}

void pleat_device_free(pleat_context *context, float *memory)
{
    if (!memory)
        return;
    const compute_device device = context_device(context);
    device_free(&device, memory);
}

pleat_status pleat_device_copy(pleat_context *context, float *to, const float *from, int64_t floats,
                               pleat_error *error)
{
    REQUIRE(context);
    REQUIRE(to);
    REQUIRE(from);
    gpu *g = context->gpu;
    const int64_t to_room = g ? gpu_room(g, to) : -1, from_room = g ? gpu_room(g, from) : -1;
    if (floats < 0 || (uint64_t)floats > (uint64_t)to_room ||
        (uint64_t)floats > (uint64_t)from_room)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "the copy does not fit in its arrays");
    if (to_room < 0 && from_room < 0) {
        floats_copy(to, from, floats);
        return PLEAT_OK;
    }
    if (to_room < 0)
        return gpu_download(g, to, from, floats, error);
    if (from_room < 0)
        return gpu_upload(g, to, from, floats, error);
    gpu_copy(g, from, to, floats);
    return gpu_finish(g, error);
}

const char *pleat_context_cache_dir(const pleat_context *context)
{
    return context->cache_dir;
}

int64_t pleat_context_rank(const pleat_context *context)
{
    return context->world.rank;
}

int64_t pleat_context_ranks(const pleat_context *context)
{
    return context->world.size;
}

const char *pleat_context_placement(const pleat_context *context, int64_t rank)
{
    return rank >= 0 && rank < context->world.size ? context->placements[rank] : NULL;
}

double pleat_context_measure_peak(const pleat_context *context, double seconds)
{
    return cpu_measure_peak(&context->cpu, context->arithmetic, seconds);
}
