/* The two sweeps of a segmentation's loss: softmax with the sums of cross-entropy and soft Dice,
 * and the gradient. A single output is the logit of class 1, against 0 for the background. */
#pragma once

#include "kernels/family.h"

/* Some voxels of one sample. Each output is a plane, `pitch` floats after the one before. */
typedef struct {
    const float *logits;
    const float *classes; /* of each voxel; negative where it is ignored */
    float *result;        /* the probabilities, which the second sweep turns into the gradient */
    int64_t count, outputs, pitch;
    float smoothing; /* the share of a target that goes evenly to all classes */
} voxel_run;

/* A row of sums over the voxels that are not ignored: these two, and then three for each output. */
enum { SUM_OF_ENTROPY, SUM_OF_VOXELS, SUMS_OF_ALL_OUTPUTS };
enum {
    SUM_PREDICTED, /* the class's probabilities */
    SUM_TRUE,      /* its voxels */
    SUM_SHARED,    /* its probabilities on its voxels */
    SUMS_OF_AN_OUTPUT
};

static inline int64_t sums_of_output(int64_t output)
{
    return SUMS_OF_ALL_OUTPUTS + SUMS_OF_AN_OUTPUT * output;
}

typedef struct voxel_loss_kernels {
    void (*add_sums)(const voxel_run *run, double *sums);
    /* `slopes` has the loss's derivative by each of the sums. */
    void (*gradient)(const voxel_run *run, const float *slopes);
} voxel_loss_kernels;

static inline const voxel_loss_kernels *voxel_loss_kernels_for(const kernel_table *table)
{
    return kernels_of_family(table, VALUES_FP32, "voxel_loss");
}
