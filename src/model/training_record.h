/* Which images a model has been trained on, so that none of them is scored as if it were new. */
#pragma once

#include "base/error.h"

/* An image is known by so many bits of a hash of its content. Against a million in a record, a new
 * image passes for one of them once in a million times. */
enum { FINGERPRINT_BITS = 40 };

/* What an exported file keeps of the fingerprints, so that it does not tell who was in the data: a
 * mark for each one's first bits. An image without a mark is surely new. One new image in five to
 * eight has a mark too, so only many images together show that some were trained on. */
typedef struct {
    uint8_t *cells; /* 2^bits of 0 or 1; NULL if there are no marks */
    int bits;
} image_marks;

enum { MOST_MARK_BITS = 27 };

/* Start from {0}, which says that pleat has trained the model on nothing. */
typedef struct {
    uint64_t source;        /* the source_id of the last run's data, or 0 */
    int64_t images;         /* how many of those the run trained on */
    bool unlisted;          /* pleat may have trained the model, but its file has no fingerprints */
    uint64_t *fingerprints; /* of the images of all runs: distinct, and rising */
    int64_t count;
    image_marks marks;   /* of the images of runs before an export */
    char grouped_by[64]; /* the column whose groups the last run kept whole; or empty */
    char *labelled_by;   /* JSON of the options by which it read its labels; or NULL */
} training_record;

void record_free(training_record *record);

/* `to` must hold no fingerprints yet. */
pleat_status record_copy(training_record *to, const training_record *from, pleat_error *error);

/* Takes fingerprints in any order. */
pleat_status record_add(training_record *record, const uint64_t *fingerprints, int64_t count,
                        pleat_error *error);
bool record_holds(const training_record *record, uint64_t fingerprint);

pleat_status marks_alloc(int bits, image_marks *marks, pleat_error *error);

/* Marks of all the record's images, as an export keeps them. Free marks->cells. */
pleat_status record_to_marks(const training_record *record, image_marks *marks, pleat_error *error);

/* The share of the cells that are marked, and so of new images that seem to be. */
double marks_density(const image_marks *marks);

static inline uint8_t *mark_of(const image_marks *marks, uint64_t fingerprint)
{
    return &marks->cells[fingerprint >> (FINGERPRINT_BITS - marks->bits)];
}
