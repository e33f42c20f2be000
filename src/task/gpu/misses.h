#pragma once

#include "task/misses.h"

/* The most groups of threads that share a sample. Each takes a float of the call's scratch. */
enum { MISS_GROUPS = 256 };

/* The mean over a sample's `values`. */
void queue_miss_loss(miss_kind kind, const loss_call *call, int64_t values);

/* A row's loss, for the squares. */
loss_function squared_loss_on_gpu;
