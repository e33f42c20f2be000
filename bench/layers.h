/* The benchmark layers of the CSV files in this folder. */
#pragma once

#include <pleat/conv.h>
#include <stdbool.h>
#include <stdio.h>

#include "tensor/problem.h"

typedef struct {
    char suite[32], name[64];
    pleat_conv_problem problem;
    geometry_text text;
    pleat_conv_shapes shapes;
    conv_geometry geometry; /* the mirror, if the problem is transposed */
    int64_t floats[3];      /* of y, x and w: the result of each pass */
} bench_layer;

void set_layer_problem(bench_layer *layer, const char *text);

/* Reads the next layer whose suite or name is among `wanted`, or any if there are none. */
bool next_layer(FILE *csv, char **wanted, int wanted_count, bench_layer *layer);

/* Training never needs the input gradient of a first layer. */
static inline bool pass_counts(const bench_layer *layer, int pass)
{
    return pass != PLEAT_GRAD_INPUT || layer->geometry.c > 3;
}

/* oneDNN has no fast path for these passes, so they would flatter a ratio: the input gradient of 1
 * to 3 channels, and the gradients of depthwise layers in 3-D or with wide or dilated filters. */
bool is_peers_weak_spot(const bench_layer *layer, pleat_pass pass);

/* Uniform from -1 to 1. */
float *noise_floats(int64_t count);

double seconds_now(void);

/* Ends the program with the message. */
_Noreturn void give_up(const char *what, const char *why);
