/* What a network's output says of each voxel, and how that is scored. A single output is the logit
 * of class 1, against the background. */
#pragma once

#include <stdint.h>

/* Output k of voxel v is logits[v * voxel_pitch + k * output_pitch]. */
typedef struct {
    const float *logits;
    int64_t count, outputs, voxel_pitch, output_pitch;
} voxel_logits;

/* Of equal logits, the first wins. */
void classes_of_voxels(const voxel_logits *voxels, int32_t *classes);

/* Voxels of one class. */
typedef struct {
    int64_t predicted, truth, shared;
} class_overlap;

/* Adds to each class's counts. A voxel whose truth is negative is ignored. */
void count_overlap(const int32_t *predicted, const int32_t *truth, int64_t count,
                   class_overlap *classes);

/* NaN if neither the prediction nor the truth has the class, which means leave out, as in nnU-Net.
 */
double dice_of(class_overlap overlap);

/* In dB. `peak` is the range of the targets. */
double psnr_of(double mean_squared_error, double peak);
