#include "data/fingerprint.h"

#include "base/memory.h"

pleat_status record_dataset(training_record *record, const pleat_dataset *data, pleat_error *error)
{
    uint64_t *fingerprints = memory_zeroed(data->images.count, sizeof *fingerprints);
    if (!fingerprints)
        return FAIL_MEMORY(error, 8 * data->images.count, data->name);
    for (int64_t i = 0; i < data->images.count; i++)
        fingerprints[i] = dataset_fingerprint(data, i);
    const pleat_status status = record_add(record, fingerprints, data->images.count, error);
    free(fingerprints);
    TRY(status);
    record->source = data->source_id;
    record->images = data->images.count;
    record->unlisted = false;
    return PLEAT_OK;
}
