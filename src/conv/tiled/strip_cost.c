/* The cost model of Winograd convolution in strips, whose transforms have prices of their own. */
#include "conv/cost.h"
#include "conv/tiled/tiled.h"

static double block_cost(const conv_plan *plan, const tiling *t)
{
    const cpu_team *cpu = &plan->cpu;
    const bool gradient = plan->task.pass == PLEAT_GRAD_WEIGHT;
    const int64_t lines = plan->task.geometry.n * t->deep.count * t->down.count;
    const double strips = (double)lines / (double)ceil_div(lines, t->block),
                 columns = (double)t->result.w / (double)t->across.count,
                 phases = (double)t->down.summed, depth = (double)(t->across.summed * t->sources),
                 held = (double)block_floats(t), filters = (double)window_filter_floats(t);
    const double product = gradient ? phases * cost_matmul(cpu, depth, t->results, strips * columns,
                                                           strips > 1 ? strips : 0)
                                    : strips * cost_matmul(cpu, columns, t->results, phases * depth,
                                                           phases > 1 ? phases : 0);
    const working_set set = private_set(cpu, held + filters);
    /* The filters are waited for, and so is a block that has only part of each row. */
    const double traffic =
        cost_traffic(cpu, PRICE_POINT, held + filters * (gradient ? 2 : 1), set) +
        cost_traffic(cpu, PRICE_COLD, filters, set) +
        (t->across.count > 1 ? 0.3 * cost_vectors(cpu, PRICE_COPY, held) : 0);
    return t->transform->points *
               (product + price(cpu, PRICE_CALL) + price(cpu, PRICE_STRIP) * strips * phases) +
           cost_vectors(cpu, PRICE_WINOGRAD_ROWS, held) + traffic;
}

double strip_cycles(const conv_plan *plan, const tiling *t)
{
    const cpu_team *cpu = &plan->cpu;
    const bool gradient = plan->task.pass == PLEAT_GRAD_WEIGHT;
    const int64_t blocks = ceil_div(plan->task.geometry.n * t->image_tiles, t->block),
                  tasks = gradient ? gradient_slots(plan, t) : correlate_runs(plan, blocks),
                  filters = window_filter_floats(t);
    const double work = block_cost(plan, t) * (double)blocks + cost_tensors(plan, PRICE_SWEPT) +
                        cost_not_streaming(plan) +
                        (gradient ? cost_copy(cpu, (double)(tasks * filters)) : 0);
    return cost_shared(cpu, work, tasks) +
           (plan->task.packed_once ? 0 : cost_gathering(plan, (double)filters));
}
