/* The algorithms of each back end. */
#include "conv/algorithm.h"
#include "conv/gpu/gpu.h"
#include "conv/plan.h"

static const conv_algorithm *const cpu_rows[] = {
    &conv_direct,         &conv_direct_lanes,    &conv_direct_narrow,   &conv_winograd,
    &conv_winograd_lanes, &conv_winograd_phases, &conv_winograd_rows,   &conv_fft,
    &conv_fft_phases,     &conv_direct_matrix,   &conv_trios,           &conv_fft_line,
    &conv_winograd_line,  &conv_direct_thin,     &conv_direct_unrolled, &conv_direct_planes,
    &conv_direct_bands,   &conv_direct_spread,   &conv_winograd_taps};

static const conv_algorithm *const gpu_rows[] = {&conv_gpu_direct, &conv_gpu_depthwise,
                                                 &conv_gpu_winograd, &conv_gpu_fft};

static const conv_algorithm *const rows_for_both_gradients[] = {&conv_winograd_both};

typedef struct {
    const conv_algorithm *const *rows;
    int count;
} algorithm_table;

static const algorithm_table tables[BACKEND_COUNT] = {
    [BACKEND_CPU] = {cpu_rows, COUNT_OF(cpu_rows)},
    [BACKEND_GPU] = {gpu_rows, COUNT_OF(gpu_rows)},
};

const conv_algorithm *conv_algorithm_at(const conv_task *task, int index)
{
    static const algorithm_table for_both_gradients[BACKEND_COUNT] = {
        [BACKEND_CPU] = {rows_for_both_gradients, COUNT_OF(rows_for_both_gradients)}};
    const algorithm_table *table =
        &(task->with_weight_gradient ? for_both_gradients : tables)[task->device.kind];
    return index >= 0 && index < table->count ? table->rows[index] : NULL;
}

/* Pairs of channels would leave most lanes empty in a depthwise layer. */
bool conv_takes_bf16(const cpu_team *cpu, const conv_geometry *g)
{
    const conv_task task = {.geometry = *g, .layout = LAYOUT_NHWC};
    return !geometry_is_depthwise(g) || !conv_direct_narrow.declines(&task);
}
