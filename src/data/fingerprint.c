#include "data/fingerprint.h"

#include "base/memory.h"
#include "data/label_options.h"

pleat_status record_images(training_record *record, const pleat_dataset *data, const bool *marked,
                           pleat_error *error)
{
    uint64_t *fingerprints = memory_zeroed(data->images.count, sizeof *fingerprints);
    if (!fingerprints)
        return FAIL_MEMORY(error, 8 * data->images.count, data->name);
    int64_t count = 0;
    for (int64_t i = 0; i < data->images.count; i++)
        if (!marked || marked[i])
            fingerprints[count++] = dataset_fingerprint(data, i);
    const pleat_status status = record_add(record, fingerprints, count, error);
    free(fingerprints);
    return status;
}

pleat_status record_dataset(training_record *record, const pleat_dataset *data, pleat_error *error)
{
    TRY(record_images(record, data, NULL, error));
    memcpy(record->grouped_by, data->grouped_by, sizeof record->grouped_by);
    record->source = data->source_id;
    record->images = data->images.count;
    record->unlisted = false;
    free(record->labelled_by);
    return label_options_to_json(data, &record->labelled_by, error);
}
