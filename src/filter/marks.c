#include "filter/marks.h"

#include "base/memory.h"

marks marks_for(const filter_method *m)
{
    return (marks){NULL, 2 * (m->tile_w + CELL), ceil_div(m->tile_h, MARK_ROWS) + 1,
                   method_planes(m)};
}

int64_t marks_bytes(marks some)
{
    return (some.planes * some.groups * some.stride + CELL) * (int64_t)sizeof(uint32_t);
}

void marks_clear(marks some)
{
    memset(some.words, 0, (size_t)marks_bytes(some));
}

void marks_add(const guard_kernels *kernels, marks to, marks more)
{
    kernels->merge_marks(to.words, more.words, more.words, 0, to.planes * to.groups * to.stride);
}

/* Each step doubles the planes, rows or columns that a mark stands for. */
static void reach_in_plane(const guard_kernels *kernels, const filter_method *m, marks some,
                           int64_t z)
{
    for (int64_t done = 1, step; done < m->r; done += step) {
        step = min64(done, m->r - done);
        const uint32_t *const below = marks_at(some, z, step, 0);
        kernels->merge_marks(marks_at(some, z, 0, 0), below, below + some.stride,
                             (int)(step % MARK_ROWS),
                             (some.groups - 1 - step / MARK_ROWS) * some.stride);
    }
    for (int64_t y = 0; y < method_row_unit(m); y += MARK_ROWS) {
        uint32_t *const row = marks_at(some, z, y, 0);
        for (int64_t done = 1, step; done < m->s; done += step) {
            step = min64(done, m->s - done);
            kernels->merge_marks(row, row + step, row + step, 0, 2 * m->tile_w - step);
        }
    }
}

void marks_to_reach(const guard_kernels *kernels, const filter_method *m, marks some)
{
    for (int64_t done = 1, step; done < m->t; done += step) {
        step = min64(done, m->t - done);
        const uint32_t *const behind = marks_at(some, step, 0, 0);
        kernels->merge_marks(some.words, behind, behind, 0,
                             (some.planes - step) * some.groups * some.stride);
    }
    for (int64_t z = 0; z < m->depth; z++)
        reach_in_plane(kernels, m, some, z);
}

bool marks_keep(marks some, const filter_block *block, marks others)
{
    const row_groups groups = result_groups(block, MARK_ROWS);
    uint32_t any = 0;
    for (int64_t i = 0; i < group_count(groups); i++) {
        const plane_rows rows = group_at(groups, i);
        const uint32_t inside = rows.end - rows.first == MARK_ROWS ? ~0U : mark_bit(rows.end) - 1;
        uint32_t *const row = marks_at(some, rows.z, rows.first, 0);
        const uint32_t *const other = others.words ? marks_at(others, rows.z, rows.first, 0) : NULL;
        for (int64_t x = 0; x < block->cols; x++)
            any |= row[x] &= other ? inside & ~other[x] : inside;
        memset(row + block->cols, 0, CELL * sizeof *row);
    }
    return any != 0;
}
