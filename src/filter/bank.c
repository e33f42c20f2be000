#include "filter/bank.h"

#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>

#include "base/memory.h"
#include "base/text.h"
#include "filter/accuracy.h"

static pleat_status allocate(int64_t k, int64_t r, int64_t s, bool factored,
                             pleat_filter_bank **bank, pleat_error *error)
{
    const pleat_filter_bank head = {k, r, s, .factored = factored};
    const int64_t bytes =
        (int64_t)sizeof head + k * bank_filter_weights(&head) * (int64_t)sizeof(double);
    *bank = memory_zeroed(bytes, 1);
    if (!*bank)
        return FAIL_MEMORY(error, bytes, "the bank of filters");
    **bank = head;
    return PLEAT_OK;
}

pleat_status bank_alloc(int64_t k, int64_t r, int64_t s, pleat_filter_bank **bank,
                        pleat_error *error)
{
    const int64_t sizes[] = {k, r, s};
    int64_t count;
    if (k < 1 || r < 1 || s < 1)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "a bank of %s is empty; it needs a filter",
                    format_sizes(sizes, 3).chars);
    if (!checked_product(sizes, 3, &count) || max64(r, s) > MAX_DIMENSION)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "a bank of %s is too large",
                    format_sizes(sizes, 3).chars);
    return allocate(k, r, s, false, bank, error);
}

pleat_status bank_alloc_factored(int64_t r, int64_t s, pleat_filter_bank **bank, pleat_error *error)
{
    return allocate(1, r, s, true, bank, error);
}

pleat_status bank_check_finite(const pleat_filter_bank *bank, pleat_error *error)
{
    for (int64_t i = 0; i < bank->k * bank->r * bank->s; i++)
        if (!isfinite(bank->weights[i]))
            return FAIL(error, PLEAT_ERROR_DATA,
                        "weight [%" PRId64 ", %" PRId64 "] of filter %" PRId64
                        " is %g, which would spoil every result",
                        i / bank->s % bank->r, i % bank->s, i / (bank->r * bank->s),
                        bank->weights[i]);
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
    if (bank->factored)
        return true;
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
        for (int64_t i = 0; i < r; i++)
            for (int64_t j = 0; j < s; j++)
                to[i * s + j] = weights[i] * weights[r + j];
    if (flip)
        reverse(to, as_factors ? r : r * s);
    if (flip && as_factors)
        reverse(to + r, s);
}

/* Threads may share a bank, so the first to finish gives its copy to all. */
const double *bank_products(const pleat_filter_bank *bank)
{
    if (!bank->factored || bank->products)
        return bank->factored ? bank->products : bank->weights;
    double *const made = memory_alloc(bank->r * bank->s * (int64_t)sizeof(double)), *none = NULL;
    if (made)
        bank_write_filter(bank, 0, false, false, made);
    if (!atomic_compare_exchange_strong(&((pleat_filter_bank *)bank)->products, &none, made))
        free(made);
    return bank->products;
}
