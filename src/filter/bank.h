/* Banks of filters. */
#pragma once

#include <pleat/filter.h>

#include "base/arith.h"
#include "base/error.h"

/* Where a bank came from, which tells how its axes may be read. */
typedef enum {
    BANK_OF_ARRAY,
    BANK_OF_IMAGE, /* TIFF or FITS */
    BANK_OF_NIFTI,
    BANK_OF_NAME,
    BANK_OF_SIZED_NAME /* a name with a size for each axis */
} bank_origin;

struct pleat_filter_bank {
    int64_t k, t, r, s; /* t is 1 unless it is 3-D */
    bool is_3d;
    bool is_lone; /* one filter that was given without an axis of k, so that results have none */
    /* One filter's `weights` are a column, a row and, in 3-D, a line along the depth, all positive
     * and with sums of at most 1. Otherwise they are [k][t][r][s]. */
    bool factored;
    bank_origin origin;
    int name;                 /* its row in named.c, */
    double size;              /* and the first number after it */
    double *_Atomic products; /* of the factors, once bank_products has been asked for them */
    double weights[];
};

/* Of zeros, with the fields of `like`. free() releases a bank, and its `products` if it has any. */
pleat_status bank_alloc(const pleat_filter_bank *like, pleat_filter_bank **bank,
                        pleat_error *error);
pleat_status bank_check_finite(const pleat_filter_bank *bank, pleat_error *error);

static inline int64_t bank_filter_weights(const pleat_filter_bank *bank)
{
    return bank->factored ? bank->r + bank->s + (bank->is_3d ? bank->t : 0)
                          : bank->t * bank->r * bank->s;
}

static inline int64_t bank_bytes(const pleat_filter_bank *bank)
{
    return (int64_t)sizeof *bank + bank->k * bank_filter_weights(bank) * (int64_t)sizeof(double);
}

/* Of one filter, with its factors multiplied out. It may not fit an integer. */
static inline double bank_taps(const pleat_filter_bank *bank)
{
    return (double)bank->t * (double)bank->r * (double)bank->s;
}

/* Whether every weight of a flat filter is that of a column times that of a row, but for the
 * rounding of values of `value_bytes`. */
bool bank_is_separable(const pleat_filter_bank *bank, int64_t filter, int value_bytes);

/* Writes a filter as its factors, or as [t][r][s]. */
void bank_write_filter(const pleat_filter_bank *bank, int64_t filter, bool as_factors, bool flip,
                       double *to);

/* All weights as [k][t][r][s], or NULL without the memory for them. */
const double *bank_products(const pleat_filter_bank *bank);

/* fold.c. In mode `same`, weights that reach past an image's far edge meet the same pixels as
 * nearer ones. This makes a factored bank with the same results that is at most twice as long as
 * the image, or leaves *folded NULL if `bank` will do. `sizes` are its depth, height and width. */
pleat_status bank_fold(const pleat_filter_bank *bank, const int64_t sizes[3],
                       const pleat_filter_options *options, pleat_filter_bank **folded,
                       pleat_error *error);

/* bank_files.c. *bank may be set even on failure. */
pleat_status bank_open(const char *source, pleat_filter_bank **bank, pleat_error *error);

/* named.c. Leaves *bank NULL if `text` does not start with a known name. */
pleat_status bank_of_name(const char *text, pleat_filter_bank **bank, pleat_error *error);

/* What a flat bank's name means for volumes. Leaves *deep NULL if it means nothing. */
pleat_status bank_of_name_in_3d(const pleat_filter_bank *flat, pleat_filter_bank **deep,
                                pleat_error *error);
