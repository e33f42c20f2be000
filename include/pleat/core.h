/* Errors, memory and the context.
 *
 * Conventions of the whole API:
 *  - A call that can fail returns a status, and describes the failure in its `error`, which may be
 *    NULL. A handle that it was to make is then NULL. The library never prints, exits or changes
 *    global state. A call that returns no status must be given a valid handle.
 *  - Set up a struct that starts with `size` by its init function, as in
 *    pleat_context_options_init(&options, sizeof options), then change the fields that you need.
 *    Any other size than the library's own is an error. NULL options mean the defaults.
 *  - Sizes and counts are int64_t. So are the switches and enum values in a struct, so that its
 *    layout has no holes and is the same in any language.
 *  - Every destroy and free function accepts NULL.
 *
 * docs/library.md says what later releases keep as it is.
 */
#ifndef PLEAT_CORE_H
#define PLEAT_CORE_H

#include <stddef.h>
#include <stdint.h>

#define PLEAT_VERSION "2.0.0"
#define PLEAT_VERSION_MAJOR 2
#define PLEAT_VERSION_MINOR 0

#ifdef __cplusplus
#define PLEAT_API extern "C" __attribute__((visibility("default")))
#else
#define PLEAT_API extern __attribute__((visibility("default")))
#endif

typedef enum pleat_status {
    PLEAT_OK = 0,
    PLEAT_ERROR_ARGUMENT = 1,    /* the request makes no sense, such as an impossible shape */
    PLEAT_ERROR_UNSUPPORTED = 2, /* it makes sense, but this build or algorithm cannot do it */
    PLEAT_ERROR_MEMORY = 3,
    PLEAT_ERROR_IO = 4,       /* the operating system refused a read or a write */
    PLEAT_ERROR_DATA = 5,     /* a file or data set is damaged, or does not fit the model */
    PLEAT_ERROR_DIVERGED = 6, /* training reached a NaN or an infinity */
    PLEAT_ERROR_STOPPED = 7,  /* a callback asked to stop */
    PLEAT_ERROR_DEVICE = 8    /* a GPU or its driver failed; the context is of no more use */
} pleat_status;

/* Written only on failure. The message is one line that names the thing and the cause. */
typedef struct pleat_error {
    pleat_status status;
    char message[1020];
} pleat_error;

/* The version of the library that is running, which may be newer than PLEAT_VERSION. */
PLEAT_API const char *pleat_version(void);

/* Memory aligned to a cache line, on huge pages when it is large; NULL if there is none. pleat
 * accepts buffers from anywhere, but runs fastest on these. */
PLEAT_API void *pleat_alloc(int64_t bytes);

/* Frees memory from pleat_alloc, and the results that say so. */
PLEAT_API void pleat_free(void *memory);

/* Where and how to compute. Threads may share a context. */
typedef struct pleat_context pleat_context;

/* The default of tune_seconds: 0 on a CPU, whose results then depend on no timing, and 1 on a GPU.
 */
#define PLEAT_TUNE_DEFAULT (-1.0)

typedef struct pleat_context_options {
    size_t size;
    int64_t threads;         /* 0: OMP_NUM_THREADS, or the cores that affinity and quota allow */
    int64_t deterministic;   /* nonzero: results have the same bits on any thread count */
    int64_t verbose;         /* nonzero: notices also explain each choice of algorithm */
    const char *isa;         /* a cap: portable, avx2, avx512 or neon; NULL reads PLEAT_ISA */
    const char *device;      /* "cpu", "cuda[:N]" or "opencl[:N]"; used or refused, never swapped */
    const char *precision;   /* "fp32", or "bf16" to trade digits for speed and memory */
    int64_t workspace_limit; /* most bytes of workspace that one convolution may ask for */
    double tune_seconds;     /* for measuring one pass of one problem; 0 measures nothing */
    const char *cache_dir;   /* for tuning results and kernels. NULL: the user's; "": none */
    void (*notice)(void *user, const char *text); /* receives remarks, one line each */
    void *user;
} pleat_context_options;

PLEAT_API void pleat_context_options_init(pleat_context_options *options, size_t size);
PLEAT_API pleat_status pleat_context_create(const pleat_context_options *options,
                                            pleat_context **context, pleat_error *error);
PLEAT_API void pleat_context_destroy(pleat_context *context);

PLEAT_API int64_t pleat_context_threads(const pleat_context *context);
PLEAT_API const char *pleat_context_isa(const pleat_context *context);
PLEAT_API const char *pleat_context_device(const pleat_context *context);

/* The folder that holds tuning results, or "" when they are not stored. */
PLEAT_API const char *pleat_context_cache_dir(const pleat_context *context);

/* This process's number, from 0, and how many the context spans: 1 unless <pleat/mpi.h> made it. */
PLEAT_API int64_t pleat_context_rank(const pleat_context *context);
PLEAT_API int64_t pleat_context_ranks(const pleat_context *context);

/* Where a rank runs, as in "node7, cores 0-3, 4 threads"; NULL if there is no such rank. */
PLEAT_API const char *pleat_context_placement(const pleat_context *context, int64_t rank);

/* Times a bare loop of fused multiply-adds on the context's threads, for about `seconds`. The
 * result, in FLOP/s, is the ceiling for direct convolution. */
PLEAT_API double pleat_context_measure_peak(const pleat_context *context, double seconds);

/* Tells of each device there is, by a name for the options and a line about it. "cpu" is first. */
PLEAT_API void pleat_device_list(void (*found)(void *user, const char *name, const char *about),
                                 void *user);

/* Memory of the context's device, for convolutions that are to copy nothing. Unless the device is
 * the CPU, the host may add to such a pointer but never read through it. Free it before the
 * context is destroyed. */
PLEAT_API pleat_status pleat_device_alloc(pleat_context *context, int64_t floats, float **memory,
                                          pleat_error *error);
PLEAT_API void pleat_device_free(pleat_context *context, float *memory);

/* Either side may be the host's memory or the device's. They must not overlap. */
PLEAT_API pleat_status pleat_device_copy(pleat_context *context, float *to, const float *from,
                                         int64_t floats, pleat_error *error);

/* What ranks spent on each other. */
typedef struct pleat_traffic {
    int64_t bytes_sent;
    double communicating_seconds; /* packing messages, and moving them while there was other work */
    double waiting_seconds;       /* with nothing to do until a message was through */
} pleat_traffic;

#endif
