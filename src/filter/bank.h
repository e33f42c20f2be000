/* Banks of filters. */
#pragma once

#include <pleat/filter.h>

#include "base/arith.h"
#include "base/error.h"

struct pleat_filter_bank {
    int64_t k, r, s;
    bool is_matrix; /* one filter that was given as r x s, so that results have no axis for it */
    double weights[];
};

/* Of zeros. Release a bank with free(). */
pleat_status bank_alloc(int64_t k, int64_t r, int64_t s, pleat_filter_bank **bank,
                        pleat_error *error);
pleat_status bank_check_finite(const pleat_filter_bank *bank, pleat_error *error);

/* Writes column[i] * row[j], the product through the largest weight. Either may be NULL. Returns
 * whether that is the filter, but for the rounding of values of `value_bytes`. */
bool filter_factor(const double *weights, int64_t r, int64_t s, int value_bytes, double *column,
                   double *row);

/* bank_files.c. *bank may be set even on failure. */
pleat_status bank_open(const char *source, pleat_filter_bank **bank, pleat_error *error);

/* named.c. Leaves *bank NULL if `text` does not start with a known name. */
pleat_status bank_of_name(const char *text, pleat_filter_bank **bank, pleat_error *error);
