#include "backend/cpu/caches.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/system.h"

static cache_sizes found;

static file_line cache_property(int index, const char *name)
{
    char path[96];
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu0/cache/index%d/%s", index, name);
    return first_line(path);
}

static void find_caches(void)
{
    for (int index = 0;; index++) {
        const int64_t level = strtol(cache_property(index, "level").chars, NULL, 10);
        if (level < 1)
            return;
        if (level <= CACHE_LEVELS && cache_property(index, "type").chars[0] != 'I')
            found.bytes[level - 1] = strtol(cache_property(index, "size").chars, NULL, 10) * KIB;
    }
}

cache_sizes machine_caches(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_caches);
    return found;
}

cache_sizes share_of_caches(cache_sizes whole, int ranks, int threads)
{
    whole.bytes[CACHE_LEVELS - 1] /= clamp64(MOST_CACHE_SHARERS / threads, 1, ranks);
    return whole;
}
