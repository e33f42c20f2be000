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

pleat_status bank_fold(const pleat_filter_bank *bank, int64_t h, int64_t w,
                       const pleat_filter_options *options, pleat_filter_bank **folded,
                       pleat_error *error)
{
    const int64_t boundary = options->boundary;
    if (!bank->factored || options->mode != PLEAT_FILTER_SAME || min64(h, w) < 1)
        return PLEAT_OK;
    const int64_t r = folded_taps(bank->r, boundary, h), s = folded_taps(bank->s, boundary, w);
    if (r == bank->r && s == bank->s)
        return PLEAT_OK;
    TRY(bank_alloc_factored(r, s, folded, error));
    (*folded)->is_matrix = bank->is_matrix;
    const bool drops = boundary == PLEAT_BOUNDARY_ZERO;
    fold_axis(bank->weights, bank->r, period_of(boundary, h), drops, (*folded)->weights, r);
    fold_axis(bank->weights + bank->r, bank->s, period_of(boundary, w), drops,
              (*folded)->weights + r, s);
    return PLEAT_OK;
}
