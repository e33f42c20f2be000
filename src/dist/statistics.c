#include "dist/statistics.h"

#include "base/memory.h"

/* Packs the statistics, scaled, or unpacks them. Returns how many floats they are. */
static int64_t move_statistics(const net *network, float *weights, float *packed, bool packs,
                               double share)
{
    int64_t count = 0;
    for (const net_step *step = network->steps; step < network->steps + network->step_count;
         step++) {
        const node *n = step->layer.node;
        for (const parameter *p = n->params; p < n->params + n->param_count; p++) {
            if (!p->is_statistic || !step->layer.learns)
                continue;
            if (packs)
                network->setup.cpu.kernels->scale_floats(weights + p->offset, (float)share, 0,
                                                         packed + count, p->size);
            else
                floats_copy(weights + p->offset, packed + count, p->size);
            count += p->size;
        }
    }
    return count;
}

void average_statistics(const net *network, const comm *data, double share, float *weights,
                        float *scratch)
{
    comm_all_reduce(data, scratch, move_statistics(network, weights, scratch, true, share),
                    SUM_FLOATS);
    move_statistics(network, weights, scratch, false, 1);
}
