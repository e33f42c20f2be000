#include "data/cases/patches.h"

#include <math.h>

#include "base/memory.h"
#include "data/cases/fit.h"
#include "data/cases/jitter.h"
#include "data/cases/prepared.h"
#include "data/cases/warp.h"

#define ROTATE_CHANCE 0.2
#define ZOOM_CHANCE 0.2
#define MOST_ANGLE (M_PI / 6)
#define MOST_ZOOM (4.0 / 3)
/* Axes whose spacings differ by more are not mixed, and a far coarser one is not scaled. */
#define MOST_ANISOTROPY 3.0

/* Each case has a slot for each patch that it takes to cover it. */
struct patch_source {
    case_store store;
    /* Running sums over the cases: of all slots, and of those of cases that have a foreground. */
    int64_t *slots, *foreground_slots;
};

pleat_status patches_create(int threads, const sample_source *source, int64_t most_memory,
                            patch_source **made, pleat_error *error)
{
    const pleat_dataset *data = source->data;
    const int64_t count = data->images.count;
    patch_source *p = *made = calloc(1, sizeof *p);
    if (!p || !(p->slots = memory_zeroed(2 * count, sizeof *p->slots)))
        return FAIL_MEMORY(error, 16 * count, data->name);
    p->foreground_slots = p->slots + count;
    TRY(store_create(threads, data, source->patches.preparation, most_memory, &p->store, error));
    for (int64_t i = 0, all = 0, foreground = 0; i < count; i++) {
        const stored_case *c = &p->store.cases[i];
        const int64_t slots = patches_to_cover(c->image.shape, source->shape);
        p->slots[i] = all += slots;
        p->foreground_slots[i] = foreground += c->spot_lists > 1 ? slots : 0;
    }
    return PLEAT_OK;
}

void patches_destroy(patch_source *patches)
{
    if (!patches)
        return;
    store_free(&patches->store);
    free(patches->slots);
    free(patches);
}

/* `sums` is one of the two running sums. */
static const stored_case *case_with_slot(const patch_source *p, const int64_t *sums, int64_t slot)
{
    int64_t low = 0, high = p->store.count - 1;
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        if (sums[middle] > slot)
            high = middle;
        else
            low = middle + 1;
    }
    return &p->store.cases[low];
}

/* Chooses a case, and a voxel of it to centre on, or -1. Epochs go round the slots in turn. */
static const stored_case *draw_case(const sample_source *source, int64_t index, int64_t epoch,
                                    rng *r, int64_t *centre)
{
    const patch_source *p = source->patches.source;
    const int64_t last = p->store.count - 1, foreground = p->foreground_slots[last];
    const uint64_t turn =
        (uint64_t)epoch * (uint64_t)source->patches.epoch_patches + (uint64_t)index;
    const stored_case *c = case_with_slot(p, p->slots, (int64_t)(turn % (uint64_t)p->slots[last]));
    const spot_list *spots = NULL;
    if (draw_chance(r, source->patches.foreground_share) && foreground > 0) {
        if (c->spot_lists < 2)
            c = case_with_slot(p, p->foreground_slots, rng_below(r, foreground));
        spots = &c->spots[1 + rng_below(r, c->spot_lists - 1)];
    } else if (c->is_mostly_ignored) {
        spots = &c->spots[rng_below(r, c->spot_lists)];
    }
    *centre = spots && spots->count > 0 ? spots->voxels[rng_below(r, spots->count)] : -1;
    return c;
}

/* A patch lies inside its case, or if the case is smaller, around it. */
static void draw_place(const stored_case *c, tensor_shape patch, int64_t centre, rng *r,
                       patch_pose *pose)
{
    const tensor_shape shape = c->image.shape;
    const int64_t voxel[SPATIAL_AXES] = {centre / (shape.h * shape.w), centre / shape.w % shape.h,
                                         centre % shape.w};
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const int64_t size = patch.size[axis], slack = shape.size[axis] - size;
        /* Drawing from a wider range brings the edges into their fair share of patches. */
        const int64_t beyond = min64(size, slack) / 4;
        if (slack <= 0)
            pose->first[axis] = -rng_below(r, 1 - slack);
        else if (centre >= 0)
            pose->first[axis] = clamp64(voxel[axis] - size / 2, 0, slack);
        else
            pose->first[axis] = clamp64(rng_below(r, slack + 1 + 2 * beyond) - beyond, 0, slack);
    }
}

static bool are_alike(const stored_case *c, int a, int b, double most_ratio)
{
    return fmax(c->spacing[a], c->spacing[b]) <= most_ratio * fmin(c->spacing[a], c->spacing[b]);
}

/* In one plane, and in millimetres. */
static void draw_rotation(const stored_case *c, tensor_shape patch, rng r, patch_pose *pose)
{
    int normals[SPATIAL_AXES], planes = 0;
    for (int normal = 0; normal < SPATIAL_AXES; normal++) {
        const int a = (normal + 1) % SPATIAL_AXES, b = (normal + 2) % SPATIAL_AXES;
        const int64_t shorter = min64(patch.size[a], patch.size[b]);
        if (shorter > 1 && max64(patch.size[a], patch.size[b]) <= 4 * shorter &&
            are_alike(c, a, b, MOST_ANISOTROPY))
            normals[planes++] = normal;
    }
    if (planes == 0 || !draw_chance(&r, ROTATE_CHANCE))
        return;
    const int normal = normals[rng_below(&r, planes)];
    const int a = (normal + 1) % SPATIAL_AXES, b = (normal + 2) % SPATIAL_AXES;
    const double angle = draw_between(&r, -MOST_ANGLE, MOST_ANGLE);
    pose->interpolates = true;
    pose->matrix[a][a] = pose->matrix[b][b] = cos(angle);
    pose->matrix[a][b] = -sin(angle) * c->spacing[b] / c->spacing[a];
    pose->matrix[b][a] = sin(angle) * c->spacing[a] / c->spacing[b];
}

static void draw_zoom(const stored_case *c, tensor_shape patch, rng r, patch_pose *pose)
{
    if (!draw_chance(&r, ZOOM_CHANCE))
        return;
    const double factor = pow(MOST_ZOOM, draw_between(&r, -1, 1));
    double finest = INFINITY;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        finest = patch.size[axis] > 1 ? fmin(finest, c->spacing[axis]) : finest;
    pose->interpolates = true;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const bool scales = patch.size[axis] > 1 && c->spacing[axis] <= MOST_ANISOTROPY * finest;
        for (int other = 0; scales && other < SPATIAL_AXES; other++)
            pose->matrix[other][axis] *= factor;
    }
}

/* Each kind of change has its own numbers, so turning one on leaves the others as they were. */
static rng numbers_for(rng patch_numbers, pleat_augment kind)
{
    return rng_stream(patch_numbers.state, RNG_AUGMENT, kind);
}

static void draw_changes(const sample_source *source, const stored_case *c, rng numbers,
                         patch_pose *pose)
{
    const tensor_shape patch = source->shape;
    const int64_t kinds = source->augment, *upscale = source->patches.preparation->upscale;
    rng flips = numbers_for(numbers, PLEAT_AUGMENT_FLIP),
        shifts = numbers_for(numbers, PLEAT_AUGMENT_SHIFT),
        swaps = numbers_for(numbers, PLEAT_AUGMENT_TRANSPOSE);
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const int64_t most = kinds & PLEAT_AUGMENT_SHIFT ? patch.size[axis] / 8 : 0;
        pose->first[axis] += rng_below(&shifts, 2 * most + 1) - most;
        pose->turn.from[axis] = axis;
        pose->turn.back[axis] = draw_chance(&flips, 0.5) && kinds & PLEAT_AUGMENT_FLIP &&
                                patch.size[axis] > 1 &&
                                !(source->patches.preparation->sided_axes >> axis & 1);
        pose->matrix[axis][axis] = 1;
    }
    if (kinds & PLEAT_AUGMENT_TRANSPOSE && patch.h == patch.w &&
        max64(upscale[AXIS_H], 1) == max64(upscale[AXIS_W], 1) &&
        are_alike(c, AXIS_H, AXIS_W, 1.1) && draw_chance(&swaps, 0.5)) {
        pose->turn.from[AXIS_H] = AXIS_W;
        pose->turn.from[AXIS_W] = AXIS_H;
    }
    if (kinds & PLEAT_AUGMENT_ROTATE)
        draw_rotation(c, patch, numbers_for(numbers, PLEAT_AUGMENT_ROTATE), pose);
    if (kinds & PLEAT_AUGMENT_ZOOM)
        draw_zoom(c, patch, numbers_for(numbers, PLEAT_AUGMENT_ZOOM), pose);
}

pleat_status patch_render(const sample_source *source, int64_t index, int64_t epoch, float *image,
                          float *target, pleat_error *error)
{
    const case_store *store = &source->patches.source->store;
    const scan_preparation *how = source->patches.preparation;
    const rng of_epoch = rng_stream(source->seed, RNG_AUGMENT, (uint64_t)epoch),
              numbers = rng_stream(of_epoch.state, RNG_AUGMENT, (uint64_t)index);
    rng places = numbers;
    int64_t centre;
    const stored_case *c = draw_case(source, index, epoch, &places, &centre);
    patch_pose pose = {0};
    draw_place(c, source->shape, centre, &places, &pose);
    draw_changes(source, c, numbers, &pose);
    TRY(cut_patch(store, &c->image, &pose, source->shape, image, error));
    if (source->augment & PLEAT_AUGMENT_NOISE)
        jitter_noise(numbers_for(numbers, PLEAT_AUGMENT_NOISE), source->shape, image);
    if (source->augment & PLEAT_AUGMENT_SHADE)
        jitter_shade(numbers_for(numbers, PLEAT_AUGMENT_SHADE), source->shape, image);
    if (source->augment & PLEAT_AUGMENT_INTENSITY)
        jitter_intensity(numbers_for(numbers, PLEAT_AUGMENT_INTENSITY), source->shape, image);
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        pose.first[axis] *= max64(how->upscale[axis], 1);
    return cut_patch(store, &c->answer, &pose, target_shape(how, source->shape), target, error);
}
