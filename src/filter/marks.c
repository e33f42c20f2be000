#include "filter/marks.h"

#include "base/memory.h"

marks marks_for(const filter_method *m)
{
    return (marks){NULL, 2 * (m->tile_w + CELL), ceil_div(m->tile_h, MARK_ROWS) + 1};
}

int64_t marks_bytes(marks some)
{
    return (some.groups * some.stride + CELL) * (int64_t)sizeof(uint32_t);
}

void marks_clear(marks some)
{
    memset(some.words, 0, (size_t)marks_bytes(some));
}

void marks_add(const guard_kernels *kernels, marks to, marks more)
{
    kernels->merge_marks(to.words, more.words, more.words, 0, to.groups * to.stride);
}

/* Each step doubles the rows or columns that a mark stands for. */
void marks_to_reach(const guard_kernels *kernels, const filter_method *m, marks some)
{
    for (int64_t done = 1, step; done < m->r; done += step) {
        step = min64(done, m->r - done);
        const uint32_t *const below = marks_at(some, step, 0);
        kernels->merge_marks(some.words, below, below + some.stride, (int)(step % MARK_ROWS),
                             (some.groups - 1 - step / MARK_ROWS) * some.stride);
    }
    for (int64_t y = 0; y < method_row_unit(m); y += MARK_ROWS) {
        uint32_t *const row = marks_at(some, y, 0);
        for (int64_t done = 1, step; done < m->s; done += step) {
            step = min64(done, m->s - done);
            kernels->merge_marks(row, row + step, row + step, 0, 2 * m->tile_w - step);
        }
    }
}

bool marks_keep(marks some, const filter_block *block, marks others)
{
    uint32_t any = 0;
    for (int64_t y = 0; y < block->rows; y += MARK_ROWS) {
        const uint32_t inside = block->rows - y >= MARK_ROWS ? ~0U : mark_bit(block->rows) - 1;
        uint32_t *const row = marks_at(some, y, 0);
        const uint32_t *const other = others.words ? marks_at(others, y, 0) : NULL;
        for (int64_t x = 0; x < block->cols; x++)
            any |= row[x] &= other ? inside & ~other[x] : inside;
        memset(row + block->cols, 0, CELL * sizeof *row);
    }
    return any != 0;
}
