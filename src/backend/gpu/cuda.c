/* The CUDA driver. It works in the device's primary context, which other libraries in the process
 * share, and gives each thread its own current context back. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend/gpu/nvrtc.h"

struct gpu_session {
    cuda_api api;
    nvrtc compiler;
    int device, arch;
    cuda_context context;
    cuda_stream streams[QUEUE_COUNT];
};

static pleat_status checked(const gpu_session *s, unsigned result, const char *call,
                            pleat_error *error)
{
    if (result == 0)
        return PLEAT_OK;
    const char *text = NULL;
    s->api.cuGetErrorString(result, &text);
    return FAIL(error,
                result == OUR_CUDA_ERROR_OUT_OF_MEMORY ? PLEAT_ERROR_MEMORY : PLEAT_ERROR_DEVICE,
                "%s failed: %s (%u)", call, text ? text : "unknown error", result);
}

#define CALL(function, ...) checked(s, s->api.function(__VA_ARGS__), #function, error)

static pleat_status load(gpu_session **made, int *count, int *preferred, pleat_error *error)
{
    static const char *const files[] = {"libcuda.so.1", NULL};
    static const char *const symbols[] = {CUDA_FUNCTIONS(LIBRARY_SYMBOL) NULL};
    gpu_session *s = *made = calloc(1, sizeof *s);
    if (!s)
        return FAIL_MEMORY(error, sizeof *s, "a device");
    if (library_load(files, symbols, &s->api, error) != PLEAT_OK) {
        error_prefix(error, "no NVIDIA driver");
        return PLEAT_ERROR_UNSUPPORTED;
    }
    const unsigned started = s->api.cuInit(0);
    if (started == OUR_CUDA_ERROR_STUB_LIBRARY)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "no NVIDIA driver: libcuda.so.1 is the toolkit's stub");
    *count = 0;
    if (started != OUR_CUDA_ERROR_NO_DEVICE) {
        TRY(checked(s, started, "cuInit", error));
        TRY(CALL(cuDeviceGetCount, count));
    }
    *preferred = *count;
    return PLEAT_OK;
}

static pleat_status describe(gpu_session *s, int index, gpu_facts *facts, pleat_error *error)
{
    int device, units;
    size_t memory;
    *facts = (gpu_facts){.shared_memory = 48 * KIB, .group_threads = 1024, .has_fp64 = true};
    TRY(CALL(cuDeviceGet, &device, index));
    TRY(CALL(cuDeviceGetName, facts->name, sizeof facts->name - 1, device));
    TRY(CALL(cuDeviceGetAttribute, &units, OUR_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device));
    TRY(CALL(cuDeviceTotalMem_v2, &memory, device));
    facts->units = units;
    facts->memory = facts->largest_buffer = (int64_t)memory;
    return PLEAT_OK;
}

static void enter(gpu_session *s)
{
    s->api.cuCtxPushCurrent_v2(s->context);
}

static void leave(gpu_session *s)
{
    cuda_context popped;
    s->api.cuCtxPopCurrent_v2(&popped);
}

static pleat_status open_device(gpu_session *s, int index, gpu_facts *facts, pleat_error *error)
{
    int version, major, minor;
    TRY(CALL(cuDriverGetVersion, &version));
    TRY(nvrtc_load(version / 1000, &s->compiler, error));
    TRY(CALL(cuDeviceGet, &s->device, index));
    TRY(CALL(cuDeviceGetAttribute, &major, OUR_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
             s->device));
    TRY(CALL(cuDeviceGetAttribute, &minor, OUR_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
             s->device));
    s->arch = 10 * major + minor;
    snprintf(facts->target, sizeof facts->target, "sm_%d, NVRTC %d.%d", s->arch, s->compiler.major,
             s->compiler.minor);
    TRY(CALL(cuDevicePrimaryCtxRetain, &s->context, s->device));
    enter(s);
    pleat_status status = PLEAT_OK;
    for (int i = 0; i < QUEUE_COUNT && status == PLEAT_OK; i++)
        status = CALL(cuStreamCreate, &s->streams[i], OUR_CU_STREAM_NON_BLOCKING);
    leave(s);
    return status;
}

static void close_device(gpu_session *s)
{
    if (s && s->context) {
        enter(s);
        for (int i = 0; i < QUEUE_COUNT && s->streams[i]; i++)
            s->api.cuStreamDestroy_v2(s->streams[i]);
        leave(s);
        s->api.cuDevicePrimaryCtxRelease_v2(s->device);
    }
    free(s);
}

/* A buffer's handle holds the bits of its address, which is also how a kernel takes it. */
static cuda_address address_of(void *buffer)
{
    _Static_assert(sizeof buffer == sizeof(cuda_address), "CUDA needs a 64-bit host");
    return (cuda_address)(uintptr_t)buffer;
}

static pleat_status allocate(gpu_session *s, int64_t bytes, void **buffer, void **host,
                             pleat_error *error)
{
    cuda_address address = 0;
    TRY(host ? CALL(cuMemHostAlloc, host, (size_t)bytes, 0)
             : CALL(cuMemAlloc_v2, &address, (size_t)bytes));
    memcpy(buffer, &address, sizeof address);
    return PLEAT_OK;
}

static void release(gpu_session *s, void *buffer, void *host)
{
    if (host)
        s->api.cuMemFreeHost(host);
    else
        s->api.cuMemFree_v2(address_of(buffer));
}

static pleat_status copy(gpu_session *s, gpu_queue queue, bool up, gpu_place place, void *host,
                         int64_t bytes, pleat_error *error)
{
    const cuda_address address = address_of(place.buffer) + sizeof(float) * (size_t)place.offset;
    return up ? CALL(cuMemcpyHtoDAsync_v2, address, host, (size_t)bytes, s->streams[queue])
              : CALL(cuMemcpyDtoHAsync_v2, host, address, (size_t)bytes, s->streams[queue]);
}

static pleat_status reload(gpu_session *s, kernel_binary binary, void **module, pleat_error *error)
{
    cuda_module loaded;
    TRY(CALL(cuModuleLoadData, &loaded, binary.bytes));
    *module = loaded;
    return PLEAT_OK;
}

static pleat_status compile(gpu_session *s, const char *source, void **module,
                            kernel_binary *binary, pleat_error *error)
{
    kernel_binary made;
    TRY(nvrtc_compile(&s->compiler, s->arch, source, &made, NULL, error));
    const pleat_status status = reload(s, made, module, error);
    if (status == PLEAT_OK && binary)
        *binary = made;
    else
        free(made.bytes);
    return status;
}

static pleat_status find(gpu_session *s, void *module, const char *entry, void **function,
                         pleat_error *error)
{
    cuda_function found;
    TRY(CALL(cuModuleGetFunction, &found, module, entry));
    *function = found;
    return PLEAT_OK;
}

static void unload(gpu_session *s, void *module, void *const *functions, int count)
{
    s->api.cuModuleUnload(module);
}

static pleat_status launch(gpu_session *s, void *function, const int64_t groups[3], int threads,
                           const kernel_argument *arguments, int count, pleat_error *error)
{
    void *values[MAX_KERNEL_ARGUMENTS];
    for (int i = 0; i < count; i++)
        values[i] = arguments[i].value;
    return CALL(cuLaunchKernel, function, (unsigned)groups[0], (unsigned)groups[1],
                (unsigned)groups[2], (unsigned)threads, 1, 1, 0, s->streams[QUEUE_KERNELS], values,
                NULL);
}

static pleat_status mark(gpu_session *s, gpu_queue queue, void **event, pleat_error *error)
{
    cuda_event own = *event;
    if (!own)
        TRY(CALL(cuEventCreate, &own, OUR_CU_EVENT_DISABLE_TIMING));
    *event = own;
    return CALL(cuEventRecord, own, s->streams[queue]);
}

static pleat_status hold(gpu_session *s, gpu_queue queue, void *until, pleat_error *error)
{
    return CALL(cuStreamWaitEvent, s->streams[queue], until, 0);
}

static pleat_status wait_for(gpu_session *s, void *event, bool *done, pleat_error *error)
{
    if (!done)
        return CALL(cuEventSynchronize, event);
    const unsigned result = s->api.cuEventQuery(event);
    *done = result != OUR_CUDA_ERROR_NOT_READY;
    return *done ? checked(s, result, "cuEventQuery", error) : PLEAT_OK;
}

static void forget(gpu_session *s, void *event)
{
    s->api.cuEventDestroy_v2(event);
}

const gpu_driver cuda_driver = {
    .name = "cuda",
    .prelude = "shared/prelude_cuda.cl",
    .queues_share_buffers = true,
    .load = load,
    .describe = describe,
    .open = open_device,
    .close = close_device,
    .enter = enter,
    .leave = leave,
    .allocate = allocate,
    .release = release,
    .copy = copy,
    .compile = compile,
    .reload = reload,
    .find = find,
    .unload = unload,
    .launch = launch,
    .mark = mark,
    .hold = hold,
    .wait = wait_for,
    .forget = forget,
};
