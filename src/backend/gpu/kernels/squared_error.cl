/* The mean squared error. Each group leaves its part of the sum of the samples' losses. */
#include "backend/gpu/kernels/shared/reduce.cl"
#include "backend/gpu/kernels/squared_error_params.h"

KERNEL(GROUP_THREADS)
squared_error(INOUT(outputs), IN(targets), INOUT(gradient), OUT(parts),
              PARAMS(squared_error_params))
{
    SHARED float exchange[GROUP_THREADS];
    SHARED float warps[GROUP_THREADS / WARP];
    LOCATE(outputs), LOCATE(targets), LOCATE(gradient), LOCATE(parts);
    float sum = 0;
    for (int64_t i = GROUP_X * GROUP_THREADS + THREAD; i < p.count; i += p.groups * GROUP_THREADS) {
        const float miss = outputs[i] - targets[i];
        sum += miss * miss;
        gradient[i] = 2 * p.per_value * p.per_sample * miss;
    }
    sum = over_group(SUM, sum, exchange, warps);
    if (THREAD == 0)
        parts[GROUP_X] = sum * p.per_value;
}
