/* The kit's program `check`, which needs only the C library and loads the rest.
 *
 * libtiff needs the C++ library. So does many an OpenCL driver, and perhaps a newer one than the
 * kit's, which is therefore used only on a machine that has none. */
#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "check.h"

/* The loader reads its path only when a program starts. This returns if it cannot do that. */
static void restart_with_spares(const char *kit, char **argv)
{
    const char *before = getenv("LD_LIBRARY_PATH");
    char spares[PATH_MAX], path[8 * PATH_MAX];
    snprintf(spares, sizeof spares, "%s/lib/spare", kit);
    if (before && strstr(before, spares))
        return;
    snprintf(path, sizeof path, "%s%s%s", spares, before && before[0] ? ":" : "",
             before ? before : "");
    if (setenv("LD_LIBRARY_PATH", path, 1) == 0)
        execv("/proc/self/exe", argv);
}

int main(int argc, char **argv)
{
    char self[PATH_MAX];
    if (!realpath("/proc/self/exe", self)) {
        perror("check needs /proc");
        return EXIT_FAILURE;
    }
    const char *kit = dirname(self);
    if (!dlopen("libstdc++.so.6", RTLD_NOW))
        restart_with_spares(kit, argv);
    setenv("OMP_WAIT_POLICY", "passive", 0);
    void *library = dlopen("libpleat-kit.so", RTLD_NOW);
    void *symbol = library ? dlsym(library, "check_gpu") : NULL;
    if (!symbol) {
        fprintf(stderr, "check: %s\n", dlerror());
        return EXIT_FAILURE;
    }
    check_function *check;
    memcpy(&check, &symbol, sizeof check);
    return check(kit, argc, argv);
}
