/* Copies between arrays of any strides, and the sums that undo a repetition. */
#include "backend/gpu/kernels/move_params.h"

/* Short runs are summed first, which rounds far less. */
DEVICE float sum_of_repeats(move_params p, const GLOBAL float *from)
{
    float total = 0;
    for (int first = 0; first < p.terms; first += 64) {
        float sum = 0;
        for (int term = first; term < min(first + 64, p.terms); term++) {
            int rest = term, at = 0;
            FOR_UNROLLED (i, MOVE_LOOPS)
                if (i < p.summed)
                    at += peel(&rest, p.sizes[i]) * p.from_steps[i];
            sum += from[at];
        }
        total += sum;
    }
    return total;
}

KERNEL(GROUP_THREADS) move_values(IN(from), OUT(to), PARAMS(move_params))
{
    LOCATE(from), LOCATE(to);
    const int item = GROUP_X * GROUP_THREADS + THREAD;
    if (item >= p.count)
        return;
    int rest = item, source = p.from_start, target = p.to_start;
    FOR_UNROLLED (i, MOVE_LOOPS) {
        if (i >= p.summed && i < p.loops) {
            const int index = peel(&rest, p.sizes[i]);
            source += index * p.from_steps[i];
            target += index * p.to_steps[i];
        }
    }
    to[target] = p.summed ? sum_of_repeats(p, from + source) : from[source];
}
