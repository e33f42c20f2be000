#include "data/overlap.h"

#include <pleat/splits.h>

#include "base/memory.h"
#include "data/fingerprint.h"
#include "data/groups.h"
#include "data/hold_out.h"

/* With no `trains`, all of `training` are trained on. */
static pleat_status compare(const pleat_dataset *data, const pleat_dataset *training,
                            const bool *trains, uint8_t *overlaps, pleat_error *error)
{
    training_record record = {0};
    group_set groups = {0};
    pleat_status status = record_images(&record, training, trains, error);
    if (status == PLEAT_OK)
        status = group_set_make(training, trains, &groups, error);
    for (int64_t i = 0; i < data->images.count && status == PLEAT_OK; i++) {
        overlaps[i] = trains && trains[i] ? 0 : PLEAT_OVERLAP_HELD_OUT;
        if (overlaps[i] && record_holds(&record, dataset_fingerprint(data, i)))
            overlaps[i] |= PLEAT_OVERLAP_COPY;
        if (overlaps[i] && data->groups && group_set_find(&groups, data->groups[i]) >= 0)
            overlaps[i] |= PLEAT_OVERLAP_GROUP;
    }
    record_free(&record);
    free(groups.groups);
    return status;
}

pleat_status dataset_find_overlap(const pleat_dataset *data, const pleat_dataset *training,
                                  uint8_t *overlaps, pleat_error *error)
{
    if (!dataset_has_answers(data) || (training && !dataset_has_answers(training)))
        return FAIL(error, PLEAT_ERROR_DATA, "%s: there are no labels",
                    dataset_has_answers(data) ? training->name : data->name);
    if (training)
        return compare(data, training, NULL, overlaps, error);
    bool *trains;
    pleat_status status = dataset_mark_part(data, PLEAT_SPLIT_TRAIN, &trains, error);
    if (status == PLEAT_OK)
        status = compare(data, data, trains, overlaps, error);
    free(trains);
    return status;
}
