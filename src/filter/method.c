#include "filter/method.h"

void place_parts(const int64_t *bytes, int count, int64_t *start)
{
    start[0] = 0;
    for (int i = 0; i < count; i++)
        start[i + 1] = start[i] + round_up(bytes[i], 64);
}

filter_block block_part(const filter_method *m, const filter_block *block, range rows, range cols)
{
    filter_block part = *block;
    part.in = block->in ? block_pixel(m, block, 0, rows.first, cols.first) : NULL;
    part.out = block_result(m, block, 0, 0, rows.first, cols.first);
    part.top += rows.first;
    part.left += cols.first;
    part.rows = range_size(rows);
    part.cols = range_size(cols);
    return part;
}
