#include "candidates.h"

#include <stdlib.h>

static int cheaper_first(const void *left, const void *right)
{
    const double a = ((const conv_plan *)left)->needs.cycles,
                 b = ((const conv_plan *)right)->needs.cycles;
    return (a > b) - (a < b);
}

int list_candidates(const cpu_team *cpu, const conv_task *task, int64_t limit,
                    conv_plan plans[MAX_VARIANTS])
{
    static variant_list variants;
    int count = variants.count = 0;
    for (int i = 0; conv_algorithm_at(task, i); i++)
        if (!conv_algorithm_at(task, i)->declines(task))
            conv_algorithm_at(task, i)->list_variants(task, cpu, &variants);
    for (int i = 0; i < variants.count; i++) {
        plans[count] = conv_plan_of(cpu, task, task, &variants.items[i]);
        count += conv_workspace_bytes(&plans[count]) <= limit;
    }
    qsort(plans, (size_t)count, sizeof *plans, cheaper_first);
    return count;
}
