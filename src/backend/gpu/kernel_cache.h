/* Compiled kernels on disk. Each is a file of its own, replaced by renaming, so processes share the
 * folder without locks. A file that is damaged or cannot be written costs only a compilation. */
#pragma once

#include "backend/gpu/driver.h"

typedef struct {
    const char *cache_dir; /* empty if there is none */
    const char *target, *source;
} kernel_key;

/* Free the bytes; they are NULL if the kernel is not there. */
kernel_binary kernel_cache_find(const kernel_key *key);
void kernel_cache_store(const kernel_key *key, kernel_binary binary);
