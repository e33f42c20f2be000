#include "backend/gpu/library.h"

#include <dlfcn.h>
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
