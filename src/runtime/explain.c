#include "runtime/explain.h"

#include <inttypes.h>

/* How a net that was asked for bf16 falls short of that; NULL if it does not. */
static const char *precision_caveat(const net *network)
{
    if (network->setup.arithmetic == VALUES_FP32)
        return "this network stays in fp32 at this batch: it fits in the cache, where bf16 would "
               "be slower";
    bool holds_bf16 = false;
    for (int i = 0; i < network->graph.count; i++) {
        const layer *l = &network->layers[i];
        if (l->node->share.runner && l->node->op->convolution)
            return "layers that exchange halos keep their tensors in fp32, so bf16 saves little "
                   "memory under this split";
        holds_bf16 |= l->type == VALUES_BF16;
    }
    if (!holds_bf16)
        return "this network stays in fp32: it has no convolution that bf16 would help";
    return network->setup.device.cpu.kernels->bf16->native
               ? NULL
               : "bf16 is converted in software here; it may save memory, but cost time";
}

/* Training makes an engine for each evaluation too, so a caveat is not repeated. */
void explain_precision(pleat_context *context, const net *network)
{
    const char *caveat = precision_caveat(network);
    if (caveat && atomic_exchange(&context->precision_caveat, caveat) != caveat)
        context_notice(context, "%s", caveat);
}

void explain_pipeline(const pleat_context *context, const graph *whole, int stages, int64_t batch,
                      int64_t micro_batches)
{
    const char *advice = micro_batches >= (int64_t)2 * stages ? ""
                         : micro_batches < batch
                             ? "; its stages would wait less with more micro-batches"
                             : "; its stages would wait less with a larger batch";
    const bool several = micro_batches > 1;
    context_notice(
        context, "each batch passes through the pipeline in %" PRId64 " micro-batch%s%s%s",
        micro_batches, several ? "es" : "",
        several && graph_learns_norms(whole) ? ", which batch norm measures one by one" : "",
        advice);
}
