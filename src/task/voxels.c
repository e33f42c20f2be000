#include "task/voxels.h"

#include <math.h>

void classes_of_voxels(const voxel_logits *voxels, int32_t *classes)
{
    const voxel_logits v = *voxels;
    for (int64_t i = 0; i < v.count; i++) {
        const float *logits = v.logits + i * v.voxel_pitch;
        float largest = logits[0];
        int32_t best = v.outputs == 1 && largest > 0;
        for (int32_t k = 1; k < v.outputs; k++) {
            const float logit = logits[k * v.output_pitch];
            best = logit > largest ? k : best;
            largest = logit > largest ? logit : largest;
        }
        classes[i] = best;
    }
}

void count_overlap(const int32_t *predicted, const int32_t *truth, int64_t count,
                   class_overlap *classes)
{
    /* Masks have long runs, and one count's additions would wait for each other. */
    for (int64_t first = 0, end; first < count; first = end) {
        const int32_t answer = predicted[first], own = truth[first];
        for (end = first + 1; end < count && predicted[end] == answer && truth[end] == own;)
            end++;
        if (own < 0)
            continue;
        classes[answer].predicted += end - first;
        classes[own].truth += end - first;
        classes[own].shared += answer == own ? end - first : 0;
    }
}

double dice_of(class_overlap overlap)
{
    const int64_t both = overlap.predicted + overlap.truth;
    return both > 0 ? 2 * (double)overlap.shared / (double)both : NAN;
}

double psnr_of(double mean_squared_error, double peak)
{
    return 10 * log10(peak * peak / mean_squared_error);
}
