/* The back-end table: all that differs between the host and a GPU. */
#pragma once

#include "backend/cpu/team.h"

typedef enum { BACKEND_CPU, BACKEND_GPU, BACKEND_COUNT } backend_kind;

/* Where arrays lie and work runs. It is a plain value. */
typedef struct {
    backend_kind kind;
    cpu_team cpu;    /* the host's, whichever the kind */
    struct gpu *gpu; /* for the GPU's own run functions */
} compute_device;

static inline compute_device host_device(cpu_team cpu)
{
    return (compute_device){.kind = BACKEND_CPU, .cpu = cpu};
}
