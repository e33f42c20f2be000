#include "model/training_record.h"

#include "base/memory.h"

void record_free(training_record *record)
{
    free(record->fingerprints);
    free(record->marks.cells);
    free(record->labelled_by);
    *record = (training_record){0};
}

pleat_status record_copy(training_record *to, const training_record *from, pleat_error *error)
{
    TRY(record_add(to, from->fingerprints, from->count, error));
    to->source = from->source;
    to->images = from->images;
    memcpy(to->grouped_by, from->grouped_by, sizeof to->grouped_by);
    to->unlisted = from->unlisted;
    free(to->labelled_by);
    to->labelled_by = from->labelled_by ? strdup(from->labelled_by) : NULL;
    if (from->labelled_by && !to->labelled_by)
        return FAIL_MEMORY(error, strlen(from->labelled_by), "the options for labels");
    return record_to_marks(&(training_record){.marks = from->marks}, &to->marks, error);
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

pleat_status marks_alloc(int bits, image_marks *marks, pleat_error *error)
{
    *marks = (image_marks){memory_zeroed((int64_t)1 << bits, 1), bits};
    return marks->cells ? PLEAT_OK
                        : FAIL_MEMORY(error, (int64_t)1 << bits, "the list of training images");
}

pleat_status record_to_marks(const training_record *record, image_marks *marks, pleat_error *error)
{
    enum { LEAST_CELLS_PER_IMAGE = 4 };
    const image_marks *old = &record->marks;
    *marks = (image_marks){0};
    if (record->count == 0 && !old->cells)
        return PLEAT_OK;
    int bits = old->bits;
    while (bits < MOST_MARK_BITS && (int64_t)1 << bits < LEAST_CELLS_PER_IMAGE * record->count)
        bits++;
    TRY(marks_alloc(bits, marks, error));
    for (int64_t i = 0; old->cells && i < (int64_t)1 << bits; i++)
        marks->cells[i] = old->cells[i >> (bits - old->bits)];
    for (int64_t i = 0; i < record->count; i++)
        *mark_of(marks, record->fingerprints[i]) = 1;
    return PLEAT_OK;
}

double marks_density(const image_marks *marks)
{
    const int64_t cells = (int64_t)1 << marks->bits;
    int64_t marked = 0;
    for (int64_t i = 0; i < cells; i++)
        marked += marks->cells[i];
    return (double)marked / (double)cells;
}
