/* The OpenCL driver. Devices are numbered across platforms: GPUs, then accelerators, then CPUs. */
#include <stdio.h>
#include <stdlib.h>

#include "backend/gpu/driver.h"
#include "backend/gpu/opencl_api.h"

enum { MAX_PLATFORMS = 16, MAX_DEVICES = 64 };

struct gpu_session {
    opencl_api api;
    opencl_device devices[MAX_DEVICES], device;
    opencl_context context;
    opencl_queue queues[QUEUE_COUNT];
};

static pleat_status checked(int result, const char *call, pleat_error *error)
{
    const bool memory =
        result == OUR_CL_MEM_OBJECT_ALLOCATION_FAILURE || result == OUR_CL_OUT_OF_HOST_MEMORY;
    return result == 0 ? PLEAT_OK
                       : FAIL(error, memory ? PLEAT_ERROR_MEMORY : PLEAT_ERROR_DEVICE,
                              "%s failed%s (%d)", call, memory ? ": out of memory" : "", result);
}

#define CALL(function, ...) checked(s->api.function(__VA_ARGS__), #function, error)

/* For the functions that return an object, and put their result in the last argument. */
#define CREATE(object, function, ...)                     \
    do {                                                  \
        int result;                                       \
        (object) = s->api.function(__VA_ARGS__, &result); \
        TRY(checked(result, #function, error));           \
    } while (0)

static pleat_status load(gpu_session **made, int *count, int *preferred, pleat_error *error)
{
    static const char *const files[] = {"libOpenCL.so.1", "libOpenCL.so", NULL};
    static const char *const symbols[] = {OPENCL_FUNCTIONS(LIBRARY_SYMBOL) NULL};
    static const uint64_t types[] = {OUR_CL_DEVICE_TYPE_GPU, OUR_CL_DEVICE_TYPE_ACCELERATOR,
                                     OUR_CL_DEVICE_TYPE_CPU};
    gpu_session *s = *made = calloc(1, sizeof *s);
    if (!s)
        return FAIL_MEMORY(error, sizeof *s, "a device");
    if (library_load(files, symbols, &s->api, error) != PLEAT_OK) {
        error_prefix(error, "no OpenCL driver");
        return PLEAT_ERROR_UNSUPPORTED;
    }
    opencl_platform platforms[MAX_PLATFORMS];
    uint32_t platform_count = 0;
    if (s->api.clGetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count) != 0 || !platform_count)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "no OpenCL driver: the loader finds no platform; install the vendor's ICD");
    *count = *preferred = 0;
    for (int64_t type = 0; type < COUNT_OF(types); type++) {
        for (int64_t i = 0; i < min64(platform_count, MAX_PLATFORMS); i++) {
            uint32_t found = 0;
            if (s->api.clGetDeviceIDs(platforms[i], types[type], (uint32_t)(MAX_DEVICES - *count),
                                      s->devices + *count, &found) != 0)
                continue;
            /* A simulator claims every type. */
            if (*count == 0 || s->devices[*count] != s->devices[*count - 1])
                *count = (int)min64(*count + (int64_t)found, MAX_DEVICES - 1);
            *preferred = *preferred ? *preferred : *count;
        }
    }
    return PLEAT_OK;
}

static pleat_status describe(gpu_session *s, int index, gpu_facts *facts, pleat_error *error)
{
    char name[1024], version[1024], driver[1024];
    uint64_t type, fp64 = 0, sizes[3];
    uint32_t units;
    size_t threads;
#define ASK(what, value) \
    CALL(clGetDeviceInfo, s->devices[index], what, sizeof(value), &(value), NULL)
    TRY(ASK(OUR_CL_DEVICE_NAME, name));
    TRY(ASK(OUR_CL_DEVICE_VERSION, version));
    TRY(ASK(OUR_CL_DRIVER_VERSION, driver));
    TRY(ASK(OUR_CL_DEVICE_TYPE, type));
    TRY(ASK(OUR_CL_DEVICE_MAX_COMPUTE_UNITS, units));
    TRY(ASK(OUR_CL_DEVICE_MAX_WORK_GROUP_SIZE, threads));
    TRY(ASK(OUR_CL_DEVICE_GLOBAL_MEM_SIZE, sizes[0]));
    TRY(ASK(OUR_CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizes[1]));
    TRY(ASK(OUR_CL_DEVICE_LOCAL_MEM_SIZE, sizes[2]));
    *facts = (gpu_facts){.units = max64(units, 1),
                         .memory = (int64_t)sizes[0],
                         .largest_buffer = (int64_t)sizes[1],
                         .shared_memory = (int64_t)sizes[2],
                         .group_threads = (int64_t)threads,
                         .has_fp64 = ASK(OUR_CL_DEVICE_DOUBLE_FP_CONFIG, fp64) == PLEAT_OK && fp64,
                         .is_cpu = type & OUR_CL_DEVICE_TYPE_CPU};
    snprintf(facts->name, sizeof facts->name, "%s", name);
    snprintf(facts->target, sizeof facts->target, "%.120s, %.120s, driver %.60s", name, version,
             driver);
    return PLEAT_OK;
}

static pleat_status open_device(gpu_session *s, int index, gpu_facts *facts, pleat_error *error)
{
    s->device = s->devices[index];
    CREATE(s->context, clCreateContext, NULL, 1, &s->device, NULL, NULL);
    for (int i = 0; i < QUEUE_COUNT; i++)
        CREATE(s->queues[i], clCreateCommandQueue, s->context, s->device, 0);
    return PLEAT_OK;
}

static void close_device(gpu_session *s)
{
    for (int i = 0; s && i < QUEUE_COUNT && s->queues[i]; i++) {
        s->api.clFinish(s->queues[i]);
        s->api.clReleaseCommandQueue(s->queues[i]);
    }
    if (s && s->context)
        s->api.clReleaseContext(s->context);
    free(s);
}

/* A driver may put off finding the memory until it is first used, so a buffer is used at once. */
static pleat_status allocate(gpu_session *s, int64_t bytes, void **buffer, void **host,
                             pleat_error *error)
{
    opencl_buffer made;
    CREATE(made, clCreateBuffer, s->context,
           OUR_CL_MEM_READ_WRITE | (host ? OUR_CL_MEM_ALLOC_HOST_PTR : 0), (size_t)bytes, NULL);
    opencl_queue queue = s->queues[QUEUE_KERNELS];
    int result;
    if (host)
        *host = s->api.clEnqueueMapBuffer(queue, made, true, OUR_CL_MAP_READ | OUR_CL_MAP_WRITE, 0,
                                          (size_t)bytes, 0, NULL, NULL, &result);
    else
        result = s->api.clEnqueueWriteBuffer(queue, made, true, 0, 1, "", 0, NULL, NULL);
    *buffer = made;
    if (result != 0)
        s->api.clReleaseMemObject(made);
    /* Here that is how some drivers say that the memory is full. */
    result = result == OUR_CL_OUT_OF_RESOURCES ? OUR_CL_MEM_OBJECT_ALLOCATION_FAILURE : result;
    return checked(result, "the first use of a buffer", error);
}

static void release(gpu_session *s, void *buffer, void *host)
{
    if (host)
        s->api.clEnqueueUnmapMemObject(s->queues[QUEUE_KERNELS], buffer, host, 0, NULL, NULL);
    s->api.clReleaseMemObject(buffer);
}

static pleat_status copy(gpu_session *s, gpu_queue queue, bool up, gpu_place place, void *host,
                         int64_t bytes, pleat_error *error)
{
    const size_t offset = sizeof(float) * (size_t)place.offset;
    return up ? CALL(clEnqueueWriteBuffer, s->queues[queue], place.buffer, false, offset,
                     (size_t)bytes, host, 0, NULL, NULL)
              : CALL(clEnqueueReadBuffer, s->queues[queue], place.buffer, false, offset,
                     (size_t)bytes, host, 0, NULL, NULL);
}

static pleat_status build(gpu_session *s, opencl_program program, void **module, pleat_error *error)
{
    const int result = s->api.clBuildProgram(program, 1, &s->device,
                                             "-cl-std=CL1.2 -cl-denorms-are-zero -w", NULL, NULL);
    if (result == 0) {
        *module = program;
        return PLEAT_OK;
    }
    size_t size = 0;
    s->api.clGetProgramBuildInfo(program, s->device, OUR_CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = calloc(size + 1, 1);
    if (log)
        s->api.clGetProgramBuildInfo(program, s->device, OUR_CL_PROGRAM_BUILD_LOG, size, log, NULL);
    error_set(error, PLEAT_ERROR_DEVICE, "clBuildProgram failed (%d): %.800s", result,
              log ? log : "");
    free(log);
    s->api.clReleaseProgram(program);
    return PLEAT_ERROR_DEVICE;
}

static pleat_status compile(gpu_session *s, const char *source, void **module,
                            kernel_binary *binary, pleat_error *error)
{
    opencl_program program;
    CREATE(program, clCreateProgramWithSource, s->context, 1, &source, NULL);
    TRY(build(s, program, module, error));
    if (!binary || s->api.clGetProgramInfo(program, OUR_CL_PROGRAM_BINARY_SIZES,
                                           sizeof binary->size, &binary->size, NULL) != 0)
        return PLEAT_OK;
    binary->bytes = binary->size ? malloc(binary->size) : NULL;
    if (binary->bytes && s->api.clGetProgramInfo(program, OUR_CL_PROGRAM_BINARIES,
                                                 sizeof binary->bytes, &binary->bytes, NULL) != 0) {
        free(binary->bytes);
        binary->bytes = NULL;
    }
    return PLEAT_OK;
}

static pleat_status reload(gpu_session *s, kernel_binary binary, void **module, pleat_error *error)
{
    const unsigned char *bytes = (unsigned char *)binary.bytes;
    opencl_program program;
    CREATE(program, clCreateProgramWithBinary, s->context, 1, &s->device, &binary.size, &bytes,
           NULL);
    return build(s, program, module, error);
}

static pleat_status find(gpu_session *s, void *module, const char *entry, void **function,
                         pleat_error *error)
{
    CREATE(*function, clCreateKernel, module, entry);
    return PLEAT_OK;
}

static void unload(gpu_session *s, void *module, void *const *functions, int count)
{
    for (int i = 0; i < count; i++)
        s->api.clReleaseKernel(functions[i]);
    s->api.clReleaseProgram(module);
}

static pleat_status launch(gpu_session *s, void *function, const int64_t groups[3], int threads,
                           const kernel_argument *arguments, int count, pleat_error *error)
{
    for (int i = 0; i < count; i++)
        TRY(CALL(clSetKernelArg, function, (uint32_t)i, arguments[i].size, arguments[i].value));
    const size_t local[] = {(size_t)threads, 1, 1},
                 global[] = {(size_t)(groups[0] * threads), (size_t)groups[1], (size_t)groups[2]};
    TRY(CALL(clEnqueueNDRangeKernel, s->queues[QUEUE_KERNELS], function, 3, NULL, global, local, 0,
             NULL, NULL));
    /* Nothing need start before a flush. */
    return CALL(clFlush, s->queues[QUEUE_KERNELS]);
}

static void forget(gpu_session *s, void *event)
{
    s->api.clReleaseEvent(event);
}

static pleat_status mark(gpu_session *s, gpu_queue queue, void **event, pleat_error *error)
{
    opencl_event marker;
    TRY(CALL(clEnqueueMarkerWithWaitList, s->queues[queue], 0, NULL, &marker));
    if (*event)
        forget(s, *event);
    *event = marker;
    return CALL(clFlush, s->queues[queue]);
}

static pleat_status hold(gpu_session *s, gpu_queue queue, void *until, pleat_error *error)
{
    return CALL(clEnqueueBarrierWithWaitList, s->queues[queue], 1, &(opencl_event){until}, NULL);
}

static pleat_status wait_for(gpu_session *s, void *event, bool *done, pleat_error *error)
{
    if (!done)
        return CALL(clWaitForEvents, 1, &(opencl_event){event});
    int state; /* it counts down to 0, or is an error */
    TRY(CALL(clGetEventInfo, event, OUR_CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state,
             NULL));
    *done = state <= 0;
    return *done ? checked(state, "a queued command", error) : PLEAT_OK;
}

const gpu_driver opencl_driver = {
    .name = "opencl",
    .prelude = "shared/prelude_opencl.cl",
    .load = load,
    .describe = describe,
    .open = open_device,
    .close = close_device,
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
