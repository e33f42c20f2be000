#include "conv/cost.h"

#include <math.h>

#include "base/arith.h"

double cost_matmul(const cpu_team *cpu, double rows, int64_t cols, double depth)
{
    const kernel_table *kernels = cpu->kernels;
    const double vectors = (double)ceil_div(cols, kernels->lanes);
    const double panels = (double)ceil_div(cols, kernels->panel);
    const double tiles = panels * ceil(rows / (double)kernels->tile_rows / (vectors < 2 ? 2 : 1));
    /* A step of a small tile waits for the latency of its few sums. */
    const double step = fmax(rows * vectors * (vectors < 2 ? 1.3 : 1), 6 * tiles);
    const double ragged = cols % kernels->lanes ? rows * (12 + 0.3 * depth) : 0;
    return step * depth * 1.06 + 2.5 * rows * vectors + 40 * tiles + ragged;
}

double cost_product(const conv_plan *plan, double rows, int64_t cols, double depth)
{
    const double per_value = !plan->variant.pairs ? 1 : plan->cpu.kernels->bf16->native ? 0.5 : 1.3;
    return cost_matmul(&plan->cpu, rows, cols, depth * per_value);
}

double cost_dot_products(const cpu_team *cpu, int64_t rows, int64_t cols, int64_t length)
{
    const double per_vector = rows < 2 ? 2 : rows < 3 ? 1.4 : 1.12;
    return (double)(rows * cols) * (per_vector * (double)length / (double)cpu->kernels->lanes + 7);
}

double cost_traffic(const cpu_team *cpu, double floats, double footprint)
{
    const double mebibytes = footprint * sizeof(float) / MIB;
    /* From L2, through the last level, to memory, which wider units outrun by more. */
    const double per_line = mebibytes <= 0.4 ? 0 : fmin(fmax(4 * mebibytes, 4), 24);
    return floats / LINE * per_line * (cpu->kernels->lanes == 16 ? 1.3 : 1);
}

double cost_pairing(const cpu_team *cpu, double values)
{
    return (cpu->kernels->bf16->native ? 2.5 : 5) * values / (double)cpu->kernels->lanes;
}

double cost_tensor_floats(const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    return (double)floats_holding(task->type, g->n * (geometry_x_size(g) + geometry_y_size(g)));
}

double cost_transpose(const cpu_team *cpu, double floats)
{
    return 7 * floats / (double)cpu->kernels->lanes;
}

double cost_shared(const cpu_team *cpu, double total, int64_t items)
{
    const double barrier = cpu->threads > 1 ? 3000 : 0;
    return total / (double)items * (double)ceil_div(items, cpu->threads) + barrier;
}
