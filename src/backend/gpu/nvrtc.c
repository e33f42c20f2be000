#include "backend/gpu/nvrtc.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* NVRTC asks for this library by its bare name, which finds it only on the library path, or if it
 * is loaded already. */
static void load_builtins(const nvrtc *compiler)
{
    char name[64];
    snprintf(name, sizeof name, "libnvrtc-builtins.so.%d.%d", compiler->major, compiler->minor);
    library_load_beside(&compiler->api, name);
}

enum { OLDEST_CUDA = 12, MAJORS = 4, PLACES = 5, PATH_BYTES = 1024 };

/* Where NVRTC of one major version may be. /usr/local/cuda is often too new for the driver, with an
 * older toolkit beside it; conda and pip have lib/ for lib64/. */
static void name_places(int major, char paths[PLACES][PATH_BYTES])
{
    const char *named = getenv("CUDA_HOME"), *home = named && named[0] ? named : "/usr/local/cuda";
    snprintf(paths[0], PATH_BYTES, "libnvrtc.so.%d", major);
    snprintf(paths[1], PATH_BYTES, "%s/lib64/libnvrtc.so.%d", home, major);
    snprintf(paths[2], PATH_BYTES, "%s/lib/libnvrtc.so.%d", home, major);
    snprintf(paths[3], PATH_BYTES, "/usr/local/cuda/lib64/libnvrtc.so.%d", major);
    snprintf(paths[4], PATH_BYTES, "/usr/local/cuda-%d/lib64/libnvrtc.so.%d", major, major);
}

pleat_status nvrtc_load(int driver_major, nvrtc *compiler, pleat_error *error)
{
    static const char *const symbols[] = {NVRTC_FUNCTIONS(LIBRARY_SYMBOL) NULL};
    if (driver_major < OLDEST_CUDA)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED, "the driver is older than CUDA 12; update it");
    const char *own = getenv("PLEAT_NVRTC");
    char paths[MAJORS][PLACES][PATH_BYTES];
    const char *files[MAJORS * PLACES + 1] = {own};
    for (int age = 0; !(own && own[0]) && age < MAJORS && driver_major - age >= OLDEST_CUDA;
         age++) {
        name_places(driver_major - age, paths[age]);
        for (int place = 0; place < PLACES; place++)
            files[age * PLACES + place] = paths[age][place];
    }
    pleat_error cause;
    if (library_load(files, symbols, &compiler->api, &cause) != PLEAT_OK)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "no NVRTC to compile the kernels with (%.600s); install CUDA's NVRTC library, "
                    "of version %d at most for this driver, or name its file in PLEAT_NVRTC",
                    cause.message, driver_major);
    compiler->api.nvrtcVersion(&compiler->major, &compiler->minor);
    if (compiler->major > driver_major)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "NVRTC %d.%d makes code that a driver of CUDA %d cannot load; update the "
                    "driver, or name an older NVRTC in PLEAT_NVRTC",
                    compiler->major, compiler->minor, driver_major);
    load_builtins(compiler);
    return PLEAT_OK;
}

/* The newest architecture that the compiler knows and the device can run; 0 if there is none. */
static int nearest_arch(const nvrtc_api *api, int arch)
{
    int known[256], count = 0, nearest = 0;
    if (api->nvrtcGetNumSupportedArchs(&count) || count > COUNT_OF(known) ||
        api->nvrtcGetSupportedArchs(known))
        return 0;
    for (int i = 0; i < count; i++)
        nearest = known[i] <= arch && known[i] > nearest ? known[i] : nearest;
    return nearest;
}

typedef unsigned size_function(nvrtc_program program, size_t *size);
typedef unsigned text_function(nvrtc_program program, char *text);

static kernel_binary take(nvrtc_program program, size_function *measure, text_function *get)
{
    kernel_binary taken = {0};
    if (measure(program, &taken.size) == 0 && taken.size > 0)
        taken.bytes = malloc(taken.size);
    if (taken.bytes && get(program, taken.bytes) == 0)
        return taken;
    free(taken.bytes);
    return (kernel_binary){0};
}

pleat_status nvrtc_compile(const nvrtc *compiler, int arch, const char *source,
                           kernel_binary *binary, char **log, pleat_error *error)
{
    const nvrtc_api *api = &compiler->api;
    const int nearest = nearest_arch(api, arch);
    if (nearest == 0)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "NVRTC %d.%d no longer compiles for sm_%d; name an older one in PLEAT_NVRTC",
                    compiler->major, compiler->minor, arch);
    char target[48];
    snprintf(target, sizeof target, "--gpu-architecture=%s_%d", nearest == arch ? "sm" : "compute",
             nearest);
    /* From 12.9 on NVRTC has a cache, which would repeat pleat's and gives no report. */
    const char *const options[] = {target, "--ftz=true", "--ptxas-options=--verbose", "--no-cache"};
    const bool has_cache = compiler->major > 12 || compiler->minor >= 9;
    nvrtc_program program;
    unsigned result = api->nvrtcCreateProgram(&program, source, "pleat.cu", 0, NULL, NULL);
    if (result)
        return FAIL(error, PLEAT_ERROR_MEMORY, "NVRTC: %s", api->nvrtcGetErrorString(result));
    result = api->nvrtcCompileProgram(program, (int)COUNT_OF(options) - !has_cache, options);
    char *report = take(program, api->nvrtcGetProgramLogSize, api->nvrtcGetProgramLog).bytes;
    *binary = result            ? (kernel_binary){0}
              : nearest == arch ? take(program, api->nvrtcGetCUBINSize, api->nvrtcGetCUBIN)
                                : take(program, api->nvrtcGetPTXSize, api->nvrtcGetPTX);
    api->nvrtcDestroyProgram(&program);
    const pleat_status status = binary->bytes
                                    ? PLEAT_OK
                                    : FAIL(error, PLEAT_ERROR_UNSUPPORTED, "%s: %.800s",
                                           api->nvrtcGetErrorString(result), report ? report : "");
    if (log)
        *log = report;
    else
        free(report);
    return status;
}
