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

static int64_t plane_bytes(const filter_problem *problem, int64_t rows)
{
    int64_t bytes;
    /* An odd count of odd rows spreads the planes over the cache's sets too. */
    const int64_t count = (rows + problem->r - 1) | (problem->t > 1);
    return checked_product((int64_t[]){count, row_bytes(problem)}, 2, &bytes) ? bytes
                                                                              : MAX_ELEMENTS;
}

int64_t band_bytes(const filter_problem *problem, int64_t planes, int64_t rows)
{
    int64_t bytes;
    if (!checked_product((int64_t[]){planes + problem->t - 1, plane_bytes(problem, rows)}, 2,
                         &bytes))
        return MAX_ELEMENTS;
    return bytes + CORRELATE_SLACK_BYTES;
}

pleat_status band_create(const filter_problem *problem, int64_t planes, int64_t rows, band *b,
                         pleat_error *error)
{
    const int64_t bytes = band_bytes(problem, planes, rows), size = problem->image.value_bytes;
    *b = (band){problem, memory_alloc(bytes), plane_bytes(problem, rows) / size,
                row_bytes(problem) / size, .held.volume = -1};
    return b->values ? PLEAT_OK : FAIL_MEMORY(error, bytes, "a band of the image");
}

filter_block band_block(const band *b, band_place results)
{
    return (filter_block){b->values,
                          NULL,
                          range_size(results.planes),
                          range_size(results.rows),
                          b->problem->q,
                          b->plane_stride,
                          .in_row = b->row_stride};
}

static int64_t held_plane_bytes(const band *b)
{
    return b->plane_stride * b->problem->image.value_bytes;
}

static char *row_at(const band *b, int64_t z, int64_t y)
{
    return b->values + (z - b->held.planes.first) * held_plane_bytes(b) +
           (y - b->held.rows.first) * row_bytes(b->problem);
}

static void pad_columns(const filter_problem *problem, int size, char *row, range columns)
{
    if (problem->boundary == PLEAT_BOUNDARY_ZERO) {
        memset(row + columns.first * size, 0, (size_t)(max64(range_size(columns), 0) * size));
        return;
    }
    for (int64_t x = columns.first; x < columns.end; x++) {
        const int64_t from = boundary_index(problem->boundary, x - problem->left, problem->image.w);
        set_real_at(row, size, x, real_at(row, size, problem->left + from));
    }
}

void band_pad_row(const filter_problem *problem, int value_bytes, void *row)
{
    pad_columns(problem, value_bytes, row, (range){0, problem->left});
    pad_columns(problem, value_bytes, row,
                (range){problem->left + problem->image.w, problem->q + problem->s - 1});
}

/* Reading the same rows of some planes. */
typedef struct {
    const band *b;
    const raster *image;
    range planes, rows;
    int64_t from; /* the first row's place in the image */
    row_groups pieces;
    atomic_int *status;
    pleat_error *error;
} read_job;

static void pad_piece(const void *read, int64_t item, int thread)
{
    const read_job *job = read;
    const filter_problem *problem = job->b->problem;
    const plane_rows piece = group_at(job->pieces, item);
    for (int64_t i = piece.first; i < piece.end; i++)
        band_pad_row(problem, problem->image.value_bytes,
                     row_at(job->b, job->planes.first + piece.z, job->rows.first + i));
}

static void read_piece(const void *read, int64_t item, int thread)
{
    const read_job *job = read;
    const filter_problem *problem = job->b->problem;
    const plane_rows piece = group_at(job->pieces, item);
    const int64_t z = job->planes.first + piece.z, depth = problem->depth.size;
    const int64_t plane = problem_plane(problem, job->b->held.volume, depth,
                                        boundary_index(problem->boundary, z, depth));
    char *const first = row_at(job->b, z, job->rows.first + piece.first);
    if (*job->status != PLEAT_OK)
        return;
    pleat_error cause;
    const pleat_status status = job->image->read(
        job->image, plane, (range){job->from + piece.first, job->from + piece.end},
        first + problem->left * problem->image.value_bytes, row_bytes(problem), &cause);
    if (status != PLEAT_OK && atomic_exchange(job->status, status) == PLEAT_OK && job->error)
        *job->error = cause;
    if (status == PLEAT_OK && !job->image->path)
        pad_piece(read, item, thread);
}

/* The threads and the file of one call of band_fill. */
typedef struct {
    band *b;
    const raster *image;
    int threads;
    pleat_error *error;
} filling;

static pleat_status read_rows(const filling *f, range planes, range rows, int64_t from)
{
    const raster *image = f->image;
    const int64_t count = range_size(rows), some = ceil_div(PIECE_BYTES, row_bytes(f->b->problem));
    if (count <= 0)
        return PLEAT_OK;
    atomic_int status = PLEAT_OK;
    const int64_t each = image->concurrent ? max64(some, image->good_rows) : count;
    read_job job = {f->b,    image,   planes, rows, from, {range_size(planes), count, each},
                    &status, f->error};
    const double begun = clock_seconds();
    parallel_for_exact(image->concurrent ? f->threads : 1, group_count(job.pieces), read_piece,
                       &job);
    if (!image->path)
        return (pleat_status)status;
    f->b->file_seconds += clock_seconds() - begun;
    TRY((pleat_status)status);
    job.pieces.size = 4 * some;
    parallel_for_exact(f->threads, group_count(job.pieces), pad_piece, &job);
    return PLEAT_OK;
}

static bool holds(range some, int64_t i)
{
    return i >= some.first && i < some.end;
}

/* Rows above or below the image are zeros, copies of rows at hand, or have to be read. */
static pleat_status fill_outside(const filling *f, range planes, range rows)
{
    const band *b = f->b;
    const filter_problem *problem = b->problem;
    for (int64_t y = rows.first, end; y < rows.end; y = end) {
        const int64_t from = boundary_index(problem->boundary, y, problem->image.h);
        end = y + 1;
        if (from >= 0 && !holds(b->held.rows, from)) {
            while (end < rows.end &&
                   boundary_index(problem->boundary, end, problem->image.h) == from + end - y)
                end++;
            TRY(read_rows(f, planes, (range){y, end}, from));
            continue;
        }
        for (int64_t z = planes.first; z < planes.end; z++) {
            if (from < 0)
                memset(row_at(b, z, y), 0, (size_t)row_bytes(problem));
            else
                memcpy(row_at(b, z, y), row_at(b, z, from), (size_t)row_bytes(problem));
        }
    }
    return PLEAT_OK;
}

static range inside_of(range wanted, int64_t size)
{
    return (range){clamp64(0, wanted.first, wanted.end), clamp64(size, wanted.first, wanted.end)};
}

static pleat_status fill_planes(const filling *f, range planes, range rows)
{
    const range inside = inside_of(rows, f->b->problem->image.h);
    TRY(read_rows(f, planes, inside, inside.first));
    TRY(fill_outside(f, planes, (range){rows.first, inside.first}));
    return fill_outside(f, planes, (range){inside.end, rows.end});
}

/* The same for planes in front of the volume or behind it. */
static pleat_status fill_outer_planes(const filling *f, range planes)
{
    const band *b = f->b;
    const range rows = b->held.rows;
    const size_t bytes = (size_t)(range_size(rows) * row_bytes(b->problem));
    for (int64_t z = planes.first; z < planes.end; z++) {
        const int64_t from = boundary_index(b->problem->boundary, z, b->problem->depth.size);
        if (from < 0)
            memset(row_at(b, z, rows.first), 0, bytes);
        else if (holds(b->held.planes, from))
            memcpy(row_at(b, z, rows.first), row_at(b, from, rows.first), bytes);
        else
            TRY(fill_planes(f, (range){z, z + 1}, rows));
    }
    return PLEAT_OK;
}

/* Moves what it holds of `missing` to its start, and takes that off. */
static void keep_overlap(const band *b, band_place *missing)
{
    const band_place held = b->held;
    if (held.volume != missing->volume)
        return;
    const bool by_rows = b->problem->depth.size == 1 && b->problem->t == 1;
    if (!by_rows && (held.rows.first != missing->rows.first || held.rows.end != missing->rows.end))
        return;
    range *const wanted = by_rows ? &missing->rows : &missing->planes;
    const range has = by_rows ? held.rows : held.planes;
    if (!holds(has, wanted->first))
        return;
    const int64_t kept = min64(has.end, wanted->end) - wanted->first;
    memmove(b->values, row_at(b, missing->planes.first, missing->rows.first),
            (size_t)(kept * (by_rows ? row_bytes(b->problem) : held_plane_bytes(b))));
    wanted->first += kept;
}

pleat_status band_fill(band *b, const raster *image, band_place results, int threads,
                       pleat_error *error)
{
    const filter_problem *p = b->problem;
    const band_place wanted = {
        results.volume,
        {results.planes.first - p->front, results.planes.end - p->front + p->t - 1},
        {results.rows.first - p->top, results.rows.end - p->top + p->r - 1}};
    band_place missing = wanted;
    /* Threads that can read at once get the pixels sooner that way. */
    if (!image->concurrent)
        keep_overlap(b, &missing);
    b->held = wanted;
    const filling f = {b, image, threads, error};
    const range inside = inside_of(missing.planes, p->depth.size);
    TRY(fill_planes(&f, inside, missing.rows));
    TRY(fill_outer_planes(&f, (range){missing.planes.first, inside.first}));
    return fill_outer_planes(&f, (range){inside.end, missing.planes.end});
}
