#include "data/cases/prepared.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "base/memory.h"
#include "data/cases/palettes.h"
#include "data/cases/quad.h"

scan_options options_for_model(const scan_preparation *how, tensor_shape patch)
{
    /* A 2-D model takes volumes too, so its patch says nothing of a scan's depth. */
    return (scan_options){.expected = {.c = how->channels}};
}

static pleat_status plan_grid(const char *path, tensor_shape shape, const scan_geometry *geometry,
                              const scan_preparation *how, regrid *grid, pleat_error *error)
{
    regrid_goal goal = {.orientation = how->orientation, .reverse_axes = how->reverse_axes};
    memcpy(goal.spacing, how->spacing, sizeof goal.spacing);
    shape.c = how->channels;
    return regrid_plan(path, shape, geometry, &goal, grid, error);
}

pleat_status case_grid(const pleat_dataset *data, int64_t index, const scan_preparation *how,
                       regrid *grid, pleat_error *error)
{
    const one_case *c = &data->cases->items[index];
    return plan_grid(c->files.items[0], c->facts.shape, &c->facts.geometry, how, grid, error);
}

static bool goes_by_scan(const channel_scaling *scaling)
{
    return scaling->rule == SCALING_BY_SCAN || scaling->rule == SCALING_BY_RANGE;
}

/* `own` is read only if the rule goes by the scan. */
static channel_scaling settle(channel_scaling wanted, const channel_summary *own, double gain)
{
    if (wanted.rule == SCALING_FIXED)
        return wanted;
    double mean = 0, deviation = 1;
    if (wanted.rule == SCALING_BY_SCAN) {
        mean = gain * own->values.mean;
        deviation = gain * statistics_deviation(own->values);
    } else if (wanted.rule == SCALING_BY_RANGE) {
        mean = gain * own->least;
        deviation = own->most > own->least ? gain * ((double)own->most - own->least) : 1;
    }
    return (channel_scaling){SCALING_FIXED, (float)mean, (float)deviation, 0, 0};
}

/* Whether the model scales whole numbers by fixed rules, and these values may be on any scale. */
static bool has_unknown_scale(const prepared_scan *p, const scan_preparation *how)
{
    const channel_scaling *first = how->scaling;
    return how->white >= UINT8_MAX && p->file.type.kind == ELEMENT_FLOAT &&
           first->rule == SCALING_FIXED && first->mean + first->deviation > 8;
}

static pleat_status check_scale(const prepared_scan *p, const scan_preparation *how,
                                const channel_summary *own, pleat_error *error)
{
    if (!has_unknown_scale(p, how) || own->most > 2 || own->most == own->least)
        return PLEAT_OK;
    return FAIL(error, PLEAT_ERROR_DATA,
                "%s: its values reach only %.3g, but the model was trained on values of 0 to %.0f; "
                "multiply them by %.0f",
                p->file.path, (double)own->most, (double)how->white, (double)how->white);
}

/* `known` has the summaries of the file's own channels, or is NULL. */
static pleat_status prepare(prepared_scan *p, const scan_preparation *how,
                            const channel_summary *known, pleat_error *error)
{
    scan *file = &p->file;
    const int64_t stored_channels = file->shape.c;
    if (!scan_adapt_channels(file, how->channels))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: it has %" PRId64 " channel%s, but the model takes %" PRId64, file->path,
                    stored_channels, stored_channels == 1 ? "" : "s", how->channels);
    TRY(plan_grid(file->path, file->shape, &file->geometry, how, &p->grid, error));
    p->gain = white_gain(scan_white(file), how->white);
    channel_summary own[MAX_SCAN_CHANNELS] = {0};
    bool wants_summary = has_unknown_scale(p, how);
    for (int64_t c = 0; c < how->channels; c++)
        wants_summary |= goes_by_scan(&how->scaling[c]);
    if (known && stored_channels == how->channels)
        memcpy(own, known, (size_t)how->channels * sizeof *own);
    else if (wants_summary)
        TRY(summarize_scan(file, own, NULL, error));
    for (int64_t c = 0; c < how->channels; c++)
        p->scaling[c] = settle(how->scaling[c], &own[c], p->gain);
    return check_scale(p, how, own, error);
}

pleat_status prepared_adopt(scan *image, const scan_preparation *how, int threads,
                            prepared_scan *prepared, pleat_error *error)
{
    *prepared = (prepared_scan){.file = *image};
    *image = (scan){0};
    return prepare(prepared, how, NULL, error);
}

static pleat_status check_unchanged(const scan *file, tensor_shape shape, pleat_error *error)
{
    return same_shape(file->shape, shape)
               ? PLEAT_OK
               : FAIL(error, PLEAT_ERROR_DATA,
                      "%s: its size has changed since the data set was opened; run again",
                      file->path);
}

pleat_status prepared_open_case(const pleat_dataset *data, int64_t index,
                                const scan_preparation *how, prepared_scan *prepared,
                                pleat_error *error)
{
    const one_case *c = &data->cases->items[index];
    *prepared = (prepared_scan){0};
    tensor_shape shape = c->facts.shape;
    shape.c += c->facts.has_alpha && how->channels == shape.c + 1;
    TRY(case_open_scan(data, c, shape, &prepared->file, error));
    TRY(check_unchanged(&prepared->file, shape, error));
    return prepare(prepared, how, c->channels, error);
}

void prepared_close(prepared_scan *prepared)
{
    scan_close(&prepared->file);
}

static void scale_values(const channel_scaling *scaling, float gain, float *values, int64_t count)
{
    const bool clips = scaling->low < scaling->high;
    const quad low = quad_of(clips ? scaling->low : -FLT_MAX),
               high = quad_of(clips ? scaling->high : FLT_MAX);
    const float mean = scaling->mean, factor = 1 / scaling->deviation;
    for (int64_t i = 0; i < count; i += QUAD) {
        const quad given = quad_load(values + i, count - i) * gain,
                   clipped = quad_choose(given < low, low, quad_choose(given > high, high, given));
        quad_store(values + i,
                   quad_choose(quad_is_finite(given), (clipped - mean) * factor, quad_of(0)),
                   count - i);
    }
}

pleat_status prepared_read(prepared_scan *prepared, tensor_region region, int threads, float *to,
                           pleat_error *error)
{
    TRY(regrid_read(&prepared->grid, &prepared->file, region, threads, to, error));
    const int64_t voxels = shape_pixels(region_shape(region));
    for (int64_t c = region.channels.first; c < region.channels.end; c++, to += voxels)
        scale_values(&prepared->scaling[c], prepared->gain, to, voxels);
    return PLEAT_OK;
}

struct label_table {
    label_cut
        cut; /* if it has a threshold, there is no list, and `stored` has the two classes' labels */
    int count;
    int32_t stored[MOST_LABELS], classes[MOST_LABELS];
};

static pleat_status fill_table(const pleat_dataset *data, const one_case *c,
                               const scan_preparation *how, struct label_table *table,
                               pleat_error *error)
{
    const case_set *set = data->cases;
    const int64_t given = data->options.mask_threshold;
    table->cut = cut_for(set, given ? given : how->mask_threshold, c->facts.is_lossy);
    if (!set->has_ignored_label && !c->facts.is_lossy) {
        table->cut.has_ignored_label = how->has_ignored_label;
        table->cut.ignored_label = how->ignored_label;
    }
    if (table->cut.threshold > 0 && how->classes != 2)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: %s has only two classes, but the model has %" PRId64, c->answer_file,
                    c->facts.is_lossy ? "a JPEG mask" : "with --mask-threshold, it", how->classes);
    memcpy(table->stored, how->labels, 2 * sizeof *how->labels);
    if (table->cut.threshold > 0)
        return PLEAT_OK;
    known_labels known = {how->labels, how->classes, .ignored_count = 0};
    if (set->has_ignored_label)
        known.ignored[known.ignored_count++] = set->ignored_label;
    if (set->declared.has_ignored_label)
        known.ignored[known.ignored_count++] = set->declared.ignored_label;
    if (how->has_ignored_label)
        known.ignored[known.ignored_count++] = how->ignored_label;
    bool shown = how->labels_are_shown || c->labels_are_shown;
    /* A mask that was saved anew may have the model's colours under other indices, or none. */
    int32_t colours[MAX_SCAN_CLASSES];
    if (!data->options.exact_labels && (c->facts.has_palette || c->labels_are_shown))
        shown |= match_by_colour(c, &how->palette, &known, colours);
    TRY(match_labels(c, &known, "the model", &shown, error));
    for (table->count = 0; table->count < c->facts.label_count; table->count++) {
        table->stored[table->count] = c->labels[table->count].stored;
        table->classes[table->count] = class_of_label(&known, c->labels[table->count], shown);
    }
    return PLEAT_OK;
}

/* From the answer's file to `axes`, which is a grid of its scan. */
static regrid grid_of_answer(const case_facts *facts, const regrid *axes)
{
    int64_t factors[SPATIAL_AXES];
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        factors[axis] = case_upscale(facts, axes->turn.from[axis]);
    regrid grid = regrid_enlarged(axes, factors);
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const int of_scan = axes->turn.from[axis];
        grid.turn.from[axis] = facts->answer_turn.from[of_scan];
        grid.turn.back[axis] = facts->answer_turn.back[of_scan] != axes->turn.back[axis];
    }
    grid.stored = facts->answer_shape;
    grid.shape.c = grid.turned.c = grid.stored.c;
    return grid;
}

tensor_shape target_shape(const scan_preparation *how, tensor_shape input)
{
    input.c = how->classes > 0 ? 1 : how->target_channels;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        input.size[axis] *= max64(how->upscale[axis], 1);
    return input;
}

pleat_status check_case_fits(const pleat_dataset *data, int64_t index, const scan_preparation *how,
                             pleat_error *error)
{
    const one_case *c = &data->cases->items[index];
    const case_facts *facts = &c->facts;
    if (!case_can_give(facts, how->channels))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: its case has %" PRId64 " channel%s, but the model takes %" PRId64,
                    c->files.items[0], facts->shape.c, facts->shape.c == 1 ? "" : "s",
                    how->channels);
    regrid grid;
    TRY(case_grid(data, index, how, &grid, error));
    if (data->cases->task == PLEAT_TASK_SEGMENT)
        return fill_table(data, c, how, &(struct label_table){0}, error);
    const tensor_shape wanted = target_shape(how, grid.shape),
                       given = grid_of_answer(facts, &grid).shape;
    return same_shape(given, wanted)
               ? PLEAT_OK
               : FAIL(error, PLEAT_ERROR_DATA, "%s: it is %s, but the model makes %s of its scan",
                      c->answer_file, format_shape(given).chars, format_shape(wanted).chars);
}

pleat_status answer_open(const pleat_dataset *data, int64_t index, const scan_preparation *how,
                         answer_grid grid, case_answer *answer, pleat_error *error)
{
    const one_case *c = &data->cases->items[index];
    prepared_scan *p = &answer->scan;
    *answer = (case_answer){.is_scaled = grid == ON_MODEL_GRID};
    TRY(check_case_fits(data, index, how, error));
    const scan_preparation as_it_lies = {.channels = 1};
    regrid axes;
    TRY(case_grid(data, index, grid == ON_MODEL_GRID ? how : &as_it_lies, &axes, error));
    p->grid = grid_of_answer(&c->facts, &axes);
    TRY(case_open_answer(data, c, c->facts.answer_shape, &p->file, error));
    TRY(check_unchanged(&p->file, c->facts.answer_shape, error));
    if (data->cases->task == PLEAT_TASK_SEGMENT) {
        answer->classes = calloc(1, sizeof *answer->classes);
        return answer->classes ? fill_table(data, c, how, answer->classes, error)
                               : FAIL_MEMORY(error, sizeof *answer->classes, c->answer_file);
    }
    p->gain = white_gain(c->facts.answer_white, how->target_white);
    for (int64_t k = 0; k < how->target_channels; k++)
        p->scaling[k] = settle(how->target_scaling[k], &c->channels[c->facts.shape.c + k], p->gain);
    return PLEAT_OK;
}

void answer_close(case_answer *answer)
{
    prepared_close(&answer->scan);
    free(answer->classes);
    answer->classes = NULL;
}

static int32_t look_up(const struct label_table *table, int32_t label)
{
    if (table->cut.threshold > 0)
        return table->cut.has_ignored_label && label == table->cut.ignored_label
                   ? CLASS_IGNORED
                   : class_after_cut(table->stored, label);
    for (int i = 0; i < table->count; i++)
        if (table->stored[i] == label)
            return table->classes[i];
    return CLASS_UNKNOWN;
}

pleat_status answer_read_classes(case_answer *mask, tensor_region region, int threads, int32_t *to,
                                 pleat_error *error)
{
    prepared_scan *p = &mask->scan;
    region.channels = (range){0, 1};
    TRY(regrid_read_labels(&p->grid, &p->file, region, threads, to, error));
    const int64_t voxels = region_values(region);
    cut_labels(mask->classes->cut, &p->file, to, voxels);
    for (int64_t i = 0; i < voxels;) {
        const int32_t label = to[i], class = look_up(mask->classes, label);
        if (class == CLASS_UNKNOWN)
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s: its labels have changed since the data set was opened; run again",
                        p->file.path);
        for (; i < voxels && to[i] == label; i++)
            to[i] = class;
    }
    return PLEAT_OK;
}

pleat_status answer_read_image(case_answer *target, tensor_region region, int threads, float *to,
                               pleat_error *error)
{
    prepared_scan *p = &target->scan;
    if (target->is_scaled)
        return prepared_read(p, region, threads, to, error);
    TRY(regrid_read(&p->grid, &p->file, region, threads, to, error));
    for (int64_t i = 0, count = region_values(region); p->gain != 1 && i < count; i++)
        to[i] *= p->gain;
    return PLEAT_OK;
}
