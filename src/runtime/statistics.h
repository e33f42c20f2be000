/* Keeping the running statistics alike on ranks that each measure their own images. */
#pragma once

#include "compile/net.h"

/* Collective. Replaces them with their mean, in which this rank has the weight `share`. `scratch`
 * is the net's arena, which has room because each batch norm keeps more than that there. They meet
 * in `host`, which is the scratch too unless the net is on a GPU. */
void average_statistics(const net *network, const comm *data, double share, float *weights,
                        float *scratch, float *host);
