/* Checking a trial in every mode, and in every way that a device can run it. */
#pragma once

#include "expectation.h"

/* Reads "device" among a program's arguments: then the GPU is checked, and otherwise each of the
 * CPU's instruction sets. False if the GPU is missing. */
bool choose_device(int argc, char **argv);

/* That of the chosen device. */
pleat_context *chosen_context(void);

/* `inspect` is shown each net that ran; it is optional. */
void check_everywhere(const trial *t, void (*inspect)(const net *network, void *user), void *user);

void check_network(trial_plan plan);
