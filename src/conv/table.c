/* The algorithms of each back end. */
#include "conv/algorithm.h"
#include "conv/gpu/gpu.h"
#include "conv/plan.h"

static const conv_algorithm *const on_cpu[] = {
    &conv_direct,         &conv_direct_lanes,    &conv_direct_narrow, &conv_winograd,
    &conv_winograd_lanes, &conv_winograd_phases, &conv_winograd_rows, &conv_fft,
    &conv_fft_phases};

static const conv_algorithm *const on_gpu[] = {&conv_gpu_direct, &conv_gpu_depthwise,
                                               &conv_gpu_winograd, &conv_gpu_fft};

static const struct {
    const conv_algorithm *const *rows;
    int count;
} tables[BACKEND_COUNT] = {
    [BACKEND_CPU] = {on_cpu, COUNT_OF(on_cpu)},
    [BACKEND_GPU] = {on_gpu, COUNT_OF(on_gpu)},
};

const conv_algorithm *conv_algorithm_at(const conv_task *task, int index)
{
    const backend_kind kind = task->device.kind;
    return index < tables[kind].count ? tables[kind].rows[index] : NULL;
}

/* Pairs of channels would leave most lanes empty in a depthwise layer. */
bool conv_takes_bf16(const cpu_team *cpu, const conv_geometry *g)
{
    const conv_task task = {.geometry = *g, .layout = LAYOUT_NHWC};
    return !geometry_is_depthwise(g) ||
           (!conv_direct_narrow.declines(&task) && g->c >= cpu->kernels->lanes);
}
