/* A move is cut into tiles of two loops: the result's innermost, and one that makes the reads of a
 * tile neighbours too. */
#include "backend/cpu/move.h"

#include <stdlib.h>

#include "base/parallel.h"

enum { TASK_VALUES = 8192, SHORT_ROW = 8 };

typedef struct {
    strided_move outer; /* over the tiles, or over the results of sums */
    move_loop rows, cols;
    int64_t tile_rows, tile_cols, tiles, task_tiles;
    strided_move terms;
    value_type type;
    const void *from;
    void *to;
} move_job;

typedef struct {
    int64_t from, to;
} move_place;

static move_place place_of(const strided_move *move, int64_t turn)
{
    move_place at = {move->from_start, move->to_start};
    for (int i = move->count - 1; i >= 0; turn /= move->loops[i--].size) {
        at.from += turn % move->loops[i].size * move->loops[i].from;
        at.to += turn % move->loops[i].size * move->loops[i].to;
    }
    return at;
}

/* `bytes` is a constant once this is inlined. */
static inline void copy_singly(int64_t bytes, move_loop outer, move_loop inner, const char *from,
                               char *to)
{
    for (int64_t i = 0; i < outer.size; i++)
        for (int64_t j = 0; j < inner.size; j++)
            memcpy(to + (i * outer.to + j * inner.to) * bytes,
                   from + (i * outer.from + j * inner.from) * bytes, (size_t)bytes);
}

static void copy_tile(value_type type, move_loop rows, move_loop cols, const void *from, void *to)
{
    const bool is_short = cols.size < SHORT_ROW;
    if (!is_short && cols.from == 1 && cols.to == 1)
        for (int64_t row = 0; row < rows.size; row++)
            values_copy(type, value_at(type, to, row * rows.to),
                        value_at(type, from, row * rows.from), cols.size);
    else if (type == VALUES_FP32)
        copy_singly(sizeof(float), is_short ? cols : rows, is_short ? rows : cols, from, to);
    else
        copy_singly(sizeof(bf16), is_short ? cols : rows, is_short ? rows : cols, from, to);
}

static void copy_tiles(const void *shared, int64_t item, int thread)
{
    const move_job *job = shared;
    const range tiles = block_range(item, job->task_tiles, job->tiles);
    const int64_t down = ceil_div(job->rows.size, job->tile_rows),
                  across = ceil_div(job->cols.size, job->tile_cols);
    for (int64_t tile = tiles.first; tile < tiles.end; tile++) {
        const move_place at = place_of(&job->outer, tile / across / down);
        move_loop rows = job->rows, cols = job->cols;
        const range r = block_range(tile / across % down, job->tile_rows, rows.size),
                    c = block_range(tile % across, job->tile_cols, cols.size);
        rows.size = range_size(r);
        cols.size = range_size(c);
        copy_tile(
            job->type, rows, cols,
            value_at(job->type, job->from, at.from + r.first * rows.from + c.first * cols.from),
            value_at(job->type, job->to, at.to + r.first * rows.to + c.first * cols.to));
    }
}

static move_loop take_loop(strided_move *move, int index)
{
    if (index < 0)
        return (move_loop){1, 1, 1};
    const move_loop taken = move->loops[index];
    for (move->count--; index < move->count; index++)
        move->loops[index] = move->loops[index + 1];
    return taken;
}

static void cut_into_tiles(move_job *job)
{
    strided_move *outer = &job->outer;
    job->cols = take_loop(outer, outer->count - 1);
    int rows = outer->count - 1;
    int64_t nearest = llabs(job->cols.from);
    for (int i = 0; i < outer->count; i++) {
        if (outer->loops[i].from != 0 && llabs(outer->loops[i].from) < nearest) {
            nearest = llabs(outer->loops[i].from);
            rows = i;
        }
    }
    const bool transposes = nearest < llabs(job->cols.from);
    job->rows = take_loop(outer, rows);
    job->tile_cols = min64(job->cols.size, transposes ? LINE : TASK_VALUES);
    job->tile_rows = min64(job->rows.size, transposes ? 256 : TASK_VALUES / job->tile_cols);
    job->tiles = move_turns(outer) * ceil_div(job->rows.size, job->tile_rows) *
                 ceil_div(job->cols.size, job->tile_cols);
    job->task_tiles = TASK_VALUES / (job->tile_rows * job->tile_cols);
}

/* A tile is a few neighbouring results, each summed in a double. */
static void sum_tiles(const void *shared, int64_t item, int thread)
{
    const move_job *job = shared;
    const range tiles = block_range(item, job->task_tiles, job->tiles);
    const int64_t across = ceil_div(job->cols.size, LINE), terms = move_turns(&job->terms);
    for (int64_t tile = tiles.first; tile < tiles.end; tile++) {
        const move_place at = place_of(&job->outer, tile / across);
        const range cols = block_range(tile % across, LINE, job->cols.size);
        double sums[LINE] = {0};
        for (int64_t term = 0; term < terms; term++) {
            const float *from =
                (const float *)job->from + at.from + place_of(&job->terms, term).from;
            for (int64_t c = cols.first; c < cols.end; c++)
                sums[c - cols.first] += from[c * job->cols.from];
        }
        for (int64_t c = cols.first; c < cols.end; c++)
            ((float *)job->to)[at.to + c * job->cols.to] = (float)sums[c - cols.first];
    }
}

void cpu_move(const cpu_team *cpu, value_type type, const strided_move *move, const void *from,
              void *to)
{
    if (move_turns(move) == 0)
        return;
    move_job job = {move_simplified(move), .type = type, .from = from, .to = to};
    while (job.outer.count > 0 && job.outer.loops[job.outer.count - 1].to == 0)
        job.terms.loops[job.terms.count++] = job.outer.loops[--job.outer.count];
    if (job.terms.count == 0) {
        cut_into_tiles(&job);
    } else {
        job.cols = take_loop(&job.outer, job.outer.count - 1);
        job.tiles = move_turns(&job.outer) * ceil_div(job.cols.size, LINE);
        job.task_tiles = ceil_div(TASK_VALUES, LINE * move_turns(&job.terms));
    }
    parallel_for_nearby(cpu->threads, ceil_div(job.tiles, job.task_tiles),
                        job.terms.count ? sum_tiles : copy_tiles, &job);
}
