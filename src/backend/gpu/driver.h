/* What CUDA and OpenCL each provide. The device calls these one at a time, between `enter` and
 * `leave`. Buffers, events, modules and functions are the driver's own handles. */
#pragma once

#include "base/arith.h"
#include "base/text.h"

/* Work in one queue runs in order. The queues run side by side. */
typedef enum { QUEUE_KERNELS, QUEUE_COPIES, QUEUE_COUNT } gpu_queue;

typedef struct {
    char name[128];
    char target[320]; /* all that a compiled kernel depends on, besides its source */
    int64_t units;    /* multiprocessors */
    int64_t memory, largest_buffer, shared_memory; /* bytes */
    int64_t group_threads;
    bool has_fp64, is_cpu;
} gpu_facts;

/* A buffer and a count of floats. */
typedef struct {
    void *buffer;
    int64_t offset;
} gpu_place;

typedef struct {
    void *value;
    size_t size;
} kernel_argument;

#define MAX_KERNEL_ARGUMENTS 20

typedef struct {
    char *bytes;
    size_t size;
} kernel_binary;

typedef struct gpu_session gpu_session; /* each driver has its own */

typedef struct {
    const char *name;
    const char *prelude; /* the file in kernels/ that defines their dialect for this compiler */
    /* Whether one queue may read a part of a buffer while the other writes another part. */
    bool queues_share_buffers;

    /* Loads the driver's library and counts the devices; the first `preferred` ones are the ones
     * that ranks share out. `close` must follow, even on failure. */
    pleat_status (*load)(gpu_session **made, int *count, int *preferred, pleat_error *error);
    pleat_status (*describe)(gpu_session *s, int index, gpu_facts *facts, pleat_error *error);
    /* It may add to the facts' `target`. */
    pleat_status (*open)(gpu_session *s, int index, gpu_facts *facts, pleat_error *error);
    void (*close)(gpu_session *s);
    void (*enter)(gpu_session *s); /* these two are optional */
    void (*leave)(gpu_session *s);

    /* With `host`, the memory is the host's, pinned so that copies of it need not wait. */
    pleat_status (*allocate)(gpu_session *s, int64_t bytes, void **buffer, void **host,
                             pleat_error *error);
    void (*release)(gpu_session *s, void *buffer, void *host);
    pleat_status (*copy)(gpu_session *s, gpu_queue queue, bool up, gpu_place place, void *host,
                         int64_t bytes, pleat_error *error);

    /* `binary` is optional; it gets memory to free, or none if the driver keeps it to itself. */
    pleat_status (*compile)(gpu_session *s, const char *source, void **module,
                            kernel_binary *binary, pleat_error *error);
    pleat_status (*reload)(gpu_session *s, kernel_binary binary, void **module, pleat_error *error);
    pleat_status (*find)(gpu_session *s, void *module, const char *entry, void **function,
                         pleat_error *error);
    void (*unload)(gpu_session *s, void *module, void *const *functions, int count);
    pleat_status (*launch)(gpu_session *s, void *function, const int64_t groups[3], int threads,
                           const kernel_argument *arguments, int count, pleat_error *error);

    /* Makes *event, which may be an old one or NULL, stand for the queue's work so far. */
    pleat_status (*mark)(gpu_session *s, gpu_queue queue, void **event, pleat_error *error);
    pleat_status (*hold)(gpu_session *s, gpu_queue queue, void *until, pleat_error *error);
    /* With `done`, it only looks. */
    pleat_status (*wait)(gpu_session *s, void *event, bool *done, pleat_error *error);
    void (*forget)(gpu_session *s, void *event);
} gpu_driver;

extern const gpu_driver cuda_driver, opencl_driver;
