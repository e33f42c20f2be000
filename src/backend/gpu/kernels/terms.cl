/* The terms of kernels/terms.h, and folding them. */
#include "backend/gpu/kernels/terms_params.h"

typedef struct {
    int a, b, c;
} places;

DEVICE places places_in(term_nest nest, int index, places at)
{
    FOR_UNROLLED (i, NEST_LOOPS) {
        if (i < nest.count) {
            const int own = peel(&index, nest.sizes[i]);
            at.a += own * nest.steps[i][0];
            at.b += own * nest.steps[i][1];
            at.c += own * nest.steps[i][2];
        }
    }
    return at;
}

DEVICE float folded(int fold, float a, float b)
{
    if (fold == FOLD_SUM || fold == FOLD_PRODUCT)
        return fold == FOLD_SUM ? a + b : a * b;
    return isnan(a) || (fold == FOLD_MAX ? a > b : a < b) ? a : b;
}

DEVICE float term_of(int term, float a, float b, float c)
{
    switch (term) {
    case TERM_SUM:
        return a + b;
    case TERM_DIFFERENCE:
        return a - b;
    case TERM_PRODUCT:
        return a * b;
    case TERM_MULTIPLY_ADD:
        return a * b + c;
    case TERM_QUOTIENT:
        return a / b;
    case TERM_POWER:
        return pow(a, b);
    case TERM_LESSER:
        return folded(FOLD_MIN, a, b);
    case TERM_GREATER:
        return folded(FOLD_MAX, a, b);
    case TERM_DIVISOR_SLOPE:
        return -c * (a / b / b);
    case TERM_BASE_SLOPE:
        return b == 0 ? 0 : c * b * pow(a, b - 1);
    case TERM_EXPONENT_SLOPE:
        return a == 0 ? 0 : c * pow(a, b) * logf(a);
    case TERM_IF_GREATER:
        return a < b ? 0 : a == b ? c / 2 : c;
    case TERM_IS_EQUAL:
        return a == b;
    case TERM_IF_EQUAL:
        return a == b ? c : 0;
    case TERM_PLACE_IF_EQUAL:
        return a == b || isnan(a) ? c : INFINITY;
    case TERM_IS_ZERO:
        return a == 0;
    case TERM_ONE_FOR_ZERO:
        return a == 0 ? 1 : a;
    case TERM_FACTOR_SLOPE:
        return b == 0 ? c / a : b == 1 && a == 0 ? c : 0;
    case TERM_NORM_SLOPE:
        return b == 0 ? 0 : c * (a / b);
    case TERM_EXP_DIFFERENCE:
        return expf(a - b);
    case TERM_LOG_SOFTMAX:
        return a - b - c;
    case TERM_SOFTMAX_SLOPE:
        return a * (b - c);
    case TERM_LOG_SOFTMAX_SLOPE:
        return b - c * expf(a);
    default:
        return a;
    }
}

/* For TERM_PRODUCT where nothing is folded, as in squeeze-and-excite. */
KERNEL(GROUP_THREADS) multiply(INOUT(a), INOUT(b), INOUT(result), PARAMS(terms_params))
{
    LOCATE(a), LOCATE(b), LOCATE(result);
    const places start = {0, 0, 0};
    float values[THREAD_ITEMS];
    FOR_ITEMS (j, p.kept.indices) {
        const places at = places_in(p.kept, ITEM(j), start);
        values[j] = a[at.a] * b[at.b];
    }
    FOR_ITEMS (j, p.kept.indices)
        result[ITEM(j)] = p.times * values[j];
}

/* A thread takes every p.lanes-th term. Short runs are folded first, which rounds far less. */
KERNEL(GROUP_THREADS) fold_terms(INOUT(a), INOUT(b), INOUT(c), INOUT(result), PARAMS(terms_params))
{
    SHARED float shares[GROUP_THREADS];
    LOCATE(a), LOCATE(b), LOCATE(c), LOCATE(result);
    const int across = GROUP_THREADS / p.lanes, lane = THREAD / p.lane_step % p.lanes;
    const int item = GROUP_X * across + (p.lane_step == 1 ? THREAD / p.lanes : THREAD % across);
    const int terms = item < p.kept.indices ? p.folded.indices : 0, run = 64 * p.lanes;
    const places start = {0, 0, 0}, own = places_in(p.kept, item, start);
    float total = p.empty_total;
    for (int first = lane; first < terms; first += min(run, terms - first)) {
        const int end = first + min(run, terms - first);
        float part = p.empty_total;
        for (int term = first; term < end; term += p.lanes) {
            const places at = places_in(p.folded, term, own);
            part = folded(p.fold, part, term_of(p.term, a[at.a], b[at.b], c[at.c]));
        }
        total = folded(p.fold, total, part);
    }
    shares[THREAD] = total;
    for (int gap = p.lanes / 2; gap > 0; gap /= 2) {
        BARRIER();
        if (lane < gap)
            shares[THREAD] = folded(p.fold, shares[THREAD], shares[THREAD + gap * p.lane_step]);
    }
    if (lane == 0 && item < p.kept.indices)
        result[item] = p.times * shares[THREAD];
}
