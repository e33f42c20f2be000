/* Compiling kernels when they are first needed, and launching them. */
#include "backend/gpu/internal.h"
#include "backend/gpu/kernel_cache.h"
#include "base/memory.h"

enum { MAX_ENTRIES = 12 };

typedef struct gpu_module {
    void *handle;
    int count;
    const char *entries[MAX_ENTRIES];
    void *functions[MAX_ENTRIES];
} gpu_module;

static pleat_status build(gpu *g, const char *source, void **handle, pleat_error *error)
{
    /* PoCL has a cache of its own, and would compile every kernel again to hand it over. */
    const kernel_key key = {g->facts.is_cpu ? "" : g->cache_dir, g->facts.target, source};
    kernel_binary binary = kernel_cache_find(&key);
    const bool reloaded =
        binary.bytes && g->driver->reload(g->session, binary, handle, NULL) == PLEAT_OK;
    free(binary.bytes);
    *(reloaded ? &g->counts.reloaded : &g->counts.compiled) += 1;
    if (reloaded)
        return PLEAT_OK;
    binary = (kernel_binary){0};
    TRY(g->driver->compile(g->session, source, handle, key.cache_dir[0] ? &binary : NULL, error));
    if (binary.bytes)
        kernel_cache_store(&key, binary);
    free(binary.bytes);
    return PLEAT_OK;
}

static pleat_status load_module(gpu *g, gpu_kernel kernel, gpu_module **made, pleat_error *error)
{
    gpu_module *module = calloc(1, sizeof *module);
    char *source = program_source(g->driver->prelude, kernel.program, kernel.variant);
    const pleat_status status = module && source ? build(g, source, &module->handle, error)
                                                 : FAIL_MEMORY(error, MIB, "a kernel's source");
    free(source);
    if (status == PLEAT_OK)
        *made = module;
    else
        free(module);
    return status;
}

static pleat_status find_function(gpu *g, gpu_kernel kernel, void **function, pleat_error *error)
{
    if (kernel.program < 0)
        return FAIL(error, PLEAT_ERROR_DEVICE, "there is no such program");
    gpu_module **slot = &g->modules[kernel.program][kernel.variant];
    if (!*slot && !program_has_variant(kernel.program, kernel.variant))
        return FAIL(error, PLEAT_ERROR_DEVICE, "there is no such variant");
    if (!*slot)
        TRY(load_module(g, kernel, slot, error));
    gpu_module *module = *slot;
    int index = 0;
    while (index < module->count && strcmp(module->entries[index], kernel.entry) != 0)
        index++;
    if (index == MAX_ENTRIES)
        return FAIL(error, PLEAT_ERROR_DEVICE, "its program has too many kernels");
    if (index == module->count) {
        TRY(g->driver->find(g->session, module->handle, kernel.entry, &module->functions[index],
                            error));
        module->entries[module->count++] = kernel.entry;
    }
    *function = module->functions[index];
    return PLEAT_OK;
}

void gpu_free_modules(gpu *g)
{
    for (int program = 0; program < program_count(); program++) {
        for (int variant = 0; variant < MAX_PROGRAM_VARIANTS; variant++) {
            gpu_module *module = g->modules[program][variant];
            if (module)
                g->driver->unload(g->session, module->handle, module->functions, module->count);
            free(module);
        }
    }
}

/* The last argument is the origin, which this sets. */
static pleat_status launch_parts(gpu *g, gpu_kernel kernel, gpu_grid grid,
                                 kernel_argument *arguments, int count, pleat_error *error)
{
    void *function;
    TRY(find_function(g, kernel, &function, error));
    const int64_t *most = g->max_groups;
    for (int64_t z = 0; z < grid.groups[2]; z += most[2]) {
        for (int64_t y = 0; y < grid.groups[1]; y += most[1]) {
            for (int64_t x = 0; x < grid.groups[0]; x += most[0]) {
                const int64_t groups[] = {min64(most[0], grid.groups[0] - x),
                                          min64(most[1], grid.groups[1] - y),
                                          min64(most[2], grid.groups[2] - z)};
                *(grid_origin *)arguments[count - 1].value = (grid_origin){(int)x, (int)y, (int)z};
                g->counts.launches++;
                TRY(g->driver->launch(g->session, function, groups, grid.threads, arguments, count,
                                      error));
            }
        }
    }
    return PLEAT_OK;
}

/* Within what OpenCL promises, which is a quarter of CUDA's limit. PoCL would take more. */
static pleat_status check_arguments(size_t params_size, int array_count, pleat_error *error)
{
    const size_t bytes =
        (size_t)array_count * sizeof(gpu_place) + params_size + sizeof(grid_origin);
    return 2 * array_count + 2 <= MAX_KERNEL_ARGUMENTS && bytes <= KIB
               ? PLEAT_OK
               : FAIL(error, PLEAT_ERROR_DEVICE,
                      "a kernel takes up to %d arrays, and 1 KiB of arguments in all",
                      MAX_KERNEL_ARGUMENTS / 2 - 1);
}

void gpu_launch(gpu *g, gpu_kernel kernel, gpu_grid grid, const void *params, size_t params_size,
                const float *const *arrays, int array_count)
{
    gpu_place places[MAX_KERNEL_ARGUMENTS / 2];
    kernel_argument arguments[MAX_KERNEL_ARGUMENTS];
    grid_origin origin;
    int count = 0;
    bool ready =
        gpu_enter(g) && gpu_check(g, check_arguments(params_size, array_count, &g->failure));
    for (int i = 0; ready && i < array_count; i++) {
        ready = gpu_locate(g, arrays[i], 0, &places[i]);
        arguments[count++] = (kernel_argument){&places[i].buffer, sizeof places[i].buffer};
        arguments[count++] = (kernel_argument){&places[i].offset, sizeof places[i].offset};
    }
    arguments[count++] = (kernel_argument){(void *)params, params_size};
    arguments[count++] = (kernel_argument){&origin, sizeof origin};
    if (ready && launch_parts(g, kernel, grid, arguments, count, &g->failure) != PLEAT_OK) {
        error_prefix(&g->failure, "kernel %s of %s-%d", kernel.entry, program_name(kernel.program),
                     kernel.variant);
        gpu_check(g, PLEAT_ERROR_DEVICE);
    }
    gpu_leave(g, NULL);
}
