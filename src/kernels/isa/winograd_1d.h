/* Winograd's minimal filtering along one axis, for any tile size t.
 *
 * The t points are 0 (if t is even), pairs +a and -a, and infinity, in that order. A filter is
 * evaluated at the points as a polynomial; a result is the transpose of that evaluation. The data
 * transform's row for point p is the product of (x - q) over the other finite points q. A pair
 * shares its even and its odd terms, which halves the work. Every coefficient is a constant once t
 * is, and the compiler folds them. */
#pragma once

#include "kernels/isa/isa.h"

enum { MAX_TILE = 10, MAX_PAIRS = 4 };

INLINE int pair_count(int t)
{
    return (t - 1) / 2;
}

/* Index of the first pair's +a. */
INLINE int first_pair(int t)
{
    return t % 2 == 0;
}

/* Short binary fractions, so that their powers are exact. Each set has the least amplification of
 * rounding errors among multiples of 1/8: the norm, over points, of the three transforms' rows. */
INLINE double pair_point(int t, int64_t pair)
{
    static const double points[MAX_TILE + 1][MAX_PAIRS] = {
        [4] = {1},
        [5] = {0.375, 1.25},
        [6] = {0.625, 1.5},
        [7] = {0.25, 0.875, 1.75},
        [8] = {0.5, 1, 2},
        [9] = {0.25, 0.625, 1.125, 2.25},
        [10] = {0.375, 0.875, 1.25, 2.375},
    };
    return points[t][pair];
}

INLINE double power(double base, int64_t exponent)
{
    double result = 1;
    FOR_UNROLLED (i, MAX_TILE)
        result *= i < exponent ? base : 1;
    return result;
}

/* The coefficient of z^i in the product of (z - a^2) over the pairs, leaving out pair `without`. */
INLINE double pairs_polynomial(int t, int64_t without, int64_t i)
{
    double c[MAX_PAIRS + 2] = {0, 1}; /* c[j + 1] belongs to z^j */
    FOR_UNROLLED (pair, pair_count(t))
        FOR_UNROLLED (j, MAX_PAIRS + 1)
            if (pair != without)
                c[MAX_PAIRS + 1 - j] =
                    c[MAX_PAIRS - j] - power(pair_point(t, pair), 2) * c[MAX_PAIRS + 1 - j];
    return c[i + 1];
}

/* What the data transform's row for +a of a pair gives at a itself. */
INLINE double pair_weight(int t, int64_t pair)
{
    const double a = pair_point(t, pair);
    double weight = 2 * power(a, 1 + first_pair(t));
    FOR_UNROLLED (other, pair_count(t))
        weight *= other == pair ? 1 : a * a - power(pair_point(t, other), 2);
    return weight;
}

/* sum + c * v, or c * v if that is the first term. */
INLINE vec add_term(bool first, vec sum, double c, vec v)
{
    if (first)
        return v * (float)c;
    if (c == 1)
        return sum + v;
    if (c == -1)
        return sum - v;
    return vec_fma(vec_set((float)c), v, sum);
}

/* The sum over i of pairs_polynomial(i) * d[2 i], from the leading coefficient, which is 1. */
INLINE vec apply_polynomial(int t, int64_t without, const vec *d)
{
    const int64_t degree = pair_count(t) - (without >= 0);
    vec sum = d[2 * degree];
    FOR_UNROLLED (i, degree)
        sum = add_term(false, sum, pairs_polynomial(t, without, i), d[2 * i]);
    return sum;
}

INLINE void transform_data(int t, const vec *d, vec *v)
{
    const int shift = first_pair(t);
    if (shift)
        v[0] = apply_polynomial(t, -1, d);
    FOR_UNROLLED (pair, pair_count(t)) {
        const vec low = apply_polynomial(t, pair, d + shift),
                  high = apply_polynomial(t, pair, d + shift + 1);
        v[shift + 2 * pair] = add_term(false, high, pair_point(t, pair), low);
        v[shift + 2 * pair + 1] = add_term(false, high, -pair_point(t, pair), low);
    }
    v[t - 1] = apply_polynomial(t, -1, d + shift);
}

INLINE void transform_data_transposed(int t, const vec *v, vec *d)
{
    const int shift = first_pair(t);
    FOR_UNROLLED (i, t)
        d[i] = vec_zero();
    FOR_UNROLLED (i, pair_count(t) + 1) {
        if (shift)
            d[2 * i] = add_term(true, vec_zero(), pairs_polynomial(t, -1, i), v[0]);
        d[2 * i + shift] = add_term(true, vec_zero(), pairs_polynomial(t, -1, i), v[t - 1]);
    }
    FOR_UNROLLED (pair, pair_count(t)) {
        const vec plus = v[shift + 2 * pair], minus = v[shift + 2 * pair + 1];
        FOR_UNROLLED (i, pair_count(t)) {
            const double c = pairs_polynomial(t, pair, i);
            d[2 * i + shift] =
                add_term(false, d[2 * i + shift], c * pair_point(t, pair), plus - minus);
            d[2 * i + shift + 1] = add_term(false, d[2 * i + shift + 1], c, plus + minus);
        }
    }
}

/* Evaluates the polynomial g of n terms at the points. One factor of each product must be `scaled`
 * by the weights of the data transform. */
INLINE void evaluate(int t, int n, bool scaled, const vec *g, vec *v)
{
    const int shift = first_pair(t);
    if (shift)
        v[0] = add_term(true, vec_zero(), scaled ? 1 / pairs_polynomial(t, -1, 0) : 1, g[0]);
    FOR_UNROLLED (pair, pair_count(t)) {
        const double scale = scaled ? 1 / pair_weight(t, pair) : 1;
        vec parts[2] = {vec_zero(), vec_zero()}; /* even and odd */
        FOR_UNROLLED (i, n)
            parts[i % 2] =
                add_term(i < 2, parts[i % 2], scale * power(pair_point(t, pair), i), g[i]);
        v[shift + 2 * pair] = parts[0] + parts[1];
        /* Without the point 0, the weight at -a has the other sign. */
        v[shift + 2 * pair + 1] = scaled && !shift ? parts[1] - parts[0] : parts[0] - parts[1];
    }
    v[t - 1] = g[n - 1];
}

/* The transpose of an unscaled evaluation: n results from t products. */
INLINE void interpolate(int t, int n, const vec *v, vec *y)
{
    const int shift = first_pair(t);
    FOR_UNROLLED (i, n)
        y[i] = i == 0 ? v[0] : v[t - 1];
    FOR_UNROLLED (pair, pair_count(t)) {
        const vec plus = v[shift + 2 * pair], minus = v[shift + 2 * pair + 1];
        const vec parts[2] = {plus + minus, plus - minus};
        FOR_UNROLLED (i, n) {
            const bool started = pair > 0 || i == n - 1 || (i == 0 && shift);
            y[i] = add_term(!started, y[i], power(pair_point(t, pair), i), parts[i % 2]);
        }
    }
}

typedef enum { DATA, EVALUATE_SCALED, EVALUATE, INTERPOLATE, DATA_TRANSPOSED } step_kind;

/* One of the transforms, between n pixels and t points. */
typedef struct {
    step_kind kind;
    int t, n;
} winograd_step;

INLINE bool is_inverse(winograd_step step)
{
    return step.kind == INTERPOLATE || step.kind == DATA_TRANSPOSED;
}

INLINE void apply_step(winograd_step step, const vec *from, vec *to)
{
    if (step.kind == DATA)
        transform_data(step.t, from, to);
    else if (step.kind == DATA_TRANSPOSED)
        transform_data_transposed(step.t, from, to);
    else if (step.kind == INTERPOLATE)
        interpolate(step.t, step.n, from, to);
    else
        evaluate(step.t, step.n, step.kind == EVALUATE_SCALED, from, to);
}

INLINE bool within(range r, int64_t i)
{
    return (uint64_t)(i - r.first) < (uint64_t)range_size(r);
}
