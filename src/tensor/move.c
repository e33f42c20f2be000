#include "tensor/move.h"

#include <stdlib.h>

strided_move move_of_view(const tensor_view *view, int64_t n, int64_t values)
{
    strided_move move = {1, .loops = {{n, values, values}}};
    if (view->count == 0)
        move.loops[move.count++] = (move_loop){values, 1, 1};
    for (const view_loop *loop = view->loops; loop < view->loops + view->count; loop++) {
        values /= loop->size;
        move.loops[move.count++] = (move_loop){loop->size, loop->step, values};
    }
    return move;
}

strided_move move_of_box(int64_t n, tensor_shape box, tensor_shape from, tensor_shape to)
{
    strided_move move = {1, .loops = {{n, shape_values(from), shape_values(to)}}};
    for (int axis = 0; axis < LAYER_AXES; axis++)
        move.loops[move.count++] =
            (move_loop){*shape_axis(&box, axis), stored_step(from, axis), stored_step(to, axis)};
    return move;
}

strided_move move_reversed(strided_move move)
{
    strided_move back = {move.count, .from_start = move.to_start, .to_start = move.from_start};
    for (int i = 0; i < move.count; i++)
        back.loops[i] = (move_loop){move.loops[i].size, move.loops[i].to, move.loops[i].from};
    return back;
}

strided_move move_simplified(const strided_move *move)
{
    strided_move sorted = {.from_start = move->from_start, .to_start = move->to_start};
    for (const move_loop *loop = move->loops; loop < move->loops + move->count; loop++) {
        if (loop->size == 1)
            continue;
        int at = sorted.count++;
        for (; at > 0 && llabs(sorted.loops[at - 1].to) < llabs(loop->to); at--)
            sorted.loops[at] = sorted.loops[at - 1];
        sorted.loops[at] = *loop;
    }
    strided_move merged = sorted;
    merged.count = 0;
    for (int i = 0; i < sorted.count; i++) {
        move_loop loop = sorted.loops[i];
        if (merged.count > 0 && merged.loops[merged.count - 1].from == loop.size * loop.from &&
            merged.loops[merged.count - 1].to == loop.size * loop.to)
            loop.size *= merged.loops[--merged.count].size;
        merged.loops[merged.count++] = loop;
    }
    return merged;
}
