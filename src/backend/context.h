/* Where to compute: which kernels, how many threads, perhaps a GPU, and the caller's settings. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "backend/cpu/caches.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/team.h"
#include "comm/comm.h"
#include "kernels/kernels.h"

typedef struct gpu gpu;

/* What running code needs to know of the processor. Plans keep a copy. */
typedef struct {
    const kernel_table *kernels;
    int threads;
    /* Work whose rounding depends on how it is shared out is cut for this many workers. That is
     * `threads`, unless results must not depend on it. */
    int workers;
    cache_sizes caches; /* for the cost model, which takes reference sizes in place of zeros */
    const double *trial_prices; /* NULL, unless the cost model is being fitted */
} cpu_team;

/* A tuning result that this context has seen. */
typedef struct tuning_note {
    struct tuning_note *next;
    char key[512], choice[64];
} tuning_note;

struct pleat_context {
    cpu_team cpu;
    gpu *gpu; /* NULL if the CPU computes */
    char device[24];
    fabric fabric;
    comm world;
    char (*placements)[224]; /* by rank */
    bool deterministic, verbose;
    bool reduced;                         /* the precision is bf16 */
    const char *_Atomic precision_caveat; /* the last that a network gave */
    int64_t workspace_limit;
    double tune_seconds;
    char *cache_dir;
    void (*notice)(void *user, const char *text);
    void *user;
    pthread_mutex_t lock; /* guards `notes` */
    tuning_note *notes;
};

pleat_context_options context_default_options(void);

/* For all ranks of `group`, or for this process alone if `via` is NULL. */
pleat_status context_create(const transport *via, transport_handle group,
                            const pleat_context_options *options, pleat_context **context,
                            pleat_error *error);
void context_destroy(pleat_context *context);

/* Memory of a GPU, or of the host if that is NULL. */
pleat_status device_alloc(gpu *g, int64_t floats, const char *what, float **made,
                          pleat_error *error);
void device_free(gpu *g, float *memory);

PRINTF_LIKE(2) void context_notice(const pleat_context *context, const char *format, ...);

/* FLOP/s of the bare multiply-add loop on all threads, on floats or on pairs. */
double cpu_measure_peak(const cpu_team *cpu, bool pairs, double seconds);

/* The processor's model name, or "unknown". */
typedef struct {
    char chars[128];
} cpu_name;

cpu_name cpu_model_name(void);
