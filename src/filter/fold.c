/* Shortening a kernel that is far longer than its image. */
#include "filter/bank.h"

/* After so many pixels the padded image repeats; 0 if it does not. */
static int64_t period_of(int64_t boundary, int64_t pixels)
{
    return boundary == PLEAT_BOUNDARY_WRAP      ? pixels
           : boundary == PLEAT_BOUNDARY_REFLECT ? 2 * pixels
           : boundary == PLEAT_BOUNDARY_MIRROR  ? max64(2 * pixels - 2, 1)
                                                : 0;
}

static int64_t folded_taps(int64_t taps, int64_t boundary, int64_t pixels)
{
    const int64_t period = period_of(boundary, pixels);
    return min64(taps, 2 * (period ? period / 2 : pixels - 1) + 1);
}

static void fold_axis(const double *weights, int64_t taps, int64_t period, bool drops, double *to,
                      int64_t count)
{
    for (int64_t i = 0; i < taps; i++) {
        const int64_t at = i - taps / 2 + count / 2;
        if (period && count < taps)
            to[at - floor_div(at, period) * period] += weights[i];
        else if (!drops || (at >= 0 && at < count))
            to[clamp64(at, 0, count - 1)] += weights[i];
    }
    /* Both ends meet the same pixel, and a weight of 0 would make NaN of an infinity. */
    if (count < taps && period && count > period)
        to[count - 1] = to[0] /= 2;
}

pleat_status bank_fold(const pleat_filter_bank *bank, const int64_t sizes[3],
                       const pleat_filter_options *options, pleat_filter_bank **folded,
                       pleat_error *error)
{
    const int64_t boundary = options->boundary, d = sizes[0], h = sizes[1], w = sizes[2];
    if (!bank->factored || options->mode != PLEAT_FILTER_SAME || min64(d, min64(h, w)) < 1)
        return PLEAT_OK;
    const int64_t t = folded_taps(bank->t, boundary, d), r = folded_taps(bank->r, boundary, h),
                  s = folded_taps(bank->s, boundary, w);
    if (t == bank->t && r == bank->r && s == bank->s)
        return PLEAT_OK;
    TRY(bank_alloc(&(pleat_filter_bank){1, t, r, s, bank->is_3d, .is_lone = true, .factored = true},
                   folded, error));
    const bool drops = boundary == PLEAT_BOUNDARY_ZERO;
    const double *const from = bank->weights;
    double *const to = (*folded)->weights;
    fold_axis(from, bank->r, period_of(boundary, h), drops, to, r);
    fold_axis(from + bank->r, bank->s, period_of(boundary, w), drops, to + r, s);
    if (bank->is_3d)
        fold_axis(from + bank->r + bank->s, bank->t, period_of(boundary, d), drops, to + r + s, t);
    return PLEAT_OK;
}
