/* The mean binary cross-entropy of outputs that each stand alone, as in task/loss.c. */
#include "backend/gpu/kernels/binary_entropy_params.h"
#include "backend/gpu/kernels/shared/reduce.cl"

typedef struct {
    float loss, slope;
} term;

DEVICE term of_logit(float logit, float target)
{
    const float small = expf(-fabs(logit));
    const term t = {fmax(logit, 0.0F) - target * logit + log1p(small),
                    (logit > 0 ? 1 : small) / (1 + small) - target};
    return t;
}

DEVICE term of_probability(float output, float target)
{
    const float p = fmin(fmax(output, 0.0F), 1.0F), nan_unless_finite = output * 0;
    const term t = {nan_unless_finite - target * fmax(logf(p), -100.0F) -
                        (1 - target) * fmax(log1p(-p), -100.0F),
                    output <= 0 || output >= 1 ? 0 : (output - target) / fmax(p * (1 - p), 1e-12F)};
    return t;
}

/* A warp takes a sample. Spare warps take part in the shuffles only. */
KERNEL(GROUP_THREADS)
binary_entropy(IN(outputs), IN(targets), OUT(gradient), OUT(losses), PARAMS(binary_entropy_params))
{
    SHARED float exchange[GROUP_THREADS];
    LOCATE(outputs), LOCATE(targets), LOCATE(gradient), LOCATE(losses);
    const int sample = GROUP_X * (GROUP_THREADS / WARP) + THREAD / WARP, lane = THREAD % WARP;
    const int count = sample < p.samples ? p.outputs : 0, at = min(sample, p.samples) * p.outputs;
    const int first_label = p.outputs == 1;
    float sum = 0;
    for (int i = lane; i < count; i += WARP) {
        const float truth =
            p.has_one_label ? (float)(((const GLOBAL int *)targets)[2 * sample] == first_label + i)
                            : targets[2 * at + i];
        const float weight =
            targets[p.has_one_label ? 2 * sample + 1 : 2 * at + count + i] / (float)count;
        const float target = truth * p.own_share + p.even_share;
        const term t = p.are_probabilities ? of_probability(outputs[at + i], target)
                                           : of_logit(outputs[at + i], target);
        sum += weight * t.loss;
        gradient[at + i] = t.slope * weight * p.scale;
    }
    sum = over_warp(SUM, sum, exchange);
    if (sample < p.samples && lane == 0)
        losses[sample] = sum;
}
