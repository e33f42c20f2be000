/* Arithmetic on up to three operands that may be broadcast, and folding the results together. The
 * binary ops, reductions, softmax and their gradients are all made of these. */
#pragma once

#include "kernels/family.h"

/* Expressions of the operands a, b and c. */
#define TERMS(X)                                                               \
    X(TERM_FIRST)             /* a */                                          \
    X(TERM_SUM)               /* a + b */                                      \
    X(TERM_DIFFERENCE)        /* a - b */                                      \
    X(TERM_PRODUCT)           /* a b */                                        \
    X(TERM_MULTIPLY_ADD)      /* a b + c */                                    \
    X(TERM_QUOTIENT)          /* a / b */                                      \
    X(TERM_POWER)             /* a^b */                                        \
    X(TERM_LESSER)            /* of a and b; NaN if either is */               \
    X(TERM_GREATER)           /* likewise */                                   \
    X(TERM_DIVISOR_SLOPE)     /* -c a / b^2 */                                 \
    X(TERM_BASE_SLOPE)        /* c b a^(b - 1), or 0 if b is */                \
    X(TERM_EXPONENT_SLOPE)    /* c a^b log a, or 0 if a is */                  \
    X(TERM_IF_GREATER)        /* 0 if a < b, c / 2 if a = b, and else c */     \
    X(TERM_IS_EQUAL)          /* 1 if a = b, and else 0 */                     \
    X(TERM_IF_EQUAL)          /* c if a = b, and else 0 */                     \
    X(TERM_PLACE_IF_EQUAL)    /* c if a = b or a is NaN, and else infinity */  \
    X(TERM_IS_ZERO)           /* 1 if a = 0, and else 0 */                     \
    X(TERM_ONE_FOR_ZERO)      /* 1 if a = 0, and else a */                     \
    X(TERM_FACTOR_SLOPE)      /* c / a if b = 0, c if b = 1 and a = 0, or 0 */ \
    X(TERM_NORM_SLOPE)        /* c a / b, or 0 if b is */                      \
    X(TERM_EXP_DIFFERENCE)    /* e^(a - b) */                                  \
    X(TERM_LOG_SOFTMAX)       /* a - b - c */                                  \
    X(TERM_SOFTMAX_SLOPE)     /* a (b - c) */                                  \
    X(TERM_LOG_SOFTMAX_SLOPE) /* b - c e^a */

/* The last two keep NaN. */
#define FOLDS(X) X(FOLD_SUM) X(FOLD_PRODUCT) X(FOLD_MAX) X(FOLD_MIN)

typedef enum { TERMS(AS_ENUMERATOR) } term_kind;
typedef enum { FOLDS(AS_ENUMERATOR) } fold_kind;

enum { TERM_OPERANDS = 3, TERM_RESULT = TERM_OPERANDS, TERM_ARRAYS };

typedef struct {
    void *start;
    int64_t row_step;
    bool is_float;   /* and not of the kernels' own type */
    bool is_uniform; /* one value serves a whole row */
} term_array;

typedef struct {
    term_kind term;
    float times;
    int64_t rows, cols;
    term_array arrays[TERM_ARRAYS];
} term_block;

typedef struct terms_kernels {
    /* result = times * term. The result may be an operand that is laid out as it is. */
    void (*compute)(const term_block *block);
    /* These fold a matrix of floats into `totals`: one for each column, or one for each row. */
    void (*fold_rows)(fold_kind fold, const float *terms, int64_t rows, int64_t cols,
                      float *totals);
    void (*fold_cols)(fold_kind fold, const float *terms, int64_t rows, int64_t cols,
                      float *totals);
} terms_kernels;

/* The total of no terms. */
static inline float empty_total(fold_kind fold)
{
    return fold == FOLD_SUM       ? 0
           : fold == FOLD_PRODUCT ? 1
           : fold == FOLD_MAX     ? -__builtin_inff()
                                  : __builtin_inff();
}
