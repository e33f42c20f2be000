#include "filter/bank.h"

#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/text.h"
#include "filter/accuracy.h"

pleat_status bank_alloc(const pleat_filter_bank *like, pleat_filter_bank **bank, pleat_error *error)
{
    const int64_t all[] = {like->k, like->t, like->r, like->s},
                  flat[] = {like->k, like->r, like->s};
    const sizes_text text = like->is_3d ? format_sizes(all, 4) : format_sizes(flat, 3);
    if (min64(min64(like->k, like->t), min64(like->r, like->s)) < 1)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "a bank of %s is empty; it needs a filter",
                    text.chars);
    if ((!like->factored && !checked_product(all, 4, &(int64_t){0})) ||
        max64(like->t, max64(like->r, like->s)) > MAX_DIMENSION)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "a bank of %s is too large", text.chars);
    *bank = memory_zeroed(bank_bytes(like), 1);
    if (!*bank)
        return FAIL_MEMORY(error, bank_bytes(like), "the bank of filters");
    **bank = (pleat_filter_bank){like->k,     like->t,           like->r,        like->s,
                                 like->is_3d, like->is_lone,     like->factored, like->origin,
                                 like->name,  .size = like->size};
    return PLEAT_OK;
}

pleat_status bank_check_finite(const pleat_filter_bank *bank, pleat_error *error)
{
    const int64_t taps = bank_filter_weights(bank);
    for (int64_t i = 0; i < bank->k * taps; i++) {
        if (isfinite(bank->weights[i]))
            continue;
        char plane[32] = "";
        if (bank->is_3d)
            snprintf(plane, sizeof plane, "%" PRId64 ", ", i % taps / (bank->r * bank->s));
        return FAIL(error, PLEAT_ERROR_DATA,
                    "weight [%s%" PRId64 ", %" PRId64 "] of filter %" PRId64
                    " is %g, which would spoil every result",
                    plane, i / bank->s % bank->r, i % bank->s, i / taps, bank->weights[i]);
    }
    return PLEAT_OK;
}

/* The factors of a matrix are the column and the row of its largest weight. */
static int64_t find_pivot(const double *weights, int64_t count)
{
    int64_t at = 0;
    double largest = 0;
    for (int64_t i = 0; i < count; i++)
        if (fabs(weights[i]) > largest)
            largest = fabs(weights[at = i]);
    return at;
}

static double column_factor(const double *weights, int64_t s, int64_t pivot, int64_t i)
{
    return weights[pivot] == 0 ? 0 : weights[i * s + pivot % s] / weights[pivot];
}

/* However small a weight is, it may be the only one over a pixel that is not 0. */
bool bank_is_separable(const pleat_filter_bank *bank, int64_t filter, int value_bytes)
{
    if (bank->factored || bank->t > 1)
        return bank->t == 1 && !(bank->factored && bank->is_3d);
    const int64_t s = bank->s;
    const double *const weights = bank->weights + filter * bank->r * s;
    const int64_t pivot = find_pivot(weights, bank->r * s);
    const double allowed = limits_of(value_bytes).tolerance / 10;
    double total = 0, missed = 0;
    for (int64_t i = 0; i < bank->r; i++) {
        const double factor = column_factor(weights, s, pivot, i);
        for (int64_t j = 0; j < s; j++) {
            const double weight = weights[i * s + j];
            const double error = fabs(weight - factor * weights[pivot / s * s + j]);
            if (error > allowed * fabs(weight))
                return false;
            total += fabs(weight);
            missed += error;
        }
    }
    return missed <= total * (value_bytes == 8 ? 2e-15 : 2.5e-7);
}

/* The column's magnitudes add up to under 1, so that the first pass cannot overflow. */
static void write_factors(const double *weights, int64_t r, int64_t s, double *to)
{
    const int64_t pivot = find_pivot(weights, r * s);
    double sum = 0;
    for (int64_t i = 0; i < r; i++)
        sum += fabs(to[i] = column_factor(weights, s, pivot, i));
    const double unit = unit_for(fmax(sum, 1));
    for (int64_t i = 0; i < r; i++)
        to[i] *= unit;
    for (int64_t j = 0; j < s; j++)
        to[r + j] = weights[pivot / s * s + j] / unit;
}

static void reverse(double *values, int64_t count)
{
    for (int64_t i = 0; i < count / 2; i++) {
        const double first = values[i];
        values[i] = values[count - 1 - i];
        values[count - 1 - i] = first;
    }
}

void bank_write_filter(const pleat_filter_bank *bank, int64_t filter, bool as_factors, bool flip,
                       double *to)
{
    const int64_t r = bank->r, s = bank->s;
    const double *const weights = bank->weights + filter * bank_filter_weights(bank);
    if (as_factors == bank->factored)
        memcpy(to, weights, (size_t)bank_filter_weights(bank) * sizeof *to);
    else if (as_factors)
        write_factors(weights, r, s, to);
    else
        for (int64_t i = 0; i < bank->t * r; i++)
            for (int64_t j = 0; j < s; j++)
                to[i * s + j] =
                    weights[i % r] * weights[r + j] * (bank->is_3d ? weights[r + s + i / r] : 1);
    if (flip)
        reverse(to, as_factors ? r : bank->t * r * s);
    if (flip && as_factors)
        reverse(to + r, s);
    if (flip && as_factors && bank->factored && bank->is_3d)
        reverse(to + r + s, bank->t);
}

/* Threads may share a bank, so the first to finish gives its copy to all. */
const double *bank_products(const pleat_filter_bank *bank)
{
    if (!bank->factored || bank->products)
        return bank->factored ? bank->products : bank->weights;
    if (bank_taps(bank) > (double)MAX_ELEMENTS)
        return NULL;
    double *const made = memory_alloc(bank->t * bank->r * bank->s * (int64_t)sizeof(double)),
                  *none = NULL;
    if (made)
        bank_write_filter(bank, 0, false, false, made);
    if (!atomic_compare_exchange_strong(&((pleat_filter_bank *)bank)->products, &none, made))
        free(made);
    return bank->products;
}
