/* The parts of the cost model that all algorithms share. It counts what an algorithm does, and
 * prices.h prices that. Its unit is the time that one core takes for one vector multiply-add. Of
 * the machine, it knows the instruction set, the number of threads and the sizes of the caches. */
#pragma once

#include "conv/prices.h"
#include "conv/types.h"

/* One matmul of floats, with operands in L2. Its sum is `loops` runs of an inner loop. */
double cost_matmul(const cpu_team *cpu, double rows, int64_t cols, double depth, double loops);

/* The same for plan_matmul, whose sum may run over pairs. `depth` counts values. */
double cost_product(const conv_plan *plan, double rows, int64_t cols, double depth, double loops);

/* One call of dot_products, on rows of `length` floats. */
double cost_dot_products(const cpu_team *cpu, int64_t rows, int64_t cols, int64_t length);

/* The floats that are touched between two uses of a line: by one thread, and by all. */
typedef struct {
    double own, all;
} working_set;

static inline working_set shared_set(double floats)
{
    return (working_set){floats, floats};
}

working_set private_set(const cpu_team *cpu, double floats);

/* Of a layer's filters, which the other layers of a network push out of the caches. */
working_set filter_set(double floats);

/* A cache's size, or a usual one if it is unknown; level 0 is L1. */
int64_t cache_bytes(const cpu_team *cpu, int level);

/* The share of a working set of this many floats that a cache fails to keep. */
double cache_misses(const cpu_team *cpu, int level, double floats);

/* Reading or writing `floats` of a working set, beyond the cost of the instructions themselves.
 * `line` is the first of a price for each level. */
double cost_traffic(const cpu_team *cpu, priced line, double floats, working_set set);

/* The same for one visit to all of x and y. */
double cost_tensors(const conv_plan *plan, priced line);

/* Reading a result's lines only to overwrite them, where direct convolution would stream it. */
double cost_not_streaming(const conv_plan *plan);

/* Something that is priced by the vector, for `floats` that are in cache. */
double cost_vectors(const cpu_team *cpu, priced what, double floats);

/* Copying or adding up an array, from wherever its size leaves it. */
double cost_copy(const cpu_team *cpu, double floats);

/* Reading the plan's filters into `floats` in another order, or writing their gradient from there.
 */
double cost_gathering(const conv_plan *plan, double floats);

/* `floats` that one thread wrote, and that any may take next. */
double cost_crossing(const cpu_team *cpu, priced line, double floats);

/* Making pairs of `values` that are in cache. */
double cost_pairing(const cpu_team *cpu, double values);

/* The time of `total` work when it is cut into `items` equal tasks. */
double cost_shared(const cpu_team *cpu, double total, int64_t items);
