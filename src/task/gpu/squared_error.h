#pragma once

#include "runtime/loss_call.h"

/* The most groups of threads that share a sample. Each takes a float of the call's scratch. */
enum { SQUARED_ERROR_GROUPS = 256 };

/* The mean over a sample's `values`. */
void queue_squared_error(const loss_call *call, int64_t values);
