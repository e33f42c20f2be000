/* From a data set to a network's input: channels, size, augmentation and standardisation. What a
 * sample becomes depends on the source, its index and the epoch, and on nothing else. */
#pragma once

#include "backend/context.h"
#include "data/dataset.h"
#include "model/model.h"
#include "model/scan_preparation.h"

typedef struct {
    const pleat_dataset *data;
    tensor_shape shape;                 /* of the network's input */
    const preprocessing *preprocessing; /* NULL leaves the values as they are */
    int64_t augment;                    /* a set of pleat_augment; 0 outside training */
    uint64_t seed;
    /* For cases, whose samples are patches of `shape`, each with its target. */
    struct {
        const scan_preparation *preparation;
        double foreground_share;
        int64_t epoch_patches;
        struct patch_source *source; /* feed_create sets it */
    } patches;
    bool is_unread; /* a feed gives only which samples a batch has */
} sample_source;

/* Samples [first, first + count) of a data set, or those that `order` lists there. */
typedef struct {
    const int64_t *order;
    int64_t first, count, epoch;
} sample_run;

static inline int64_t sample_index(const sample_run *run, int64_t i)
{
    return run->order ? run->order[run->first + i] : run->first + i;
}

/* The shorter side that images are scaled to, or 0. */
static inline int64_t samples_resize(const sample_source *source)
{
    return source->preprocessing ? source->preprocessing->resize : 0;
}

/* Of the target that comes with each sample; 0 unless they are patches. */
int64_t sample_target_floats(const sample_source *source);

/* A stored shape as this input takes it: with a depth for channels or the reverse, if only that
 * fits; and without a TIFF's alpha, if it has no channel for that. */
tensor_shape sample_as_read(const sample_source *source, tensor_shape stored);

/* Refuses images that cannot be brought to the input's shape, and volumes that would have to be
 * resized or augmented. All that makes samples assumes this check. */
pleat_status samples_check(const sample_source *source, pleat_error *error);

/* Whether the images are in memory and need no scaling, so that sample_copy can serve them. */
bool samples_are_at_hand(const sample_source *source);

/* Writes one sample as CDHW floats. It allocates nothing. */
void sample_copy(const kernel_table *kernels, const sample_source *source, int64_t index,
                 int64_t epoch, float *to);

/* Makes a sample from CDHW pixels that have the input's size, in `channels` channels. `pixels` may
 * be `to`, unless they have more channels than the input. */
void sample_finish(const kernel_table *kernels, const sample_source *source, int64_t index,
                   int64_t epoch, const void *pixels, pleat_pixel_type type, int64_t channels,
                   float *to);
