/* What the system says of itself. */
#pragma once

#include <stdint.h>

/* Of one of the system's small files; empty if it cannot be read. */
typedef struct {
    char chars[4096];
} file_line;

file_line first_line(const char *path);

/* The machine's memory, or less if the process's control group or one above it allows less. */
int64_t machine_memory_bytes(void);

/* The least memory limit on the control groups that the file `membership` lists, in a hierarchy
 * that is mounted at `root`. INT64_MAX if there is none. */
int64_t cgroup_memory_limit(const char *membership, const char *root);

/* The same for their CPU quotas, in cores' worth of time, rounded up. */
int64_t cgroup_core_limit(const char *membership, const char *root);

/* That of this process. */
int64_t quota_cores(void);

/* What the process may still take, under that and its resource limits. What other processes hold
 * does not count, since they may let go of it. */
int64_t available_memory_bytes(void);
