/* The mean squared or absolute error. Each group leaves its part of the sum of the samples' losses.
 */
#include "backend/gpu/kernels/misses_params.h"
#include "backend/gpu/kernels/shared/reduce.cl"

KERNEL(GROUP_THREADS)
misses(INOUT(outputs), IN(targets), INOUT(gradient), OUT(parts), PARAMS(misses_params))
{
    SHARED float exchange[GROUP_THREADS];
    SHARED float warps[GROUP_THREADS / WARP];
    LOCATE(outputs), LOCATE(targets), LOCATE(gradient), LOCATE(parts);
    float sum = 0;
    for (int64_t i = GROUP_X * GROUP_THREADS + THREAD; i < p.count; i += p.groups * GROUP_THREADS) {
        const float miss = outputs[i] - targets[i];
        const float slope = !p.absolute ? 2 * miss : miss > 0 ? 1.0F : miss < 0 ? -1.0F : 0.0F;
        sum += p.absolute ? fabs(miss) : miss * miss;
        gradient[i] = p.per_value * p.per_sample * slope;
    }
    sum = over_group(SUM, sum, exchange, warps);
    if (THREAD == 0)
        parts[GROUP_X] = sum * p.per_value;
}
