#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include "backend/gpu/library.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

pleat_status library_load(const char *const *files, const char *const *symbols, void *table,
                          pleat_error *error)
{
    void *library = dlopen(*files, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        error_set(error, PLEAT_ERROR_UNSUPPORTED, "%s", dlerror());
    while (!library && *++files)
        library = dlopen(*files, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return PLEAT_ERROR_UNSUPPORTED;
    for (size_t i = 0; symbols[i]; i++) {
        void *function = dlsym(library, symbols[i]);
        if (!function)
            return FAIL(error, PLEAT_ERROR_UNSUPPORTED, "%s is too old: it lacks %s", *files,
                        symbols[i]);
        memcpy((char *)table + i * sizeof function, &function, sizeof function);
    }
    return PLEAT_OK;
}

void library_load_beside(const void *table, const char *name)
{
    void *function;
    memcpy(&function, table, sizeof function);
    Dl_info found;
    const char *slash = dladdr(function, &found) ? strrchr(found.dli_fname, '/') : NULL;
    char path[PATH_MAX];
    if (slash && snprintf(path, sizeof path, "%.*s/%s", (int)(slash - found.dli_fname),
                          found.dli_fname, name) < PATH_MAX)
        dlopen(path, RTLD_NOW | RTLD_LOCAL);
}
