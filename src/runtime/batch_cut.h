/* How a batch is cut into micro-batches, and each of those among the ranks.
 *
 * A micro-batch is a run of the batch's samples, whatever the number of ranks, so batch norm sees
 * the same samples under every split. Samples that are left over go to the ranks in turn, so that
 * over the whole batch a rank has as many as share_range gives it. */
#pragma once

#include "base/arith.h"

typedef struct {
    int64_t samples, micro_batches;
    int rank, ranks; /* that share out the samples */
} batch_cut;

/* One rank's samples of one micro-batch. */
typedef struct {
    int64_t count;
    int64_t first;     /* in the batch */
    int64_t own_first; /* among the rank's samples of the batch */
} micro_batch;

/* A full batch of `capacity` samples has `micro_batches`, but no more than samples. A shorter one
 * has fewer in proportion, because batch norm would learn poor statistics from tiny ones. */
batch_cut cut_batch(int64_t samples, int64_t capacity, int64_t micro_batches, int rank, int ranks);

micro_batch micro_batch_of(const batch_cut *cut, int64_t index);

static inline int64_t own_samples(const batch_cut *cut)
{
    return range_size(share_range(cut->rank, cut->ranks, cut->samples));
}

/* The most samples that any rank has of any micro-batch. */
static inline int64_t largest_micro_batch(const batch_cut *cut)
{
    return ceil_div(ceil_div(cut->samples, cut->micro_batches), cut->ranks);
}

/* Picks this rank's items out of those of the whole batch, in the order in which it runs them. */
void pick_own_samples(const batch_cut *cut, const int64_t *of_batch, int64_t *own);
