#include "task/gpu/dice_loss.h"

#include "backend/gpu/arrays.h"
#include "backend/gpu/kernels/voxel_loss_params.h"
#include "base/memory.h"

/* Adds up `count` rows in `total`, and brings that to the host. */
static void fetch_sums(gpu *g, const float *rows, int64_t count, int64_t length, float *total,
                       dice_rows host)
{
    floats_zero(host.floats, length);
    if (count > 0) {
        gpu_sum(g, plain_sum(count, length), rows, NULL, total);
        gpu_download(g, host.floats, total, length, NULL);
    }
    for (int64_t i = 0; i < length; i++)
        host.sums[i] = host.floats[i];
}

void queue_dice_loss(const dice_loss *loss, const loss_call *call, dice_rows host)
{
    gpu *g = call->device->gpu;
    const bool pools = loss->kind == PLEAT_LOSS_BATCH_DICE;
    const int64_t length = dice_row_length(loss->outputs),
                  groups = min64(ceil_div(call->pixels, GROUP_THREADS), DICE_PARTS),
                  summed = pools ? call->n * groups : groups;
    const voxel_loss_params p = {.voxels = (int)call->pixels,
                                 .outputs = (int)loss->outputs,
                                 .groups = (int)groups,
                                 .slope_pitch = pools ? 0 : (int)length,
                                 .own_share = (float)(1 - loss->smoothing),
                                 .even_share =
                                     (float)(loss->smoothing / (double)max64(loss->outputs, 2))};
    float *rows = call->scratch, *slopes = rows + call->n * groups * length;
    const gpu_grid parts = {{groups, call->n, 1}, GROUP_THREADS},
                   voxels = {{ceil_div(call->pixels, GROUP_THREADS), call->n, 1}, GROUP_THREADS};
    if (call->n > 0)
        GPU_LAUNCH(g, kernel_in("voxel_loss", "voxel_sums"), parts, p, call->outputs[0],
                   call->targets, call->gradients[0], rows);
    double sum = 0;
    for (int64_t i = 0; i < (pools ? 1 : call->n); i++) {
        fetch_sums(g, rows + i * summed * length, summed, length, slopes + i * length, host);
        sum += pools ? dice_loss_of_batch(loss, call, host.sums, host.floats)
                     : dice_loss_of_sums(loss, host.sums, 1 / (double)call->whole, host.floats);
        gpu_upload(g, slopes + i * length, host.floats, length, NULL);
    }
    if (call->n > 0)
        GPU_LAUNCH(g, kernel_in("voxel_loss", "voxel_gradient"), voxels, p, call->targets, slopes,
                   call->gradients[0]);
    gpu_fill(g, call->queued_sum, (float)sum, 1);
}
