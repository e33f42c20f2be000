#include "runtime/statistics.h"

typedef enum { COUNT, PACK, UNPACK } direction;

/* Returns how many floats the statistics are. */
static int64_t move(const net *network, direction way, const float *from, float *to)
{
    const graph *g = &network->graph;
    int64_t packed = 0;
    for (const node *n = g->nodes; n < g->nodes + g->count; n++) {
        for (const parameter *p = n->params; p < n->params + n->param_count; p++) {
            if (!p->is_statistic || !n->learns)
                continue;
            if (way != COUNT)
                device_copy(&network->setup.device, VALUES_FP32,
                            from + (way == PACK ? p->offset : packed),
                            to + (way == PACK ? packed : p->offset), p->size);
            packed += p->size;
        }
    }
    return packed;
}

int64_t statistics_floats(const net *network)
{
    return move(network, COUNT, NULL, NULL);
}

void statistics_save(const net *network, const float *weights, float *packed)
{
    move(network, PACK, weights, packed);
}

void statistics_restore(const net *network, const float *packed, float *weights)
{
    move(network, UNPACK, packed, weights);
}

void statistics_average(const net *network, const comm *data, double share, float *weights,
                        float *scratch, float *host)
{
    const compute_device *device = &network->setup.device;
    const int64_t count = move(network, PACK, weights, scratch);
    device_download(device, host, scratch, count, NULL);
    device->cpu.kernels->scale_floats(host, (float)share, 0, host, count);
    comm_all_reduce(data, host, count, SUM_FLOATS);
    device_send(device, scratch, host, count, SEND_IN_ORDER);
    statistics_restore(network, scratch, weights);
}
