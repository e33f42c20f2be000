/* The figures of a rank and its links: checking, guessing and measuring them. */
#pragma once

#include <pleat/plan.h>

#include "backend/context.h"

/* Refuses a figure that is neither 0 nor from `least` to `most`. */
pleat_status check_figure(const char *name, double value, double least, double most,
                          pleat_error *error);
pleat_status hardware_check(const pleat_hardware *hardware, pleat_error *error);

/* With a default in place of each 0. */
pleat_hardware hardware_completed(const cpu_team *cpu, pleat_hardware given);

/* calibrate.c; see pleat_hardware_measure. */
pleat_status hardware_measure(const pleat_context *context, double seconds,
                              pleat_hardware *hardware, pleat_error *error);
