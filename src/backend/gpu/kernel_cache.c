#include "backend/gpu/kernel_cache.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/hash.h"
#include "base/save.h"

#define MAX_BINARY_BYTES (256 * MIB)

/* A file is the binary, and then a hash that starts from the key's. Drivers trust what they load.
 */
static uint64_t key_hash(const kernel_key *key)
{
    const uint64_t version = hash_bytes(HASH_START, PLEAT_VERSION, sizeof PLEAT_VERSION);
    return hash_bytes(hash_bytes(version, key->target, strlen(key->target) + 1), key->source,
                      strlen(key->source));
}

static bool entry_path(const kernel_key *key, char path[PATH_MAX])
{
    return key->cache_dir[0] && snprintf(path, PATH_MAX, "%s/kernels/%016" PRIx64, key->cache_dir,
                                         key_hash(key)) < PATH_MAX;
}

kernel_binary kernel_cache_find(const kernel_key *key)
{
    char path[PATH_MAX];
    FILE *file = entry_path(key, path) ? fopen(path, "rbe") : NULL;
    if (!file)
        return (kernel_binary){0};
    kernel_binary binary = {0};
    struct stat facts;
    uint64_t hash;
    if (fstat(fileno(file), &facts) == 0 && facts.st_size > (off_t)sizeof hash &&
        facts.st_size < MAX_BINARY_BYTES) {
        binary.size = (size_t)facts.st_size - sizeof hash;
        binary.bytes = malloc(binary.size);
    }
    const bool whole = binary.bytes && fread(binary.bytes, binary.size, 1, file) == 1 &&
                       fread(&hash, sizeof hash, 1, file) == 1 &&
                       hash == hash_bytes(key_hash(key), binary.bytes, binary.size);
    fclose(file);
    if (whole)
        return binary;
    free(binary.bytes);
    return (kernel_binary){0};
}

void kernel_cache_store(const kernel_key *key, kernel_binary binary)
{
    char path[PATH_MAX];
    if (!entry_path(key, path))
        return;
    make_parent_folders(path);
    const uint64_t hash = hash_bytes(key_hash(key), binary.bytes, binary.size);
    save_file(path, (file_part[]){{binary.bytes, binary.size}, {&hash, sizeof hash}}, 2, NULL);
}
