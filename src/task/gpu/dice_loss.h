/* The loss of a segmentation on a GPU. */
#pragma once

#include "task/dice_loss.h"

/* Host memory for one row of each. */
typedef struct {
    double *sums;
    float *floats;
} dice_rows;

/* A loss_function's work. The sums come to the host, which adds those of other ranks and works out
 * the slopes, so it waits for the forward pass. */
void queue_dice_loss(const dice_loss *loss, const loss_call *call, dice_rows host);
