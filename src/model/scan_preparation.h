/* How a scan becomes a network's input, and what the network's output stands for. A model stores
 * it, and training, evaluation and prediction all apply it through data/cases/prepared.h. It holds
 * no pointers, and {0} with `channels` set changes nothing. */
#pragma once

#include "formats/scan.h"

enum { MAX_SCAN_CHANNELS = 256, MAX_SCAN_CLASSES = 255, CHANNEL_NAME_BYTES = 32 };

typedef enum {
    SCALING_NONE,
    SCALING_FIXED,    /* clipped if low < high, less the mean, over the deviation */
    SCALING_BY_SCAN,  /* to mean 0 and deviation 1 in each scan */
    SCALING_BY_RANGE, /* to 0 to 1 in each scan */
    SCALING_RULES
} scaling_rule;

typedef struct {
    scaling_rule rule;
    float mean, deviation, low, high; /* for SCALING_FIXED */
} channel_scaling;

typedef struct {
    /* The model's grid, as in data/regrid.h. */
    scan_orientation orientation;
    double spacing[SPATIAL_AXES];
    bool reverse_axes;

    int64_t channels;
    char channel_names[MAX_SCAN_CHANNELS][CHANNEL_NAME_BYTES]; /* from dataset.json, or empty */
    channel_scaling scaling[MAX_SCAN_CHANNELS];
    /* Unsigned integers of up to 16 bits, in any format but NIfTI, are first scaled so that their
     * greatest is this: 255 after training on bytes, and 1 for a network that takes 0 to 1. With 0,
     * they stay as they are. */
    float white;

    /* For segmentation. Class 0 is the background. */
    int64_t classes;
    int32_t labels[MAX_SCAN_CLASSES]; /* of each class, as in formats/scan.h */
    bool labels_are_shown;            /* a palette's colours are the labels, and not its indices */
    scan_palette palette;             /* of the training masks, for results */
    bool has_ignored_label;
    int32_t ignored_label;
    int32_t mask_threshold; /* as in pleat_dataset_options */
    unsigned sided_axes;    /* a bit for each axis that is never flipped; see data/cases/sides.h */
    bool lacks_flips;       /* no run has flipped its patches, so it has seen no mirrored scan */

    /* For image to image. A result is the output times the deviation, plus the mean. */
    int64_t target_channels;
    channel_scaling target_scaling[MAX_SCAN_CHANNELS]; /* SCALING_FIXED, or SCALING_NONE */
    float target_white;                                /* as `white` */
    int64_t upscale[SPATIAL_AXES];                     /* 0 counts as 1 */
} scan_preparation;

/* A bit for each axis along which mirroring would make a prediction worse. */
static inline unsigned unmirrored_axes(const scan_preparation *how)
{
    return how->lacks_flips ? (1U << SPATIAL_AXES) - 1 : how->sided_axes;
}
