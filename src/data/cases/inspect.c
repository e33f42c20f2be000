#include "data/cases/inspect.h"

#include <inttypes.h>

#include "base/memory.h"
#include "data/cases/classes.h"
#include "data/cases/examine.h"

/* Cases examined at once, which bounds the memory for their findings. */
enum { EXAMINED_BATCH = 64 };

typedef struct {
    const comm *world; /* whose ranks take the cases in turn */
    pleat_dataset *data;
    int64_t first; /* the case that `found` starts at */
    case_findings *found;
    bool *good; /* for each case */
} examination;

static void examine_own(const void *shared, int64_t i, int thread)
{
    const examination *job = shared;
    if (i % job->world->size == job->world->rank)
        examine_case(job->data, &job->data->cases->items[job->first + i], &job->found[i]);
}

/* Ends the inspection, or with skip_bad_files only marks the case. */
static pleat_status reject(const examination *job, int64_t index, const pleat_error *fault,
                           pleat_error *error)
{
    pleat_dataset *data = job->data;
    job->good[index] = false;
    if (data->options.skip_bad_files && fault->status != PLEAT_ERROR_MEMORY)
        return names_add(&data->skipped, fault->message, error);
    error_set(error, fault->status, "%s", fault->message);
    const bool has_advice = strstr(fault->message, "; ");
    return has_advice || data->images.count == 1 ? fault->status
                                                 : advise_on_bad_file(fault->status, error);
}

static void *copy_of(const void *items, int64_t count, size_t size)
{
    void *copy = malloc((size_t)max64(count, 1) * size);
    return copy ? memcpy(copy, items, (size_t)count * size) : NULL;
}

static pleat_status take_findings(const examination *job, int64_t index, case_findings *found,
                                  pleat_error *error)
{
    case_set *set = job->data->cases;
    one_case *c = &set->items[index];
    if (found->fault.status == PLEAT_OK) {
        const case_facts *facts = &found->facts;
        /* A mask has no summary, so its place is free for the alpha's. */
        c->channels =
            copy_of(found->channels, facts->shape.c + facts->answer_shape.c, sizeof *c->channels);
        c->labels = copy_of(found->labels, facts->label_count, sizeof *c->labels);
        if (!c->channels || !c->labels)
            return FAIL_MEMORY(error, sizeof *found, job->data->name);
        c->facts = *facts;
        if (facts->has_palette && set->palette.count == 0)
            set->palette = found->palette;
        if (set->task == PLEAT_TASK_SEGMENT)
            found->fault.status = check_declared_labels(job->data, c, &found->fault);
    }
    if (index >= set->count) /* whoever opens the held-out cases hears of their faults */
        return found->fault.status == PLEAT_ERROR_MEMORY
                   ? FAIL(error, PLEAT_ERROR_MEMORY, "%s", found->fault.message)
                   : PLEAT_OK;
    job->good[index] = true;
    return found->fault.status == PLEAT_OK ? PLEAT_OK : reject(job, index, &found->fault, error);
}

static pleat_status examine_all(const pleat_context *context, examination job, pleat_error *error)
{
    const pleat_dataset *data = job.data;
    const case_set *set = data->cases;
    /* A model must know the labels that only the held-out cases have. */
    const bool with_spare = data->options.split == PLEAT_SPLIT_TRAIN &&
                            set->task == PLEAT_TASK_SEGMENT && set->declared.classes.count == 0;
    const int64_t count = set->count + (with_spare ? set->spare : 0);
    for (job.first = 0; job.first < count; job.first += EXAMINED_BATCH) {
        const int64_t cases = min64(EXAMINED_BATCH, count - job.first);
        const size_t bytes = (size_t)cases * sizeof *job.found;
        memset(job.found, 0, bytes);
        parallel_for(threads_for_scans(context->cpu.threads), cases, examine_own, &job);
        /* What a rank did not examine is zeros there, so a sum gathers the findings. */
        comm_all_reduce(job.world, job.found, (int64_t)(bytes / sizeof(int64_t)), SUM_INT64);
        pleat_status status = PLEAT_OK;
        for (int64_t i = 0; i < cases && status == PLEAT_OK; i++)
            status = take_findings(&job, job.first + i, &job.found[i], error);
        TRY(comm_agree(job.world, status, error));
    }
    return PLEAT_OK;
}

/* What all cases must share. */
typedef struct {
    int64_t channels, answer_channels, upscale[SPATIAL_AXES];
} case_form;

/* Pictures are all read in colour if any is. */
static bool any_is_in_colour(const case_set *set, const bool *good)
{
    for (int64_t i = 0; i < set->count; i++)
        if (good[i] && set->items[i].facts.is_picture && set->items[i].facts.shape.c == 3)
            return true;
    return false;
}

static case_form form_of(const case_set *set, const case_facts *facts, bool in_colour)
{
    case_form form = {facts->is_picture && in_colour ? 3 : facts->shape.c, facts->answer_shape.c,
                      .upscale = {0}};
    const axes_turn turn = case_turn(facts, set->orientation);
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        form.upscale[axis] = case_upscale(facts, turn.from[axis]);
    return form;
}

static pleat_status check_form(const one_case *c, case_form form, const one_case *usual_case,
                               case_form usual, pleat_error *error)
{
    if (form.channels != usual.channels)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: its case has %" PRId64 " channel%s, but that of %s has %" PRId64,
                    c->files.items[0], c->facts.shape.c, c->facts.shape.c == 1 ? "" : "s",
                    usual_case->files.items[0], usual_case->facts.shape.c);
    if (form.answer_channels != usual.answer_channels)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: it has %" PRId64 " channel%s, but %s has %" PRId64, c->answer_file,
                    form.answer_channels, form.answer_channels == 1 ? "" : "s",
                    usual_case->answer_file, usual.answer_channels);
    if (memcmp(form.upscale, usual.upscale, sizeof form.upscale) != 0)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: it is %s times the size of its scan, but %s is %s", c->answer_file,
                    format_sizes(form.upscale, SPATIAL_AXES).chars, usual_case->answer_file,
                    format_sizes(usual.upscale, SPATIAL_AXES).chars);
    return PLEAT_OK;
}

/* Rejects the cases that differ from most, and sets the data set's channels. */
static pleat_status check_forms(const examination *job, pleat_error *error)
{
    case_set *set = job->data->cases;
    set->orientation = commonest_orientation(set);
    const bool in_colour = any_is_in_colour(set, job->good);
    const one_case *usual_case = set->items;
    case_form usual = {0};
    for (int64_t i = 0, lead = 0; i < set->count; i++) { /* Boyer and Moore's majority vote */
        if (!job->good[i])
            continue;
        const case_form form = form_of(set, &set->items[i].facts, in_colour);
        if (lead == 0) {
            usual_case = &set->items[i];
            usual = form;
        }
        lead += memcmp(&form, &usual, sizeof form) == 0 ? 1 : -1;
    }
    for (int64_t i = 0; i < set->count; i++) {
        const one_case *c = &set->items[i];
        pleat_error fault;
        if (job->good[i] && check_form(c, form_of(set, &c->facts, in_colour), usual_case, usual,
                                       &fault) != PLEAT_OK)
            TRY(reject(job, i, &fault, error));
    }
    job->data->images.shape.c = usual.channels;
    return PLEAT_OK;
}

/* nnU-Net names the three channels of a colour picture one by one, or all at once. */
static pleat_status check_declared_channels(pleat_dataset *data, pleat_error *error)
{
    dataset_json *declared = &data->cases->declared;
    const int64_t channels = data->images.shape.c;
    const one_case *first = data->cases->items;
    const bool named_at_once = declared->channels.count == 1 && first->facts.is_picture;
    while (named_at_once && declared->channels.count < channels)
        TRY(names_add(&declared->channels, declared->channels.items[0], error));
    if (declared->channels.count == 0 || declared->channels.count == channels)
        return PLEAT_OK;
    return FAIL(error, PLEAT_ERROR_DATA,
                "%s: its case has %" PRId64 " channel%s, but %s names %" PRId64
                "; mend that list, or give each channel a file, as NAME_0000 and NAME_0001",
                first->files.items[0], channels, channels == 1 ? "" : "s", declared->path,
                declared->channels.count);
}

/* Gives the data set's images the cases' fingerprints, and the sizes that all of them share. */
static pleat_status describe_images(const pleat_context *context, pleat_dataset *data,
                                    pleat_error *error)
{
    const case_set *set = data->cases;
    data_source *images = &data->images;
    if (!(images->fingerprints = memory_zeroed(set->count, sizeof *images->fingerprints)))
        return FAIL_MEMORY(error, 8 * set->count, data->name);
    const one_case *elsewhere = NULL;
    tensor_shape *shape = &images->shape;
    for (int64_t i = 0; i < set->count; i++) {
        const case_facts *facts = &set->items[i].facts;
        images->fingerprints[i] = facts->fingerprint;
        for (int axis = 0; axis < SPATIAL_AXES; axis++)
            shape->size[axis] = i == 0 || shape->size[axis] == facts->shape.size[axis]
                                    ? facts->shape.size[axis]
                                    : 0;
        if (facts->answer_lies_elsewhere && !elsewhere)
            elsewhere = &set->items[i];
    }
    if (shape->h == 0 || shape->w == 0)
        shape->h = shape->w = 0;
    if (elsewhere)
        context_notice(context,
                       "%s has another origin or spacing than its scan; masks like it are laid "
                       "over their scans voxel by voxel",
                       elsewhere->answer_file);
    return PLEAT_OK;
}

void cases_describe(pleat_dataset *data)
{
    describe_sizes(data->cases);
    count_classes(data);
    dataset_describe(data);
}

/* Files with no partner are in neither part of a split, and are told with its training part. The
 * `rejected` cases come after them in the list. */
static void tell_skipped(const pleat_context *context, const pleat_dataset *data, int64_t rejected)
{
    const name_list *bad = &data->skipped;
    const bool is_held_out = data->options.split == PLEAT_SPLIT_HELD_OUT;
    const int64_t count = is_held_out && data->is_part ? rejected : bad->count;
    if (count > 0)
        context_notice(context, "skipped %" PRId64 " bad or unmatched file%s%s, starting with %s",
                       count, count == 1 ? "" : "s", is_held_out ? " of the held-out cases" : "",
                       bad->items[bad->count - count]);
}

static pleat_status conclude(const pleat_context *context, const examination *job,
                             pleat_error *error)
{
    pleat_dataset *data = job->data;
    case_set *set = data->cases;
    TRY(check_forms(job, error));
    const name_list *bad = &data->skipped;
    if (count_marked(job->good, set->count) == 0)
        return FAIL(error, PLEAT_ERROR_DATA, "%s%s", bad->items[bad->count - set->count],
                    set->count > 1 ? "; no other case beside it can be used either" : "");
    tell_skipped(context, data, set->count - count_marked(job->good, set->count));
    for (int64_t i = 0; i < set->count; i++)
        if (!job->good[i])
            case_clear(&set->items[i]);
    TRY(dataset_filter(data, job->good, error));
    TRY(check_declared_channels(data, error));
    if (set->task == PLEAT_TASK_SEGMENT)
        TRY(settle_classes(context, data, error));
    set->is_inspected = true;
    cases_drop_spare(set);
    TRY(describe_images(context, data, error));
    cases_describe(data);
    return PLEAT_OK;
}

pleat_status cases_inspect(const pleat_context *context, pleat_dataset *data, pleat_error *error)
{
    case_set *set = data->cases;
    const int64_t most = min64(set->count + set->spare, EXAMINED_BATCH);
    const examination job = {&context->world, data, 0, memory_zeroed(most, sizeof *job.found),
                             memory_zeroed(set->count, sizeof *job.good)};
    adopt_ignored_label(set);
    pleat_status status = comm_agree(
        job.world,
        job.found && job.good ? PLEAT_OK
                              : FAIL_MEMORY(error, most * (int64_t)sizeof *job.found, data->name),
        error);
    if (status == PLEAT_OK)
        status = examine_all(context, job, error);
    if (status == PLEAT_OK)
        status = comm_agree(job.world, conclude(context, &job, error), error);
    free(job.found);
    free(job.good);
    return status;
}
