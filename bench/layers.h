/* The benchmark layers of layers.csv. */
#pragma once

#include <pleat/conv.h>
#include <stdbool.h>
#include <stdio.h>

#include "tensor/problem.h"

typedef struct {
    char suite[32], name[32];
    pleat_conv_problem problem;
    int64_t p, q;
    int64_t floats[3]; /* of y, x and w: the result of each pass */
} bench_layer;

/* Reads the next layer whose suite or name is among `wanted`, or any if there are none. */
bool next_layer(FILE *csv, char **wanted, int wanted_count, bench_layer *layer);

/* Training never needs the input gradient of a first layer. */
static inline bool pass_counts(const bench_layer *layer, int pass)
{
    return pass != PLEAT_GRAD_INPUT || layer->problem.c > 3;
}

/* Uniform from -1 to 1. */
float *noise_floats(int64_t count);

double seconds_now(void);

/* Ends the program with the message. */
_Noreturn void give_up(const char *what, const char *why);
