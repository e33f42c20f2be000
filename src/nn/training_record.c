#include "nn/training_record.h"

#include "base/memory.h"

void record_free(training_record *record)
{
    free(record->fingerprints);
    *record = (training_record){0};
}

pleat_status record_copy(training_record *to, const training_record *from, pleat_error *error)
{
    TRY(record_add(to, from->fingerprints, from->count, error));
    to->source = from->source;
    to->images = from->images;
    to->unlisted = from->unlisted;
    return PLEAT_OK;
}

static int compare_fingerprints(const void *left, const void *right)
{
    const uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

pleat_status record_add(training_record *record, const uint64_t *fingerprints, int64_t count,
                        pleat_error *error)
{
    if (count == 0)
        return PLEAT_OK;
    const int64_t known = record->count;
    uint64_t *merged = memory_zeroed(known + count, sizeof *merged);
    if (!merged)
        return FAIL_MEMORY(error, 8 * (known + count), "the list of training images");
    /* The new ones are sorted at the end, where the merge never overtakes them. */
    uint64_t *added = memcpy(merged + known, fingerprints, (size_t)count * sizeof *merged);
    qsort(added, (size_t)count, sizeof *added, compare_fingerprints);
    int64_t distinct = 0;
    for (int64_t i = 0, j = 0; i < known || j < count;) {
        const bool takes_known = j == count || (i < known && record->fingerprints[i] < added[j]);
        const uint64_t next = takes_known ? record->fingerprints[i++] : added[j++];
        if (distinct == 0 || next != merged[distinct - 1])
            merged[distinct++] = next;
    }
    free(record->fingerprints);
    record->fingerprints = merged;
    record->count = distinct;
    return PLEAT_OK;
}

bool record_holds(const training_record *record, uint64_t fingerprint)
{
    return record->count > 0 && bsearch(&fingerprint, record->fingerprints, (size_t)record->count,
                                        sizeof fingerprint, compare_fingerprints);
}
