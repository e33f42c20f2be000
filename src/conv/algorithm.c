#include "conv/algorithm.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "conv/gpu/gpu.h"

const conv_algorithm *conv_algorithm_at(const conv_task *task, int index)
{
    static const conv_algorithm *const gpu_table[] = {&conv_gpu_direct, &conv_gpu_depthwise,
                                                      &conv_gpu_winograd, &conv_gpu_fft};
    if (task->gpu)
        return index < COUNT_OF(gpu_table) ? gpu_table[index] : NULL;
    static const conv_algorithm *const table[] = {
        &conv_direct,         &conv_direct_lanes,    &conv_direct_narrow, &conv_winograd,
        &conv_winograd_lanes, &conv_winograd_phases, &conv_winograd_rows, &conv_fft,
        &conv_fft_phases};
    return index < COUNT_OF(table) ? table[index] : NULL;
}

void variant_add(variant_list *list, const conv_algorithm *algorithm, const int64_t knobs[KNOBS],
                 const char *suffix, ...)
{
    if (list->count == MAX_VARIANTS)
        return;
    conv_variant *variant = &list->items[list->count++];
    *variant = (conv_variant){.algorithm = algorithm};
    memcpy(variant->knobs, knobs, sizeof variant->knobs);
    const int length = snprintf(variant->name, sizeof variant->name, "%s-", algorithm->name);
    va_list args;
    va_start(args, suffix);
    vsnprintf(variant->name + length, sizeof variant->name - (size_t)length, suffix, args);
    va_end(args);
}

void variants_use_pairs(variant_list *list, int first)
{
    for (conv_variant *v = list->items + first; v < list->items + list->count; v++) {
        const conv_variant plain = *v;
        v->pairs = true;
        snprintf(v->name, sizeof v->name, "%s-bf16%s", v->algorithm->name,
                 plain.name + strlen(v->algorithm->name));
    }
}

/* Pairs of channels would leave most lanes empty in a depthwise layer. */
bool conv_takes_bf16(const cpu_team *cpu, const conv_geometry *g)
{
    const conv_task task = {.geometry = *g, .layout = LAYOUT_NHWC};
    return !geometry_is_depthwise(g) ||
           (!conv_direct_narrow.declines(&task) && g->c >= cpu->kernels->lanes);
}
