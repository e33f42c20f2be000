/* The host's kernels and threads. */
#pragma once

#include "backend/cpu/caches.h"
#include "base/parallel.h"
#include "kernels/kernels.h"

/* What running code needs to know of the processor. Plans keep a copy. */
typedef struct {
    const kernel_table *kernels;
    int threads;
    /* Work whose rounding depends on how it is shared out is cut for this many workers. That is
     * `threads`, unless results must not depend on it. */
    int workers;
    cache_sizes caches;    /* for the cost model, which takes reference sizes in place of zeros */
    bool has_spare_adders; /* for it too: additions run beside a full load of multiply-adds */
    const double *trial_prices; /* NULL, unless the cost model is being fitted */
} cpu_team;
