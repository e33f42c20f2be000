/* The loss of a segmentation, as in kernels/voxel_loss.h, which defines a row of sums. The grid's
 * second axis counts samples. */
#include "backend/gpu/kernels/shared/reduce.cl"
#include "backend/gpu/kernels/voxel_loss_params.h"

#define FOR_OWN_VOXELS(v) \
    for (int v = GROUP_X * GROUP_THREADS + THREAD; v < p.voxels; v += p.groups * GROUP_THREADS)

DEVICE void leave_sum(float term, GLOBAL float *sum, LOCAL float *exchange, LOCAL float *warps)
{
    term = over_group(SUM, term, exchange, warps);
    if (THREAD == 0)
        *sum = term;
    BARRIER();
}

/* Leaves the probabilities in the result, and a row of sums for each group. */
KERNEL(GROUP_THREADS)
voxel_sums(INOUT(logits), IN(classes), INOUT(result), OUT(rows), PARAMS(voxel_loss_params))
{
    SHARED float exchange[GROUP_THREADS];
    SHARED float warps[GROUP_THREADS / WARP];
    LOCATE(logits), LOCATE(classes), LOCATE(result), LOCATE(rows);
    const int first = GROUP_Y * p.outputs * p.voxels, lone = p.outputs == 1;
    const int row = (GROUP_Y * p.groups + GROUP_X) * (2 + 3 * p.outputs);
    float entropy = 0, counted = 0;
    FOR_OWN_VOXELS (v) {
        const int own = (int)classes[GROUP_Y * p.voxels + v];
        float largest = lone ? 0 : -INFINITY;
        for (int k = 0; k < p.outputs; k++)
            largest = fmax(largest, logits[first + k * p.voxels + v]);
        float total = lone ? expf(-largest) : 0;
        float gaps = lone ? largest * (p.even_share + (own == 0 ? p.own_share : 0)) : 0;
        for (int k = 0; k < p.outputs; k++) {
            const float gap = largest - logits[first + k * p.voxels + v];
            total += expf(-gap);
            gaps += gap * (p.even_share + (own == k + lone ? p.own_share : 0));
        }
        const float scale = own >= 0 ? 1 / total : 0;
        for (int at = first + v; at < first + p.outputs * p.voxels; at += p.voxels)
            result[at] = expf(logits[at] - largest) * scale;
        entropy += own >= 0 ? gaps + logf(total) : 0;
        counted += own >= 0 ? 1 : 0;
    }
    leave_sum(entropy, rows + row, exchange, warps);
    leave_sum(counted, rows + row + 1, exchange, warps);
    for (int sum = 0; sum < 3 * p.outputs; sum++) {
        const int k = sum / 3, kind = sum % 3;
        float terms = 0;
        FOR_OWN_VOXELS (v)
            if (kind == 0 || (int)classes[GROUP_Y * p.voxels + v] == k + lone)
                terms += kind == 1 ? 1 : result[first + k * p.voxels + v];
        leave_sum(terms, rows + row + 2 + sum, exchange, warps);
    }
}

DEVICE float dice_slope(const GLOBAL float *row, int output, int own_output)
{
    return row[2 + 3 * output] + (output == own_output ? row[4 + 3 * output] : 0);
}

KERNEL(GROUP_THREADS)
voxel_gradient(IN(classes), IN(slopes), INOUT(result), PARAMS(voxel_loss_params))
{
    LOCATE(classes), LOCATE(slopes), LOCATE(result);
    const int v = GROUP_X * GROUP_THREADS + THREAD, first = GROUP_Y * p.outputs * p.voxels + v;
    if (v >= p.voxels)
        return;
    const GLOBAL float *row = slopes + GROUP_Y * p.slope_pitch;
    const int own = (int)classes[GROUP_Y * p.voxels + v], own_output = own - (p.outputs == 1);
    float mean = 0;
    for (int k = 0; k < p.outputs; k++)
        mean += result[first + k * p.voxels] * dice_slope(row, k, own_output);
    for (int k = 0; k < p.outputs; k++) {
        const float probability = result[first + k * p.voxels],
                    target = p.even_share + (k == own_output ? p.own_share : 0);
        result[first + k * p.voxels] = probability * (dice_slope(row, k, own_output) - mean) +
                                       (own >= 0 ? row[0] * (probability - target) : 0);
    }
}
