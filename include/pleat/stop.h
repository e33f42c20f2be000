/* Ending long calls early, as for Ctrl-C. */
#ifndef PLEAT_STOP_H
#define PLEAT_STOP_H

#include <pleat/core.h>

/* Has the calling thread's later calls watch `flag`, which another thread or a signal handler may
 * set; NULL ends that. Once it is nonzero, these end with PLEAT_ERROR_STOPPED, and leave their
 * results unfinished: a convolution's pass on a CPU, within moments; prediction and evaluation,
 * before their next batch. Plans, predictors and workspaces remain fit for use.
 *
 * Training and filtering stop through their `progress` callbacks. */
PLEAT_API void pleat_watch_stop_flag(const int64_t *flag);

#endif
