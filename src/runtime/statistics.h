/* The running statistics of the batch norms that learn. Arrays are the net's device's. */
#pragma once

#include "compile/net.h"

int64_t statistics_floats(const net *network);

/* Between the weights and an array of statistics_floats. */
void statistics_save(const net *network, const float *weights, float *packed);
void statistics_restore(const net *network, const float *packed, float *weights);

/* Collective, for ranks that each measure their own samples. Replaces the statistics with their
 * mean, in which this rank has the weight `share`. `scratch` is the net's arena, which has room
 * because each batch norm keeps more than that there, and `host` is its mirror. */
void statistics_average(const net *network, const comm *data, double share, float *weights,
                        float *scratch, float *host);
