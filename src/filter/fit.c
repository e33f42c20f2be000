#include "filter/fit.h"

#include <inttypes.h>

#include "base/memory.h"
#include "base/text.h"

bool has_reversed_axes(const raster *image, const pleat_filter_options *options)
{
    return image->format == RASTER_NIFTI && options->axis_order != PLEAT_AXES_ZYX;
}

static bool has_three_axes(const pleat_filter_bank *bank)
{
    return !bank->is_3d && !bank->is_lone && bank->origin < BANK_OF_NAME;
}

static bool is_volume(const raster *image)
{
    return raster_depth(&image->shape).size > 1;
}

static bool wants_3d(const pleat_filter_bank *bank, const raster *image,
                     const pleat_filter_options *options)
{
    if (options->dims != 0)
        return options->dims == 3;
    return image->format == RASTER_NIFTI && is_volume(image) &&
           (has_three_axes(bank) || bank->origin == BANK_OF_NAME);
}

bool bank_could_be_3d(const pleat_filter_bank *bank, const raster *image,
                      const pleat_filter_options *options)
{
    return options->dims == 0 && has_three_axes(bank) && bank->k > 1 && is_volume(image) &&
           !wants_3d(bank, image, options);
}

static pleat_status check_options(const pleat_filter_bank *bank, const raster *image,
                                  const pleat_filter_options *options, pleat_error *error)
{
    if (options->dims != 0 && options->dims != 2 && options->dims != 3)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "dims is 2 or 3, not %" PRId64, options->dims);
    if ((uint64_t)options->axis_order > PLEAT_AXES_XYZ)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "there is no order of axes %" PRId64,
                    options->axis_order);
    if (options->axis_order == PLEAT_AXES_XYZ && image->format != RASTER_NIFTI)
        return FAIL(
            error, PLEAT_ERROR_ARGUMENT,
            "--axes xyz is for a NIfTI image; with any other, the kernel's axes are the image's");
    if (options->dims == 2 && bank->is_3d)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "the kernel is 3-D; leave out --dims 2");
    if (bank->origin == BANK_OF_IMAGE && bank_could_be_3d(bank, image, options))
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "the kernel of %s could be one 3-D kernel, or a bank for each plane of the "
                    "image; pass --dims 3 for the first, or --dims 2",
                    format_sizes((int64_t[]){bank->k, bank->r, bank->s}, 3).chars);
    return PLEAT_OK;
}

/* Leaves *deep NULL if the bank has no such form. */
static pleat_status deepen(const pleat_filter_bank *bank, pleat_filter_bank **deep,
                           pleat_error *error)
{
    if (bank->origin == BANK_OF_NAME)
        return bank_of_name_in_3d(bank, deep, error);
    if (!has_three_axes(bank))
        return PLEAT_OK;
    TRY(bank_alloc(
        &(pleat_filter_bank){1, bank->k, bank->r, bank->s, true, true, .origin = bank->origin},
        deep, error));
    memcpy((*deep)->weights, bank->weights, (size_t)bank_filter_weights(*deep) * sizeof(double));
    return PLEAT_OK;
}

/* The first axis of each filter and its last change places. */
static pleat_status reverse_axes(const pleat_filter_bank *bank, pleat_filter_bank **made,
                                 pleat_error *error)
{
    const int64_t first = bank->is_3d ? bank->t : bank->r, middle = bank->is_3d ? bank->r : 1;
    const int64_t last = bank->s, taps = bank_filter_weights(bank);
    TRY(bank_alloc(&(pleat_filter_bank){bank->k, bank->is_3d ? last : 1,
                                        bank->is_3d ? middle : last, first, bank->is_3d,
                                        bank->is_lone, .factored = bank->factored},
                   made, error));
    double *const to = (*made)->weights;
    /* Those two factors are the last. */
    const int64_t kept = bank->is_3d ? middle : 0, turn = bank->is_3d ? last : first;
    for (int64_t i = 0; bank->factored && i < taps; i++)
        to[i] = bank->weights[i < kept ? i : kept + (i - kept + turn) % (taps - kept)];
    for (int64_t i = 0; !bank->factored && i < bank->k * taps; i++)
        to[i - i % taps + (i % last * middle + i / last % middle) * first +
           i % taps / (last * middle)] = bank->weights[i];
    return PLEAT_OK;
}

/* Each step may make a bank from the last. */
static const pleat_filter_bank *latest(const pleat_filter_bank *bank, pleat_filter_bank *made,
                                       pleat_filter_bank **fitted)
{
    if (!made)
        return bank;
    free(*fitted);
    return *fitted = made;
}

pleat_status bank_fit(const pleat_filter_bank *bank, const raster *image,
                      const pleat_filter_options *options, pleat_filter_bank **fitted,
                      pleat_error *error)
{
    TRY(check_options(bank, image, options, error));
    pleat_filter_bank *deep = NULL, *reversed = NULL, *folded = NULL;
    if (!bank->is_3d && wants_3d(bank, image, options))
        TRY(deepen(bank, &deep, error));
    bank = latest(bank, deep, fitted);
    if (options->dims == 3 && !bank->is_3d)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "the kernel of %" PRId64 "x%" PRId64 " has no depth; leave out --dims 3 to "
                    "filter each plane with it",
                    bank->r, bank->s);
    if (has_reversed_axes(image, options) && bank->origin != BANK_OF_NIFTI &&
        bank->origin != BANK_OF_NAME)
        TRY(reverse_axes(bank, &reversed, error));
    bank = latest(bank, reversed, fitted);
    const raster_shape *s = &image->shape;
    TRY(bank_fold(bank, (int64_t[]){raster_depth(s).size, s->h, s->w}, options, &folded, error));
    latest(bank, folded, fitted);
    return PLEAT_OK;
}
