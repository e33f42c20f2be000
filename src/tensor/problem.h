/* The public description of a convolution: its text form, and the geometry that computes it. */
#pragma once

#include "tensor/geometry.h"

pleat_conv_problem problem_defaults(void);
pleat_status problem_parse(const char *text, pleat_conv_problem *problem, pleat_error *error);

static inline bool problem_is_volume(const pleat_conv_problem *problem)
{
    return problem->d != 0 || problem->t != 0;
}

/* A transposed problem gives its mirror: the convolution from the problem's output to its input,
 * with the same filters. */
pleat_status geometry_from_problem(const pleat_conv_problem *problem, conv_geometry *geometry,
                                   pleat_error *error);

/* The geometry's pass that computes this pass of the problem, and the reverse. */
static inline pleat_pass mirrored_pass(pleat_pass pass, bool transposed)
{
    if (!transposed || pass == PLEAT_GRAD_WEIGHT)
        return pass;
    return pass == PLEAT_FORWARD ? PLEAT_GRAD_INPUT : PLEAT_FORWARD;
}
