/* The parts of the cost model that all algorithms share. Its unit is the time that one core takes
 * for one vector multiply-add. It depends on the instruction set and on nothing else of the
 * machine. */
#pragma once

#include "conv/plan.h"

/* One matmul of this shape, with operands in cache. */
double cost_matmul(const cpu_team *cpu, double rows, int64_t cols, double depth);

/* The same for a plan's own product, whose sum may run over pairs. `depth` counts values. */
double cost_product(const conv_plan *plan, double rows, int64_t cols, double depth);

/* One call of dot_products, on rows of `length` floats. */
double cost_dot_products(const cpu_team *cpu, int64_t rows, int64_t cols, int64_t length);

/* Reading or writing `floats` of a working set of `footprint` floats, beyond the cost of the
 * instructions themselves. */
double cost_traffic(const cpu_team *cpu, double floats, double footprint);

/* Making pairs of `values` that are in cache. */
double cost_pairing(const cpu_team *cpu, double values);

/* The floats of memory that x and y take. */
double cost_tensor_floats(const conv_task *task);

/* Transposing `floats` that are in cache. */
double cost_transpose(const cpu_team *cpu, double floats);

/* The time of `total` work when it is cut into `items` equal tasks. */
double cost_shared(const cpu_team *cpu, double total, int64_t items);
