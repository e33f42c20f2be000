/* Bringing a result back to the file's grid, row by row. A row is made as soon as the model's rows
 * that it needs are there, and handed on as soon as it is the file's next. */
#include <inttypes.h>

#include "base/memory.h"
#include "base/parallel.h"
#include "data/regrid.h"
#include "data/regrid/taps.h"

enum { BATCH_ROWS = 1024, TASK_VOXELS = 4096 };
#define BATCH_BYTES (16 * MIB)
#define OWNER "a result on its way to the scan's grid"

typedef struct {
    const float *values; /* NULL until it is given */
    float *copy;         /* the same, once it has had to be kept */
    int64_t pitch;
    int64_t users_left; /* rows that are yet to be made of it */
} model_row;

typedef struct {
    char *voxels; /* decoded */
    int64_t sources_given;
} turned_row;

struct regrid_return {
    regrid grid;
    regrid_sink sink;
    int threads;
    axis_taps taps[SPATIAL_AXES];          /* from the model's grid to the turned one */
    model_row *given;                      /* [d][h] */
    turned_row *made;                      /* [d][h] */
    int64_t batch[BATCH_ROWS], batch_size; /* rows that are ready to be made */
    int64_t rows_made, rows_taken;
    float *scratch; /* for each thread: a row of the model's width, and one of the turned */
    int64_t scratch_floats;
    char *gathered; /* a row of the file */
};

pleat_status regrid_return_open(const regrid *grid, const regrid_sink *sink, int threads,
                                regrid_return **back, pleat_error *error)
{
    regrid_return *const b = *back = calloc(1, sizeof *b);
    if (!b)
        return FAIL_MEMORY(error, sizeof *b, OWNER);
    b->grid = *grid;
    b->sink = *sink;
    b->threads = threads;
    const tensor_shape from = grid->shape, to = grid->turned;
    bool has_taps = true;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        has_taps &= taps_make(from.size[axis], to.size[axis], &b->taps[axis]);
    b->scratch_floats =
        regrid_resamples(grid) ? round_up((from.w + to.w) * sink->channels, LINE) : 0;
    b->given = memory_zeroed(from.d * from.h, sizeof *b->given);
    b->made = memory_zeroed(to.d * to.h, sizeof *b->made);
    b->scratch = floats_alloc(threads * b->scratch_floats);
    b->gathered = memory_alloc(grid->stored.w * sink->voxel_bytes);
    return has_taps && b->given && b->made && b->scratch && b->gathered
               ? PLEAT_OK
               : FAIL_MEMORY(error, 32 * (from.d * from.h + to.d * to.h), OWNER);
}

void regrid_return_close(regrid_return *b)
{
    if (!b)
        return;
    for (int64_t i = 0; b->given && i < b->grid.shape.d * b->grid.shape.h; i++)
        free(b->given[i].copy);
    for (int64_t i = 0; b->made && i < b->grid.turned.d * b->grid.turned.h; i++)
        free(b->made[i].voxels);
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        taps_free(&b->taps[axis]);
    free(b->given);
    free(b->made);
    free(b->scratch);
    free(b->gathered);
    free(b);
}

static void add_row(float *sums, bool is_first, float weight, const model_row *row,
                    int64_t channels, int64_t width)
{
    if (row->pitch == channels)
        add_weighted(sums, is_first, weight, row->values, width * channels);
    for (int64_t x = 0; row->pitch != channels && x < width; x++)
        add_weighted(sums + x * channels, is_first, weight, row->values + x * row->pitch, channels);
}

static void make_row(const regrid_return *b, int64_t index, float *scratch)
{
    const axis_taps *taps = b->taps;
    const tensor_shape from = b->grid.shape, to = b->grid.turned;
    const int64_t z = index / to.h, y = index % to.h, channels = b->sink.channels;
    const range planes = taps[AXIS_D].sources[z], rows = taps[AXIS_H].sources[y];
    model_row row = b->given[planes.first * from.h + rows.first];
    if (range_size(planes) * range_size(rows) > 1) {
        for (int64_t i = planes.first; i < planes.end; i++)
            for (int64_t j = rows.first; j < rows.end; j++)
                add_row(scratch, i == planes.first && j == rows.first,
                        taps_weight(&taps[AXIS_D], z, i) * taps_weight(&taps[AXIS_H], y, j),
                        &b->given[i * from.h + j], channels, from.w);
        row = (model_row){scratch, .pitch = channels};
    }
    if (!taps_change_nothing(&taps[AXIS_W])) {
        float *const across = scratch + from.w * channels;
        taps_apply(&taps[AXIS_W], (range){0, to.w}, channels, row.values, 0, row.pitch, across);
        row = (model_row){across, .pitch = channels};
    }
    b->sink.decode(b->sink.user, row.values, row.pitch, to.w, b->made[index].voxels);
}

static int64_t task_rows(const regrid_return *b)
{
    return ceil_div(TASK_VOXELS, b->grid.turned.w);
}

static void make_rows(const void *user, int64_t item, int thread)
{
    const regrid_return *b = user;
    const range some = block_range(item, task_rows(b), b->batch_size);
    for (int64_t i = some.first; i < some.end; i++)
        make_row(b, b->batch[i], b->scratch + thread * b->scratch_floats);
}

/* Voxel x of the file's row is voxel column + x * across of turned row `row` + x * down. */
typedef struct {
    int64_t row, column, down, across;
} row_path;

static row_path path_of(const regrid *grid, int64_t file_row)
{
    const int64_t in_file[] = {file_row / grid->stored.h, file_row % grid->stored.h, 0};
    int64_t at[SPATIAL_AXES], step[SPATIAL_AXES];
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const int from = grid->turn.from[axis];
        const bool back = grid->turn.back[axis];
        at[axis] = back ? grid->turned.size[axis] - 1 - in_file[from] : in_file[from];
        step[axis] = from != AXIS_W ? 0 : back ? -1 : 1;
    }
    const int64_t h = grid->turned.h;
    return (row_path){at[AXIS_D] * h + at[AXIS_H], at[AXIS_W], step[AXIS_D] * h + step[AXIS_H],
                      step[AXIS_W]};
}

static inline void gather(const regrid_return *b, row_path path, int64_t bytes)
{
    char *const to = b->gathered;
    const turned_row *const rows = b->made + path.row;
    for (int64_t x = 0, width = b->grid.stored.w; x < width; x++)
        memcpy(to + x * bytes, rows[x * path.down].voxels + (path.column + x * path.across) * bytes,
               (size_t)bytes);
}

static pleat_status hand_on(regrid_return *b, pleat_error *error)
{
    const int64_t bytes = b->sink.voxel_bytes;
    const bool is_whole = b->rows_made == b->grid.turned.d * b->grid.turned.h;
    for (; b->rows_taken < b->grid.stored.d * b->grid.stored.h; b->rows_taken++) {
        const row_path path = path_of(&b->grid, b->rows_taken);
        turned_row *const first = &b->made[path.row];
        if (path.across == 0 ? !is_whole : !first->voxels)
            break;
        /* A constant size spares a call for each voxel. */
        if (path.across != 1 && bytes == 2)
            gather(b, path, 2);
        else if (path.across != 1 && bytes == 4)
            gather(b, path, 4);
        else if (path.across != 1)
            gather(b, path, bytes);
        TRY(b->sink.take(b->sink.user, b->rows_taken,
                         path.across == 1 ? first->voxels : b->gathered, error));
        if (path.across != 0) {
            free(first->voxels);
            first->voxels = NULL;
        }
    }
    return PLEAT_OK;
}

static void release_sources(regrid_return *b, int64_t index)
{
    const range planes = b->taps[AXIS_D].sources[index / b->grid.turned.h];
    const range rows = b->taps[AXIS_H].sources[index % b->grid.turned.h];
    for (int64_t i = planes.first; i < planes.end; i++) {
        for (int64_t j = rows.first; j < rows.end; j++) {
            model_row *const row = &b->given[i * b->grid.shape.h + j];
            if (--row->users_left == 0) {
                free(row->copy);
                row->copy = NULL;
            }
        }
    }
}

static pleat_status make_batch(regrid_return *b, pleat_error *error)
{
    parallel_for(b->threads, ceil_div(b->batch_size, task_rows(b)), make_rows, b);
    for (int64_t i = 0; i < b->batch_size; i++)
        release_sources(b, b->batch[i]);
    b->rows_made += b->batch_size;
    b->batch_size = 0;
    return hand_on(b, error);
}

static pleat_status add_to_batch(regrid_return *b, int64_t index, pleat_error *error)
{
    const int64_t bytes = b->grid.turned.w * b->sink.voxel_bytes;
    b->made[index].voxels = malloc((size_t)bytes);
    if (!b->made[index].voxels)
        return FAIL_MEMORY(error, (b->rows_made - b->rows_taken + 1) * bytes, OWNER);
    b->batch[b->batch_size++] = index;
    return b->batch_size == BATCH_ROWS || b->batch_size * bytes >= BATCH_BYTES
               ? make_batch(b, error)
               : PLEAT_OK;
}

static pleat_status give_row(regrid_return *b, int64_t z, int64_t y, model_row row,
                             pleat_error *error)
{
    const axis_taps *taps = b->taps;
    const tensor_shape s = b->grid.shape;
    if (z < 0 || z >= s.d || y < 0 || y >= s.h || b->given[z * s.h + y].values)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "row %" PRId64 " of plane %" PRId64
                    " is outside the result, or was given before",
                    y, z);
    const range planes = taps_users(&taps[AXIS_D], z), rows = taps_users(&taps[AXIS_H], y);
    row.users_left = range_size(planes) * range_size(rows);
    b->given[z * s.h + y] = row;
    for (int64_t i = planes.first; i < planes.end; i++) {
        for (int64_t j = rows.first; j < rows.end; j++) {
            const int64_t index = i * b->grid.turned.h + j;
            if (++b->made[index].sources_given ==
                range_size(taps[AXIS_D].sources[i]) * range_size(taps[AXIS_H].sources[j]))
                TRY(add_to_batch(b, index, error));
        }
    }
    return PLEAT_OK;
}

static pleat_status keep_row(const regrid_return *b, model_row *row, pleat_error *error)
{
    const int64_t channels = b->sink.channels, width = b->grid.shape.w;
    row->copy = floats_alloc(width * channels);
    if (!row->copy)
        return FAIL_MEMORY(error, float_bytes(width * channels), OWNER);
    add_row(row->copy, true, 1, row, channels, width);
    row->values = row->copy;
    row->pitch = channels;
    return PLEAT_OK;
}

pleat_status regrid_return_rows(regrid_return *b, range planes, range rows, const float *values,
                                const int64_t strides[SPATIAL_AXES], pleat_error *error)
{
    for (int64_t z = planes.first; z < planes.end; z++) {
        for (int64_t y = rows.first; y < rows.end; y++) {
            const float *const first =
                values + (z - planes.first) * strides[AXIS_D] + (y - rows.first) * strides[AXIS_H];
            TRY(give_row(b, z, y, (model_row){first, .pitch = strides[AXIS_W]}, error));
        }
    }
    if (b->batch_size > 0)
        TRY(make_batch(b, error));
    for (int64_t z = planes.first; z < planes.end; z++) {
        for (int64_t y = rows.first; y < rows.end; y++) {
            model_row *const row = &b->given[z * b->grid.shape.h + y];
            if (row->users_left > 0)
                TRY(keep_row(b, row, error));
        }
    }
    return PLEAT_OK;
}
