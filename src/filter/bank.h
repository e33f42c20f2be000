/* Banks of filters. */
#pragma once

#include <pleat/filter.h>

#include "base/arith.h"
#include "base/error.h"

struct pleat_filter_bank {
    int64_t k, r, s;
    bool is_matrix; /* one filter that was given as r x s, so that results have no axis for it */
    bool factored; /* `weights` are [k][r + s], a column and a row that are positive; else [k][r][s]
                    */
    double *_Atomic products; /* of the factors, once bank_products has been asked for them */
    double weights[];
};

/* Of zeros. free() releases a bank, and its `products` if it has any. */
pleat_status bank_alloc(int64_t k, int64_t r, int64_t s, pleat_filter_bank **bank,
                        pleat_error *error);
pleat_status bank_alloc_factored(int64_t r, int64_t s, pleat_filter_bank **bank,
                                 pleat_error *error);
pleat_status bank_check_finite(const pleat_filter_bank *bank, pleat_error *error);

static inline int64_t bank_filter_weights(const pleat_filter_bank *bank)
{
    return bank->factored ? bank->r + bank->s : bank->r * bank->s;
}

/* Whether every weight of a filter is that of a column times that of a row, but for the rounding of
 * values of `value_bytes`. */
bool bank_is_separable(const pleat_filter_bank *bank, int64_t filter, int value_bytes);

/* Writes a filter as a column and a row, or as [r][s]. */
void bank_write_filter(const pleat_filter_bank *bank, int64_t filter, bool as_factors, bool flip,
                       double *to);

/* All weights as [k][r][s], or NULL without the memory for them. */
const double *bank_products(const pleat_filter_bank *bank);

/* fold.c. In mode `same`, weights that reach past an image's far edge meet the same pixels as
 * nearer ones. This makes a factored bank with the same results that is at most twice as long as
 * the image, or leaves *folded NULL if `bank` will do. */
pleat_status bank_fold(const pleat_filter_bank *bank, int64_t h, int64_t w,
                       const pleat_filter_options *options, pleat_filter_bank **folded,
                       pleat_error *error);

/* bank_files.c. *bank may be set even on failure. */
pleat_status bank_open(const char *source, pleat_filter_bank **bank, pleat_error *error);

/* named.c. Leaves *bank NULL if `text` does not start with a known name. */
pleat_status bank_of_name(const char *text, pleat_filter_bank **bank, pleat_error *error);
