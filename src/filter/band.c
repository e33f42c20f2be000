#include "filter/band.h"

#include <stdatomic.h>

#include "base/memory.h"
#include "filter/accuracy.h"
#include "kernels/filter.h"

#define PIECE_BYTES (256 * KIB)

static int64_t row_bytes(const filter_problem *problem)
{
    return float_bytes(odd_lines((problem->q + problem->s - 1) * problem->image.value_bytes / 4));
}

int64_t band_bytes(const filter_problem *problem, int64_t rows)
{
    int64_t bytes;
    if (!checked_product((int64_t[]){rows + problem->r - 1, row_bytes(problem)}, 2, &bytes))
        return MAX_ELEMENTS;
    return bytes + CORRELATE_SLACK_BYTES;
}

pleat_status band_create(const filter_problem *problem, int64_t rows, band *b, pleat_error *error)
{
    *b = (band){problem, memory_alloc(band_bytes(problem, rows)),
                row_bytes(problem) / problem->image.value_bytes, .plane = -1};
    return b->values ? PLEAT_OK
                     : FAIL_MEMORY(error, band_bytes(problem, rows), "a band of the image");
}

static char *row_at(const band *b, int64_t y)
{
    return b->values + (y - b->rows.first) * row_bytes(b->problem);
}

static void pad_columns(const filter_problem *problem, char *row, range columns)
{
    const int size = problem->image.value_bytes;
    if (problem->boundary == PLEAT_BOUNDARY_ZERO) {
        memset(row + columns.first * size, 0, (size_t)(max64(range_size(columns), 0) * size));
        return;
    }
    for (int64_t x = columns.first; x < columns.end; x++) {
        const int64_t from = boundary_index(problem->boundary, x - problem->left, problem->image.w);
        set_real_at(row, size, x, real_at(row, size, problem->left + from));
    }
}

typedef struct {
    const band *b;
    const raster *image;
    range rows;         /* of the band */
    int64_t from, each; /* the first one's row of the image, and rows in a piece */
    atomic_int *status;
    pleat_error *error;
} read_job;

static void read_piece(const void *read, int64_t item, int thread)
{
    const read_job *job = read;
    const filter_problem *problem = job->b->problem;
    const range piece = block_range(item, job->each, range_size(job->rows));
    char *const first = row_at(job->b, job->rows.first + piece.first);
    pleat_error cause;
    const pleat_status status = job->image->read(
        job->image, job->b->plane, (range){job->from + piece.first, job->from + piece.end},
        first + problem->left * problem->image.value_bytes, row_bytes(problem), &cause);
    if (status != PLEAT_OK && atomic_exchange(job->status, status) == PLEAT_OK && job->error)
        *job->error = cause;
}

static void pad_piece(const void *read, int64_t item, int thread)
{
    const read_job *job = read;
    const filter_problem *problem = job->b->problem;
    const range piece = block_range(item, job->each, range_size(job->rows));
    for (int64_t i = piece.first; i < piece.end; i++) {
        char *const row = row_at(job->b, job->rows.first + i);
        pad_columns(problem, row, (range){0, problem->left});
        pad_columns(problem, row,
                    (range){problem->left + problem->image.w, problem->q + problem->s - 1});
    }
}

static pleat_status read_rows(band *b, const raster *image, range rows, int64_t from, int threads,
                              pleat_error *error)
{
    const int64_t count = range_size(rows), some = ceil_div(PIECE_BYTES, row_bytes(b->problem));
    if (count <= 0)
        return PLEAT_OK;
    atomic_int status = PLEAT_OK;
    read_job job = {
        b,       image, rows, from, image->concurrent ? max64(some, image->good_rows) : count,
        &status, error};
    const double begun = clock_seconds();
    parallel_for_exact(threads, ceil_div(count, job.each), read_piece, &job);
    b->file_seconds += image->path ? clock_seconds() - begun : 0;
    TRY((pleat_status)status);
    job.each = 4 * some;
    parallel_for_exact(threads, ceil_div(count, job.each), pad_piece, &job);
    return PLEAT_OK;
}

static bool holds(range rows, int64_t y)
{
    return y >= rows.first && y < rows.end;
}

/* Rows above or below the image are zeros, copies of rows at hand, or have to be read. */
static pleat_status fill_outside(band *b, const raster *image, range rows, int threads,
                                 pleat_error *error)
{
    const filter_problem *problem = b->problem;
    for (int64_t y = rows.first, end; y < rows.end; y = end) {
        const int64_t from = boundary_index(problem->boundary, y, problem->image.h);
        end = y + 1;
        if (from < 0) {
            memset(row_at(b, y), 0, (size_t)row_bytes(problem));
        } else if (holds(b->rows, from)) {
            memcpy(row_at(b, y), row_at(b, from), (size_t)row_bytes(problem));
        } else {
            while (end < rows.end &&
                   boundary_index(problem->boundary, end, problem->image.h) == from + end - y)
                end++;
            TRY(read_rows(b, image, (range){y, end}, from, threads, error));
        }
    }
    return PLEAT_OK;
}

pleat_status band_fill(band *b, const raster *image, int64_t plane, range result_rows, int threads,
                       pleat_error *error)
{
    const filter_problem *problem = b->problem;
    const range wanted = {result_rows.first - problem->top,
                          result_rows.end - problem->top + problem->r - 1};
    int64_t first = wanted.first; /* that is still missing */
    /* Threads that can read at once get the rows sooner that way. */
    if (!image->concurrent && plane == b->plane && holds(b->rows, first)) {
        const int64_t kept = min64(b->rows.end, wanted.end) - first;
        memmove(b->values, row_at(b, first), (size_t)(kept * row_bytes(problem)));
        first += kept;
    }
    b->plane = plane;
    b->rows = wanted;
    const range inside = {clamp64(0, first, wanted.end),
                          clamp64(problem->image.h, first, wanted.end)};
    TRY(read_rows(b, image, inside, inside.first, threads, error));
    TRY(fill_outside(b, image, (range){first, inside.first}, threads, error));
    return fill_outside(b, image, (range){inside.end, wanted.end}, threads, error);
}
