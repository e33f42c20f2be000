#include "filter/bank.h"

#include <inttypes.h>
#include <math.h>

#include "base/memory.h"
#include "base/text.h"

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
    const int64_t bytes = (int64_t)sizeof **bank + count * (int64_t)sizeof(double);
    *bank = memory_zeroed(bytes, 1);
    if (!*bank)
        return FAIL_MEMORY(error, bytes, "the bank of filters");
    **bank = (pleat_filter_bank){k, r, s, false};
    return PLEAT_OK;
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

bool filter_factor(const double *weights, int64_t r, int64_t s, int value_bytes, double *column,
                   double *row)
{
    int64_t largest = 0;
    for (int64_t i = 0; i < r * s; i++)
        largest = fabs(weights[i]) > fabs(weights[largest]) ? i : largest;
    const double pivot = weights[largest], *const pivot_row = weights + largest / s * s;
    double total = 0, missed = 0;
    for (int64_t i = 0; i < r; i++) {
        const double factor = pivot == 0 ? 0 : weights[i * s + largest % s] / pivot;
        for (int64_t j = 0; j < s; j++) {
            total += fabs(weights[i * s + j]);
            missed += fabs(weights[i * s + j] - factor * pivot_row[j]);
        }
        if (column)
            column[i] = factor;
    }
    if (row)
        memcpy(row, pivot_row, (size_t)s * sizeof *row);
    return missed <= total * (value_bytes == 8 ? 2e-15 : 2.5e-7);
}
