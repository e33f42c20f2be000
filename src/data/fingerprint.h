/* Telling images by their content, whatever they are called and wherever they lie. Saved models
 * hold these hashes, so they may never change. */
#pragma once

#include "data/dataset.h"
#include "model/training_record.h"

uint64_t hash_content(uint64_t hash, const void *bytes, size_t size);

/* From a file's size and its first and last 4 KiB, which are read for its header anyway. */
pleat_status fingerprint_file(const char *path, uint64_t *fingerprint, pleat_error *error);

/* Image files must have labels, and have been inspected. */
uint64_t dataset_fingerprint(const pleat_dataset *data, int64_t index);

/* Notes that a run trains on these images. */
pleat_status record_dataset(training_record *record, const pleat_dataset *data, pleat_error *error);
