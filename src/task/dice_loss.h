/* The loss of a segmentation: the mean cross-entropy of the voxels that are not ignored, plus 1
 * less the mean soft Dice of the foreground classes. */
#pragma once

#include <pleat/train.h>

#include "kernels/voxel_loss.h"
#include "runtime/loss_call.h"

typedef struct {
    pleat_loss kind; /* PLEAT_LOSS_DICE, _BATCH_DICE or _CROSS_ENTROPY */
    int64_t outputs;
    double smoothing;
} dice_loss;

/* The most threads, or groups of a GPU's, that share a sample. */
enum { DICE_PARTS = 64 };

/* Of a row of sums; see kernels/voxel_loss.h. */
static inline int64_t dice_row_length(int64_t outputs)
{
    return sums_of_output(outputs);
}

/* Doubles from one row to the next in a call's scratch, where strips add them up. */
int64_t dice_row_pitch(int64_t outputs);

/* Of a loss_call, for each sample. */
int64_t dice_scratch_floats(int64_t outputs);

/* A loss_function's work. It needs `peers`. */
double dice_loss_on_cpu(const dice_loss *loss, const loss_call *call);

/* The loss of the voxels that a row sums. `slopes`, which is optional, gets `scale` times its
 * derivative by each sum. */
double dice_loss_of_sums(const dice_loss *loss, const double *sums, double scale, float *slopes);

/* The same for one rank's row of a whole micro-batch, which it completes with the other ranks'.
 * Returns the loss of this rank's samples. */
double dice_loss_of_batch(const dice_loss *loss, const loss_call *call, double *sums,
                          float *slopes);
