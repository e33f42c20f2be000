#include "data/unseen.h"

#include <inttypes.h>
#include <math.h>

#include "base/memory.h"
#include "data/fingerprint.h"
#include "data/groups.h"
#include "data/layouts/locate.h"
#include "data/open.h"

static pleat_status open_part(const pleat_context *context, const pleat_dataset *data,
                              pleat_split split, pleat_dataset *part, pleat_error *error)
{
    pleat_dataset_options options = data->options;
    options.split = split;
    part->is_reopened = true;
    return dataset_open(context, data->path, &options, part, error);
}

static pleat_status cut_to_tenth(const pleat_context *context, pleat_dataset *data,
                                 pleat_error *error)
{
    if (data->is_part)
        return PLEAT_OK;
    pleat_dataset tenth = {0};
    const pleat_status status = open_part(context, data, PLEAT_SPLIT_HELD_OUT, &tenth, error);
    dataset_clear(status == PLEAT_OK ? data : &tenth);
    if (status == PLEAT_OK)
        *data = tenth;
    return status;
}

static pleat_status refuse_trained(const pleat_dataset *data, pleat_error *error)
{
    return FAIL(error, PLEAT_ERROR_DATA,
                "%s: the model was trained on all of these images, or will be; give data with a "
                "val or test "
                "split that is new to it, or pass --all-images to score them anyway",
                data->name);
}

static pleat_status refuse_unlisted(const pleat_dataset *data, pleat_error *error)
{
    return FAIL(error, PLEAT_ERROR_DATA,
                "%s: the model's file does not list its training images, and these may be among "
                "them; give data with a val or test split, or pass --all-images if all are new",
                data->name);
}

/* Whether a run on the source of `data` left a tenth out. Both may have skipped bad files. */
static bool left_a_tenth(const training_record *record, const pleat_dataset *data)
{
    return record->images <= data->stored_images - ceil_div(data->stored_images, 10) &&
           (data->is_part || record->images < data->images.count);
}

/* Where a model has no fingerprints, or the files were encoded anew, data with no splits can still
 * be known by their source_id, or by the splits that lie beside them. */
static pleat_status settle_undivided(const pleat_context *context, pleat_dataset *data,
                                     const training_record *record, pleat_error *error)
{
    stored_split told;
    TRY(comm_agree(&context->world, split_among_neighbours(data->path, &told, error), error));
    const bool same = record->source == data->source_id,
               told_new = told == STORED_VALIDATION || told == STORED_TEST;
    if (same && left_a_tenth(record, data) && (record->unlisted || !told_new))
        return cut_to_tenth(context, data, error);
    if (told_new)
        return PLEAT_OK;
    if (same && (record->unlisted || told == STORED_TRAIN))
        return refuse_trained(data, error);
    if (!record->unlisted)
        return PLEAT_OK;
    if (record->source || told == STORED_TRAIN)
        return refuse_unlisted(data, error);
    /* That tenth is the run's own only if the data are unchanged, and only the user knows. */
    return data->is_part ? PLEAT_OK
                         : FAIL(error, PLEAT_ERROR_DATA,
                                "%s: the model's file does not list its training images; pass "
                                "--split held-out if it was trained on exactly these data, or "
                                "--all-images if all are new",
                                data->name);
}

static void drop_listed(const pleat_dataset *data, const training_record *record, bool *keep)
{
    for (int64_t i = 0; record->count > 0 && i < data->images.count; i++)
        keep[i] = keep[i] && !record_holds(record, dataset_fingerprint(data, i));
}

/* Takes the copies of images of `training` out of `keep`. Sets *gives_marks if those images give
 * just the `marks` of an export, which then have no more to tell. */
static pleat_status drop_copies(const pleat_dataset *data, const pleat_dataset *training,
                                bool always, const image_marks *marks, bool *keep,
                                bool *gives_marks, pleat_error *error)
{
    training_record record = {0};
    image_marks own = {0};
    pleat_status status = record_dataset(&record, training, error);
    if (status == PLEAT_OK && marks->cells)
        status = record_to_marks(&record, &own, error);
    *gives_marks = own.cells && own.bits == marks->bits &&
                   memcmp(own.cells, marks->cells, (size_t)1 << own.bits) == 0;
    if (always || *gives_marks)
        drop_listed(data, &record, keep);
    free(own.cells);
    record_free(&record);
    return status;
}

/* An export's training images are known exactly where they still lie beside the held-out ones. */
static pleat_status drop_own_copies(const pleat_context *context, const pleat_dataset *data,
                                    const image_marks *marks, bool *keep, bool *gives_marks,
                                    pleat_error *error)
{
    if (!data->has_training_part && !data->is_undivided)
        return PLEAT_OK;
    pleat_dataset training = {0};
    pleat_error cause;
    pleat_status status = open_part(context, data, PLEAT_SPLIT_TRAIN, &training, &cause);
    if (status == PLEAT_OK)
        status = comm_agree(&context->world,
                            drop_copies(data, &training, false, marks, keep, gives_marks, &cause),
                            &cause);
    dataset_clear(&training);
    /* Training images that cannot be opened are not those of the run. */
    return status == PLEAT_ERROR_MEMORY ? FAIL(error, status, "%s", cause.message) : PLEAT_OK;
}

/* Whether more of the kept images have a mark than chance explains, or all do. Copies of one image
 * share their luck, so they count once. */
static pleat_status has_telling_marks(const pleat_dataset *data, const image_marks *marks,
                                      const bool *keep, bool *telling, pleat_error *error)
{
    enum { DEVIATIONS = 3 };
    training_record distinct = {0};
    const pleat_status status = record_images(&distinct, data, keep, error);
    int64_t marked = 0;
    for (int64_t i = 0; i < distinct.count; i++)
        marked += *mark_of(marks, distinct.fingerprints[i]);
    const double chance = marks_density(marks), expected = chance * (double)distinct.count;
    *telling =
        marked > 0 && (marked == distinct.count ||
                       (double)marked > expected + DEVIATIONS * sqrt(expected * (1 - chance)));
    record_free(&distinct);
    return status;
}

/* Takes out of `keep` the images that are of a group with any of the marked ones of `other`. */
static pleat_status drop_groups_of(const pleat_dataset *data, const pleat_dataset *other,
                                   const bool *marked, bool *keep, pleat_error *error)
{
    group_set seen;
    TRY(group_set_make(other, marked, &seen, error));
    for (int64_t i = 0; i < data->images.count; i++)
        keep[i] = keep[i] && group_set_find(&seen, data->groups[i]) < 0;
    free(seen.groups);
    return PLEAT_OK;
}

/* The same for those of `other` that the model may have seen; for `data` itself, those not kept. */
static pleat_status drop_seen_groups(const pleat_dataset *data, const pleat_dataset *other,
                                     const training_record *record, bool *keep, pleat_error *error)
{
    bool *seen = memory_zeroed(other->images.count, sizeof *seen);
    if (!seen)
        return FAIL_MEMORY(error, other->images.count, other->name);
    for (int64_t i = 0; i < other->images.count; i++) {
        const uint64_t fingerprint = dataset_fingerprint(other, i);
        seen[i] = other == data
                      ? !keep[i]
                      : record_holds(record, fingerprint) ||
                            (record->marks.cells && *mark_of(&record->marks, fingerprint));
    }
    const pleat_status status = drop_groups_of(data, other, seen, keep, error);
    free(seen);
    return status;
}

/* An image is not new to a model that was trained on another of its group. */
static pleat_status drop_trained_groups(const pleat_context *context, const pleat_dataset *data,
                                        const training_record *record,
                                        const pleat_dataset *training, bool *keep,
                                        pleat_error *error)
{
    const comm *world = &context->world;
    TRY(comm_agree(world, drop_seen_groups(data, data, record, keep, error), error));
    if (training)
        return comm_agree(world, drop_groups_of(data, training, NULL, keep, error), error);
    if (!data->has_training_part || data->is_part) /* the tenth has whole groups */
        return PLEAT_OK;
    pleat_dataset stored = {0};
    pleat_status status = open_part(context, data, PLEAT_SPLIT_TRAIN, &stored, error);
    if (status == PLEAT_OK)
        status = comm_agree(world, drop_seen_groups(data, &stored, record, keep, error), error);
    dataset_clear(&stored);
    return status;
}

/* A model is scored with the groups that it was trained with, if the data's table has their column.
 */
static pleat_status adopt_groups(const pleat_context *context, pleat_dataset *data,
                                 const training_record *record, pleat_error *error)
{
    if (!record->grouped_by[0] || !data->rule || data->options.group_column ||
        data->options.label_pattern || strcmp(record->grouped_by, data->grouped_by) == 0)
        return PLEAT_OK;
    pleat_dataset_options options = data->options;
    options.group_column = record->grouped_by;
    pleat_dataset grouped = {.is_reopened = true};
    pleat_error cause;
    const pleat_status status = dataset_open(context, data->path, &options, &grouped, &cause);
    dataset_clear(status == PLEAT_OK ? data : &grouped);
    if (status == PLEAT_OK)
        *data = grouped;
    return status == PLEAT_ERROR_MEMORY ? FAIL(error, status, "%s", cause.message) : PLEAT_OK;
}

static pleat_status leave_out(pleat_dataset *data, const bool *keep, pleat_error *error)
{
    const int64_t before = data->images.count;
    int64_t *indices = memory_zeroed(before, sizeof *indices), kept = 0;
    if (!indices)
        return FAIL_MEMORY(error, 8 * before, data->name);
    for (int64_t i = 0; i < before; i++)
        if (keep[i])
            indices[kept++] = data->former_indices ? data->former_indices[i] : i;
    const pleat_status status = dataset_filter(data, keep, error);
    free(status == PLEAT_OK ? data->former_indices : indices);
    TRY(status);
    data->former_indices = indices;
    data->left_out += before - kept;
    return PLEAT_OK;
}

static pleat_status keep_new(const pleat_context *context, pleat_dataset *data,
                             const training_record *record, const pleat_dataset *training,
                             bool *keep, pleat_error *error)
{
    const image_marks *marks = &record->marks;
    memset(keep, true, (size_t)data->images.count);
    drop_listed(data, record, keep);
    bool gives_marks = false;
    if (training)
        TRY(comm_agree(&context->world,
                       drop_copies(data, training, true, marks, keep, &gives_marks, error), error));
    else if (marks->cells)
        TRY(drop_own_copies(context, data, marks, keep, &gives_marks, error));
    bool by_marks = false;
    if (marks->cells && !gives_marks)
        TRY(comm_agree(&context->world, has_telling_marks(data, marks, keep, &by_marks, error),
                       error));
    /* Those with no mark are surely new, and a fair sample of the new ones. */
    for (int64_t i = 0; by_marks && i < data->images.count; i++)
        keep[i] = keep[i] && !*mark_of(marks, dataset_fingerprint(data, i));
    const int64_t copies = data->images.count - count_marked(keep, data->images.count);
    if (data->groups)
        TRY(drop_trained_groups(context, data, record, training, keep, error));
    const int64_t seen = data->images.count - count_marked(keep, data->images.count);
    if (seen == 0)
        return PLEAT_OK;
    if (seen == data->images.count && by_marks)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: by its export's marks, the model may have been trained on all of these "
                    "images; give more or other images, or pass --all-images if they are new",
                    data->name);
    if (seen == data->images.count && seen > copies)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: by '%s', each of these images is of a group that the model was trained "
                    "on, or will be; give images of other groups, or pass --group-column none to "
                    "score the new ones anyway",
                    data->name, data->grouped_by);
    if (seen == data->images.count)
        return refuse_trained(data, error);
    context_notice(context, "%s: %" PRId64 " of %" PRId64 " images %s, and are not scored",
                   data->name, seen, data->images.count,
                   seen > copies ? "are training images or of their groups"
                   : by_marks    ? "may be training images, which an export does not list exactly"
                                 : "are the same as training images");
    return comm_agree(&context->world, leave_out(data, keep, error), error);
}

pleat_status dataset_keep_unseen(const pleat_context *context, pleat_dataset *data,
                                 const training_record *record, const pleat_dataset *training,
                                 pleat_error *error)
{
    if (!dataset_has_answers(data) || (training && !dataset_has_answers(training)))
        return FAIL(error, PLEAT_ERROR_DATA, "%s: there are no labels",
                    dataset_has_answers(data) ? training->name : data->name);
    if (!training)
        TRY(adopt_groups(context, data, record, error));
    /* A new run's data need not be those of the last one. Cases are always told by content. */
    if (data->is_undivided && !data->cases && (!training || record->source == data->source_id))
        TRY(settle_undivided(context, data, record, error));
    bool *keep = memory_zeroed(data->images.count, sizeof *keep);
    pleat_status status =
        comm_agree(&context->world,
                   keep ? PLEAT_OK : FAIL_MEMORY(error, data->images.count, data->name), error);
    if (status == PLEAT_OK)
        status = keep_new(context, data, record, training, keep, error);
    free(keep);
    return status;
}
