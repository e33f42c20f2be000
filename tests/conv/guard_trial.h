/* Holding guarded plans to their bound, on inputs that a test may spoil first. */
#pragma once

#include "conv/guard/guard.h"
#include "support.h"

enum { Y = PLEAT_FORWARD, X = PLEAT_GRAD_INPUT, W = PLEAT_GRAD_WEIGHT };

/* A pass's three tensors, by the pass that writes each, in NCHW. Filters are K images. */
typedef struct {
    conv_task task;
    tensor_side sides[3];
    int64_t counts[3];
    double *values[3];
    double *sizes, median; /* S of each result, and the median of those that are finite and not 0 */
    float *bias;           /* optional */
    conv_ending ending;
    char story[384]; /* what was done to the inputs */
} trial;

double draw_uniform(rng *r);
trial trial_create(const conv_task *task, rng *r);
void trial_free(trial *t);

/* Rounds the inputs to their type, and finds the exact results and their S. */
void trial_solve(trial *t);

/* Gives a solved trial a bias of about the size of its results, and then ReLU. */
void trial_add_bias_and_relu(trial *t, rng *r);

/* Or a residual of that size, and then a leaky ReLU. Its tensors must be floats. */
void trial_add_ending(trial *t, rng *r);

/* The plan's results, in NCHW; free them. */
float *trial_run(const trial *t, const conv_plan *plan);

/* The largest error over its bound; infinite if a result is finite where it should not be, or the
 * reverse. Sums that may overflow a float, in one order of addition or another, are left out. */
double worst_share(const trial *t, const conv_plan *plan);

void hold_to_bound(const trial *t, const conv_plan *plan);

/* On a random instruction set. Returns how many plans had a guard. */
int hold_algorithms(const trial *t, rng *r);

conv_plan plan_for(const conv_task *task, const char *algo);
