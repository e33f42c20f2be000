#include "kernels/terms.h"

#include <math.h>

#include "kernels/isa/each_vector.h"
#include "kernels/isa/exponential.h"
#include "kernels/isa/values.h"

static __attribute__((noinline)) vec powers(vec base, vec exponent)
{
    for (int lane = 0; lane < LANES; lane++)
        base[lane] = powf(base[lane], exponent[lane]);
    return base;
}

static __attribute__((noinline)) vec logarithms(vec x)
{
    for (int lane = 0; lane < LANES; lane++)
        x[lane] = logf(x[lane]);
    return x;
}

INLINE vec vec_fold(fold_kind fold, vec a, vec b)
{
    if (fold == FOLD_SUM || fold == FOLD_PRODUCT)
        return fold == FOLD_SUM ? a + b : a * b;
    return vec_select(vec_is_nan(a), a, fold == FOLD_MAX ? vec_max(a, b) : vec_min(a, b));
}

INLINE vec vec_term(term_kind term, vec a, vec b, vec c)
{
    switch (term) {
    case TERM_SUM:
        return a + b;
    case TERM_DIFFERENCE:
        return a - b;
    case TERM_PRODUCT:
        return a * b;
    case TERM_MULTIPLY_ADD:
        return vec_fma(a, b, c);
    case TERM_QUOTIENT:
        return a / b;
    case TERM_POWER:
        return powers(a, b);
    case TERM_LESSER:
        return vec_fold(FOLD_MIN, a, b);
    case TERM_GREATER:
        return vec_fold(FOLD_MAX, a, b);
    case TERM_DIVISOR_SLOPE:
        return -c * (a / b / b);
    case TERM_BASE_SLOPE:
        return vec_keep(b != 0, c * b * powers(a, b - 1));
    case TERM_EXPONENT_SLOPE:
        return vec_keep(a != 0, c * powers(a, b) * logarithms(a));
    case TERM_IF_GREATER:
        return vec_keep(~(a < b), vec_select(a == b, c * 0.5F, c));
    case TERM_IS_EQUAL:
        return vec_keep(a == b, vec_set(1));
    case TERM_IF_EQUAL:
        return vec_keep(a == b, c);
    case TERM_PLACE_IF_EQUAL:
        return vec_select((a == b) | vec_is_nan(a), c, vec_set(INFINITY));
    case TERM_IS_ZERO:
        return vec_keep(a == 0, vec_set(1));
    case TERM_ONE_FOR_ZERO:
        return vec_select(a == 0, vec_set(1), a);
    case TERM_FACTOR_SLOPE:
        return vec_select(b == 0, c / a, vec_keep((b == 1) & (a == 0), c));
    case TERM_NORM_SLOPE:
        return vec_keep(b != 0, c * (a / b));
    case TERM_EXP_DIFFERENCE:
        return vec_exp(a - b);
    case TERM_LOG_SOFTMAX:
        return a - b - c;
    case TERM_SOFTMAX_SLOPE:
        return a * (b - c);
    case TERM_LOG_SOFTMAX_SLOPE:
        return b - c * vec_exp(a);
    default:
        return a;
    }
}

INLINE vec load_operand(term_array x, int64_t row, int64_t col, int64_t width)
{
    const int64_t at = row * x.row_step;
    if (IS_BF16 && !x.is_float)
        return x.is_uniform ? vec_set(bf16_to_float(((const bf16 *)x.start)[at]))
                            : vec_load_bf16_n((const bf16 *)x.start + at + col, width);
    return x.is_uniform ? vec_set(((const float *)x.start)[at])
                        : vec_load_n((const float *)x.start + at + col, width);
}

INLINE void compute_vector(term_kind term, const term_block *b, int64_t row, int64_t col,
                           int64_t width)
{
    const vec result = b->times * vec_term(term, load_operand(b->arrays[0], row, col, width),
                                           load_operand(b->arrays[1], row, col, width),
                                           load_operand(b->arrays[2], row, col, width));
    const term_array to = b->arrays[TERM_RESULT];
    if (IS_BF16 && !to.is_float)
        vec_store_bf16_n((bf16 *)to.start + row * to.row_step + col, result, width);
    else
        vec_store_n((float *)to.start + row * to.row_step + col, result, width);
}

INLINE void compute_rows(term_kind term, const term_block *block)
{
    const term_block b = *block;
    for (int64_t row = 0; row < b.rows; row++)
        EACH_VECTOR(b.cols, compute_vector(term, &b, row, i, width));
}

/* Only the terms that networks spend time in have loops of their own. */
static void compute(const term_block *block)
{
    if (block->term == TERM_FIRST)
        compute_rows(TERM_FIRST, block);
    else if (block->term == TERM_PRODUCT)
        compute_rows(TERM_PRODUCT, block);
    else if (block->term == TERM_MULTIPLY_ADD)
        compute_rows(TERM_MULTIPLY_ADD, block);
    else
        compute_rows(block->term, block);
}

INLINE void fold_down(fold_kind fold, const float *terms, int64_t rows, int64_t cols, float *totals,
                      int64_t width)
{
    vec total = vec_load_n(totals, width);
    for (int64_t row = 0; row < rows; row++)
        total = vec_fold(fold, total, vec_load_n(terms + row * cols, width));
    vec_store_n(totals, total, width);
}

static void fold_rows(fold_kind fold, const float *terms, int64_t rows, int64_t cols, float *totals)
{
    if (fold == FOLD_SUM)
        EACH_VECTOR(cols, fold_down(FOLD_SUM, terms + i, rows, cols, totals + i, width));
    else
        EACH_VECTOR(cols, fold_down(fold, terms + i, rows, cols, totals + i, width));
}

INLINE void fold_across(fold_kind fold, const float *terms, int64_t rows, int64_t cols,
                        float *totals)
{
    ivec lanes;
    FOR_UNROLLED (lane, LANES)
        lanes[lane] = (int32_t)lane;
    const int64_t whole = (cols - 1) / LANES * LANES;
    const ivec in_last = lanes < (int32_t)(cols - whole);
    for (int64_t row = 0; row < rows; row++, terms += cols) {
        vec total = vec_select(in_last, vec_load_n(terms + whole, cols - whole),
                               vec_set(empty_total(fold)));
        for (int64_t col = 0; col < whole; col += LANES)
            total = vec_fold(fold, total, vec_load(terms + col));
        FOR_UNROLLED (step, __builtin_ctz(LANES))
            total = vec_fold(fold, total, vec_swap_lanes(total, 1 << step));
        totals[row] = vec_fold(fold, vec_set(totals[row]), total)[0];
    }
}

static void fold_cols(fold_kind fold, const float *terms, int64_t rows, int64_t cols, float *totals)
{
    if (fold == FOLD_SUM)
        fold_across(FOLD_SUM, terms, rows, cols, totals);
    else
        fold_across(fold, terms, rows, cols, totals);
}

const terms_kernels TYPED(terms) = {compute, fold_rows, fold_cols};
