/* Reading a region of the model's grid: a block of the file at a time is read, turned and
 * resampled.
 */
#include "base/memory.h"
#include "base/parallel.h"
#include "data/regrid.h"
#include "data/regrid/taps.h"

#define BLOCK_VALUES (8 * MIB)

/* A float or a label, where it is only moved. */
typedef uint32_t word;

typedef struct {
    int32_t label;
    float weight;
} vote;

typedef struct {
    const regrid *grid;
    scan *image;
    bool is_labels;
    int threads;
    axis_taps taps[SPATIAL_AXES];
    tensor_region region; /* the caller's */
    word *to;
    tensor_region part, source; /* in hand: of the model's grid, and of the turned scan */
    word *stored, *turned;      /* the source in the file's order, and in the model's */
    char *scratch;              /* for each thread: a row of sums, or the votes for a voxel */
    int64_t scratch_bytes;
} regrid_job;

static bool is_turned(const axes_turn *turn)
{
    return turn->from[AXIS_D] != AXIS_D || turn->from[AXIS_H] != AXIS_H || turn->back[AXIS_D] ||
           turn->back[AXIS_H] || turn->back[AXIS_W];
}

static tensor_region region_in_file(const regrid *grid, tensor_region turned)
{
    tensor_region stored = turned;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const range r = turned.axes[axis];
        const int64_t size = grid->turned.size[axis];
        stored.axes[grid->turn.from[axis]] =
            grid->turn.back[axis] ? (range){size - r.end, size - r.first} : r;
    }
    return stored;
}

static pleat_status read_stored(const regrid_job *job, tensor_region turned, void *to,
                                pleat_error *error)
{
    const tensor_region stored = region_in_file(job->grid, turned);
    return job->is_labels ? scan_read_labels(job->image, stored, to, error)
                          : scan_read(job->image, stored, to, error);
}

/* Where row (z, y) of the part's channel c goes. All three count from the part's start. */
static word *row_of_result(const regrid_job *job, int64_t c, int64_t z, int64_t y)
{
    const tensor_shape s = region_shape(job->region);
    z += job->part.axes[AXIS_D].first - job->region.axes[AXIS_D].first;
    y += job->part.axes[AXIS_H].first - job->region.axes[AXIS_H].first;
    return job->to + ((c * s.d + z) * s.h + y) * s.w;
}

enum { TILE = 16 }; /* planes, rows and columns that are turned together, to stay in cache */

static int64_t turning_items(const regrid_job *job)
{
    const tensor_shape s = region_shape(job->source);
    return s.c * ceil_div(s.d, TILE) * ceil_div(s.h, TILE);
}

/* Without resampling, the rows go straight to the result. */
static void turn_rows(const void *user, int64_t item, int thread)
{
    const regrid_job *job = user;
    const axes_turn *turn = &job->grid->turn;
    const tensor_shape s = region_shape(job->source);
    const tensor_shape file = region_shape(region_in_file(job->grid, job->source));
    const int64_t strides[] = {file.h * file.w, file.w, 1};
    const int64_t bands = ceil_div(s.h, TILE), slabs = ceil_div(s.d, TILE),
                  c = item / bands / slabs;
    const range planes = block_range(item / bands % slabs, TILE, s.d);
    const range rows = block_range(item % bands, TILE, s.h);
    const word *corner = job->stored + c * shape_pixels(s);
    int64_t steps[SPATIAL_AXES];
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        steps[axis] = strides[turn->from[axis]] * (turn->back[axis] ? -1 : 1);
        corner -= turn->back[axis] ? (s.size[axis] - 1) * steps[axis] : 0;
    }
    const int64_t run = turn->from[AXIS_W] == AXIS_W ? s.w : TILE, step = steps[AXIS_W];
    word *const first =
        job->turned ? job->turned + c * shape_pixels(s) : row_of_result(job, c, 0, 0);
    const int64_t h = job->turned ? s.h : range_size(job->region.axes[AXIS_H]);
    for (int64_t left = 0; left < s.w; left += run) {
        const int64_t right = min64(left + run, s.w);
        for (int64_t z = planes.first; z < planes.end; z++) {
            for (int64_t y = rows.first; y < rows.end; y++) {
                const word *const from = corner + z * steps[AXIS_D] + y * steps[AXIS_H];
                word *const to = first + (z * h + y) * s.w;
                for (int64_t x = left; x < right; x++)
                    to[x] = from[x * step];
            }
        }
    }
}

static const void *row_of_source(const regrid_job *job, int64_t c, int64_t z, int64_t y)
{
    const tensor_shape s = region_shape(job->source);
    z -= job->source.axes[AXIS_D].first;
    y -= job->source.axes[AXIS_H].first;
    return (job->turned ? job->turned : job->stored) + ((c * s.d + z) * s.h + y) * s.w;
}

static void interpolate_row(const regrid_job *job, int64_t c, int64_t z, int64_t y, float *sums,
                            float *to)
{
    const axis_taps *taps = job->taps;
    const range planes = taps[AXIS_D].sources[z], rows = taps[AXIS_H].sources[y];
    const range columns = job->source.axes[AXIS_W];
    const bool keeps_columns = taps_change_nothing(&taps[AXIS_W]);
    for (int64_t i = planes.first; i < planes.end; i++)
        for (int64_t j = rows.first; j < rows.end; j++)
            add_weighted(keeps_columns ? to : sums, i == planes.first && j == rows.first,
                         taps_weight(&taps[AXIS_D], z, i) * taps_weight(&taps[AXIS_H], y, j),
                         row_of_source(job, c, i, j), range_size(columns));
    if (!keeps_columns)
        taps_apply(&taps[AXIS_W], job->part.axes[AXIS_W], 1, sums, columns.first, 1, to);
}

/* Of labels with equal weight the first one met wins, which favours neither the background nor any
 * class. */
static int32_t elect(const regrid_job *job, int64_t z, int64_t y, int64_t x, vote *votes)
{
    const axis_taps *taps = job->taps;
    const range planes = taps[AXIS_D].sources[z], rows = taps[AXIS_H].sources[y];
    const range columns = taps[AXIS_W].sources[x];
    int64_t count = 0, best = 0;
    for (int64_t i = planes.first; i < planes.end; i++) {
        for (int64_t j = rows.first; j < rows.end; j++) {
            const int32_t *const labels = row_of_source(job, 0, i, j);
            const float weight =
                taps_weight(&taps[AXIS_D], z, i) * taps_weight(&taps[AXIS_H], y, j);
            for (int64_t k = columns.first; k < columns.end; k++) {
                const int32_t label = labels[k - job->source.axes[AXIS_W].first];
                int64_t at = 0;
                while (at < count && votes[at].label != label)
                    at++;
                if (at == count)
                    votes[count++] = (vote){label, 0};
                votes[at].weight += weight * taps_weight(&taps[AXIS_W], x, k);
            }
        }
    }
    for (int64_t at = 1; at < count; at++)
        best = votes[at].weight > votes[best].weight ? at : best;
    return votes[best].label;
}

/* Most voxels have only one label around them, which a pass over the rows shows. */
static void elect_row(const regrid_job *job, int64_t z, int64_t y, int32_t *differs, int32_t *to)
{
    const axis_taps *taps = job->taps;
    const range planes = taps[AXIS_D].sources[z], rows = taps[AXIS_H].sources[y];
    const range columns = job->source.axes[AXIS_W], wanted = job->part.axes[AXIS_W];
    const int64_t width = range_size(columns);
    const int32_t *const first = row_of_source(job, 0, planes.first, rows.first);
    memset(differs, 0, (size_t)width * sizeof *differs);
    for (int64_t i = planes.first; i < planes.end; i++) {
        for (int64_t j = rows.first; j < rows.end; j++) {
            const int32_t *const labels = row_of_source(job, 0, i, j);
#pragma omp simd
            for (int64_t k = 0; k < width; k++)
                differs[k] |= labels[k] ^ first[k];
        }
    }
    for (int64_t x = wanted.first; x < wanted.end; x++) {
        const range around = taps[AXIS_W].sources[x];
        const int32_t label = first[around.first - columns.first];
        int32_t mixed = 0;
        for (int64_t k = around.first - columns.first; k < around.end - columns.first; k++)
            mixed |= differs[k] | (first[k] ^ label);
        *to++ = mixed ? elect(job, z, y, x, (vote *)(differs + width)) : label;
    }
}

static int64_t resampling_items(const regrid_job *job)
{
    const tensor_shape s = region_shape(job->part);
    return s.c * s.d * ceil_div(s.h, TILE);
}

static void resample_rows(const void *user, int64_t item, int thread)
{
    const regrid_job *job = user;
    const tensor_shape s = region_shape(job->part);
    const int64_t bands = ceil_div(s.h, TILE), c = item / bands / s.d, z = item / bands % s.d;
    const int64_t plane = job->part.axes[AXIS_D].first + z, top = job->part.axes[AXIS_H].first;
    const range rows = block_range(item % bands, TILE, s.h);
    void *const scratch = job->scratch + thread * job->scratch_bytes;
    for (int64_t y = rows.first; y < rows.end; y++) {
        void *const to = row_of_result(job, c, z, y);
        if (job->is_labels)
            elect_row(job, plane, top + y, scratch, to);
        else
            interpolate_row(job, c, plane, top + y, scratch, to);
    }
}

/* The most voxels along an axis that `count` of the model's are made of. */
static int64_t most_sources(const axis_taps *taps, int64_t count)
{
    return min64(ceil_div((count - 1) * taps->from_size, taps->to_size) + taps->most,
                 taps->from_size);
}

static int64_t block_values(const regrid_job *job, tensor_shape block)
{
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        block.size[axis] = most_sources(&job->taps[axis], block.size[axis]);
    return shape_values(block);
}

/* Whole rows, and as many planes as fit; or else a band of one plane. */
static tensor_shape choose_block(const regrid_job *job)
{
    tensor_shape block = region_shape(job->region);
    for (int axis = AXIS_D; axis <= AXIS_H; axis++)
        while (block.size[axis] > 1 && block_values(job, block) > BLOCK_VALUES)
            block.size[axis] = ceil_div(block.size[axis], 2);
    return block;
}

static pleat_status prepare(regrid_job *job, tensor_shape *block, pleat_error *error)
{
    const regrid *grid = job->grid;
    int64_t taps = 1;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        if (!taps_make(grid->turned.size[axis], grid->shape.size[axis], &job->taps[axis]))
            return FAIL_MEMORY(error, 32 * grid->shape.size[axis], job->image->path);
        taps *= job->taps[axis].most;
    }
    *block = choose_block(job);
    const int64_t bytes = float_bytes(block_values(job, *block));
    const bool needs_both = regrid_resamples(grid) && is_turned(&grid->turn);
    job->scratch_bytes =
        round_up(float_bytes(grid->turned.w) + taps * (int64_t)sizeof(vote), float_bytes(LINE));
    job->stored = memory_alloc(bytes);
    job->turned = needs_both ? memory_alloc(bytes) : NULL;
    job->scratch = memory_alloc(job->threads * job->scratch_bytes);
    return job->stored && (job->turned || !needs_both) && job->scratch
               ? PLEAT_OK
               : FAIL_MEMORY(error, 2 * bytes, job->image->path);
}

static pleat_status read_blocks(regrid_job *job, pleat_error *error)
{
    tensor_shape block;
    TRY(prepare(job, &block, error));
    const range planes = job->region.axes[AXIS_D], rows = job->region.axes[AXIS_H];
    job->part = job->source = job->region;
    for (int64_t z = planes.first; z < planes.end; z += block.d) {
        for (int64_t y = rows.first; y < rows.end; y += block.h) {
            job->part.axes[AXIS_D] = (range){z, min64(z + block.d, planes.end)};
            job->part.axes[AXIS_H] = (range){y, min64(y + block.h, rows.end)};
            for (int axis = 0; axis < SPATIAL_AXES; axis++)
                job->source.axes[axis] = taps_sources(&job->taps[axis], job->part.axes[axis]);
            TRY(read_stored(job, job->source, job->stored, error));
            if (is_turned(&job->grid->turn))
                parallel_for(job->threads, turning_items(job), turn_rows, job);
            if (regrid_resamples(job->grid))
                parallel_for(job->threads, resampling_items(job), resample_rows, job);
        }
    }
    return PLEAT_OK;
}

static pleat_status read_region(regrid_job job, pleat_error *error)
{
    const regrid *grid = job.grid;
    tensor_shape whole = grid->shape;
    whole.c = job.image->shape.c;
    const tensor_shape s = region_shape(job.region);
    if (!same_shape(region_shape(region_overlap(job.region, whole_region(whole))), s))
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "%s: a region of %s reaches outside the grid of %s", job.image->path,
                    format_shape(s).chars, format_shape(whole).chars);
    if (shape_values(s) == 0)
        return PLEAT_OK;
    if (!regrid_resamples(grid) && !is_turned(&grid->turn))
        return read_stored(&job, job.region, job.to, error);
    const pleat_status status = read_blocks(&job, error);
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        taps_free(&job.taps[axis]);
    free(job.stored);
    free(job.turned);
    free(job.scratch);
    return status;
}

pleat_status regrid_read(const regrid *grid, scan *image, tensor_region region, int threads,
                         float *to, pleat_error *error)
{
    return read_region(
        (regrid_job){grid, image, false, threads, .region = region, .to = (word *)to}, error);
}

pleat_status regrid_read_labels(const regrid *grid, scan *mask, tensor_region region, int threads,
                                int32_t *to, pleat_error *error)
{
    return read_region((regrid_job){grid, mask, true, threads, .region = region, .to = (word *)to},
                       error);
}
