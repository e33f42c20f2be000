#include "runtime/batch_cut.h"

batch_cut cut_batch(int64_t samples, int64_t capacity, int64_t micro_batches, int rank, int ranks)
{
    const int64_t of_full_batch = clamp64(micro_batches, 1, capacity);
    return (batch_cut){samples, max64(ceil_div(samples * of_full_batch, capacity), 1), rank, ranks};
}

/* The rank's count is what its share of the batch up to here has grown by; and so for the ranks
 * before it. */
micro_batch micro_batch_of(const batch_cut *cut, int64_t index)
{
    const range all = share_range(index, cut->micro_batches, cut->samples),
                before = share_range(cut->rank, cut->ranks, all.first),
                after = share_range(cut->rank, cut->ranks, all.end);
    return (micro_batch){.count = range_size(after) - range_size(before),
                         .first = all.first + after.first - before.first,
                         .own_first = range_size(before)};
}

void pick_own_samples(const batch_cut *cut, const int64_t *of_batch, int64_t *own)
{
    for (int64_t index = 0; index < cut->micro_batches; index++) {
        const micro_batch m = micro_batch_of(cut, index);
        for (int64_t i = 0; i < m.count; i++)
            own[m.own_first + i] = of_batch[m.first + i];
    }
}
