#include "backend/gpu/move.h"

#include "backend/gpu/kernels/move_params.h"

_Static_assert(MOVE_LOOPS == MAX_MOVE_LOOPS, "the kernel has room for every loop");

void gpu_move(gpu *g, const strided_move *move, const float *from, float *to)
{
    const strided_move m = move_simplified(move);
    move_params p = {.loops = m.count,
                     .from_start = (int)m.from_start,
                     .to_start = (int)m.to_start,
                     .count = 1,
                     .terms = 1};
    for (int i = 0; i < m.count; i++) {
        const move_loop *loop = &m.loops[m.count - 1 - i];
        if (loop->size == 0)
            return;
        p.sizes[i] = divisor_of(loop->size);
        p.from_steps[i] = (int)loop->from;
        p.to_steps[i] = (int)loop->to;
        p.summed += loop->to == 0;
        *(loop->to ? &p.count : &p.terms) *= (int)loop->size;
    }
    GPU_LAUNCH(g, kernel_in("move", "move_values"), grid_of_threads(p.count), p, from, to);
}
