/* Where to compute: which kernels, how many threads, perhaps a GPU, and the caller's settings. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "backend/backend.h"
#include "backend/cpu/processor.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/team.h"
#include "comm/comm.h"
#include "kernels/kernels.h"

typedef struct gpu gpu;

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
    value_type arithmetic;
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

/* The device and the settings of `whole`, which must outlive it, for this rank by itself. It stays
 * in place until context_end_alone. */
void context_begin_alone(const pleat_context *whole, pleat_context *alone);
void context_end_alone(pleat_context *alone);

static inline compute_device context_device(const pleat_context *context)
{
    return (compute_device){context->gpu ? BACKEND_GPU : BACKEND_CPU, context->cpu, context->gpu};
}

PRINTF_LIKE(2) void context_notice(const pleat_context *context, const char *format, ...);
