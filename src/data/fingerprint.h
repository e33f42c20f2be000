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

/* Notes that a run trains on these images. */
pleat_status record_dataset(training_record *record, const pleat_dataset *data, pleat_error *error);
