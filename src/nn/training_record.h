/* Which images a model has been trained on, so that none of them is scored as if it were new. */
#pragma once

#include "base/error.h"

/* An image is known by so many bits of a hash of its content. Against a million in a record, a new
 * image passes for one of them once in a million times. */
enum { FINGERPRINT_BITS = 40 };

/* Start from {0}, which says that pleat has trained the model on nothing. */
typedef struct {
    uint64_t source;        /* the source_id of the last run's data, or 0 */
    int64_t images;         /* how many of those the run trained on */
    bool unlisted;          /* pleat may have trained the model, but its file has no fingerprints */
    uint64_t *fingerprints; /* of the images of all runs: distinct, and rising */
    int64_t count;
} training_record;

void record_free(training_record *record);

/* `to` must hold no fingerprints yet. */
pleat_status record_copy(training_record *to, const training_record *from, pleat_error *error);

/* Takes fingerprints in any order. */
pleat_status record_add(training_record *record, const uint64_t *fingerprints, int64_t count,
                        pleat_error *error);
bool record_holds(const training_record *record, uint64_t fingerprint);
