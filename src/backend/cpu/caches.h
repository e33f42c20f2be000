/* The sizes of the processor's data caches. */
#pragma once

#include <stdint.h>

enum { CACHE_LEVELS = 3 };

typedef struct {
    int64_t bytes[CACHE_LEVELS]; /* from L1 outward; 0 where there is none, or it is unknown */
} cache_sizes;

/* Of the system's first processor, whichever one is running, so that every run sees the same. */
cache_sizes machine_caches(void);

/* Processors with more cores than this have more of the last level too. */
enum { MOST_CACHE_SHARERS = 8 };

/* What is left to each of a node's ranks, with so many threads each. */
cache_sizes share_of_caches(cache_sizes whole, int ranks, int threads);
