/* The loss, gradient clipping and the optimizers. */
#include "backend/gpu/kernels/shared/reduce.cl"

/* Softmax cross-entropy, a warp to each sample. Spare warps take part in the shuffles only. */
KERNEL(GROUP_THREADS)
cross_entropy(IN(logits), IN(labels), OUT(gradient), OUT(losses), PARAMS(loss_params))
{
    SHARED float exchange[GROUP_THREADS];
    LOCATE(logits), LOCATE(labels), LOCATE(gradient), LOCATE(losses);
    const int sample = GROUP_X * (GROUP_THREADS / WARP) + THREAD / WARP, lane = THREAD % WARP;
    const int classes = sample < p.samples ? p.classes : 0, at = min(sample, p.samples) * p.classes;
    float largest = -INFINITY, total = 0, gaps = 0;
    for (int i = lane; i < classes; i += WARP)
        largest = fmax(largest, logits[at + i]);
    largest = over_warp(LARGEST, largest, exchange);
    for (int i = lane; i < classes; i += WARP) {
        total += expf(logits[at + i] - largest);
        gaps += largest - logits[at + i];
    }
    total = over_warp(SUM, total, exchange);
    gaps = over_warp(SUM, gaps, exchange);
    if (sample >= p.samples)
        return;
    const int label = ((const GLOBAL int *)labels)[2 * sample];
    const float weight = labels[2 * sample + 1];
    const float each = p.smoothing / (float)classes, rest = 1 - p.smoothing;
    if (lane == 0)
        losses[sample] = weight * (rest * (largest - logits[at + label]) +
                                   (each > 0 ? each * gaps : 0) + logf(total));
    const float scale = weight * p.scale;
    for (int i = lane; i < classes; i += WARP)
        gradient[at + i] =
            (expf(logits[at + i] - largest) / total - each - (i == label ? rest : 0)) * scale;
}

/* A group takes one block of the parameters: a pair of 64-bit offsets, its first and its end. */
#define FOR_BLOCK(i)                                                         \
    for (int64_t i = ((const GLOBAL int64_t *)blocks)[2 * GROUP_X] + THREAD, \
                 end = ((const GLOBAL int64_t *)blocks)[2 * GROUP_X + 1];    \
         i < end; i += GROUP_THREADS)

KERNEL(GROUP_THREADS) block_squares(IN(blocks), IN(gradient), OUT(squares), PARAMS(update_params))
{
    SHARED float exchange[GROUP_THREADS];
    SHARED float warps[GROUP_THREADS / WARP];
    LOCATE(blocks), LOCATE(gradient), LOCATE(squares);
    float sum = 0;
    FOR_BLOCK (i)
        sum += gradient[i] * gradient[i];
    sum = over_group(SUM, sum, exchange, warps);
    if (THREAD == 0)
        squares[GROUP_X] = sum;
}

KERNEL(GROUP_THREADS) clipping_scale(IN(squares), OUT(scale), PARAMS(update_params))
{
    SHARED float exchange[GROUP_THREADS];
    SHARED float warps[GROUP_THREADS / WARP];
    LOCATE(squares), LOCATE(scale);
    float sum = 0;
    for (int i = THREAD; i < p.blocks; i += GROUP_THREADS)
        sum += squares[i];
    sum = over_group(SUM, sum, exchange, warps);
    const float ratio = p.clip_norm / (sqrtf(sum) + 1e-6F);
    if (THREAD == 0)
        *scale = ratio < 1 ? ratio : 1;
}

/* The scale is optional. */
KERNEL(GROUP_THREADS)
sgd(IN(blocks), IN(scale), IN(gradient), OUT(velocity), OUT(weights), PARAMS(update_params))
{
    LOCATE(blocks), LOCATE(scale), LOCATE(gradient), LOCATE(velocity), LOCATE(weights);
    const float gain = scale ? *scale : 1;
    FOR_BLOCK (i) {
        const float pull = gain * gradient[i] + p.weight_decay * weights[i];
        const float speed = p.momentum * velocity[i] + pull;
        velocity[i] = speed;
        weights[i] -= p.rate * (p.nesterov ? pull + p.momentum * speed : speed);
    }
}

KERNEL(GROUP_THREADS)
adamw(IN(blocks), IN(scale), IN(gradient), OUT(first), OUT(second), OUT(weights),
      PARAMS(update_params))
{
    LOCATE(blocks), LOCATE(scale), LOCATE(gradient), LOCATE(first), LOCATE(second), LOCATE(weights);
    const float gain = scale ? *scale : 1;
    FOR_BLOCK (i) {
        const float slope = gain * gradient[i];
        const float mean = first[i] + p.first_share * (slope - first[i]);
        const float square = second[i] + p.second_share * (slope * slope - second[i]);
        const float decayed = weights[i] - p.rate * p.weight_decay * weights[i];
        first[i] = mean;
        second[i] = square;
        weights[i] = decayed - p.rate * p.first_correction * mean /
                                   (sqrtf(square * p.second_correction) + p.epsilon);
    }
}
