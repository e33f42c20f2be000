#include "base/system.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/text.h"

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

/* The limit that one control group sets, or 0 for none. */
typedef int64_t group_limit(const char *folder, bool first_version);

static file_line line_in(const char *folder, const char *file)
{
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, file);
    return first_line(path);
}

static int64_t memory_limit(const char *folder, bool first_version)
{
    return strtoll(line_in(folder, first_version ? "memory.limit_in_bytes" : "memory.max").chars,
                   NULL, 10);
}

static int64_t core_limit(const char *folder, bool first_version)
{
    const file_line line = line_in(folder, first_version ? "cpu.cfs_quota_us" : "cpu.max");
    char *rest;
    const int64_t quota = strtoll(line.chars, &rest, 10);
    const int64_t period = first_version
                               ? strtoll(line_in(folder, "cpu.cfs_period_us").chars, NULL, 10)
                               : strtoll(rest, NULL, 10);
    return quota > 0 && period > 0 ? ceil_div(quota, period) : 0;
}

static bool names_controller(slice controllers, const char *wanted)
{
    while (controllers.length > 0)
        if (slice_equals(slice_cut(&controllers, ","), wanted))
            return true;
    return false;
}

static int64_t least_limit(const char *membership, const char *root, const char *controller,
                           group_limit *limit_of)
{
    int64_t least = INT64_MAX;
    char line[PATH_MAX], folder[2 * PATH_MAX];
    FILE *file = fopen(membership, "re");
    /* A line is NUMBER:CONTROLLERS:GROUP. Version 2 of control groups names no controllers. */
    while (file && fgets(line, sizeof line, file)) {
        line[strcspn(line, "\n")] = '\0';
        char *controllers = strchr(line, ':');
        char *group = controllers ? strchr(++controllers, ':') : NULL;
        if (!group)
            continue;
        *group++ = '\0';
        const bool first_version = controllers[0];
        if (first_version && !names_controller(slice_of(controllers), controller))
            continue;
        /* The group, then each above it up to the root, which is all that a container may see. */
        for (char *end = strchr(group, '\0'); end; end = strrchr(group, '/')) {
            *end = '\0';
            snprintf(folder, sizeof folder, "%s/%s%s", root, first_version ? controller : "",
                     group);
            const int64_t limit = limit_of(folder, first_version);
            least = limit > 0 ? min64(least, limit) : least;
        }
    }
    if (file)
        fclose(file);
    return least;
}

int64_t cgroup_memory_limit(const char *membership, const char *root)
{
    return least_limit(membership, root, "memory", memory_limit);
}

int64_t cgroup_core_limit(const char *membership, const char *root)
{
    return least_limit(membership, root, "cpu", core_limit);
}

int64_t quota_cores(void)
{
    return cgroup_core_limit("/proc/self/cgroup", "/sys/fs/cgroup");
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
