#include "data/cases/case_set.h"

#include <math.h>

#include "base/memory.h"
#include "data/regrid.h"

void case_clear(one_case *c)
{
    names_free(&c->files);
    free(c->answer_file);
    free(c->channels);
    free(c->labels);
    *c = (one_case){0};
}

void cases_destroy(case_set *set)
{
    if (!set)
        return;
    for (int64_t i = 0; i < set->count + set->spare; i++)
        case_clear(&set->items[i]);
    dataset_json_free(&set->declared);
    free(set->items);
    free(set->scratch);
    free(set);
}

void cases_filter(case_set *set, const bool *keep)
{
    int64_t kept = 0;
    for (int64_t i = 0; i < set->count; i++) {
        if (!keep[i])
            continue;
        const one_case dropped = set->items[kept];
        set->items[kept++] = set->items[i];
        set->items[i] = dropped;
    }
    set->spare += set->count - kept;
    set->count = kept;
    if (set->is_inspected)
        cases_drop_spare(set);
}

void cases_drop_spare(case_set *set)
{
    while (set->spare > 0)
        case_clear(&set->items[set->count + --set->spare]);
}

static int by_value(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double sort_to_quantile(double *values, int64_t count, double share)
{
    qsort(values, (size_t)count, sizeof *values, by_value);
    return values[llround(share * (double)(count - 1))];
}

axes_turn case_turn(const case_facts *facts, scan_orientation orientation)
{
    return regrid_turn(facts->shape, &facts->geometry, &(regrid_goal){.orientation = orientation});
}

/* The axis of a case's file that becomes this one of the set's orientation. */
static int file_axis(const case_set *set, const one_case *c, int axis)
{
    return case_turn(&c->facts, set->orientation).from[axis];
}

double spacing_quantile(const case_set *set, int axis, double share, double *scratch)
{
    int64_t known = 0;
    for (const one_case *c = set->items; c < set->items + set->count; c++) {
        scratch[known] = c->facts.geometry.spacing[file_axis(set, c, axis)];
        known += scratch[known] > 0;
    }
    return 2 * known > set->count ? sort_to_quantile(scratch, known, share) : 0;
}

scan_orientation commonest_orientation(const case_set *set)
{
    enum { ORIENTATIONS = 48 };
    struct {
        scan_orientation orientation;
        int64_t cases;
    } seen[ORIENTATIONS + 1] = {0};
    int best = 0;
    for (const one_case *c = set->items; c < set->items + set->count; c++) {
        const scan_orientation own = c->facts.geometry.orientation;
        if (!own.toward[0])
            continue;
        int i = 0;
        while (i < ORIENTATIONS && seen[i].cases > 0 &&
               strcmp(seen[i].orientation.toward, own.toward) != 0)
            i++;
        seen[i].orientation = own;
        if (++seen[i].cases > seen[best].cases)
            best = i;
    }
    return seen[best].orientation;
}

void describe_sizes(case_set *set)
{
    pleat_cases_info *info = &set->info;
    set->orientation = commonest_orientation(set);
    memcpy(info->orientation, orientation_reversed(set->orientation).toward,
           sizeof info->orientation);
    const one_case *first = set->items;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        info->spacing[axis] = spacing_quantile(set, axis, 0.5, set->scratch);
        for (int64_t i = 0; i < set->count; i++)
            set->scratch[i] = (double)first[i].facts.shape.size[file_axis(set, first + i, axis)];
        info->median[axis] = (int64_t)sort_to_quantile(set->scratch, set->count, 0.5);
        info->smallest[axis] = (int64_t)set->scratch[0];
        info->largest[axis] = (int64_t)set->scratch[set->count - 1];
        info->upscale[axis] = case_upscale(&first->facts, file_axis(set, first, axis));
    }
    info->target_channels = set->task == PLEAT_TASK_IMAGE ? first->facts.answer_shape.c : 0;
    info->channel_names = (const char *const *)set->declared.channels.items;
    info->label_values = set->labels;
    info->class_voxels = set->class_voxels;
    info->class_cases = set->class_cases;
    info->has_ignored_label = set->has_ignored_label;
    info->ignored_label = set->ignored_label;
    info->doubt = set->doubt[0] ? set->doubt : NULL;
}
