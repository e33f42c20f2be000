/* Telling a data set's images by their content, whatever they are called and wherever they lie. */
#pragma once

#include "data/dataset.h"
#include "data/sources/content_hash.h"
#include "model/training_record.h"

/* Image files must have labels, and have been inspected. */
static inline uint64_t dataset_fingerprint(const pleat_dataset *data, int64_t index)
{
    return kind_of_source(&data->images)->fingerprint(&data->images, index);
}

/* Adds the fingerprints of the images that `marked` marks, or with NULL of all. */
pleat_status record_images(training_record *record, const pleat_dataset *data, const bool *marked,
                           pleat_error *error);

/* Notes that a run trains on these images. */
pleat_status record_dataset(training_record *record, const pleat_dataset *data, pleat_error *error);
