/* Products of matrices whose values may lie anywhere. Both factors are first gathered in *strands*:
 * a few *lines* (rows of a, or columns of b) side by side in the lanes, with a vector for each term
 * of the sum.
 *
 * A product in *trios* takes three terms with two multiplications, after Winograd (1968):
 *
 *   a0 b0 + a1 b1 + a2 b2 = (a0 + b1)(a1 + b0) + a2 b2 - a0 a1 - b0 b1
 *
 * The last two products belong to one line each, and are summed once. That is up to half as fast
 * again where additions have units of their own. Its lines are scaled to a length near 1, so a
 * result's error follows the lengths of its two lines, and not the size of its own terms. */
#pragma once

#include "kernels/family.h"

/* Where an index is in memory, and how many from it on are evenly spaced. */
typedef struct {
    int64_t offset, run;
} place;

/* A list of terms has only the first place of each run filled in. */
typedef struct {
    const place *at;
    int64_t count;
    int64_t step, longest; /* within a run, and of the runs */
} place_list;

/* How many of the indices one load of a vector reaches. */
static inline int64_t places_in_reach(const place_list *list, int64_t lanes)
{
    return min64(list->longest, (lanes - 1) / list->step + 1);
}

/* The steps that have a quick way into a vector: those of a 2x2 filter's taps, and of its stride.
 */
static inline bool is_close(int64_t step)
{
    return step == 1 || step == 2 || step == 4;
}

/* Whether a matrix is better read along its lines, and transposed, than across them. */
static inline bool gathers_along(const place_list *lines, const place_list *terms, int64_t lanes)
{
    const int64_t across = places_in_reach(lines, lanes);
    return is_close(terms->step) && min64(terms->longest, lanes) > across + across / 2;
}

/* The vectors that come before a strand's terms. Only trios fill them in. */
enum {
    STRAND_CORRECTION = -1, /* minus the sum of the line's own products */
    STRAND_SCALE = -2, /* the power of two that it was divided by; over MAX_LINE_SCALE if in vain */
    STRAND_RISK = -3,  /* its share of a result's error is this, times the other line's scale */
    STRAND_HEADER = 3
};

#define MAX_LINE_SCALE 0x1p50F

/* Lines, cut into strands. */
typedef struct {
    float *start;   /* the first term */
    int64_t lines;  /* in each strand */
    int64_t stride; /* from strand to strand */
} strand_array;

/* The greatest among some lines. */
typedef struct {
    float scale, risk;
} line_extremes;

/* Evenly spaced places in memory that will be needed soon, each FETCHED_FLOATS long. */
typedef struct {
    const float *next;
    int64_t step, count;
} fetch_run;

/* No run is empty. A product uses them up. */
typedef struct {
    fetch_run *runs;
    int64_t count, places; /* places: of all the runs */
} fetch_list;

enum { FETCHED_FLOATS = 2 * LINE };

/* c[rows[i] + cols[j]] = the sum over the terms of line i of a times line j of b. */
typedef struct {
    strand_array a, b;
    int64_t terms;
    bool trios;
    float *c;
    place_list rows, cols;
    const float *row_bias, *col_bias; /* optional */
    bool accumulate, relu;
    bool across; /* finish each strand of a in turn, and otherwise each pair of those of b */
    bool stream; /* write past the cache; runs of columns must be whole cache lines */
    bool fetches_results;
    fetch_list upcoming;
} strand_product;

typedef struct strands_kernels {
    int64_t tile_rows[2], a_lines[2]; /* without and with trios; a strand of b fills the lanes */
    /* Gathers matrix[lines[i] + terms[j]]. */
    void (*gather)(const float *matrix, const place_list *lines, const place_list *terms,
                   bool trios, const strand_array *to);
    line_extremes (*extremes)(const strand_array *strands, int64_t lines);
    void (*multiply)(const strand_product *p);
} strands_kernels;

static inline const strands_kernels *strands_kernels_for(const kernel_table *table)
{
    return kernels_of_family(table, VALUES_FP32, "strands");
}
