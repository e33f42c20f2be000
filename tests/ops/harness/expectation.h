/* What a trial must give in one mode, and how nearly.
 *
 * Outputs and running statistics come from the definitions. Gradients come from one plain run,
 * after its slopes in random directions have matched the definitions' central differences.
 *
 * An error, as an L2 norm, may be the *roundoff* of a layer times the size of the terms that make
 * up the tensor. That size is measured on the definitions, by giving each term a random sign, so it
 * does not shrink where terms cancel. */
#pragma once

#include "run.h"

typedef struct {
    const trial *trial;
    trial_mode mode;
    reference_pass exact;
    outcome plain;
    /* Sizes of terms: of an output, and of a statistic or a gradient. */
    double output_terms[MAX_OUTPUTS], parameter_terms[TRIAL_NODES][MAX_NODE_PARAMS];
} expectation;

expectation expect(const trial *t, const trial_mode *mode);
void expectation_free(expectation *e);

/* Fails the test if the outcome is wrong. */
void check_outcome(const expectation *e, const outcome *o);

/* Prints how many outcomes were checked, and how near to their bounds they came. */
void print_margins(void);
