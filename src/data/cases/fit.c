#include "data/cases/fit.h"

#include <inttypes.h>
#include <math.h>

#include "base/memory.h"
#include "data/cases/classes.h"
#include "data/cases/declared_names.h"
#include "data/cases/intensities.h"
#include "data/cases/prepared.h"
#include "formats/directory.h"

enum { LEAST_EPOCH_STEPS = 25, ANISOTROPY = 3 };

static pleat_status alloc_scratch(const pleat_dataset *data, double **scratch, pleat_error *error)
{
    *scratch = memory_zeroed(SPATIAL_AXES * data->cases->count, sizeof **scratch);
    return *scratch ? PLEAT_OK : FAIL_MEMORY(error, 24 * data->cases->count, data->name);
}

/* The axis with far fewer and far thicker voxels than both others, or -1. */
static int coarse_axis(const pleat_cases_info *info)
{
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const int a = (axis + 1) % SPATIAL_AXES, b = (axis + 2) % SPATIAL_AXES;
        if (info->spacing[axis] > ANISOTROPY * fmax(info->spacing[a], info->spacing[b]) &&
            ANISOTROPY * info->median[axis] < min64(info->median[a], info->median[b]))
            return axis;
    }
    return -1;
}

pleat_status preparation_fit_grid(const pleat_dataset *data, bool by_slices, scan_preparation *how,
                                  pleat_error *error)
{
    const case_set *set = data->cases;
    const pleat_cases_info *info = &set->info;
    how->channels = data->images.shape.c;
    how->orientation = set->orientation;

    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        how->spacing[axis] = set->task == PLEAT_TASK_SEGMENT ? info->spacing[axis] : 0;
    /* Thick slices interpolate badly, so few scans should have to lose any. */
    const int coarse = coarse_axis(info);
    if (coarse >= 0 && how->spacing[coarse] > 0) {
        double *scratch;
        TRY(alloc_scratch(data, &scratch, error));
        how->spacing[coarse] = fmax(spacing_quantile(set, coarse, 0.1, scratch),
                                    fmax(info->spacing[(coarse + 1) % SPATIAL_AXES],
                                         info->spacing[(coarse + 2) % SPATIAL_AXES]));
        free(scratch);
    }
    if (how->reverse_axes) {
        const int first = info->largest[AXIS_D] > 1 ? AXIS_D : AXIS_H;
        const double slowest = how->spacing[first];
        how->spacing[first] = how->spacing[AXIS_W];
        how->spacing[AXIS_W] = slowest;
    }
    if (by_slices || info->largest[AXIS_D] == 1)
        how->spacing[AXIS_D] = 0;
    return PLEAT_OK;
}

static channel_scaling scaling_by_name(const char *name)
{
    const channel_scaling bytes = {SCALING_FIXED, 0, UINT8_MAX, 0, 0};
    return is_among(name, "rgb_to_0_1")
               ? bytes
               : (channel_scaling){.rule = is_among(name, "nonorm")           ? SCALING_NONE
                                           : is_among(name, "rescale_to_0_1") ? SCALING_BY_RANGE
                                                                              : SCALING_BY_SCAN};
}

static const char *channel_kind(const pleat_dataset *data, int64_t c)
{
    const name_list *names = &data->cases->declared.channel_kinds;
    return names->count > 0 ? names->items[min64(c, names->count - 1)] : "";
}

scaling_rule usual_scaling_rule(const pleat_dataset *data, int64_t c)
{
    const char *name = channel_kind(data, c);
    return data->cases->task == PLEAT_TASK_IMAGE || is_among(name, "ct")
               ? SCALING_FIXED
               : scaling_by_name(name).rule;
}

static pleat_status fit_channel(const pleat_context *context, const pleat_dataset *data,
                                pleat_standardize standardize, int64_t c, scan_preparation *how,
                                pleat_error *error)
{
    static const float imagenet[2][3] = {{0.485F, 0.456F, 0.406F}, {0.229F, 0.224F, 0.225F}};
    const char *name = channel_kind(data, c);
    channel_scaling *scaling = &how->scaling[c];
    const float white = how->white > 0 ? how->white : 1;
    if (standardize == PLEAT_STANDARDIZE_CHANNEL)
        *scaling = scaling_of_set(data, c, how->white, false);
    else if (standardize == PLEAT_STANDARDIZE_IMAGE)
        *scaling = (channel_scaling){.rule = SCALING_BY_SCAN};
    else if (standardize == PLEAT_STANDARDIZE_NONE)
        *scaling = (channel_scaling){SCALING_FIXED, 0, white, 0, 0};
    else if (standardize == PLEAT_STANDARDIZE_IMAGENET)
        *scaling = (channel_scaling){SCALING_FIXED, white * imagenet[0][c % 3],
                                     white * imagenet[1][c % 3], 0, 0};
    else if (is_among(name, "ct"))
        return scaling_of_foreground(context ? context->cpu.threads : 1, data, c, how->white,
                                     scaling, error);
    else
        *scaling = scaling_by_name(name);
    return PLEAT_OK;
}

pleat_status preparation_fit_scaling(const pleat_context *context, const pleat_dataset *data,
                                     pleat_standardize standardize, scan_preparation *how,
                                     pleat_error *error)
{
    if (data->cases->task == PLEAT_TASK_IMAGE && standardize == PLEAT_STANDARDIZE_IMAGE)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "a result cannot be brought back from each scan's own scale; for the task "
                    "'image', pass --standardize channel or none");
    if (data->cases->task == PLEAT_TASK_IMAGE && standardize == PLEAT_STANDARDIZE_DEFAULT)
        standardize = PLEAT_STANDARDIZE_CHANNEL;
    how->channels = how->channels > 0 ? how->channels : data->images.shape.c;
    how->white = white_of_set(data, false);
    for (int64_t c = 0; c < how->channels; c++)
        TRY(fit_channel(context, data, standardize, c, how, error));
    return PLEAT_OK;
}

/* Targets on much the same scale as their scans get just the same, so that a network can pass its
 * input through. */
static void fit_targets(const pleat_dataset *data, scan_preparation *how)
{
    const case_set *set = data->cases;
    const case_facts *first = &set->items->facts;
    const axes_turn turn = regrid_turn(
        first->shape, &first->geometry,
        &(regrid_goal){.orientation = how->orientation, .reverse_axes = how->reverse_axes});
    how->target_channels = set->info.target_channels;
    how->target_white = white_of_set(data, true);
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        how->upscale[axis] = case_upscale(first, turn.from[axis]);
    for (int64_t c = 0; c < how->target_channels; c++) {
        const channel_scaling own = scaling_of_set(data, c, how->target_white, true),
                              scans = scaling_of_set(data, c % how->channels, how->white, false);
        const bool is_alike =
            how->target_channels == how->channels && how->scaling[c].rule == SCALING_FIXED &&
            fabsf(own.mean - scans.mean) < scans.deviation && own.deviation < 2 * scans.deviation &&
            scans.deviation < 8 * own.deviation;
        how->target_scaling[c] = is_alike ? how->scaling[c] : own;
    }
}

pleat_status preparation_fit_answers(const pleat_dataset *data, scan_preparation *how,
                                     pleat_error *error)
{
    const case_set *set = data->cases;
    if (set->task == PLEAT_TASK_IMAGE) {
        fit_targets(data, how);
        return PLEAT_OK;
    }
    if (set->doubt[0])
        return FAIL(error, PLEAT_ERROR_DATA, "%s", set->doubt);
    int64_t present = 0;
    for (int64_t i = 0; i < data->classes.count; i++)
        present += set->class_voxels[i] > 0;
    if (present < 2)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: this mask and all the others have one class at most, so there is nothing "
                    "to tell apart",
                    set->items->answer_file);
    take_classes(data, how);
    return PLEAT_OK;
}

pleat_status preparation_fit(const pleat_context *context, const pleat_dataset *data,
                             pleat_standardize standardize, bool by_slices, scan_preparation *how,
                             pleat_error *error)
{
    *how = (scan_preparation){0};
    TRY(preparation_fit_grid(data, by_slices, how, error));
    TRY(preparation_fit_scaling(context, data, standardize, how, error));
    return preparation_fit_answers(data, how, error);
}

pleat_status check_cases_fit(const pleat_dataset *data, const scan_preparation *how,
                             pleat_error *error)
{
    const bool has_masks = data->cases->task == PLEAT_TASK_SEGMENT;
    if (has_masks != (how->classes > 0))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: these scans were opened with %s, but the model gives %s; pass --task %s",
                    data->name, has_masks ? "masks" : "target images",
                    has_masks ? "images" : "masks", has_masks ? "image" : "segment");
    for (int64_t i = 0; i < data->cases->count; i++)
        TRY(check_case_fits(data, i, how, error));
    return check_channel_names(data, how, error);
}

/* `scratch` is [axis][case]. */
static pleat_status list_sizes(const pleat_dataset *data, const scan_preparation *how,
                               double *scratch, case_sizes *sizes, pleat_error *error)
{
    const int64_t count = data->cases->count;
    for (int64_t i = 0; i < count; i++) {
        regrid grid;
        TRY(case_grid(data, i, how, &grid, error));
        if (__builtin_add_overflow(sizes->voxels, shape_pixels(grid.shape), &sizes->voxels))
            return FAIL(error, PLEAT_ERROR_DATA, "%s: the cases are too large", data->name);
        for (int axis = 0; axis < SPATIAL_AXES; axis++)
            scratch[axis * count + i] = (double)grid.shape.size[axis];
    }
    for (int axis = 0; axis < SPATIAL_AXES; axis++, scratch += count) {
        sizes->median.size[axis] = (int64_t)sort_to_quantile(scratch, count, 0.5);
        sizes->smallest.size[axis] = (int64_t)scratch[0];
        sizes->largest.size[axis] = (int64_t)scratch[count - 1];
    }
    return PLEAT_OK;
}

pleat_status measure_cases(const pleat_dataset *data, const scan_preparation *how,
                           case_sizes *sizes, pleat_error *error)
{
    const tensor_shape channels = {.c = how->channels};
    *sizes = (case_sizes){channels, channels, channels, 0};
    double *scratch;
    TRY(alloc_scratch(data, &scratch, error));
    const pleat_status status = list_sizes(data, how, scratch, sizes, error);
    free(scratch);
    return status;
}

int64_t patches_to_cover(tensor_shape shape, tensor_shape patch)
{
    double patches = 1;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        patches *= fmax((double)shape.size[axis] / (double)patch.size[axis], 1);
    return llround(patches);
}

pleat_status count_epoch_patches(const pleat_dataset *data, const scan_preparation *how,
                                 tensor_shape patch, int64_t batch, int64_t *count,
                                 pleat_error *error)
{
    int64_t cover = 0;
    for (int64_t i = 0; i < data->cases->count && cover <= MAX_DIMENSION; i++) {
        regrid grid;
        TRY(case_grid(data, i, how, &grid, error));
        cover += patches_to_cover(grid.shape, patch);
    }
    if (cover > MAX_DIMENSION || batch < 1 || batch > MAX_DIMENSION / LEAST_EPOCH_STEPS)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "%s: an epoch would have over %" PRId64
                    " patches; pass a larger --patch, or a smaller --batch",
                    data->name, MAX_DIMENSION);
    *count = max64(ceil_div(cover, batch), LEAST_EPOCH_STEPS) * batch;
    return PLEAT_OK;
}
