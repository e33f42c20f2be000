/* A parallel loop whose items can fail. */
#pragma once

#include "base/error.h"

typedef pleat_status fallible_task(const void *job, int64_t item, pleat_error *error);

/* The error is that of the first item that fails, on any thread count. Later items may not run. */
pleat_status parallel_try(int threads, int64_t count, fallible_task *task, const void *job,
                          pleat_error *error);
