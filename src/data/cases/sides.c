#include "data/cases/sides.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "data/cases/case_set.h"
#include "data/cases/prepared.h"

/* So many cases are looked at, and of each so many planes, and in all of those so many rows. */
enum { MOST_CASES = 16, MOST_PLANES = 64, MOST_ROWS = 2048, LEAST_ROWS = 32 };

/* Where one class lies in one case. */
typedef struct {
    double voxels, sums[SPATIAL_AXES], squares[SPATIAL_AXES];
} class_place;

/* Of two classes, over the cases that have both. Class 0 stands for the middle of the scan. */
typedef struct {
    int cases;
    int lead[SPATIAL_AXES]; /* those in which the first lies clearly after the second, less before
                             */
} pair_votes;

typedef struct {
    int64_t classes;
    class_place *places;
    pair_votes *votes; /* [classes][classes] */
} survey;

static void add_voxel(class_place *place, int64_t z, int64_t y, int64_t x)
{
    const double at[SPATIAL_AXES] = {(double)z, (double)y, (double)x};
    place->voxels++;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        place->sums[axis] += at[axis];
        place->squares[axis] += at[axis] * at[axis];
    }
}

/* The middle of one of `parts` equal stretches. */
static int64_t middle_of(int64_t part, int64_t parts, int64_t size)
{
    return (2 * part + 1) * size / (2 * parts);
}

static pleat_status place_classes(case_answer *mask, int threads, int32_t *row, survey *s,
                                  pleat_error *error)
{
    const tensor_shape shape = mask->scan.grid.shape;
    const int64_t planes = min64(shape.d, MOST_PLANES),
                  rows = min64(shape.h, max64(MOST_ROWS / planes, LEAST_ROWS));
    memset(s->places, 0, (size_t)s->classes * sizeof *s->places);
    for (int64_t i = 0; i < planes * rows; i++) {
        const int64_t z = middle_of(i / rows, planes, shape.d),
                      y = middle_of(i % rows, rows, shape.h);
        const tensor_region line = {{0, 1}, {{z, z + 1}, {y, y + 1}, {0, shape.w}}};
        TRY(answer_read_classes(mask, line, threads, row, error));
        for (int64_t x = 0; x < shape.w; x++)
            if (row[x] > 0)
                add_voxel(&s->places[row[x]], z, y, x);
    }
    /* Two voxels, since the middle may lie between them. */
    add_voxel(s->places, shape.d / 2, shape.h / 2, shape.w / 2);
    add_voxel(s->places, (shape.d - 1) / 2, (shape.h - 1) / 2, (shape.w - 1) / 2);
    return PLEAT_OK;
}

static double centre(const class_place *place, int axis)
{
    return place->sums[axis] / place->voxels;
}

static double spread(const class_place *place, int axis)
{
    const double mean = centre(place, axis);
    return sqrt(fmax(place->squares[axis] / place->voxels - mean * mean, 0));
}

static void vote(const class_place *a, const class_place *b, pair_votes *votes)
{
    if (a->voxels == 0 || b->voxels == 0)
        return;
    votes->cases++;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const double gap = centre(a, axis) - centre(b, axis);
        if (fabs(gap) > spread(a, axis) + spread(b, axis))
            votes->lead[axis] += gap > 0 ? 1 : -1;
    }
}

static pleat_status survey_case(case_answer *mask, int threads, survey *s, pleat_error *error)
{
    const int64_t width = mask->scan.grid.shape.w;
    int32_t *row = memory_zeroed(width, sizeof *row);
    const pleat_status status =
        row ? place_classes(mask, threads, row, s, error) : FAIL_MEMORY(error, 4 * width, "a mask");
    free(row);
    for (int64_t a = 1; status == PLEAT_OK && a < s->classes; a++)
        for (int64_t b = 0; b < a; b++)
            vote(&s->places[a], &s->places[b], &s->votes[a * s->classes + b]);
    return status;
}

/* A body is nearly alike only from left to right. */
static unsigned sides_of_a_body(const pleat_dataset *data, const scan_preparation *how)
{
    const scan_orientation orientation = how->orientation;
    const axes_turn turn = regrid_turn(data->cases->items->facts.shape, &(scan_geometry){0},
                                       &(regrid_goal){.reverse_axes = how->reverse_axes});
    unsigned axes = 0;
    for (int axis = 0; axis < SPATIAL_AXES && orientation.toward[0]; axis++)
        axes |= strchr("LR", orientation.toward[turn.from[axis]]) ? 0 : 1U << axis;
    return axes;
}

/* Two classes must meet in a third of the cases, and keep their order in three quarters of those.
 * In a few cases, a small thing may well keep to one side of the middle by chance. */
static unsigned sides_by_vote(const survey *s, int64_t cases)
{
    enum { LEAST_FOR_THE_MIDDLE = 8 };
    unsigned axes = 0;
    for (int64_t pair = 0; pair < s->classes * s->classes; pair++) {
        const pair_votes *v = &s->votes[pair];
        if (3 * (int64_t)v->cases < cases ||
            (pair % s->classes == 0 && v->cases < LEAST_FOR_THE_MIDDLE))
            continue;
        for (int axis = 0; axis < SPATIAL_AXES; axis++)
            axes |= 4 * abs(v->lead[axis]) >= 3 * v->cases ? 1U << axis : 0;
    }
    return axes;
}

pleat_status preparation_fit_sides(const pleat_dataset *data, int threads, scan_preparation *how,
                                   pleat_error *error)
{
    const int64_t cases = min64(data->images.count, MOST_CASES),
                  pairs = how->classes * how->classes;
    survey s = {how->classes, memory_zeroed(how->classes, sizeof *s.places),
                memory_zeroed(pairs, sizeof *s.votes)};
    pleat_status status =
        s.places && s.votes ? PLEAT_OK : FAIL_MEMORY(error, 16 * pairs, data->name);
    for (int64_t i = 0; status == PLEAT_OK && i < cases; i++) {
        case_answer mask;
        status = answer_open(data, middle_of(i, cases, data->images.count), how, ON_MODEL_GRID,
                             &mask, error);
        if (status == PLEAT_OK)
            status = survey_case(&mask, threads, &s, error);
        answer_close(&mask);
    }
    if (status == PLEAT_OK)
        how->sided_axes = sides_of_a_body(data, how) | sides_by_vote(&s, cases);
    free(s.places);
    free(s.votes);
    return status;
}
