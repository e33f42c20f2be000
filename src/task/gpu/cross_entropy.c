#include "task/gpu/cross_entropy.h"

#include "backend/gpu/arrays.h"
#include "backend/gpu/kernels/binary_entropy_params.h"

static void queue(const loss_call *call, gpu_kernel kernel, const void *params, size_t params_size)
{
    gpu *g = call->device->gpu;
    if (call->n == 0) {
        gpu_fill(g, call->queued_sum, 0, 1);
        return;
    }
    const float *const arrays[] = {call->outputs[0], call->targets, call->gradients[0],
                                   call->scratch};
    gpu_launch(g, kernel, grid_of_threads(call->n * WARP), params, params_size, arrays,
               COUNT_OF(arrays));
    gpu_sum(g, plain_sum(call->n, 1), call->scratch, NULL, call->queued_sum);
}

static void queue_binary_entropy(const loss_call *call, pleat_output_kind kind, int64_t outputs,
                                 double smoothing, bool has_one_label)
{
    const int64_t choices = has_one_label ? max64(outputs, 2) : 2;
    const binary_entropy_params p = {.samples = (int)call->n,
                                     .outputs = (int)outputs,
                                     .has_one_label = has_one_label,
                                     .are_probabilities = kind == PLEAT_OUTPUT_PROBABILITIES,
                                     .own_share = (float)(1 - smoothing),
                                     .even_share = (float)(smoothing / (double)choices),
                                     .scale = 1 / (float)call->whole};
    queue(call, kernel_in("binary_entropy", "binary_entropy"), &p, sizeof p);
}

void queue_classification_loss(const loss_call *call, pleat_output_kind kind, int64_t outputs,
                               double smoothing)
{
    const loss_params p = {(int)call->n, (int)outputs, (float)smoothing, 1 / (float)call->whole};
    if (kind == PLEAT_OUTPUT_SOFTMAX)
        queue(call, kernel_in("training", "cross_entropy"), &p, sizeof p);
    else
        queue_binary_entropy(call, kind, outputs, smoothing, true);
}

void queue_multilabel_loss(const loss_call *call, pleat_output_kind kind, int64_t outputs,
                           double smoothing)
{
    queue_binary_entropy(call, kind, outputs, smoothing, false);
}
