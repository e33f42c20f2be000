/* The parameters of voxel_loss.cl. */
#ifndef PLEAT_KERNEL_VOXEL_LOSS
#define PLEAT_KERNEL_VOXEL_LOSS

#include "backend/gpu/kernels/params.h"

typedef struct {
    int voxels, outputs;         /* of a sample */
    int groups;                  /* that share one */
    int slope_pitch;             /* between the samples' rows of slopes; 0 if they have the same */
    float own_share, even_share; /* of a smoothed target: its class has both */
} voxel_loss_params;

#endif
