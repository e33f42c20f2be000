/* A GPU, through either driver. Threads may share one.
 *
 * Device memory is named by ordinary pointers, into address space that is reserved and never
 * mapped. So plans, layers and the memory planner do the same pointer arithmetic on any device, a
 * launch turns each pointer into a buffer and an offset, and a stray read on the host faults.
 *
 * Launches and copies are queued, and report nothing. The first failure stays with the device, all
 * later work is dropped, and every call that waits returns that failure. */
#pragma once

#include <pthread.h>

#include "backend/backend.h"
#include "backend/gpu/driver.h"
#include "backend/gpu/kernels/params.h"
#include "backend/gpu/programs.h"

/* The most floats that a kernel indexes from one pointer. */
#define GPU_MAX_FLOATS ((int64_t)1 << 30)

typedef struct {
    int64_t launches, waits;
    int64_t uploads, uploaded_bytes, downloads, downloaded_bytes;
    int64_t compiled, reloaded; /* programs: from source, and from the cache */
} gpu_counts;

typedef struct gpu {
    const gpu_driver *driver;
    gpu_session *session;
    char name[24]; /* as "cuda:0" */
    gpu_facts facts;
    int64_t max_groups[3]; /* of one launch */
    int64_t max_floats;    /* GPU_MAX_FLOATS; tests lower these two */
    char *cache_dir;

    pthread_mutex_t lock; /* guards all that follows, and the session */
    int users;
    struct gpu_block *blocks;
    int64_t block_count, allocated;
    struct gpu_module *(*modules)[MAX_PROGRAM_VARIANTS]; /* by program */
    void *event;
    gpu_counts counts;
    pleat_error failure;
} gpu;

/* Whether `device` names a driver, as "cuda" or "opencl:1" do. */
bool gpu_is_named(const char *device);

/* Without a number in `device`, the ranks of a node take the devices in turn. Compiled kernels are
 * kept under `cache_dir`, unless that is empty. */
pleat_status gpu_open(const char *device, int local_rank, const char *cache_dir, gpu **made,
                      pleat_error *error);

/* The last user closes the device. Both accept NULL. */
gpu *gpu_retain(gpu *g);
void gpu_release(gpu *g);

/* Tells of every device of every driver that there is. */
void gpu_list(void (*found)(void *user, const char *name, const char *description), void *user);

pleat_status gpu_require_fp64(const gpu *g, const char *what, pleat_error *error);

/* `what` is for the message. A lack of memory leaves the device in working order. */
pleat_status gpu_alloc(gpu *g, int64_t floats, const char *what, float **made, pleat_error *error);

/* Host memory that gpu_send and gpu_fetch can move without waiting. */
pleat_status gpu_alloc_pinned(gpu *g, int64_t floats, const char *what, float **made,
                              pleat_error *error);

/* Either kind, or NULL. It waits for the queued work. */
void gpu_free(gpu *g, void *memory);

/* Floats from `address` to the end of its allocation, or -1 if it is not this device's memory. */
int64_t gpu_room(gpu *g, const void *address);

/* These run after the queued work, and wait. */
pleat_status gpu_upload(gpu *g, float *to, const void *from, int64_t floats, pleat_error *error);
pleat_status gpu_download(gpu *g, void *to, const float *from, int64_t floats, pleat_error *error);
pleat_status gpu_finish(gpu *g, pleat_error *error);

/* These five are as device_send, device_fetch and the functions of events. */
void gpu_send(gpu *g, float *to, const float *pinned, int64_t floats, send_order order);
void gpu_fetch(gpu *g, float *pinned, const float *from, int64_t floats, device_event *arrival);
pleat_status gpu_wait(gpu *g, const device_event *event, pleat_error *error);
bool gpu_has_reached(gpu *g, const device_event *event);
void gpu_event_free(gpu *g, device_event *event);

typedef struct {
    gpu_program program;
    int variant;
    const char *entry;
} gpu_kernel;

typedef struct {
    int64_t groups[3];
    int threads;
} gpu_grid;

/* A thread for each of `count` values, or one for THREAD_ITEMS of them. */
static inline gpu_grid grid_of_threads(int64_t count)
{
    return (gpu_grid){{ceil_div(count, GROUP_THREADS), 1, 1}, GROUP_THREADS};
}

static inline gpu_grid grid_of_items(int64_t count)
{
    return grid_of_threads(ceil_div(count, THREAD_ITEMS));
}

/* Compiles the kernel on its first use. A grid that passes the limits takes several launches. */
void gpu_launch(gpu *g, gpu_kernel kernel, gpu_grid grid, const void *params, size_t params_size,
                const float *const *arrays, int array_count);

/* The arrays come last, in the kernel's order. */
#define GPU_LAUNCH(g, kernel, grid, params, ...)                                           \
    gpu_launch(g, kernel, grid, &(params), sizeof(params), (const float *[]){__VA_ARGS__}, \
               (int)COUNT_OF(((const float *[]){__VA_ARGS__})))

/* A kernel of kernels/`program`.cl, which has one variant. */
static inline gpu_kernel kernel_in(const char *program, const char *entry)
{
    return (gpu_kernel){program_named(program), 0, entry};
}

static inline divisor divisor_of(int64_t value)
{
    unsigned shift = 0;
    while ((int64_t)1 << shift < value)
        shift++;
    const uint64_t excess = ((uint64_t)1 << shift) - (uint64_t)value;
    return (divisor){(int)value, (unsigned)((excess << 32) / (uint64_t)value + 1), shift};
}
