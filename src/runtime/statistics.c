#include "runtime/statistics.h"

#include "backend/gpu/arrays.h"
#include "base/memory.h"

/* Packs the statistics, or unpacks them. Returns how many floats they are. */
static int64_t move_statistics(const net *network, float *weights, float *packed, bool packs)
{
    int64_t count = 0;
    for (const node *n = network->graph.nodes; n < network->graph.nodes + network->graph.count;
         n++) {
        for (const parameter *p = n->params; p < n->params + n->param_count; p++) {
            if (!p->is_statistic || !n->learns)
                continue;
            float *const ends[] = {weights + p->offset, packed + count};
            if (network->setup.device.gpu)
                gpu_copy(network->setup.device.gpu, ends[!packs], ends[packs], p->size);
            else
                floats_copy(ends[packs], ends[!packs], p->size);
            count += p->size;
        }
    }
    return count;
}

void average_statistics(const net *network, const comm *data, double share, float *weights,
                        float *scratch, float *host)
{
    gpu *g = network->setup.device.gpu;
    const int64_t count = move_statistics(network, weights, scratch, true);
    if (g)
        gpu_download(g, host, scratch, count, NULL);
    network->setup.device.cpu.kernels->scale_floats(host, (float)share, 0, host, count);
    comm_all_reduce(data, host, count, SUM_FLOATS);
    if (g)
        gpu_send(g, scratch, host, count, false);
    move_statistics(network, weights, scratch, false);
}
