/* What is known of a weight gradient's channels. Each weight sums over the whole batch, so its
 * error is estimated as a factor for its channel of x times one for its channel of dy, and so is
 * its S. */
#pragma once

#include "conv/guard/internal.h"

/* The channels of x, or of dy. */
typedef struct {
    const float *values;
    tensor_side side;
    int64_t group_channels;
    double *errors;
    double *sizes;         /* likely to be too low, for any tap */
    float *scales;         /* that make the channels alike */
    float *sums, *squares; /* of a sample's terms */
    float *failures;       /* weights of each that are in doubt */
    float *pixel;          /* one of a sample's */
    bool *doubtful;
} factor;

typedef struct {
    const conv_plan *plan;
    const conv_call *call;
    factor factors[2];
    double *median; /* likely to be too low */
    double *totals; /* of a sample, for each group */
} gradient_check;

/* Its arrays lie in `findings`. */
gradient_check check_of(const conv_plan *plan, const conv_call *call, float *findings);

/* From the call's surveys. */
void find_errors(const gradient_check *check);
bool errors_are_finite(const gradient_check *check);

/* Takes another bound, which is lower where one tensor is much more even than the other. */
void tighten_errors(const gradient_check *check);

/* sizes.c */

enum { QUICK_SAMPLE = 8, LARGEST_SAMPLE = 512 };

/* Finds the sizes anew from so many terms of some taps, and raises the median if they allow it. */
void take_sample(const gradient_check *check, int64_t count);

/* Whether some taps lie wholly in the padding, so that their S is 0. */
bool has_empty_taps(const conv_geometry *g);
