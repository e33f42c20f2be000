/* From a data set to a network's input: channels, size, augmentation and standardisation. What a
 * sample becomes depends on the source, its index and the epoch, and on nothing else. */
#pragma once

#include "backend/context.h"
#include "data/dataset.h"
#include "model/model.h"

typedef struct {
    const pleat_dataset *data;
    tensor_shape shape;                 /* of the network's input */
    const preprocessing *preprocessing; /* NULL leaves the values as they are */
    int64_t augment;                    /* a set of pleat_augment; 0 outside training */
    uint64_t seed;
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

/* Whether the images are in memory and need no scaling, so that sample_copy can serve them. */
bool samples_are_at_hand(const sample_source *source);

/* Writes one image as CHW floats. It allocates nothing. */
void sample_copy(const kernel_table *kernels, const sample_source *source, int64_t index,
                 int64_t epoch, float *to);
