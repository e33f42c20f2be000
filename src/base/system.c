#include "base/system.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/arith.h"

file_line first_line(const char *path)
{
    file_line line = {""};
    FILE *file = fopen(path, "re");
    if (file) {
        if (!fgets(line.chars, sizeof line.chars, file))
            line.chars[0] = '\0';
        fclose(file);
    }
    return line;
}

/* Cuts `group` down on its way to the root, which is all that a container may see. */
static int64_t least_limit_above(const char *root, char *group, const char *file)
{
    int64_t least = INT64_MAX;
    for (char *end = strchr(group, '\0'); end; end = strrchr(group, '/')) {
        *end = '\0';
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s%s/%s", root, group, file);
        const int64_t limit = strtoll(first_line(path).chars, NULL, 10);
        least = limit > 0 ? min64(least, limit) : least;
    }
    return least;
}

int64_t cgroup_memory_limit(const char *membership, const char *root)
{
    int64_t least = INT64_MAX;
    char line[PATH_MAX], first_version_root[PATH_MAX];
    snprintf(first_version_root, sizeof first_version_root, "%s/memory", root);
    FILE *file = fopen(membership, "re");
    /* A line is NUMBER:CONTROLLERS:GROUP. Version 2 of control groups names no controllers. */
    while (file && fgets(line, sizeof line, file)) {
        line[strcspn(line, "\n")] = '\0';
        char *controllers = strchr(line, ':');
        char *group = controllers ? strchr(++controllers, ':') : NULL;
        if (!group)
            continue;
        *group++ = '\0';
        if (!controllers[0])
            least = min64(least, least_limit_above(root, group, "memory.max"));
        else if (strstr(controllers, "memory"))
            least =
                min64(least, least_limit_above(first_version_root, group, "memory.limit_in_bytes"));
    }
    if (file)
        fclose(file);
    return least;
}

int64_t machine_memory_bytes(void)
{
    return min64(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
                 cgroup_memory_limit("/proc/self/cgroup", "/sys/fs/cgroup"));
}

static int64_t resource_limit(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur < INT64_MAX ? (int64_t)limit.rlim_cur
                                                                          : INT64_MAX;
}

int64_t available_memory_bytes(void)
{
    enum { MAPPED, RESIDENT, OF_FILES, CODE, LIBRARIES, DATA, FIELDS };
    int64_t used[FIELDS];
    file_line pages = first_line("/proc/self/statm");
    char *next = pages.chars;
    for (int i = 0; i < FIELDS; i++)
        used[i] = strtoll(next, &next, 10) * sysconf(_SC_PAGESIZE);
    const int64_t in_machine = machine_memory_bytes() - (used[RESIDENT] - used[OF_FILES]);
    const int64_t in_limits =
        min64(resource_limit(RLIMIT_AS) - used[MAPPED], resource_limit(RLIMIT_DATA) - used[DATA]);
    return max64(0, min64(in_machine, in_limits));
}
