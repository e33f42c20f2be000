#include "task/gpu/cross_entropy.h"

#include "backend/gpu/arrays.h"

static void queue(const char *kernel, const loss_call *call, int64_t classes, double smoothing)
{
    gpu *g = call->device->gpu;
    if (call->n == 0) {
        gpu_fill(g, call->queued_sum, 0, 1);
        return;
    }
    const loss_params p = {(int)call->n, (int)classes, (float)smoothing, 1 / (float)call->whole};
    GPU_LAUNCH(g, kernel_in("training", kernel), grid_of_threads(call->n * WARP), p,
               call->outputs[0], call->targets, call->gradients[0], call->scratch);
    gpu_sum(g, plain_sum(call->n, 1), call->scratch, NULL, call->queued_sum);
}

void queue_cross_entropy(const loss_call *call, int64_t classes, double smoothing)
{
    queue("cross_entropy", call, classes, smoothing);
}

void queue_binary_entropy(const loss_call *call, int64_t classes, double smoothing)
{
    queue("binary_entropy", call, classes, smoothing);
}
